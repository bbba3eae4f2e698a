//! Expressions, with equal ones shared.

use std::cell::RefCell;

use indexmap::IndexSet;
use rustc_hash::FxBuildHasher;

use super::Place;
use crate::op::{Number, Op};

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub(super) enum Expression {
    Leaf(Place),
    /// A unary operation has its operand twice.
    Apply(Op, [usize; 2]),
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
            if let (1.., Expression::Apply(_, operands)) = (uses[node], self.get(node))
                && !known(node)
            {
                operands.into_iter().for_each(|operand| uses[operand] += 1);
            }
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

    /// Takes off a leading minus, and says whether there was one.
    pub fn without_sign(self) -> (Self, bool) {
        match self {
            Symbol::Literal(value) => (Symbol::Literal(value.abs()), value < 0.0),
            Symbol::Node(graph, node) => match graph.borrow().get(node) {
                Expression::Apply(Op::Neg, [inner, _]) => (Symbol::Node(graph, inner), true),
                _ => (self, false),
            },
        }
    }
}

impl Number for Symbol<'_> {
    fn constant(value: f64) -> Self {
        Symbol::Literal(value)
    }

    fn apply(op: Op, a: Self, b: Self) -> Self {
        let b = if op.arity() == 1 { a } else { b };
        match (a, b) {
            (Symbol::Literal(a), Symbol::Literal(b)) => Symbol::Literal(op.value(a, b)),
            (Symbol::Node(graph, _), _) | (_, Symbol::Node(graph, _)) => {
                // As a product, a square can fuse with its user.
                let op = if op == Op::Square { Op::Mul } else { op };
                Symbol::new(graph, Expression::Apply(op, [a.index(graph), b.index(graph)]))
            }
        }
    }
}
