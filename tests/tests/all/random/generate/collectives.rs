//! Steps that all members of a group take together.

use super::Builder;
use crate::random::program::*;

pub const CALLS: usize = 14;
/// The later ones need a topology.
pub const PLAIN_CALLS: usize = 12;

impl Builder<'_> {
    pub fn collective(&mut self, kind: usize) {
        let group = if kind < PLAIN_CALLS { self.group() } else { self.group_with_topology() };
        self.collective_on(group, kind);
    }

    pub fn collective_on(&mut self, (group, size): (usize, usize), kind: usize) {
        use Call::*;
        let (root, reduction) = (self.dice.below(size), self.reduction());
        let calls: [_; CALLS] = [
            Bcast(root),
            Allreduce(reduction),
            Reduce(reduction, root),
            Gather(root),
            Scatter(root),
            Allgather,
            Alltoall,
            Scan(reduction),
            Exscan(reduction),
            ReduceScatter(reduction),
            Sendrecv { distance: (1 + self.dice.below(size)) % size, periodic: !self.dice.one_in(2) },
            Barrier,
            NeighborAllgather,
            NeighborAlltoall,
        ];
        let call = calls[kind];
        let uniform = matches!(call, Barrier | Bcast(_) | Reduce(..) | Allreduce(_) | Scan(_) | Exscan(_));
        let varying = !uniform && self.dice.below(3) > 0;
        let form = self.dice.pick(&[
            Form::Blocking,
            Form::Nonblocking,
            Form::Blocking,
            Form::Nonblocking,
            Form::Scoped,
        ]);
        let mut parts = self.parts(call, group, varying);
        if matches!(call.reduction(), Some(Reduction::Min | Reduction::Max)) && self.dice.one_in(2) {
            for part in parts.iter_mut().filter(|_| !self.dice.one_in(4)) {
                (part.send.buffer.fill, part.receive.buffer.fill) = (Fill::Level, Fill::Level);
            }
        }
        (0..size).for_each(|rank| self.opens(form, group, rank));
        self.steps.push(Step::Collective(Collective { group, call, varying, form, parts }));
    }

    fn reduction(&mut self) -> Reduction {
        use Reduction::*;
        self.dice.pick(match self.shape {
            Shape::Scalar => &[Sum, Sum, Sum, Product, Min, Max, Blend],
            Shape::Array => &[Sum, Sum, Product, Compose],
            Shape::Struct => &[Compose],
            Shape::Located => &[MinLoc, MaxLoc],
            Shape::Plain => &[Sum, Max, Blend],
        })
    }

    fn parts(&mut self, call: Call, group: usize, varying: bool) -> Vec<Part> {
        use Call::*;
        let (dice, Group { members, topology, .. }) = (&mut self.dice, &self.program.groups[group]);
        let (size, in_place) = (members.len(), dice.one_in(3));
        let common = dice.count(size);
        let mut counts = |length: usize| -> Vec<_> {
            (0..length).map(|_| if varying { dice.count(size) } else { common }).collect()
        };
        // What each member contributes; and, where blocks differ by peer, what it sends in each.
        let own = counts(size);
        let degree = |rank: usize| match (call, topology) {
            (NeighborAllgather | NeighborAlltoall, Some(topology)) => topology.degrees[rank],
            _ => (size, size),
        };
        let mut sent: Vec<_> = (0..size).map(|rank| counts(degree(rank).0)).collect();
        if call == Alltoall && in_place {
            (0..size).for_each(|i| (0..i).for_each(|j| sent[i][j] = sent[j][i]));
        }
        let from_neighbours = |rank: usize| {
            let mut counts = vec![common; degree(rank).1];
            for &((from, block), (to, at)) in topology.iter().flat_map(|topology| &topology.edges) {
                if to == rank {
                    counts[at] = if call == NeighborAllgather { own[from] } else { sent[from][block] };
                }
            }
            counts
        };
        let part = |rank: usize| {
            let (mine, one) = (vec![own[rank]], vec![common]);
            let (send, receive, in_place) = match call {
                Barrier => (vec![], vec![], false),
                Bcast(_) => (vec![], one, false),
                Gather(root) if root != rank => (mine, vec![], false),
                Gather(_) | Allgather => (mine, own.clone(), in_place),
                Scatter(root) if root != rank => (vec![], mine, false),
                Scatter(_) => (own.clone(), mine, in_place),
                Alltoall => (sent[rank].clone(), sent.iter().map(|row| row[rank]).collect(), in_place),
                NeighborAllgather => (mine, from_neighbours(rank), false),
                NeighborAlltoall => (sent[rank].clone(), from_neighbours(rank), false),
                Sendrecv { .. } if in_place => (vec![], one, true),
                Sendrecv { .. } => (mine, vec![own.iter().copied().max().unwrap_or(0)], false),
                Reduce(_, root) => (one.clone(), one, in_place && root == rank),
                Allreduce(_) | Scan(_) | Exscan(_) => (one.clone(), one, in_place),
                ReduceScatter(_) if in_place => (own.clone(), vec![own.iter().sum()], true),
                ReduceScatter(_) => (own.clone(), mine, false),
            };
            let sends_by_layout = matches!(call, Scatter(_) | Alltoall | NeighborAlltoall);
            let receives_by_layout =
                matches!(call, Gather(_) | Allgather | Alltoall | NeighborAllgather | NeighborAlltoall);
            let send = dice.source_blocks(send, varying && sends_by_layout);
            Part { in_place, send, receive: dice.blocks(receive, varying && receives_by_layout) }
        };
        (0..size).map(part).collect()
    }
}
