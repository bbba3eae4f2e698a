//! Kernels: the shapes of groups.

use rustc_hash::FxHashMap;

use crate::op::Op;
use crate::record::Step;
use crate::record::bits::Bits;

/// What becomes of an operation's result.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub(crate) enum Role {
    /// It is used only within the kernel.
    Inner,
    /// It is stored until the reverse sweep.
    Kept,
    /// It is stored only until the sums one height down have added it.
    Transient,
    /// It is a guard, which fails unless zero.
    Check,
}

/// An operation of a group.
#[derive(Clone, Copy)]
pub(super) struct Entry {
    pub id: u32,
    /// 0 where constant or absent.
    pub operands: [u32; 3],
    pub op: Op,
    pub role: Role,
    pub constant: f64,
}

impl Entry {
    #[inline(always)]
    pub fn of(step: &Step) -> Self {
        let operands = [step.ids[0] as u32, step.ids[1] as u32, step.ids[2] as u32];
        Entry { id: step.id as u32, operands, op: step.op(), role: Role::Inner, constant: step.constant() }
    }
}

/// An operation of a kernel.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub(crate) struct Node {
    pub op: Op,
    pub role: Role,
    /// Indices into: nothing, then the nodes, then the inputs.
    operands: [u16; 3],
}

/// What a node's operand is.
pub(crate) enum Ref {
    Constant,
    Node(usize),
    Input(usize),
}

pub(crate) struct Kernel {
    /// Users before operands.
    pub nodes: Vec<Node>,
    /// For each input, a node and the side on which it reads that input.
    readers: Vec<(u16, u8)>,
    /// The nodes that have a constant operand.
    pub constants: Vec<u16>,
    /// The nodes whose results are stored.
    pub outputs: Vec<u16>,
}

impl Kernel {
    /// Unless it `shares_inputs`, each use of a value from outside is an input of its own.
    pub(super) fn of(entries: &[Entry], shares_inputs: bool) -> Self {
        let mut places: FxHashMap<u32, u16> =
            std::iter::once(0).chain(entries.iter().map(|e| e.id)).zip(0..).collect();
        let mut kernel =
            Kernel { nodes: Vec::new(), readers: Vec::new(), constants: Vec::new(), outputs: Vec::new() };
        for (entry, index) in entries.iter().zip(0..) {
            let operands = [0, 1, 2].map(|side| {
                let id = entry.operands[usize::from(side)];
                places.get(&id).copied().unwrap_or_else(|| {
                    kernel.readers.push((index, side));
                    let place = (entries.len() + kernel.readers.len()) as u16;
                    places.extend(shares_inputs.then_some((id, place)));
                    place
                })
            });
            kernel.nodes.push(Node { op: entry.op, role: entry.role, operands });
            if operands[..entry.op.arity()].contains(&0) {
                kernel.constants.push(index);
            }
            if matches!(entry.role, Role::Kept | Role::Transient) {
                kernel.outputs.push(index);
            }
        }
        kernel
    }

    pub fn inputs(&self) -> usize {
        self.readers.len()
    }

    /// The inputs that stand for the tables in which it looks up.
    pub fn tables(&self) -> impl Iterator<Item = usize> {
        let is_table =
            |&(node, side): &(u16, u8)| side == 0 && self.nodes[usize::from(node)].op == Op::LookUp;
        (0..self.inputs()).filter(move |&input| is_table(&self.readers[input]))
    }

    /// Roughly how many loops its forward code has.
    pub(super) fn loops(&self) -> usize {
        self.nodes.len() + self.inputs()
    }

    /// The part of a batch's cost that does not depend on its lanes.
    pub(super) fn overhead(&self) -> f64 {
        30.0 + 5.0 * self.loops() as f64
    }

    pub fn operand(&self, node: usize, side: usize) -> Ref {
        match usize::from(self.nodes[node].operands[side]) {
            0 => Ref::Constant,
            place if place <= self.nodes.len() => Ref::Node(place - 1),
            place => Ref::Input(place - 1 - self.nodes.len()),
        }
    }

    /// Whether the group is an instance of this kernel. `ids` starts with 0 and the group's own ids, and
    /// is left with those of its inputs after them. Much quicker than building the group's kernel.
    #[inline]
    pub(super) fn matches(&self, entries: &[Entry], ids: &mut Vec<u32>, stored: &Bits) -> bool {
        if entries.len() != self.nodes.len() {
            return false;
        }
        ids.truncate(1 + entries.len());
        let first = entries[entries.len() - 1].id;
        let mut same = true;
        ids.extend(self.readers.iter().map(|&(node, side)| {
            let id = entries[usize::from(node)].operands[usize::from(side.min(2))];
            same &= id != 0 && (id < first || stored.contains(id));
            id
        }));
        for (node, entry) in self.nodes.iter().zip(entries) {
            let is_wired = |side: usize| ids[usize::from(node.operands[side])] == entry.operands[side];
            same &=
                (node.op == entry.op) & (node.role == entry.role) & is_wired(0) & is_wired(1) & is_wired(2);
        }
        same
    }
}
