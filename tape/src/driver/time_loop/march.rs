//! Steps on `f64`. A struct stays unpacked from one to the next.

use super::Moment;
use super::checkpoints::Current;
use super::run::Run;
use crate::state::{State, Unpacked};
use crate::{Error, Result};

/// Work arrays start as this. It is no NaN, so that a step which reads one differs from its recording.
const WORK: f64 = 0.0;

pub(super) struct March<'a, S: ?Sized + State, P: ?Sized + State> {
    run: &'a Run<S, P>,
    /// Starts with the numbers of a state that is a slice.
    packed: Vec<f64>,
    state: Unpacked<S, f64>,
    packed_parameters: &'a [f64],
    parameters: Unpacked<P, f64>,
    sum: f64,
    /// That of the step that led to the state. A checkpoint ends with it.
    pub term: f64,
}

impl<'a, S: ?Sized + State, P: ?Sized + State> March<'a, S, P> {
    pub fn new(run: &'a Run<S, P>, [first, parameters]: [&'a [f64]; 2]) -> Self {
        let (numbers, words) = first.split_at(run.forms.state.numbers);
        // The results end with three numbers more.
        let mut packed = Vec::with_capacity(first.len() + 3);
        packed.extend(first);
        March {
            run,
            packed,
            state: Unpacked::new(&run.forms.state, numbers, words, WORK),
            packed_parameters: parameters,
            parameters: Unpacked::new(&run.forms.parameters, parameters, &run.forms.parameter_words, WORK),
            sum: 0.0,
            term: 0.0,
        }
    }

    fn state(&self) -> &S {
        self.state.get(&self.packed[..self.run.forms.state.numbers])
    }

    /// Whether the loop goes on to step `number`.
    pub fn is_due(&self, number: usize) -> Result<bool> {
        let shared = &self.run.shared;
        let Some(until) = shared.until.as_ref().filter(|_| number < shared.steps) else {
            return Ok(number < shared.steps);
        };
        let stops = until(self.state(), self.parameters.get(self.packed_parameters));
        let mut any = [stops, !stops].map(f64::from);
        shared.team.max(&mut any)?;
        if any == [1.0; 2] {
            return Err(Error::Driver(format!(
                "after {number} steps, a time loop's stopping rule holds on some ranks and not on others; \
                 let it read only what all ranks agree on"
            )));
        }
        Ok(!stops)
    }

    pub fn advance(&mut self, number: usize) -> Result<()> {
        let Run { shared, forms, .. } = self.run;
        let parameters = self.parameters.get(self.packed_parameters);
        let (data, period) = (&(shared.data)(number), &1.into());
        let moment = Moment { parameters, data, number: number as f64, index: number, period };
        self.term = (shared.plain)(self.state.get_mut(&mut self.packed[..forms.state.numbers]), &moment)?;
        Ok(())
    }

    /// The state's numbers and then the term.
    pub fn landing(&mut self) -> Result<Vec<f64>> {
        let (size, term) = (self.run.forms.state.numbers, self.term);
        Ok([&self.packed()?[..size], &[term]].concat())
    }

    /// A step of the forward pass.
    pub fn take(&mut self, number: usize) -> Result<()> {
        self.advance(number)?;
        self.sum += self.term;
        self.run.shared.report(false, number + 1, self.run.shared.steps);
        Ok(())
    }

    /// The state, packed. If that is changed, the state must be restored before the next step.
    pub fn packed(&mut self) -> Result<&mut Vec<f64>> {
        self.state.flush(&self.run.forms.state, &mut self.packed)?;
        Ok(&mut self.packed)
    }

    /// The results of a forward pass of so many steps.
    pub fn finish(mut self, steps: usize) -> Result<Vec<f64>> {
        self.packed()?;
        self.packed.extend([self.sum, steps as f64, self.term]);
        Ok(self.packed)
    }
}

impl<S: ?Sized + State, P: ?Sized + State> Current for March<'_, S, P> {
    fn save(&self, packed: &mut Vec<f64>) -> Result<()> {
        self.run.forms.state.pack::<f64>(self.state(), packed)?;
        packed.push(self.term);
        Ok(())
    }

    fn restore(&mut self, packed: &[f64]) {
        let (&term, packed) = packed.split_last().expect("it has a term");
        self.state.restore(&mut self.packed[..self.run.forms.state.numbers], packed);
        self.term = term;
    }
}
