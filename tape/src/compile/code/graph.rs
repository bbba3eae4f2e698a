//! Expressions, with equal ones shared.

use std::cell::RefCell;

use indexmap::IndexSet;
use rustc_hash::FxBuildHasher;

use super::Place;
use crate::op::{Number, Op};

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub(super) enum Expression {
    Leaf(Place),
    /// The first operand fills the places beyond the arity. A unary operation reads it twice.
    Apply(Op, [usize; 3]),
    /// See [`Number::lower_power`].
    LowerPower([usize; 3]),
}

/// Operands come before their users.
#[derive(Default)]
pub(super) struct Graph(IndexSet<Expression, FxBuildHasher>);

impl Graph {
    pub fn len(&self) -> usize {
        self.0.len()
    }

    pub fn get(&self, node: usize) -> Expression {
        self.0[node]
    }

    /// How often each node is read on the way to `goals`, where the `known` need no computing.
    pub fn uses(&self, goals: impl Iterator<Item = usize>, known: impl Fn(usize) -> bool) -> Vec<u32> {
        let mut uses = vec![0; self.len()];
        goals.for_each(|node| uses[node] += 1);
        for node in (0..self.len()).rev() {
            let operands = match &self.0[node] {
                _ if uses[node] == 0 || known(node) => continue,
                Expression::Leaf(_) => continue,
                Expression::Apply(op, operands) => &operands[..op.arity().max(2)],
                Expression::LowerPower(operands) => operands,
            };
            operands.iter().for_each(|&operand| uses[operand] += 1);
        }
        uses
    }
}

/// The number on which the op table is evaluated to write code.
#[derive(Clone, Copy)]
pub(super) enum Symbol<'a> {
    Literal(f64),
    Node(&'a RefCell<Graph>, usize),
}

impl<'a> Symbol<'a> {
    fn new(graph: &'a RefCell<Graph>, expression: Expression) -> Self {
        Symbol::Node(graph, graph.borrow_mut().0.insert_full(expression).0)
    }

    pub fn leaf(graph: &'a RefCell<Graph>, place: Place) -> Self {
        Self::new(graph, Expression::Leaf(place))
    }

    pub fn index(self, graph: &RefCell<Graph>) -> usize {
        match self {
            Symbol::Literal(value) => Symbol::leaf(graph, Place::Literal(value.to_bits())).index(graph),
            Symbol::Node(_, node) => node,
        }
    }

    /// Where it is, if it is a leaf.
    pub fn place(self) -> Option<Place> {
        let Symbol::Node(graph, node) = self else { return None };
        let Expression::Leaf(place) = graph.borrow().get(node) else { return None };
        Some(place)
    }

    /// Like [`Number::apply`], for any arity.
    pub fn apply_to(graph: &'a RefCell<Graph>, op: Op, operands: [Self; 3]) -> Self {
        match op.arity() {
            3 => Symbol::new(graph, Expression::Apply(op, operands.map(|operand| operand.index(graph)))),
            _ => Symbol::apply(op, operands[0], operands[1]),
        }
    }

    /// If it is 1 or 0 by a condition: the half of a selection that it is, and that condition.
    pub fn as_mask(self) -> Option<(Op, Self)> {
        let Symbol::Node(graph, node) = self else { return None };
        let Expression::Apply(op @ (Op::When | Op::Unless), [condition, one, _]) = graph.borrow().get(node)
        else {
            return None;
        };
        (Symbol::Node(graph, one).place() == Some(Place::Literal(1f64.to_bits())))
            .then_some((op, Symbol::Node(graph, condition)))
    }

    /// Takes off a leading minus, and says whether there was one.
    pub fn without_sign(self) -> (Self, bool) {
        match self {
            Symbol::Literal(value) => (Symbol::Literal(value.abs()), value < 0.0),
            Symbol::Node(graph, node) => match graph.borrow().get(node) {
                Expression::Apply(Op::Neg, [inner, ..]) => (Symbol::Node(graph, inner), true),
                _ => (self, false),
            },
        }
    }
}

impl Number for Symbol<'_> {
    fn constant(value: f64) -> Self {
        Symbol::Literal(value)
    }

    fn lower_power(operands: [Self; 3]) -> Self {
        let Symbol::Node(graph, _) = operands[2] else { unreachable!("a result is no literal") };
        Symbol::new(graph, Expression::LowerPower(operands.map(|operand| operand.index(graph))))
    }

    fn apply(op: Op, a: Self, b: Self) -> Self {
        // Its value is a copy, and `b` need not be computed.
        let op = if op == Op::WithSlope { Op::StopGradient } else { op };
        let b = if op.arity() == 1 { a } else { b };
        match (a, b) {
            (Symbol::Literal(a), Symbol::Literal(b)) => Symbol::Literal(op.value(a, b)),
            (Symbol::Node(graph, _), _) | (_, Symbol::Node(graph, _)) => {
                // As a product, a square can fuse with its user.
                let op = if op == Op::Square { Op::Mul } else { op };
                Symbol::new(graph, Expression::Apply(op, [a, b, a].map(|operand| operand.index(graph))))
            }
        }
    }
}
