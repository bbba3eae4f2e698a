//! One external record for any computation on plain numbers that knows its own derivatives.

use std::cell::Cell;
use std::rc::Rc;

use castaway::cast;

use super::team::AnyTeam;
use crate::external::{External, Flow, Handle, Operands, is_recording};
use crate::record::recorder;
use crate::{Error, Real, Result, Var};

/// A function of two lists of numbers, and its derivatives.
pub(crate) trait Rule: 'static {
    fn name(&self) -> &str;

    /// Those who compute it together, if that is known.
    fn team(&self) -> Option<&AnyTeam>;

    fn value(&self, operands: [&[f64]; 2]) -> Result<Vec<f64>>;

    /// The value, when derivatives will be wanted.
    fn value_to_record(&self, operands: [&[f64]; 2]) -> Result<Vec<f64>> {
        self.value(operands)
    }

    /// For each list of the results' adjoints, those of all operands.
    fn adjoints(&self, at: Point<'_>, seeds: Vec<Vec<f64>>) -> Result<Vec<Vec<f64>>>;

    /// For each list of all operands' tangents, those of the results.
    fn tangents(&self, at: Point<'_>, directions: Vec<Vec<f64>>) -> Result<Vec<Vec<f64>>>;
}

/// Where a rule was evaluated.
#[derive(Clone, Copy)]
pub(crate) struct Point<'a> {
    pub operands: [&'a [f64]; 2],
    pub results: &'a [f64],
}

impl<'a> Point<'a> {
    /// The two lengths, the operands and the results.
    fn to_payload(self) -> Vec<u8> {
        let lengths = self.operands.map(|list| list.len() as f64);
        [&lengths, self.operands[0], self.operands[1], self.results]
            .map(bytemuck::cast_slice::<f64, u8>)
            .concat()
    }

    fn from_payload(numbers: &'a [f64]) -> Self {
        let (first, rest) = numbers[2..].split_at(numbers[0] as usize);
        let (second, results) = rest.split_at(numbers[1] as usize);
        Point { operands: [first, second], results }
    }
}

/// Applies a rule to `f64`s or `Var`s.
pub(crate) struct Caller<R> {
    pub rule: Rc<R>,
    /// The latest recording that it was called in, and what it is known by there.
    handle: Cell<Option<(u64, Handle)>>,
}

impl<R: Rule> Caller<R> {
    pub fn new(rule: R) -> Self {
        Caller { rule: Rc::new(rule), handle: Cell::new(None) }
    }

    #[track_caller]
    pub fn settings(&mut self) -> &mut R {
        Rc::get_mut(&mut self.rule).expect("settings cannot change while a tape holds a call")
    }

    pub fn call<T: Real>(&self, first: &[T], second: &[T]) -> Result<Vec<T>> {
        crate::trial::refuse("calls a solver or a hand-written function");
        if let (Ok(first), Ok(second)) = (cast!(first, &[f64]), cast!(second, &[f64])) {
            return Ok(self.rule.value([first, second])?.into_iter().map(T::constant).collect());
        }
        let vars = [first, second].map(|list| cast!(list, &[Var]).expect("a `Real` is `f64` or `Var`"));
        Ok(cast!(self.record(vars)?, Vec<T>).expect("a `Real` is `f64` or `Var`"))
    }

    /// Constant operands get a record too, since those of other members may be active.
    fn record(&self, vars: [&[Var]; 2]) -> Result<Vec<Var>> {
        self.check_team()?;
        let mut operands = Operands::new();
        let values = vars.map(|vars| {
            let mut values = vec![0.0; vars.len()];
            operands.read(vars, &mut values);
            values
        });
        let values = values.each_ref().map(Vec::as_slice);
        let Some(handle) = self.handle() else {
            return Ok(self.rule.value(values)?.into_iter().map(Var::constant).collect());
        };
        let results = self.rule.value_to_record(values)?;
        let payload = Point { operands: values, results: &results }.to_payload();
        let mut vars = vec![Var::default(); results.len()];
        operands.push(handle, &payload, results.len()).fill(0, &results, &mut vars);
        Ok(vars)
    }

    fn check_team(&self) -> Result<()> {
        let (Some(team), name) = (self.rule.team(), self.rule.name()) else { return Ok(()) };
        team.check_idle(name)?;
        let mut any = [is_recording(), !is_recording()].map(f64::from);
        team.max(&mut any)?;
        if any == [1.0; 2] {
            return Err(Error::Driver(format!("`{name}` is recorded on some ranks and not on others")));
        }
        Ok(())
    }

    fn handle(&self) -> Option<Handle> {
        let recording = recorder::current()?.start;
        if self.handle.get().is_none_or(|(known, _)| known != recording) {
            self.handle.set(Some((recording, Handle::register(Rc::new(Opaque(self.rule.clone()))))));
        }
        self.handle.get().map(|(_, handle)| handle)
    }
}

struct Opaque(Rc<dyn Rule>);

impl Opaque {
    /// Gives `derive` one list for each direction, where a flow has each value's directions side by side.
    fn carry(
        flow: &mut Flow<'_>,
        derive: impl FnOnce(Point<'_>, Vec<Vec<f64>>) -> Result<Vec<Vec<f64>>>,
    ) -> Result<()> {
        let (numbers, width) = (bytemuck::pod_collect_to_vec(flow.payload()), flow.width());
        let incoming = flow.to_vec();
        let lists = (0..width).map(|k| incoming.iter().skip(k).step_by(width).copied().collect()).collect();
        drop(incoming);
        let lists = derive(Point::from_payload(&numbers), lists)?;
        let mut outgoing = vec![0.0; flow.outgoing_len()];
        for (k, list) in lists.into_iter().enumerate() {
            Error::check_length("derivatives from a hand-written rule", outgoing.len() / width, list.len())?;
            outgoing.iter_mut().skip(k).step_by(width).zip(list).for_each(|(place, number)| *place = number);
        }
        flow.write(&outgoing);
        Ok(())
    }
}

impl External for Opaque {
    fn name(&self) -> &str {
        self.0.name()
    }

    fn pop(&self, flow: &mut Flow<'_>) -> Result<()> {
        Self::carry(flow, |at, seeds| self.0.adjoints(at, seeds))
    }

    fn tangent(&self, flow: &mut Flow<'_>) -> Result<()> {
        Self::carry(flow, |at, directions| self.0.tangents(at, directions))
    }

    fn can_replay(&self) -> bool {
        true
    }

    /// A replay reads only the first length of a payload.
    fn outline(&self, payloads: &[&[u8]]) -> Option<Vec<u8>> {
        let rule = Rc::as_ptr(&self.0).addr().to_ne_bytes();
        Some(payloads.iter().flat_map(|payload| &payload[..8]).chain(&rule).copied().collect())
    }

    /// A replay runs on past a guard that fails, but must not give the user's code numbers that the program
    /// may have been keeping from it.
    fn replay(&self, flow: &mut Flow<'_>) -> Result<()> {
        if let Some(team) = self.0.team() {
            flow.held = team.all(flow.held)?;
        }
        if !flow.held {
            // Others may be waiting in a rule that has no team to tell, so it runs, on its latest operands.
            if self.0.team().is_none() {
                self.0.value(Point::from_payload(&bytemuck::pod_collect_to_vec(flow.payload())).operands)?;
            }
            return Ok(());
        }
        let values = flow.to_vec();
        let split: f64 = bytemuck::pod_read_unaligned(&flow.payload()[..8]);
        let operands = values.split_at(split as usize).into();
        let results = self.0.value_to_record(operands)?;
        Error::check_length("results, as many as were recorded", flow.outgoing_len(), results.len())?;
        flow.set_payload(Point { operands, results: &results }.to_payload());
        flow.write(&results);
        Ok(())
    }
}
