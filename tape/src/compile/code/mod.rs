//! A kernel's forward and reverse code, derived from the op table.

mod emit;
mod graph;

use std::cell::RefCell;

use emit::Goal;
pub(super) use emit::{Code, Place};
use graph::{Graph, Symbol};

use super::plan::{Kernel, Ref, Role};
use super::run::is_vectorised;
use crate::op::{Number, Op};

pub(super) struct KernelCode {
    pub forward: Code,
    pub reverse: Code,
    /// Columns after the outputs', for results that cost more to recompute than to store.
    pub saved: usize,
}

/// An adjoint, whose sign is kept aside until it can turn an addition into a subtraction.
#[derive(Clone, Copy)]
struct Signed<'a> {
    size: Symbol<'a>,
    negative: bool,
}

impl<'a> Signed<'a> {
    fn times(self, partial: Symbol<'a>, is_regular: bool) -> Option<Self> {
        let (partial, flipped) = partial.without_sign();
        let size = match partial {
            Symbol::Literal(0.0) => return None,
            Symbol::Literal(1.0) => self.size,
            _ if let Some((half, condition)) = partial.as_mask() => Symbol::apply(half, condition, self.size),
            _ => Symbol::apply(if is_regular { Op::Mul } else { Op::Chain }, partial, self.size),
        };
        Some(Signed { size, negative: self.negative != flipped })
    }

    fn add_to(self, total: &mut Option<Self>) {
        *total = Some(match *total {
            None => self,
            Some(Signed { size, negative }) => {
                let op = if negative == self.negative { Op::Add } else { Op::Sub };
                Signed { size: Symbol::apply(op, size, self.size), negative }
            }
        });
    }
}

impl KernelCode {
    /// `regular` says of each column of constants whether all are finite and non-zero, which spares
    /// their products the chain rule's care for zeros.
    pub fn new(kernel: &Kernel, regular: &[bool]) -> Self {
        let graph = &RefCell::new(Graph::default());
        let leaf = |place| Symbol::leaf(graph, place);
        let mut operands = vec![[Symbol::Literal(0.0); 3]; kernel.nodes.len()];
        let mut results = vec![Symbol::Literal(0.0); kernel.nodes.len()];
        let mut constants = (0..kernel.constants.len()).rev();
        for (index, node) in kernel.nodes.iter().enumerate().rev() {
            for (side, operand) in operands[index].iter_mut().enumerate().take(node.op.arity()) {
                *operand = match kernel.operand(index, side) {
                    Ref::Constant => {
                        leaf(Place::Constant(constants.next().expect("a column for each constant")))
                    }
                    Ref::Node(other) => results[other],
                    Ref::Input(input) => leaf(Place::Input(input)),
                };
            }
            if let (Op::LookUp, [_, len, position]) = (node.op, &mut operands[index]) {
                // An index beyond the table fails a guard, or is in an arm that is not taken.
                let last = Symbol::apply(Op::Sub, *len, Symbol::Literal(1.0));
                *position =
                    Symbol::apply(Op::Min, Symbol::apply(Op::Max, *position, Symbol::Literal(0.0)), last);
            }
            results[index] = Symbol::apply_to(graph, node.op, operands[index]);
        }

        let mut adjoints = vec![None; kernel.nodes.len()];
        let mut input_adjoints = vec![None; kernel.inputs()];
        for (output, &node) in kernel.outputs.iter().enumerate() {
            adjoints[usize::from(node)] = Some(Signed { size: leaf(Place::Seed(output)), negative: false });
        }
        let node_of = |symbol: Symbol<'_>| symbol.index(graph);
        let mut scatters = Vec::new();
        for (index, node) in kernel.nodes.iter().enumerate() {
            let Some(adjoint @ Signed { size, negative }) = adjoints[index] else { continue };
            let [a, b, c] = operands[index];
            if let (Op::LookUp, Ref::Input(input)) = (node.op, kernel.operand(index, 0)) {
                scatters.push((node_of(size), Goal::Scatter { input, negative, position: Some(node_of(c)) }));
                continue;
            }
            let partials = node.op.partials([a, b, c, results[index]]);
            for (side, partial) in partials.into_iter().enumerate().take(node.op.arity()) {
                let total = match kernel.operand(index, side) {
                    Ref::Constant => continue,
                    Ref::Node(other) => &mut adjoints[other],
                    Ref::Input(input) => &mut input_adjoints[input],
                };
                let is_regular = matches!(partial.place(), Some(Place::Constant(column)) if regular[column]);
                if let Some(share) = adjoint.times(partial, is_regular) {
                    share.add_to(total);
                }
            }
        }

        scatters.extend(input_adjoints.iter().enumerate().filter_map(|(input, total)| {
            total.map(|Signed { size, negative }| {
                (node_of(size), Goal::Scatter { input, negative, position: None })
            })
        }));
        let results: Vec<usize> = results.into_iter().map(node_of).collect();
        let graph = graph.borrow();

        // The reverse code recomputes what it needs, except for what the forward code leaves in a column.
        let mut columns: Vec<usize> = kernel.outputs.iter().map(|&node| results[usize::from(node)]).collect();
        let mut known = vec![None; graph.len()];
        for (column, &node) in kernel.outputs.iter().enumerate() {
            if kernel.nodes[usize::from(node)].role == Role::Kept {
                known[columns[column]] = Some(Place::Column(column));
            }
        }
        let costly: Vec<usize> = (0..results.len())
            .filter(|&node| !is_vectorised(kernel.nodes[node].op))
            .map(|node| results[node])
            .collect();
        let uses = graph.uses(scatters.iter().flat_map(Goal::nodes), |node| {
            known[node].is_some() || costly.contains(&node)
        });
        for node in costly {
            if uses[node] > 0 && known[node].is_none() {
                known[node] = Some(Place::Column(columns.len()));
                columns.push(node);
            }
        }

        let stores = columns.iter().enumerate().map(|(column, &node)| (node, Goal::Store(column)));
        let checks = kernel.nodes.iter().zip(&results).filter(|(node, _)| node.role == Role::Check);
        let goals: Vec<_> = stores.chain(checks.map(|(_, &result)| (result, Goal::Check))).collect();
        KernelCode {
            forward: Code::new(&graph, goals, vec![None; graph.len()]),
            reverse: Code::new(&graph, scatters, known),
            saved: columns.len() - kernel.outputs.len(),
        }
    }
}
