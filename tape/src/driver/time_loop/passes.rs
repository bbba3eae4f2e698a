//! The passes through a time loop. Its operands are the first state, packed, and the parameters' numbers; its
//! results, the last state, the sum of the terms and the number of steps.

use super::checkpoints::Checkpoints;
use super::march::March;
use super::repeat::{Terms, check_state, same_bits};
use super::run::Run;
use crate::driver::opaque::{Point, Rule};
use crate::driver::reuse::{Call, record_many};
use crate::driver::team::AnyTeam;
use crate::state::State;
use crate::{Error, Result};

/// The checkpoints of the latest run. All runs share them, so that together they keep to the budget.
#[derive(Default)]
pub(super) struct Kept {
    checkpoints: Checkpoints,
    run: usize,
    parameters: Vec<f64>,
}

impl<S: ?Sized + State, P: ?Sized + State> Run<S, P> {
    /// Steps communicate, so all members repeat the same ones: the tightest budget sets the schedule.
    fn restart(&self, kept: &mut Kept, [state, parameters]: [&[f64]; 2]) -> Result<()> {
        let shared = &self.shared;
        let (bytes, steps) = (size_of_val(state), shared.steps as f64);
        let own = shared.memory.checked_div(bytes).unwrap_or(usize::MAX).min(shared.steps.max(2));
        let has_rule = f64::from(shared.until.is_some());
        let mut greatest = [steps, -steps, -(own as f64), has_rule, -has_rule];
        shared.team.max(&mut greatest)?;
        let (most, fewest, slots) = (greatest[0], -greatest[1], -greatest[2] as usize);
        if most != fewest {
            return Err(Error::Driver(format!("the ranks' time loops have from {fewest} to {most} steps")));
        }
        if greatest[3] != -greatest[4] {
            return Err(Error::Driver(
                "a time loop has a stopping rule on some ranks and not on others".into(),
            ));
        }
        if slots < 2 {
            return Err(Error::Driver(format!(
                "a time loop needs memory for two checkpoints on every rank; here it has {} bytes, and a \
                 checkpoint takes {bytes}",
                shared.memory
            )));
        }
        kept.checkpoints.restart(slots, state);
        kept.run = self.id;
        parameters.clone_into(&mut kept.parameters);
        Ok(())
    }

    /// The last state's numbers, the sum and the number of steps.
    fn ending<'a>(&self, results: &'a [f64]) -> (&'a [f64], f64, usize) {
        let words = self.words();
        (&results[..words.start], results[words.end], results[words.end + 1] as usize)
    }
}

impl<S: ?Sized + State, P: ?Sized + State> Rule for Run<S, P> {
    fn name(&self) -> &str {
        "time_loop"
    }

    fn team(&self) -> Option<&AnyTeam> {
        Some(&self.shared.team)
    }

    fn value(&self, operands: [&[f64]; 2]) -> Result<Vec<f64>> {
        let (mut march, mut number) = (March::new(self, operands), 0);
        while march.is_due(number)? {
            march.take(number)?;
            number += 1;
        }
        march.finish(number)
    }

    fn value_to_record(&self, operands: [&[f64]; 2]) -> Result<Vec<f64>> {
        let kept = &mut *self.shared.kept.borrow_mut();
        self.restart(kept, operands)?;
        let (mut march, mut steps) = (March::new(self, operands), self.shared.steps);
        let take = |number, march: &mut March<S, P>| march.take(number);
        if self.shared.until.is_some() {
            steps = kept.checkpoints.explore(&mut march, |number, march| march.is_due(number), take)?;
        } else if let Some(last) = steps.checked_sub(1) {
            kept.checkpoints.seek(last, &mut march, take)?;
            march.take(last)?;
        }
        march.finish(steps)
    }

    fn adjoints(&self, at: Point<'_>, mut seeds: Vec<Vec<f64>>) -> Result<Vec<Vec<f64>>> {
        let (shared, team) = (&self.shared, &self.shared.team);
        let (kept, reuse) = (&mut *shared.kept.borrow_mut(), &mut *shared.reuse.borrow_mut());
        let operands @ [first, parameters] = at.operands;
        let is_ours = kept.run == self.id
            && kept.checkpoints.first().is_some_and(|kept| same_bits(kept, first))
            && same_bits(&kept.parameters, parameters);
        if !team.all(is_ours)? {
            self.restart(kept, operands)?;
        }
        let (last, sum, steps) = self.ending(at.results);
        let size = last.len();
        // The last seed is now the sum's, and so that of every term.
        for seeds in &mut seeds {
            seeds.splice(size.., [seeds[self.words().end]]);
        }
        let mut by_parameters = vec![vec![0.0; parameters.len()]; seeds.len()];
        let (mut march, mut terms) = (March::new(self, operands), Terms::default());
        let (mut later, mut gradient) = (at.results.to_vec(), Vec::new());
        for number in (0..steps).rev() {
            kept.checkpoints.seek(number, &mut march, |number, march| march.advance(number).map(drop))?;
            let inputs = march.packed()?;
            self.complete(inputs, parameters, number);
            let (words, period) = (&inputs[self.words()], &1.into());
            reuse.evaluate(
                &**team,
                Call { inputs, frame: [self.id, size], words, step: Some((number, period)) },
                |vars| Ok(self.record(vars, period)?.0),
                |outputs, reverse| {
                    check_state(team, number, &outputs[..size], &later[..size])?;
                    terms.add(outputs[size]);
                    for (seeds, total) in seeds.iter_mut().zip(&mut by_parameters) {
                        gradient.resize(inputs.len(), 0.0);
                        reverse(seeds, &mut gradient)?;
                        let parts = &gradient[self.parameters()];
                        total.iter_mut().zip(parts).for_each(|(total, part)| *total += part);
                        gradient.splice(size.., [seeds[size]]);
                        std::mem::swap(seeds, &mut gradient);
                    }
                    Ok(())
                },
            )?;
            std::mem::swap(inputs, &mut later);
            shared.report(true, steps - number, steps);
        }
        terms.check(team, sum, last)?;
        for (seeds, by_parameters) in seeds.iter_mut().zip(by_parameters) {
            seeds.splice(size.., self.words().map(|_| 0.0).chain(by_parameters));
        }
        Ok(seeds)
    }

    fn tangents(&self, at: Point<'_>, mut directions: Vec<Vec<f64>>) -> Result<Vec<Vec<f64>>> {
        let (shared, [first, parameters]) = (&self.shared, at.operands);
        let (last, sum, steps) = self.ending(at.results);
        let (size, options) = (last.len(), shared.reuse.borrow().options.clone());
        // The step's number has no tangent.
        for direction in &mut directions {
            direction.insert(self.words().end, 0.0);
        }
        let (mut inputs, mut sums) = (first.to_vec(), vec![0.0; directions.len()]);
        let (mut words, mut terms) = (Vec::new(), Terms::default());
        for number in 0..steps {
            self.complete(&mut inputs, parameters, number);
            let tape = record_many(&options, &inputs, |vars| {
                let outputs;
                (outputs, words) = self.record(vars, &1.into())?;
                Ok::<_, Error>(outputs)
            })?;
            inputs[..size].copy_from_slice(&tape.values()[..size]);
            inputs[self.words()].copy_from_slice(&words);
            terms.add(tape.values()[size]);
            for (direction, sum) in directions.iter_mut().zip(&mut sums) {
                direction.resize(inputs.len(), 0.0);
                let tangents = tape.tangent(direction)?;
                direction[..size].copy_from_slice(&tangents[..size]);
                *sum += tangents[size];
            }
            shared.report(false, number + 1, steps);
        }
        check_state(&shared.team, steps.saturating_sub(1), &inputs[..size], last)?;
        terms.check(&shared.team, sum, last)?;
        for (direction, sum) in directions.iter_mut().zip(sums) {
            direction.splice(size.., self.words().map(|_| 0.0).chain([sum, 0.0]));
        }
        Ok(directions)
    }
}
