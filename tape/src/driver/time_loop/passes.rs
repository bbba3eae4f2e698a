//! The passes through a time loop. Its operands are the first state and the parameters; its results, the last
//! state and the sum of the terms.

use std::cell::RefCell;

use super::checkpoints::Checkpoints;
use super::{Moment, Progress};
use crate::driver::opaque::{Point, Rule};
use crate::driver::reuse::{Reuse, record_many};
use crate::driver::team::{AnyTeam, distance};
use crate::{Error, Result, Var};

/// How far, relatively, a step on `Var` may land from the same on `f64`: they can round differently.
const DRIFT: f64 = 1e-6;

type Step<T> = Box<dyn Fn(&mut [T], &Moment<'_, T>) -> Result<T>>;

pub(super) struct Loop {
    pub team: AnyTeam,
    pub plain: Step<f64>,
    pub active: Step<Var>,
    pub steps: usize,
    pub memory: usize,
    pub data: Box<dyn Fn(usize) -> Vec<f64>>,
    pub progress: Box<dyn Fn(Progress)>,
    pub reuse: RefCell<Reuse>,
    pub kept: RefCell<Kept>,
}

/// The checkpoints of the latest run. All runs share them, so that together they keep to the budget.
#[derive(Default)]
pub(super) struct Kept {
    checkpoints: Checkpoints,
    parameters: Vec<f64>,
}

impl Loop {
    fn report(&self, reverse: bool, done: usize) {
        (self.progress)(Progress { reverse, done, steps: self.steps });
    }

    fn advance(&self, number: usize, state: &mut [f64], parameters: &[f64]) -> Result<f64> {
        (self.plain)(state, &Moment { parameters, data: &(self.data)(number), number: number as f64 })
    }

    /// A step of the forward pass.
    fn take(&self, number: usize, state: &mut [f64], parameters: &[f64], sum: &mut f64) -> Result<()> {
        *sum += self.advance(number, state, parameters)?;
        self.report(false, number + 1);
        Ok(())
    }

    /// Makes `inputs`, which starts with the state, those of a recorded step.
    fn complete(&self, inputs: &mut Vec<f64>, [state, parameters]: [&[f64]; 2], number: usize) {
        inputs.truncate(state.len());
        inputs.extend(parameters);
        inputs.push(number as f64);
        inputs.extend((self.data)(number));
    }

    /// The next state and the term.
    fn record(&self, mut inputs: Vec<Var>, [state, parameters]: [&[f64]; 2]) -> Result<Vec<Var>> {
        let (own, rest) = inputs.split_at_mut(state.len());
        let (parameters, rest) = rest.split_at(parameters.len());
        let term = (self.active)(own, &Moment { parameters, number: rest[0], data: &rest[1..] })?;
        inputs.truncate(state.len());
        inputs.push(term);
        Ok(inputs)
    }

    /// Steps communicate, so all members repeat the same ones: the tightest budget sets the schedule.
    fn restart(&self, kept: &mut Kept, [state, parameters]: [&[f64]; 2]) -> Result<()> {
        let (bytes, steps) = (size_of_val(state), self.steps as f64);
        let own = self.memory.checked_div(bytes).unwrap_or(usize::MAX).min(self.steps.max(2));
        let mut greatest = [steps, -steps, -(own as f64)];
        self.team.max(&mut greatest)?;
        let (most, fewest, slots) = (greatest[0], -greatest[1], -greatest[2] as usize);
        if most != fewest {
            return Err(Error::Driver(format!("the ranks' time loops have from {fewest} to {most} steps")));
        }
        if slots < 2 {
            return Err(Error::Driver(format!(
                "a time loop needs memory for two checkpoints on every rank; here it has {} bytes, and a \
                 checkpoint takes {bytes}",
                self.memory
            )));
        }
        kept.checkpoints.restart(slots, state);
        parameters.clone_into(&mut kept.parameters);
        Ok(())
    }

    fn check_repeatable(&self, number: usize, repeated: &[f64], expected: &[f64]) -> Result<()> {
        if self.team.all(same_bits(repeated, expected))? {
            return Ok(());
        }
        let [difference, size] = distance(&self.team, repeated, expected)?;
        if difference > DRIFT * size {
            return Err(Error::Driver(format!(
                "step {number} of a time loop, taken again, gave a state that differs by {difference:.1e}; \
                 a step may depend only on the state and the `Moment`"
            )));
        }
        Ok(())
    }
}

fn same_bits(a: &[f64], b: &[f64]) -> bool {
    bytemuck::cast_slice::<f64, u64>(a) == bytemuck::cast_slice::<f64, u64>(b)
}

impl Rule for Loop {
    fn name(&self) -> &str {
        "time_loop"
    }

    fn team(&self) -> Option<&AnyTeam> {
        Some(&self.team)
    }

    fn value(&self, [first, parameters]: [&[f64]; 2]) -> Result<Vec<f64>> {
        let mut results = [first, &[0.0]].concat();
        let (sum, state) = results.split_last_mut().expect("there is a sum");
        (0..self.steps).try_for_each(|number| self.take(number, state, parameters, sum))?;
        Ok(results)
    }

    fn value_to_record(&self, operands @ [first, parameters]: [&[f64]; 2]) -> Result<Vec<f64>> {
        let kept = &mut *self.kept.borrow_mut();
        self.restart(kept, operands)?;
        let mut results = [first, &[0.0]].concat();
        let (sum, state) = results.split_last_mut().expect("there is a sum");
        if let Some(last) = self.steps.checked_sub(1) {
            kept.checkpoints.seek(last, state, |number, state| self.take(number, state, parameters, sum))?;
            self.take(last, state, parameters, sum)?;
        }
        Ok(results)
    }

    fn adjoints(&self, at: Point<'_>, mut seeds: Vec<Vec<f64>>) -> Result<Vec<Vec<f64>>> {
        let (kept, reuse) = (&mut *self.kept.borrow_mut(), &mut *self.reuse.borrow_mut());
        let operands @ [first, parameters] = at.operands;
        let is_ours = kept.checkpoints.first().is_some_and(|kept| same_bits(kept, first))
            && same_bits(&kept.parameters, parameters);
        if !self.team.all(is_ours)? {
            self.restart(kept, operands)?;
        }
        let size = first.len();
        let mut by_parameters = vec![vec![0.0; parameters.len()]; seeds.len()];
        let (mut inputs, mut later, mut gradient) = (first.to_vec(), at.results.to_vec(), Vec::new());
        for number in (0..self.steps).rev() {
            let advance = |number, state: &mut [f64]| self.advance(number, state, parameters).map(drop);
            kept.checkpoints.seek(number, &mut inputs[..size], advance)?;
            self.complete(&mut inputs, operands, number);
            reuse.evaluate(
                &*self.team,
                (&inputs, [size, parameters.len()]),
                |vars| self.record(vars, operands),
                |outputs, reverse| {
                    self.check_repeatable(number, &outputs[..size], &later[..size])?;
                    // The last seed is the sum's, and so that of every term.
                    for (seeds, total) in seeds.iter_mut().zip(&mut by_parameters) {
                        gradient.resize(inputs.len(), 0.0);
                        reverse(seeds, &mut gradient)?;
                        total.iter_mut().zip(&gradient[size..]).for_each(|(total, part)| *total += part);
                        gradient.splice(size.., [seeds[size]]);
                        std::mem::swap(seeds, &mut gradient);
                    }
                    Ok(())
                },
            )?;
            std::mem::swap(&mut inputs, &mut later);
            self.report(true, self.steps - number);
        }
        for (seeds, by_parameters) in seeds.iter_mut().zip(by_parameters) {
            seeds.splice(size.., by_parameters);
        }
        Ok(seeds)
    }

    fn tangents(&self, at: Point<'_>, mut directions: Vec<Vec<f64>>) -> Result<Vec<Vec<f64>>> {
        let (size, options) = (at.operands[0].len(), self.reuse.borrow().options.clone());
        let (mut inputs, mut sums) = (at.operands[0].to_vec(), vec![0.0; directions.len()]);
        for number in 0..self.steps {
            self.complete(&mut inputs, at.operands, number);
            let tape = record_many(&options, &inputs, |vars| self.record(vars, at.operands))?;
            inputs[..size].copy_from_slice(&tape.values()[..size]);
            for (direction, sum) in directions.iter_mut().zip(&mut sums) {
                direction.resize(inputs.len(), 0.0);
                let tangents = tape.tangent(direction)?;
                direction[..size].copy_from_slice(&tangents[..size]);
                *sum += tangents[size];
            }
            self.report(false, number + 1);
        }
        self.check_repeatable(self.steps.saturating_sub(1), &inputs[..size], &at.results[..size])?;
        for (direction, sum) in directions.iter_mut().zip(sums) {
            direction.splice(size.., [sum]);
        }
        Ok(directions)
    }
}
