//! Turns expressions into instructions on few registers.

use indexmap::IndexSet;
use rustc_hash::FxBuildHasher;

use super::graph::{Expression, Graph};
use crate::compile::run::{Instruction, can_fuse};
use crate::op::Op;

/// Where an instruction finds a number for each lane.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub(crate) enum Place {
    Input(usize),
    Constant(usize),
    /// The bits of a number that the derivative rules bring in.
    Literal(u64),
    /// An output, or a saved result.
    Column(usize),
    /// An output's adjoint.
    Seed(usize),
    Register(usize),
}

/// What is to be done with an expression's value.
#[derive(Clone, Copy)]
pub(super) enum Goal {
    Store(usize),
    Check,
    /// If the input is a table, the node at `position` says which entry.
    Scatter {
        input: usize,
        negative: bool,
        position: Option<usize>,
    },
}

impl Goal {
    /// The nodes that a node's goal reads.
    pub fn nodes(&(node, goal): &(usize, Goal)) -> impl Iterator<Item = usize> + use<> {
        let position = if let Goal::Scatter { position, .. } = goal { position } else { None };
        std::iter::once(node).chain(position)
    }
}

pub(crate) struct Code {
    pub instructions: Vec<Instruction>,
    pub places: Vec<Place>,
    pub registers: usize,
}

struct Emitter<'a> {
    graph: &'a Graph,
    /// The reads of each node that are still to come.
    uses: Vec<u32>,
    /// Where each node's value is, once it has one.
    homes: Vec<Option<Place>>,
    /// The register that each node holds.
    held: Vec<Option<usize>>,
    free: Vec<usize>,
    registers: usize,
    places: IndexSet<Place, FxBuildHasher>,
    instructions: Vec<Instruction>,
}

impl Code {
    /// `known` gives the nodes that need no computing.
    pub(super) fn new(graph: &Graph, mut goals: Vec<(usize, Goal)>, known: Vec<Option<Place>>) -> Code {
        let uses = graph.uses(goals.iter().flat_map(Goal::nodes), |node| known[node].is_some());
        let computed = |node: usize| match graph.get(node) {
            Expression::Apply(op, operands) if uses[node] > 0 && known[node].is_none() => {
                Some((op, operands))
            }
            _ => None,
        };
        // An operation with one user runs inside that user's loop; `fused` holds the side it comes from.
        let mut fused = vec![None; graph.len()];
        let mut is_absorbed = vec![false; graph.len()];
        for node in 0..graph.len() {
            let Some((_, operands)) = computed(node).filter(|&(op, _)| can_fuse(op)) else { continue };
            fused[node] = [1, 0].into_iter().find(|&side| {
                let inner = operands[side];
                uses[inner] == 1
                    && fused[inner].is_none()
                    && computed(inner).is_some_and(|(op, _)| can_fuse(op))
            });
            if let Some(side) = fused[node] {
                is_absorbed[operands[side]] = true;
            }
        }

        let ready_at = |goal: &(usize, Goal)| Goal::nodes(goal).max();
        goals.sort_by_key(ready_at);
        let mut goals = goals.into_iter().peekable();
        let (free, places, instructions) = Default::default();
        let (homes, held) = (known.clone(), vec![None; graph.len()]);
        let mut emitter =
            Emitter { graph, uses: uses.clone(), homes, held, free, registers: 0, places, instructions };
        for node in 0..graph.len() {
            if let Some((op, operands)) = computed(node).filter(|_| !is_absorbed[node]) {
                let column = match goals.peek() {
                    Some(&(goal, Goal::Store(column))) if goal == node => goals.next().map(|_| column),
                    _ => None,
                };
                emitter.compute(node, op, operands, fused[node], column);
            } else if let (1.., Expression::LowerPower(operands)) = (uses[node], graph.get(node)) {
                let (operands, to) = emitter.connect(operands, node, None);
                emitter.instructions.push(Instruction::lower_power(to, operands));
            }
            while let Some((subject, goal)) = goals.next_if(|goal| ready_at(goal) == Some(node)) {
                emitter.reach(subject, goal);
            }
        }
        let Emitter { instructions, places, registers, .. } = emitter;
        Code { instructions, places: places.into_iter().collect(), registers }
    }
}

impl Emitter<'_> {
    fn compute(
        &mut self,
        node: usize,
        op: Op,
        operands: [usize; 3],
        fused: Option<usize>,
        column: Option<usize>,
    ) {
        let instruction = match fused.map(|side| (side, self.graph.get(operands[side]))) {
            Some((side, Expression::Apply(inner, [a, b, _]))) => {
                let ([a, b, c], to) = self.connect([a, b, operands[1 - side]], node, column);
                Instruction::fused(inner, op, side, to, [a, b, c])
            }
            _ if let (Op::LookUp, Expression::Leaf(Place::Input(table))) =
                (op, self.graph.get(operands[0])) =>
            {
                let ([position], to) = self.connect([operands[2]], node, column);
                Instruction::look_up(table as u16, to, position)
            }
            _ if op.arity() == 3 => {
                let (operands, to) = self.connect(operands, node, column);
                Instruction::apply(op, to, operands)
            }
            _ => {
                let ([a, b], to) = self.connect([operands[0], operands[1]], node, column);
                Instruction::apply(op, to, [a, b, b])
            }
        };
        self.instructions.push(instruction);
    }

    /// Finds an instruction's operands, and a place for its result.
    fn connect<const N: usize>(
        &mut self,
        operands: [usize; N],
        node: usize,
        column: Option<usize>,
    ) -> ([u16; N], u16) {
        let places = operands.map(|operand| self.read(operand));
        // The result may overwrite an operand, but not an input: that may be one vector for all lanes.
        let (inputs, others): (Vec<_>, Vec<_>) =
            operands.into_iter().partition(|&operand| matches!(self.homes[operand], Some(Place::Input(_))));
        others.into_iter().for_each(|operand| self.done_with(operand));
        let home = column.map_or_else(|| self.register_for(node), Place::Column);
        self.homes[node] = Some(home);
        inputs.into_iter().for_each(|operand| self.done_with(operand));
        (places, self.index(home))
    }

    fn reach(&mut self, node: usize, goal: Goal) {
        let a = self.read(node);
        let instruction = match goal {
            Goal::Store(column) => {
                Instruction::apply(Op::StopGradient, self.index(Place::Column(column)), [a; 3])
            }
            Goal::Check => Instruction::check(a),
            Goal::Scatter { input, negative, position } => {
                Instruction::scatter(input as u16, a, negative, position.map(|position| self.read(position)))
            }
        };
        self.instructions.push(instruction);
        Goal::nodes(&(node, goal)).for_each(|node| self.done_with(node));
    }

    fn read(&mut self, node: usize) -> u16 {
        if let (None, Expression::Leaf(place)) = (self.homes[node], self.graph.get(node)) {
            self.homes[node] = Some(place);
            if let Place::Input(input) = place {
                let spare = self.register_for(node);
                let load = Instruction::load(input as u16, self.index(place), self.index(spare));
                self.instructions.push(load);
            }
        }
        self.index(self.homes[node].expect("operands come before their users"))
    }

    fn done_with(&mut self, node: usize) {
        self.uses[node] -= 1;
        if self.uses[node] == 0 {
            self.free.extend(self.held[node]);
        }
    }

    fn register_for(&mut self, node: usize) -> Place {
        let register = self.free.pop().unwrap_or(self.registers);
        self.registers = self.registers.max(register + 1);
        self.held[node] = Some(register);
        Place::Register(register)
    }

    fn index(&mut self, place: Place) -> u16 {
        u16::try_from(self.places.insert_full(place).0).expect("kernels are small")
    }
}
