//! Communicators, with the members and neighbours that MPI's rules give them.

use std::collections::BTreeMap;

use super::Builder;
use crate::random::program::{Group, Origin, Topology};

impl Builder<'_> {
    /// A group, old or new, and its size.
    pub fn group(&mut self) -> (usize, usize) {
        let group = match self.dice.below(8) {
            0..4 => 0,
            4..6 => self.dice.below(self.program.groups.len()),
            6 if self.dice.one_in(2) => self.dup(),
            _ => {
                let colours = 1 + self.dice.below(2);
                self.split(colours)
            }
        };
        (group, self.program.groups[group].members.len())
    }

    /// Like [`group`](Self::group), but mostly without some of the ranks.
    pub fn part(&mut self) -> (usize, usize) {
        if self.dice.one_in(4) {
            return self.group();
        }
        let group = self.split(2);
        (group, self.program.groups[group].members.len())
    }

    /// Like [`group`](Self::group), with a topology.
    pub fn group_with_topology(&mut self) -> (usize, usize) {
        let old = self.program.groups.iter().rposition(|group| group.topology.is_some());
        let group = match old.filter(|_| self.dice.below(3) < 2) {
            Some(old) => old,
            None if self.dice.one_in(2) => self.graph(),
            None => self.grid(),
        };
        (group, self.program.groups[group].members.len())
    }

    /// Adds a communicator, and picks one of its groups.
    fn add(&mut self, origin: Origin, groups: Vec<(Vec<usize>, Option<Topology>)>) -> usize {
        let (communicator, first) = (self.program.communicators.len(), self.program.groups.len());
        let chosen = first + self.dice.below(groups.len());
        self.program.communicators.push(origin);
        let groups = groups.into_iter().map(|(members, topology)| Group { communicator, members, topology });
        self.program.groups.extend(groups);
        chosen
    }

    fn groups_of(&self, communicator: usize) -> impl Iterator<Item = &Group> {
        self.program.groups.iter().filter(move |group| group.communicator == communicator)
    }

    fn dup(&mut self) -> usize {
        let parent = self.dice.below(self.program.communicators.len());
        let groups = self.groups_of(parent).map(|it| (it.members.clone(), it.topology.clone())).collect();
        self.add(Origin::Dup { parent }, groups)
    }

    fn split(&mut self, colours: usize) -> usize {
        let parent = self.dice.below(self.program.communicators.len());
        let bounds = [colours, 4];
        let [colours, keys] =
            bounds.map(|bound| (0..self.program.ranks).map(|_| self.dice.below(bound)).collect::<Vec<_>>());
        let mut groups = Vec::new();
        for group in self.groups_of(parent) {
            for colour in 0..bounds[0] {
                let mut members = group.members.clone();
                members.retain(|&rank| colours[rank] == colour);
                members.sort_by_key(|&rank| keys[rank]);
                groups.extend((!members.is_empty()).then_some((members, None)));
            }
        }
        self.add(Origin::Split { parent, colours, keys }, groups)
    }

    fn graph(&mut self) -> usize {
        let ranks = self.program.ranks;
        let edges: Vec<_> = (0..=self.dice.below(2 * ranks)).map(|_| self.dice.pair(ranks)).collect();
        let mut topology = Topology { degrees: vec![(0, 0); ranks], edges: Vec::new() };
        for &(from, to) in &edges {
            topology.edges.push(((from, topology.degrees[from].0), (to, topology.degrees[to].1)));
            topology.degrees[from].0 += 1;
            topology.degrees[to].1 += 1;
        }
        self.add(Origin::Graph { edges }, vec![((0..ranks).collect(), Some(topology))])
    }

    /// A grid of one or two dimensions, or its rows or columns.
    fn grid(&mut self) -> usize {
        let ranks = self.program.ranks;
        let divisors: Vec<_> = (1..=ranks).filter(|&rows| ranks.is_multiple_of(rows)).collect();
        let rows = self.dice.pick(&divisors);
        let dimensions = if rows == 1 { vec![ranks] } else { vec![rows, ranks / rows] };
        let periodic: Vec<_> = dimensions.iter().map(|_| self.dice.one_in(2)).collect();
        let whole = vec![((0..ranks).collect(), Some(grid_topology(&dimensions, &periodic)))];
        let origin = Origin::Cartesian { dimensions: dimensions.clone(), periodic: periodic.clone() };
        let grid = self.add(origin, whole);
        if rows == 1 || !self.dice.one_in(2) {
            return grid;
        }
        let kept = self.dice.below(2);
        let mut lines: BTreeMap<usize, Vec<usize>> = BTreeMap::new();
        for rank in 0..ranks {
            lines.entry([rank % dimensions[1], rank / dimensions[1]][kept]).or_default().push(rank);
        }
        let topology = grid_topology(&[dimensions[kept]], &[periodic[kept]]);
        let origin =
            Origin::Sub { parent: self.program.groups[grid].communicator, keep: vec![kept == 0, kept == 1] };
        self.add(origin, lines.into_values().map(|members| (members, Some(topology.clone()))).collect())
    }
}

fn grid_topology(dimensions: &[usize], periodic: &[bool]) -> Topology {
    let ranks = dimensions.iter().product();
    let mut edges = Vec::new();
    for (axis, &extent) in dimensions.iter().enumerate() {
        let stride: usize = dimensions[axis + 1..].iter().product();
        for rank in 0..ranks {
            let at = rank / stride % extent;
            if at + 1 < extent || periodic[axis] {
                let above = rank - at * stride + (at + 1) % extent * stride;
                let (upper_side, lower_side) = ((rank, 2 * axis + 1), (above, 2 * axis));
                edges.extend([(upper_side, lower_side), (lower_side, upper_side)]);
            }
        }
    }
    Topology { degrees: vec![(2 * dimensions.len(), 2 * dimensions.len()); ranks], edges }
}
