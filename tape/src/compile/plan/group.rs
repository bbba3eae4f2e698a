//! Gathers operations into groups, each one instance of a kernel, in one backward walk.
//!
//! By the time the walk reaches an operation it has seen all its users. If they are near and in one group,
//! the operation joins them; otherwise its value is stored, and it starts a group above theirs. Two groups
//! that use the same near value merge if their heights are equal, since then neither feeds the other.

use super::batch::Batcher;
use super::chains::Chains;
use super::kernel::{Entry, Role};
use super::state::{GROUP, both_demands, demand, supply};
use super::{Call, NEAR, Plan, Table};
use crate::op::Op;
use crate::record::store::Slots;
use crate::record::{Frame, FrameKind, Operand, Run, Step};

/// Groups stop merging at this size, so that a loop whose turns share values is still cut into pieces.
const MERGE_LIMIT: usize = 256;
/// Groups stop growing at this size.
const SIZE_LIMIT: usize = 1024;

#[derive(Clone, Copy, PartialEq)]
enum Kind {
    Plain,
    /// A chain of links, whose terms are all stored.
    Fold,
    /// A guard that has not constrained any value yet, and so may take any height.
    Floating,
}

struct Group {
    /// Users before operands.
    entries: Vec<Entry>,
    /// The group that this one merged into, or itself.
    parent: u32,
    /// States and merged groups that point here. The group is complete when none is left.
    pointers: u32,
    height: u32,
    last_id: u32,
    kind: Kind,
    /// Whether it is a fold of additions, whose reverse needs no values.
    is_sum: bool,
}

impl Group {
    /// The state of a stored value that only this group uses.
    #[inline(always)]
    fn demand(&self) -> u32 {
        demand(self.height, self.is_sum)
    }
}

pub(super) struct Grouper<'a> {
    pub chains: &'a Chains,
    groups: Vec<Group>,
    free: Vec<u32>,
    /// The least height above the external record that comes next on the tape.
    pub floor: u32,
    pub highest: u32,
    pub batcher: Batcher,
    /// How many groups are incomplete, folds aside.
    pub open: usize,
    /// The kernel and operations of the latest group to be completed, folds aside.
    pub latest: (usize, Vec<Entry>),
}

impl<'a> Grouper<'a> {
    pub fn new(chains: &'a Chains, plan: Plan) -> Self {
        let (groups, free, latest) = Default::default();
        Grouper { chains, groups, free, floor: 1, highest: 0, batcher: Batcher::new(plan), open: 0, latest }
    }

    /// Places an operation, whose state has been taken from its slot.
    #[inline(always)]
    pub fn visit(&mut self, step: &Step, state: u32, states: Slots<'_, u32>) {
        if self.is_link(state) {
            self.link(step, state, states);
        } else if state != 0 || step.op().is_guard() {
            self.step(Entry::of(step), state, states);
        }
    }

    /// Places an operation that [`is_link`](Self::is_link).
    #[inline(always)]
    pub fn link(&mut self, step: &Step, state: u32, states: Slots<'_, u32>) {
        self.add_link(Entry::of(step), state & !GROUP, states);
    }

    /// Whether this is the state of a link within a fold.
    #[inline(always)]
    pub fn is_link(&self, state: u32) -> bool {
        state & GROUP != 0 && self.groups[(state & !GROUP) as usize].kind == Kind::Fold
    }

    #[inline(always)]
    fn step(&mut self, Entry { id, operands, op, constant, .. }: Entry, state: u32, states: Slots<'_, u32>) {
        self.step_in_parts([id, operands[2]], [operands[0], operands[1]], op, constant, state, states);
    }

    /// A whole entry would be passed through memory, and read back in wider pieces than it was written.
    #[inline(never)]
    fn step_in_parts(
        &mut self,
        [id, c]: [u32; 2],
        [a, b]: [u32; 2],
        op: Op,
        constant: f64,
        state: u32,
        states: Slots<'_, u32>,
    ) {
        // The operation holds a pointer to its group until its operands have theirs.
        let (mut own, role) = self.group_for(state, id, op);
        let (group, entry) =
            (&mut self.groups[own as usize], Entry { id, operands: [a, b, c], op, role, constant });
        if group.kind == Kind::Fold {
            return self.add_link(entry, own, states);
        }
        group.entries.push(entry);
        if a != 0 {
            own = self.use_operand(own, a, id, states);
        }
        if b != 0 {
            own = self.use_operand(own, b, id, states);
        }
        if c != 0 {
            own = self.use_operand(own, c, id, states);
        }
        self.release(own);
    }

    /// Finds or starts the group of an operation in this state.
    #[inline(always)]
    fn group_for(&mut self, mut state: u32, id: u32, op: Op) -> (u32, Role) {
        let mut is_fold = op.fold().is_some() && self.chains.ends.contains(id);
        if state & GROUP != 0 {
            let index = self.follow(state & !GROUP);
            let group = &self.groups[index as usize];
            // A long chain that hangs off another, as in `first_total + second_total`.
            is_fold |= group.last_id - id > NEAR && self.chains.links.contains(id);
            if !is_fold && group.height >= self.floor && group.entries.len() < SIZE_LIMIT {
                return (index, Role::Inner);
            }
            state = self.settle(GROUP | index);
        }
        let (height, role) = supply(state, self.floor);
        self.highest = self.highest.max(height);
        self.open += usize::from(!is_fold);
        let (role, kind) = if op.is_guard() {
            (Role::Check, Kind::Floating)
        } else {
            self.batcher.plan.stored.insert(id);
            (role, if is_fold { Kind::Fold } else { Kind::Plain })
        };
        let index = self.free.pop().unwrap_or_else(|| {
            self.groups.push(Group {
                entries: Vec::new(),
                parent: 0,
                pointers: 0,
                height,
                last_id: id,
                kind,
                is_sum: false,
            });
            self.groups.len() as u32 - 1
        });
        let group = &mut self.groups[index as usize];
        (group.parent, group.pointers, group.height, group.last_id, group.kind) =
            (index, 1, height, id, kind);
        group.is_sum = kind == Kind::Fold && op.fold() == Some(Op::Add);
        (index, role)
    }

    /// Notes that the operation `user` of group `own` reads `id`, and returns the group that it is now in.
    #[inline(always)]
    fn use_operand(&mut self, own: u32, id: u32, user: u32, states: Slots<'_, u32>) -> u32 {
        let (slot, group) = (states.at(id.into()), &mut self.groups[own as usize]);
        let (state, is_near) = (slot.get(), user - id <= NEAR);
        if state == 0 && is_near {
            slot.set(GROUP | own);
            group.pointers += 1;
        } else if state & GROUP == 0 {
            slot.set(both_demands(state, group.demand()));
            // Its height now counts.
            group.kind = Kind::Plain;
        } else if state != GROUP | own {
            return self.share(own, slot, is_near);
        }
        own
    }

    /// Settles a value that groups other than `own` use too: by merging, or else by storing it.
    #[inline(never)]
    fn share(&mut self, own: u32, slot: &std::cell::Cell<u32>, is_near: bool) -> u32 {
        let other = self.follow(slot.get() & !GROUP);
        slot.set(GROUP | other);
        let Ok([this, that]) = self.groups.get_disjoint_mut([own as usize, other as usize]) else {
            return own;
        };
        let is_level =
            this.height == that.height || (this.kind == Kind::Floating && this.height < that.height);
        if is_near && is_level && this.entries.len() + that.entries.len() <= MERGE_LIMIT {
            that.entries.append(&mut this.entries);
            that.last_id = that.last_id.max(this.last_id);
            that.kind = Kind::Plain;
            that.pointers += 1;
            this.parent = other;
            self.open -= 1;
            return self.follow(own);
        }
        slot.set(both_demands(that.demand(), this.demand()));
        for group in [this, that] {
            if group.kind == Kind::Floating {
                group.kind = Kind::Plain;
            }
        }
        self.release(other);
        own
    }

    /// A link passes its pointer on along the chain, and has its other operands stored.
    #[inline(always)]
    fn add_link(&mut self, entry: Entry, own: u32, states: Slots<'_, u32>) {
        let group = &mut self.groups[own as usize];
        group.entries.push(entry);
        let ([a, b, _], demand, links) = (entry.operands, group.demand(), &self.chains.links);
        let (link, term) = if b != 0 && links.contains(a) {
            (a, b)
        } else if a != 0 && entry.op != Op::Sub && links.contains(b) {
            (b, a)
        } else {
            entry.operands.into_iter().filter(|&id| id != 0).for_each(|id| self.store(id, demand, states));
            return self.release(own);
        };
        states.at(link.into()).set(GROUP | own);
        self.store(term, demand, states);
    }

    /// Has the value `id` stored, for a user with this demand.
    #[inline(always)]
    fn store(&mut self, id: u32, demand: u32, states: Slots<'_, u32>) {
        let slot = states.at(id.into());
        let before = if slot.get() & GROUP == 0 { slot.get() } else { self.settle(slot.get()) };
        slot.set(both_demands(before, demand));
        // Marked now: a template takes links out of turn, so a fold may be complete before its terms are reached.
        self.batcher.plan.stored.insert(id);
    }

    /// The demand that a state stands for, giving up any pointer in it.
    #[inline]
    fn settle(&mut self, state: u32) -> u32 {
        if state & GROUP == 0 {
            return state;
        }
        let index = self.follow(state & !GROUP);
        let group = &mut self.groups[index as usize];
        let demand = group.demand();
        if group.kind == Kind::Floating {
            group.kind = Kind::Plain;
        }
        self.release(index);
        demand
    }

    /// Moves a pointer to the group that `index` has merged into.
    #[inline]
    fn follow(&mut self, index: u32) -> u32 {
        let mut root = index;
        while self.groups[root as usize].parent != root {
            root = self.groups[root as usize].parent;
        }
        if root != index {
            self.groups[root as usize].pointers += 1;
            self.release(index);
        }
        root
    }

    #[inline(always)]
    fn release(&mut self, index: u32) {
        let group = &mut self.groups[index as usize];
        group.pointers -= 1;
        if group.pointers == 0 {
            self.close(index);
        }
    }

    #[inline(never)]
    fn close(&mut self, index: u32) {
        self.free.push(index);
        let group = &mut self.groups[index as usize];
        if group.parent == index {
            let kernel = self.batcher.add(&group.entries, group.height, group.kind == Kind::Fold);
            if let Some(kernel) = kernel.filter(|_| group.kind != Kind::Fold) {
                self.open -= 1;
                self.latest.0 = kernel;
                std::mem::swap(&mut self.latest.1, &mut group.entries);
            }
            group.entries.clear();
        } else {
            let parent = group.parent;
            self.release(parent);
        }
    }

    /// Unlike an external record, a table holds nothing up but its own users.
    fn table(&mut self, frame: &Frame<'_>, states: Slots<'_, u32>) {
        let (entries, mut wanted) = (frame.id as u32..(frame.id + frame.results) as u32, 0);
        for id in entries.clone() {
            self.batcher.plan.stored.insert(id);
            wanted = wanted.max(self.settle(states.at(id.into()).take()));
        }
        let height = supply(wanted, self.floor).0;
        self.highest = self.highest.max(height);
        self.batcher.plan.tables.push(Table { height, operands: frame.runs().collect(), entries });
        frame.operand_ids().for_each(|id| self.store(id as u32, demand(height, false), states));
    }

    pub fn frame(&mut self, frame: &Frame<'_>, states: Slots<'_, u32>) {
        let results = frame.id as u32..(frame.id + frame.results) as u32;
        match frame.kind {
            FrameKind::Enter | FrameKind::Leave | FrameKind::Gap => return,
            FrameKind::Copy => {
                let state = states.at(frame.id).take();
                if let (1.., Some(Run { first: Operand::Active(id), .. })) = (state, frame.runs().next()) {
                    let operands = [id as u32, 0, 0];
                    let entry =
                        Entry { id: results.start, operands, op: Op::Add, role: Role::Inner, constant: -0.0 };
                    self.step(entry, state, states);
                }
                return;
            }
            FrameKind::Table => return self.table(frame, states),
            FrameKind::Inputs => self.batcher.plan.inputs.push(results.clone()),
            FrameKind::Outputs => self.batcher.plan.outputs = frame.runs().collect(),
            FrameKind::External => {
                self.highest += 1;
                self.floor = self.highest + 1;
                self.batcher.plan.calls.push(Call {
                    height: self.highest,
                    external: frame.tag,
                    operands: frame.runs().collect(),
                    results: results.clone(),
                    payload: frame.payload.to_vec(),
                });
            }
        }
        results.clone().for_each(|id| self.batcher.plan.stored.insert(id));
        for id in results {
            self.settle(states.at(id.into()).take());
        }
        frame.operand_ids().for_each(|id| self.store(id as u32, demand(self.highest, false), states));
    }
}
