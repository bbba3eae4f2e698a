//! One program for steps that differ in plain data, such as their index.
//!
//! What a step does with a `usize` leaves no trace on the tape, so each *context* of plain data is recorded
//! once. Recordings with one outline then share a program. The constants in which they differ are *holes* in
//! it, and a context keeps only what fills them, and which inputs it reads in place of which.

use std::rc::Rc;

use rustc_hash::FxHashMap;

use crate::external::External;
use crate::record::outline::Outline;
use crate::{Program, Tape};

/// A hole is compiled as a NaN with these high bits, and its class in the low ones.
const HOLE: u64 = 0x7ffb_6e1d_0000_0000;

/// What one context puts into a program.
#[derive(Default)]
pub(super) struct Filling {
    /// For each class that there was when it was recorded.
    values: Vec<f64>,
    /// An input of the program, and the one to give it instead.
    moves: Vec<[u32; 2]>,
}

impl Filling {
    pub fn len(&self) -> usize {
        self.values.len() + self.moves.len()
    }

    pub fn moved(&self, inputs: &[f64]) -> Option<Vec<f64>> {
        (!self.moves.is_empty()).then(|| {
            let mut moved = inputs.to_vec();
            self.moves.iter().for_each(|&[own, given]| moved[own as usize] = inputs[given as usize]);
            moved
        })
    }

    pub fn move_back(&self, gradient: &mut [f64]) {
        let take = |&[own, _]: &[u32; 2]| std::mem::take(&mut gradient[own as usize]);
        let parts: Vec<f64> = self.moves.iter().map(take).collect();
        self.moves.iter().zip(parts).for_each(|(&[_, given], part)| gradient[given as usize] = part);
    }
}

/// Constants that have been equal to each other in every context.
struct Class {
    /// What they were in contexts from before it: those of another class, or a fixed number.
    parent: Option<u32>,
    first: f64,
}

/// What the recordings with one outline have in common.
pub(super) struct Family {
    /// That of the first.
    pub outline: Outline,
    /// For each constant.
    class_of: Vec<Option<u32>>,
    classes: Vec<Class>,
    /// Of the compiled recording: the inputs that it reads, and each hole's position among its constants and tag.
    inputs: Rc<[u32]>,
    holes: Vec<(usize, f64)>,
    /// An outline may know these by their addresses, which must not be reused.
    _externals: Vec<Rc<dyn External>>,
}

impl Family {
    pub fn new(outline: Outline, tape: &Tape) -> Self {
        let (class_of, _externals) = (vec![None; outline.constants.len()], tape.externals.clone());
        Family {
            outline,
            class_of,
            classes: Vec::new(),
            inputs: Rc::default(),
            holes: Vec::new(),
            _externals,
        }
    }

    pub fn has(&self, outline: &Outline) -> bool {
        self.outline.digest == outline.digest
    }

    /// Gives the filling of a recording, and whether the program needs more holes for it.
    pub fn admit(&mut self, outline: &Outline) -> (Filling, bool) {
        let known = self.classes.len();
        let mut values = vec![None::<f64>; known];
        let mut splits = FxHashMap::default();
        let constants = outline.constants.iter().zip(&self.outline.constants).zip(&mut self.class_of);
        for ((&value, &first), class) in constants {
            let expected = class.map_or(first, |class| *values[class as usize].get_or_insert(value));
            if expected.to_bits() != value.to_bits() {
                *class =
                    Some(*splits.entry((*class, first.to_bits(), value.to_bits())).or_insert_with(|| {
                        self.classes.push(Class { parent: *class, first });
                        values.push(Some(value));
                        values.len() as u32 - 1
                    }));
            }
        }
        let pairs = self.outline.inputs.iter().zip(&*outline.inputs);
        let moves = pairs.filter(|(own, given)| own != given).map(|(&own, &given)| [own, given]).collect();
        let values = values.into_iter().map(|value| value.expect("a class keeps its first member")).collect();
        (Filling { values, moves }, self.classes.len() > known)
    }

    /// Makes the holes in a member's tape, before it is compiled.
    pub fn punch(&mut self, tape: &mut Tape, outline: Outline) {
        if !self.classes.is_empty() {
            tape.replace_constants(|index| {
                self.class_of[index].map(|class| f64::from_bits(HOLE | u64::from(class)))
            });
        }
        self.inputs = outline.inputs;
    }

    pub fn find_holes(&mut self, program: &mut Program) {
        self.holes.clear();
        let mut position = 0;
        program.visit_constants(|constant| {
            if constant.abs().to_bits() >> 32 == HOLE >> 32 {
                self.holes.push((position, *constant));
            }
            position += 1;
        });
    }

    /// Fills the holes, and gives the moves from the compiled recording's inputs to the context's.
    pub fn fill(&self, program: &mut Program, filling: &Filling) -> Filling {
        let (mut holes, mut position) = (self.holes.iter().peekable(), 0);
        if !self.holes.is_empty() {
            program.visit_constants(|constant| {
                if let Some((_, tag)) = holes.next_if(|hole| hole.0 == position) {
                    let value = self.value(tag.to_bits() as u32, filling);
                    *constant = if tag.is_sign_negative() { -value } else { value };
                }
                position += 1;
            });
        }
        let mut changed = filling.moves.iter().peekable();
        let pairs = self.outline.inputs.iter().zip(&*self.inputs).map(|(&first, &own)| {
            [own, changed.next_if(|&&[of, _]| of == first).map_or(first, |&[_, given]| given)]
        });
        Filling { values: Vec::new(), moves: pairs.filter(|[own, given]| own != given).collect() }
    }

    fn value(&self, class: u32, filling: &Filling) -> f64 {
        let Class { parent, first } = self.classes[class as usize];
        let inherited = || parent.map_or(first, |parent| self.value(parent, filling));
        filling.values.get(class as usize).copied().unwrap_or_else(inherited)
    }
}
