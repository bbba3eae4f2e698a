//! The programs of one function, and which to try first. The lists are alike on every member.

use std::collections::VecDeque;

use rustc_hash::FxHashMap;
use smallvec::SmallVec;

use super::call::{Context, Key};
use super::paths::{Id, Steer};
use super::variants::{Family, Filling};
use crate::Program;
use crate::compile::Arena;

/// A program that has served this many calls has paid for its compiling.
pub(super) const PAYBACK_CALLS: u64 = 8;
const MOST_PROGRAMS: usize = 12;
const MOST_SHAPES: usize = 24;
/// The numbers that all contexts' fillings may take, counting a few for each context.
const FILLING_BUDGET: usize = 1 << 22;
/// A program that has failed before so many new paths in a row rests until its path is seen again.
const MOST_MISSES: u32 = 2;
const HISTORY: usize = 128;
/// How many steps' latest shapes are kept.
const STEPS: usize = 1 << 16;

pub(super) struct Ready {
    pub program: Program,
    /// The places of its guards.
    pub steers: Vec<Steer>,
    pub outputs: Vec<f64>,
    /// That of its recording, if it is a step that reads no plain data.
    pub fingerprint: Option<u128>,
    pub replays: u64,
    pub misses: u32,
    /// Whether it has been counted as not having paid.
    is_written_off: bool,
}

impl Ready {
    pub fn new(program: Program, steers: Vec<Steer>, outputs: Vec<f64>, fingerprint: Option<u128>) -> Self {
        Ready { program, steers, outputs, fingerprint, replays: 0, misses: 0, is_written_off: false }
    }
}

/// Recordings that one program serves.
pub(super) struct Shape {
    pub id: Id,
    pub path: Id,
    pub frame: u64,
    /// If the function reads plain data that varies.
    pub family: Option<Family>,
    pub ready: Option<Ready>,
    pub sightings: u64,
}

/// The latest used is last.
#[derive(Default)]
pub(super) struct Shapes {
    pub list: Vec<Shape>,
    latest_id: Id,
    fillings: FxHashMap<(Id, Key), Filling>,
    filled: FxHashMap<Id, usize>,
    periods: Vec<usize>,
    /// The shapes of the latest calls, latest first, and of each step when it was last taken.
    history: VecDeque<Option<Id>>,
    by_step: FxHashMap<usize, Id>,
    /// The programs take turns in one arena. It is here while none of them holds it.
    spare: Arena,
}

impl Shapes {
    /// The indices of the programs that may serve a call, the likeliest first.
    pub fn candidates(&self, context: &Context) -> SmallVec<usize, 4> {
        let serves = |shape: &Shape| {
            shape.frame == context.frame
                && shape.ready.is_some()
                && (shape.family.is_none() || self.key_for(shape.id, context).is_some())
        };
        let mut found: SmallVec<usize, 4> =
            (0..self.list.len()).rev().filter(|&index| serves(&self.list[index])).collect();
        let last_time = context.number.and_then(|number| self.by_step.get(&number).copied());
        found.retain(|&index| {
            let shape = &self.list[index];
            shape.ready.as_ref().is_some_and(|ready| ready.misses < MOST_MISSES)
                || last_time == Some(shape.id)
        });
        if found.len() > 1 {
            let guesses = [last_time, self.next_in_history()];
            found.sort_by_key(|&index| guesses.map(|guess| guess != Some(self.list[index].id)));
        }
        found
    }

    /// What followed the earlier stretch of calls that is most like the latest.
    fn next_in_history(&self) -> Option<Id> {
        let likeness = |&back: &usize| {
            self.history.iter().zip(self.history.range(back..)).take_while(|(a, b)| a == b).count()
        };
        self.history[(1..self.history.len()).rev().max_by_key(likeness)? - 1]
    }

    pub fn note_call(&mut self, context: &Context, shape: Option<Id>) {
        self.history.truncate(HISTORY - 1);
        self.history.push_front(shape);
        match (context.number.filter(|&number| number < STEPS), shape) {
            (Some(number), Some(shape)) => _ = self.by_step.insert(number, shape),
            (Some(number), None) => _ = self.by_step.remove(&number),
            _ => {}
        }
    }

    pub fn missed(&mut self, index: usize) {
        self.list[index].ready.iter_mut().for_each(|ready| ready.misses += 1);
    }

    /// Has the programs of a path tried again.
    pub fn wake(&mut self, path: Id) {
        let own = self.list.iter_mut().filter(|shape| shape.path == path);
        own.flat_map(|shape| &mut shape.ready).for_each(|ready| ready.misses = 0);
    }

    pub fn has_programs(&self) -> bool {
        self.list.iter().any(|shape| shape.ready.is_some())
    }

    /// Drops all shapes, but keeps their memory.
    pub fn clear(&mut self) {
        *self = Shapes { latest_id: self.latest_id, spare: self.take_arena(), ..Shapes::default() };
    }

    /// Counts the programs that have not paid for themselves, each once.
    pub fn write_off(&mut self) -> u32 {
        let all = self.list.iter_mut().flat_map(|shape| &mut shape.ready);
        let unpaid = all.filter(|ready| ready.replays < PAYBACK_CALLS);
        unpaid.map(|ready| u32::from(!std::mem::replace(&mut ready.is_written_off, true))).sum()
    }

    fn key_for(&self, shape: Id, context: &Context) -> Option<(Id, Key)> {
        let keys = self.periods.iter().map(|&period| (shape, context.key(period)));
        keys.into_iter().find(|key| self.fillings.contains_key(key))
    }

    /// Whether the context has been recorded in this shape.
    pub fn knows(&self, shape: Id, context: &Context) -> bool {
        self.key_for(shape, context).is_some()
    }

    pub fn has_room(&self) -> bool {
        self.filled.values().sum::<usize>() < FILLING_BUDGET
    }

    /// `size` is the greatest of the members' fillings.
    pub fn bind(&mut self, shape: Id, key: Key, filling: Filling, size: usize) {
        if !self.periods.contains(&key.1) {
            self.periods.push(key.1);
        }
        if self.fillings.insert((shape, key), filling).is_none() {
            *self.filled.entry(shape).or_default() += size + 16;
        }
    }

    /// The program at an index, with the arena and its holes filled, and what it needs of the inputs.
    pub fn prepare(&mut self, index: usize, context: &Context) -> (&mut Ready, Filling) {
        let key = self.list[index].family.as_ref().and_then(|_| self.key_for(self.list[index].id, context));
        let is_empty = self.list[index].ready.as_ref().is_some_and(|ready| ready.program.arena.is_empty());
        let arena = is_empty.then(|| self.take_arena());
        let Shape { ready: Some(ready), family, .. } = &mut self.list[index] else {
            unreachable!("a candidate has a program")
        };
        if let Some(arena) = arena {
            ready.program.arena = arena;
        }
        let moves = family
            .as_ref()
            .zip(key)
            .map(|(family, key)| family.fill(&mut ready.program, &self.fillings[&key]));
        (ready, moves.unwrap_or_default())
    }

    fn take_arena(&mut self) -> Arena {
        let held = self.list.iter_mut().filter_map(|shape| Some(&mut shape.ready.as_mut()?.program.arena));
        held.chain([&mut self.spare]).find(|arena| !arena.is_empty()).map(std::mem::take).unwrap_or_default()
    }

    /// Moves the shape at an index to the end.
    pub fn touch(&mut self, index: usize) -> &mut Shape {
        self.list[index..].rotate_left(1);
        self.list.last_mut().expect("it is there")
    }

    pub fn add(&mut self, path: Id, frame: u64, family: Option<Family>) -> usize {
        if self.list.len() == MOST_SHAPES {
            self.remove(
                self.list.iter().position(|shape| shape.ready.is_none()).expect("not all have programs"),
            );
        }
        self.latest_id += 1;
        self.list.push(Shape { id: self.latest_id, path, frame, family, ready: None, sightings: 0 });
        self.list.len() - 1
    }

    pub fn remove(&mut self, index: usize) {
        self.retire(index);
        let id = self.list.remove(index).id;
        if self.filled.remove(&id).is_some() {
            self.fillings.retain(|key, _| key.0 != id);
        }
    }

    /// Drops the program at an index.
    pub fn retire(&mut self, index: usize) {
        if let Some(ready) = self.list[index].ready.take().filter(|ready| !ready.program.arena.is_empty()) {
            self.spare = ready.program.arena;
        }
    }

    /// Gives the last shape its program.
    pub fn install(&mut self, mut ready: Ready) {
        let mut compiled = (0..self.list.len()).filter(|&index| self.list[index].ready.is_some());
        if let (Some(oldest), Some(_)) = (compiled.next(), compiled.nth(MOST_PROGRAMS - 2)) {
            self.retire(oldest);
        }
        ready.program.arena = self.take_arena().join(std::mem::take(&mut ready.program.arena));
        self.list.last_mut().expect("it has a shape").ready = Some(ready);
    }
}
