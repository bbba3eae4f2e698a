//! What a loop's runs share, what each has of its own, and its step as a function to record.

use std::cell::RefCell;
use std::ops::Range;
use std::rc::Rc;
use std::sync::atomic::AtomicUsize;

use super::passes::Kept;
use super::{Moment, Progress};
use crate::driver::reuse::Repeater;
use crate::driver::team::AnyTeam;
use crate::state::{Form, Of, State, Unpacked};
use crate::{Result, Var};

type Step<T, S, P> = Box<dyn Fn(&mut S, &Moment<'_, T, P>) -> Result<T>>;
type Until<S, P> = Box<dyn Fn(&S, &P) -> bool>;

pub(super) struct Loop<S: ?Sized + State, P: ?Sized + State> {
    pub team: AnyTeam,
    pub plain: Step<f64, S, P>,
    pub active: Step<Var, Of<S, Var>, Of<P, Var>>,
    /// With a stopping rule, the most steps.
    pub steps: usize,
    pub until: Option<Until<S, P>>,
    pub memory: usize,
    pub data: Box<dyn Fn(usize) -> Vec<f64>>,
    pub progress: Box<dyn Fn(Progress)>,
    pub repeater: RefCell<Repeater>,
    pub kept: RefCell<Kept>,
}

impl<S: ?Sized + State, P: ?Sized + State> Loop<S, P> {
    pub fn report(&self, reverse: bool, done: usize, steps: usize) {
        (self.progress)(Progress { reverse, done, steps });
    }
}

/// All that a step sees and that is no input of its recording.
#[derive(PartialEq)]
pub(super) struct Forms {
    pub state: Form,
    pub parameters: Form,
    pub parameter_words: Vec<f64>,
}

/// The loop on a state and parameters of given forms. A tape holds one for each record.
pub(super) struct Run<S: ?Sized + State, P: ?Sized + State> {
    pub shared: Rc<Loop<S, P>>,
    pub forms: Forms,
    /// No run of this loop with other forms has the same.
    pub id: usize,
}

/// The inputs of a recorded step are the state's numbers, its words, the step's number, the parameters and
/// the data. Its outputs are the next state's numbers and the term.
impl<S: ?Sized + State, P: ?Sized + State> Run<S, P> {
    /// Where the state's words are among the inputs. The step's number follows them.
    pub fn words(&self) -> Range<usize> {
        self.forms.state.numbers..self.forms.state.packed_len()
    }

    /// Where the parameters are among the inputs.
    pub fn parameters(&self) -> Range<usize> {
        let start = self.words().end + 1;
        start..start + self.forms.parameters.numbers
    }

    /// Makes `inputs`, which starts with the packed state, those of step `number`.
    pub fn complete(&self, inputs: &mut Vec<f64>, parameters: &[f64], number: usize) {
        inputs.truncate(self.words().end);
        inputs.push(number as f64);
        inputs.extend(parameters);
        inputs.extend((self.shared.data)(number));
    }

    /// Gives the outputs. The words get no guards: whoever replays must have the same.
    pub fn record(&self, mut inputs: Vec<Var>, period: &AtomicUsize) -> Result<Vec<Var>> {
        let (forms, words) =
            (&self.forms, inputs[self.words()].iter().map(|word| word.unguarded()).collect::<Vec<_>>());
        let (own, rest) = inputs.split_at_mut(self.words().end);
        let (numbers, number) = (&mut own[..forms.state.numbers], rest[0]);
        let (given, data) = rest[1..].split_at(forms.parameters.numbers);

        let mut state = Unpacked::<S, Var>::new(&forms.state, numbers, &words, f64::NAN);
        let parameters = Unpacked::<P, Var>::new(&forms.parameters, given, &forms.parameter_words, f64::NAN);
        let moment = Moment {
            parameters: parameters.get(given),
            number,
            data,
            index: number.unguarded() as usize,
            period,
        };
        let term = (self.shared.active)(state.get_mut(numbers), &moment)?;

        state.flush(&forms.state, &mut inputs)?;
        inputs.splice(self.words(), [term]);
        Ok(inputs)
    }
}
