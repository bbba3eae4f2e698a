//! The passes through a time loop. Its operands are the first state, packed, and the parameters' numbers; its
//! results, the last state, the sum of the terms, the number of steps and the last term.

use super::checkpoints::Checkpoints;
use super::march::March;
use super::repeat::{Terms, check_landing};
use super::run::Run;
use crate::driver::agreement::check_fresh;
use crate::driver::likeness::same_bits;
use crate::driver::opaque::{Point, Rule};
use crate::driver::record_many;
use crate::driver::reuse::Call;
use crate::driver::team::{AnyTeam, is_balanced};
use crate::record::conduct::Traffic;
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
        let own = Checkpoints::most_within(shared.memory, bytes).min(shared.steps.max(2));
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
        kept.checkpoints.restart(slots, &[state, &[0.0]].concat());
        kept.run = self.id;
        parameters.clone_into(&mut kept.parameters);
        Ok(())
    }

    /// The last step's landing, the sum and the number of steps.
    fn ending(&self, results: &[f64]) -> (Vec<f64>, f64, usize) {
        let words = self.words();
        let last = [&results[..words.start], &[results[words.end + 2]]].concat();
        (last, results[words.end], results[words.end + 1] as usize)
    }

    /// Checks a recording of step `number` at `inputs`.
    fn check_step(&self, number: usize, inputs: &[f64], landings: [&[f64]; 2]) -> Result<()> {
        check_landing(&self.shared.team, number, landings, || {
            let mut march = March::new(self, [&inputs[..self.words().end], &inputs[self.parameters()]]);
            march.advance(number).and_then(|()| march.landing())
        })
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
        let (mut march, mut steps, start) = (March::new(self, operands), self.shared.steps, Traffic::now());
        let take = |number, march: &mut March<S, P>| march.take(number);
        if self.shared.until.is_some() {
            steps = kept.checkpoints.explore(&mut march, |number, march| march.is_due(number), take)?;
        } else if let Some(last) = steps.checked_sub(1) {
            kept.checkpoints.seek(last, &mut march, take)?;
            march.take(last)?;
        }
        if !is_balanced(&*self.shared.team, start.elapsed().balance)? {
            return Err(Error::Driver(
                "the steps of a time loop communicate with code outside it, and so cannot be repeated; receive before \
                 the loop, and pass the numbers in as its `data`"
                    .into(),
            ));
        }
        march.finish(steps)
    }

    fn adjoints(&self, at: Point<'_>, mut seeds: Vec<Vec<f64>>) -> Result<Vec<Vec<f64>>> {
        let (shared, team) = (&self.shared, &self.shared.team);
        let (kept, repeater) = (&mut *shared.kept.borrow_mut(), &mut *shared.repeater.borrow_mut());
        let operands @ [first, parameters] = at.operands;
        let is_ours = kept.run == self.id
            && kept.checkpoints.first().is_some_and(|kept| same_bits(&kept[..kept.len() - 1], first))
            && same_bits(&kept.parameters, parameters);
        if !team.all(is_ours)? {
            self.restart(kept, operands)?;
        }
        let (mut later, sum, steps) = self.ending(at.results);
        let size = later.len() - 1;
        repeater.begin(team, operands, &later)?;
        // The last seed is now the sum's, and so that of every term.
        for seeds in &mut seeds {
            seeds.splice(size.., [seeds[self.words().end]]);
        }
        let mut by_parameters = vec![vec![0.0; parameters.len()]; seeds.len()];
        let (mut march, mut terms) = (March::new(self, operands), Terms::default());
        let mut gradient = Vec::new();
        for number in (0..steps).rev() {
            kept.checkpoints.seek(number, &mut march, |number, march| march.advance(number))?;
            let (term, inputs) = (march.term, march.packed()?);
            self.complete(inputs, parameters, number);
            let (words, period) = (&inputs[self.words()], &1.into());
            terms.add(later[size]);
            repeater.evaluate(
                team,
                Call { inputs, frame: [self.id, size], words, step: Some((number, period)) },
                &later,
                &|vars| self.record(vars, period),
                |recorded, reverse| {
                    recorded
                        .map_or(Ok(()), |recorded| self.check_step(number, inputs, [recorded, &later]))?;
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
            later.splice(size.., [term]);
            shared.report(true, steps - number, steps);
        }
        terms.check(team, sum)?;
        for (seeds, by_parameters) in seeds.iter_mut().zip(by_parameters) {
            seeds.splice(size.., self.words().map(|_| 0.0).chain(by_parameters));
        }
        Ok(seeds)
    }

    fn tangents(&self, at: Point<'_>, mut directions: Vec<Vec<f64>>) -> Result<Vec<Vec<f64>>> {
        let (shared, parameters) = (&self.shared, at.operands[1]);
        let (last, sum, steps) = self.ending(at.results);
        let (size, options) = (last.len() - 1, shared.repeater.borrow().reuse.options.clone());
        // The step's number has no tangent.
        for direction in &mut directions {
            direction.insert(self.words().end, 0.0);
        }
        let (mut march, mut sums) = (March::new(self, at.operands), vec![0.0; directions.len()]);
        let mut terms = Terms::default();
        for number in 0..steps {
            let mut inputs = march.packed()?.clone();
            self.complete(&mut inputs, parameters, number);
            let tape = record_many(&options, &inputs, |vars| self.record(vars, &1.into()))?;
            check_fresh(&*shared.team, &tape)?;
            march.advance(number)?;
            terms.add(march.term);
            let landing = if number + 1 == steps { last.clone() } else { march.landing()? };
            self.check_step(number, &inputs, [tape.values(), &landing])?;
            for (direction, sum) in directions.iter_mut().zip(&mut sums) {
                direction.resize(inputs.len(), 0.0);
                let tangents = tape.tangent(direction)?;
                direction[..size].copy_from_slice(&tangents[..size]);
                *sum += tangents[size];
            }
            shared.report(false, number + 1, steps);
        }
        terms.check(&shared.team, sum)?;
        for (direction, sum) in directions.iter_mut().zip(sums) {
            direction.splice(size.., self.words().map(|_| 0.0).chain([sum, 0.0, 0.0]));
        }
        Ok(directions)
    }
}
