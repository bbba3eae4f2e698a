//! New communicators: duplicates, parts, grids and graphs.

use std::hash::BuildHasher;
use std::ops::Deref;

use super::Comm;
use crate::Result;
use crate::call::Call;
use crate::data::Sum;
use crate::error::ensure;
use crate::job::group::{Group, Neighbour, Topology};
use crate::pattern::Members;

/// All of these are collective. A communicator is freed when its last handle and tape are dropped.
impl Comm {
    /// A communicator with the same ranks and topology, whose messages do not meet this one's.
    #[track_caller]
    pub fn dup(&self) -> Result<Self> {
        self.call("comm_dup", |call| self.copy(call, self.group.topology.clone()))
    }

    /// A communicator of the ranks that give the same `colour`, ordered by `key` and then by rank.
    #[track_caller]
    pub fn split(&self, colour: usize, key: usize) -> Result<Self> {
        self.call("comm_split", |call| self.part(call, colour, key, None))
    }

    /// Arranges the ranks in a grid, the last dimension varying fastest, without renumbering them.
    ///
    /// Its neighbours are, for each dimension, the lower and then the upper one.
    ///
    /// # Errors
    /// Unless the product of `dimensions` is the number of ranks, and each has its `periodic` flag.
    #[track_caller]
    pub fn cartesian(&self, dimensions: &[usize], periodic: &[bool]) -> Result<Cartesian> {
        self.call("cart_create", |call| {
            let (flags, size) = (periodic.len(), self.size());
            ensure!(
                flags == dimensions.len(),
                Argument,
                "there are {flags} periodic flags for {dimensions:?}"
            );
            let cells = dimensions.iter().try_fold(1usize, |cells, &extent| cells.checked_mul(extent));
            ensure!(cells == Some(size), Argument, "a grid of {dimensions:?} does not have {size} ranks");
            let grid = Grid { dimensions: dimensions.to_vec(), periodic: periodic.to_vec() };
            Ok(Cartesian { comm: self.copy(call, Some(grid.topology(self.rank())))?, grid })
        })
    }

    /// Connects the ranks in a graph (`MPI_Dist_graph_create_adjacent`), without renumbering them.
    /// Each rank names those it receives from and those it sends to. Edges may repeat.
    ///
    /// # Errors
    /// If some edge is named at only one of its ends.
    #[track_caller]
    pub fn graph(&self, sources: &[usize], destinations: &[usize]) -> Result<Self> {
        self.call("dist_graph_create_adjacent", |call| {
            sources.iter().chain(destinations).try_for_each(|&rank| call.check_rank("neighbour", rank))?;
            // Each edge is added at one end and subtracted at the other. The sum of 32-bit hashes cannot wrap.
            let hash = |edge: (usize, usize)| {
                i64::from(std::hash::BuildHasherDefault::<std::hash::DefaultHasher>::default().hash_one(edge)
                    as u32)
            };
            let sent: i64 = destinations.iter().map(|&to| hash((self.rank(), to))).sum();
            let received: i64 = sources.iter().map(|&from| hash((from, self.rank()))).sum();
            let balance = self.allreduce_one(sent - received, Sum)?;
            ensure!(balance == 0, Mismatch, "some edge is named by only one of the two ranks that it joins");
            let neighbours =
                |ranks: &[usize]| ranks.iter().map(|&rank| Neighbour { rank: Some(rank), tag: 0 }).collect();
            self.copy(
                call,
                Some(Topology { sources: neighbours(sources), destinations: neighbours(destinations) }),
            )
        })
    }

    /// An id that no communicator has, to be used if this rank comes first in the new one.
    fn fresh_id(&self) -> u64 {
        let job = &self.group.job;
        job.serial() * job.size as u64 + job.index as u64
    }

    fn copy(&self, call: Call, topology: Option<Topology>) -> Result<Self> {
        let id = self.bcast_one(self.fresh_id(), 0)?;
        Group::create(call.group, id, call.group.members.clone(), self.rank(), topology).map(Self::new)
    }

    fn part(&self, call: Call, colour: usize, key: usize, topology: Option<Topology>) -> Result<Self> {
        let all = self.allgather_one([colour as u64, key as u64, self.fresh_id()])?;
        let mut ranks: Vec<_> = (0..self.size()).filter(|&rank| all[rank][0] == colour as u64).collect();
        ranks.sort_by_key(|&rank| all[rank][1]);
        let own = ranks.iter().position(|&rank| rank == self.rank()).expect("a rank has its own colour");
        let members = Members::Listed(ranks.iter().map(|&rank| call.group.members.at(rank)).collect());
        Group::create(call.group, all[ranks[0]][2], members, own, topology).map(Self::new)
    }
}

#[derive(Clone, Debug)]
struct Grid {
    dimensions: Vec<usize>,
    periodic: Vec<bool>,
}

impl Grid {
    fn coordinates(&self, mut rank: usize) -> Vec<usize> {
        let mut coordinates = self.dimensions.clone();
        for coordinate in coordinates.iter_mut().rev() {
            (rank, *coordinate) = (rank / *coordinate, rank % *coordinate);
        }
        coordinates
    }

    fn rank_at(&self, coordinates: impl IntoIterator<Item = i128>) -> Option<usize> {
        let axes = self.dimensions.iter().zip(&self.periodic);
        coordinates.into_iter().zip(axes).try_fold(0, |rank, (coordinate, (&extent, &periodic))| {
            let wrapped = coordinate.rem_euclid(extent as i128);
            (periodic || wrapped == coordinate).then(|| rank * extent + wrapped as usize)
        })
    }

    fn step(&self, rank: usize, dimension: usize, distance: i128) -> Option<usize> {
        let axes = self.coordinates(rank).into_iter().enumerate();
        self.rank_at(axes.map(|(axis, at)| at as i128 + if axis == dimension { distance } else { 0 }))
    }

    fn topology(&self, rank: usize) -> Topology {
        // What is sent downwards arrives from above, even if one rank is both neighbours.
        let neighbours = |flip: usize| {
            let neighbour = |side: usize| Neighbour {
                rank: self.step(rank, side / 2, if side.is_multiple_of(2) { -1 } else { 1 }),
                tag: (side ^ flip) as i32,
            };
            (0..2 * self.dimensions.len()).map(neighbour).collect()
        };
        Topology { sources: neighbours(1), destinations: neighbours(0) }
    }
}

/// A communicator whose ranks form a grid. It has all the calls of a [`Comm`].
#[derive(Clone, Debug)]
pub struct Cartesian {
    comm: Comm,
    grid: Grid,
}

impl Cartesian {
    /// The extent of the grid in each dimension.
    pub fn dimensions(&self) -> &[usize] {
        &self.grid.dimensions
    }

    /// This rank's place in the grid.
    pub fn coordinates(&self) -> Vec<usize> {
        self.grid.coordinates(self.rank())
    }

    /// The rank at `coordinates`, which wrap in periodic dimensions; `None` if that is off the grid.
    pub fn rank_at(&self, coordinates: &[isize]) -> Option<usize> {
        let complete = coordinates.len() == self.grid.dimensions.len();
        self.grid.rank_at(coordinates.iter().map(|&at| at as i128)).filter(|_| complete)
    }

    /// The source and destination of a shift by `distance` along `dimension`; `None` past an edge.
    ///
    /// # Errors
    /// If the grid has no such dimension.
    #[track_caller]
    pub fn shift(&self, dimension: usize, distance: isize) -> Result<(Option<usize>, Option<usize>)> {
        self.call("cart_shift", |_| {
            let have = self.grid.dimensions.len();
            ensure!(dimension < have, Argument, "there is no dimension {dimension} in a grid of {have}");
            let step = |distance| self.grid.step(self.rank(), dimension, distance);
            Ok((step(-(distance as i128)), step(distance as i128)))
        })
    }

    /// The grid of the ranks that differ from this one only in the dimensions to `keep`. Collective.
    ///
    /// # Errors
    /// Unless `keep` has a flag for each dimension.
    #[track_caller]
    pub fn sub(&self, keep: &[bool]) -> Result<Self> {
        self.call("cart_sub", |call| {
            let have = self.grid.dimensions.len();
            ensure!(keep.len() == have, Argument, "there are {} flags for {have} dimensions", keep.len());
            let coordinates = self.coordinates();
            let slice = |kept: bool| {
                let axes: Vec<_> = (0..have).filter(|&axis| keep[axis] == kept).collect();
                let dimensions = axes.iter().map(|&axis| self.grid.dimensions[axis]).collect();
                let grid = Grid {
                    dimensions,
                    periodic: axes.iter().map(|&axis| self.grid.periodic[axis]).collect(),
                };
                (grid.rank_at(axes.iter().map(|&axis| coordinates[axis] as i128)).unwrap_or(0), grid)
            };
            let ((rank, grid), (colour, _)) = (slice(true), slice(false));
            Ok(Self { comm: self.part(call, colour, rank, Some(grid.topology(rank)))?, grid })
        })
    }
}

impl Deref for Cartesian {
    type Target = Comm;

    fn deref(&self) -> &Comm {
        &self.comm
    }
}
