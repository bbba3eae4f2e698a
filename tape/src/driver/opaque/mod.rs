//! One external record for any computation on plain numbers that knows its own derivatives.

mod journal;

use std::cell::{Cell, RefCell};
use std::rc::Rc;
use std::sync::atomic::{AtomicU64, Ordering};

use castaway::cast;
pub(crate) use journal::Journal;

use super::team::AnyTeam;
use crate::external::{External, Flow, Handle, Operands, Origin, Pass, is_recording, leave_rule};
use crate::record::conduct::Traffic;
use crate::record::recorder;
use crate::{Error, Real, Result, Var};

/// A function of two lists of numbers, and its derivatives.
pub(crate) trait Rule: 'static {
    fn name(&self) -> &str;

    /// Those who compute it together, if that is known.
    fn team(&self) -> Option<&AnyTeam>;

    /// Whether the first list only says where to start, and has no derivative.
    fn takes_guess(&self) -> bool {
        false
    }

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
    fn to_numbers(self) -> Vec<f64> {
        let lengths = self.operands.map(|list| list.len() as f64);
        [&lengths, self.operands[0], self.operands[1], self.results].concat()
    }

    fn from_numbers(numbers: &'a [f64]) -> Self {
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
    /// No other caller has the same.
    serial: u64,
}

impl<R: Rule> Caller<R> {
    pub fn new(rule: R) -> Self {
        static SERIALS: AtomicU64 = AtomicU64::new(0);
        Caller {
            rule: Rc::new(rule),
            handle: Cell::new(None),
            serial: SERIALS.fetch_add(1, Ordering::Relaxed),
        }
    }

    #[track_caller]
    pub fn settings(&mut self) -> &mut R {
        Rc::get_mut(&mut self.rule).expect("settings cannot change while a tape holds a call")
    }

    pub fn call<T: Real>(&self, first: &[T], second: &[T]) -> Result<Vec<T>> {
        crate::trial::refuse("calls a solver or a hand-written function");
        if let (Ok(first), Ok(second)) = (cast!(first, &[f64]), cast!(second, &[f64])) {
            return Ok(self.solve([first, second], false)?.into_iter().map(T::constant).collect());
        }
        let vars = [first, second].map(|list| cast!(list, &[Var]).expect("a `Real` is `f64` or `Var`"));
        Ok(cast!(self.record(vars)?, Vec<T>).expect("a `Real` is `f64` or `Var`"))
    }

    /// Constant operands get a record too, since those of other members may be active.
    fn record(&self, vars: [&[Var]; 2]) -> Result<Vec<Var>> {
        self.check_team()?;
        let mut operands = Operands::new();
        let values = [0, 1].map(|list| {
            let mut values = vec![0.0; vars[list].len()];
            operands.read(vars[list], &mut values);
            if list == 0 && self.rule.takes_guess() {
                operands.forget_stale();
            }
            values
        });
        let values = values.each_ref().map(Vec::as_slice);
        let Some(handle) = self.handle() else {
            return Ok(self.solve(values, false)?.into_iter().map(Var::constant).collect());
        };
        let start = Traffic::now();
        let results = self.solve(values, true);
        recorder::with_current(|recorder| {
            let conduct = &mut recorder.tape.borrow_mut().conduct;
            conduct.has_solver = true;
            conduct.has_communicating_solver |= start.elapsed().calls > 0;
            conduct.has_failed_solver |= results.is_err();
        });
        let results = results?;
        let payload = Point { operands: values, results: &results }.to_numbers();
        let mut vars = vec![Var::default(); results.len()];
        operands.push(handle, bytemuck::cast_slice(&payload), results.len()).fill(0, &results, &mut vars);
        Ok(vars)
    }

    fn solve(&self, operands: [&[f64]; 2], is_recorded: bool) -> Result<Vec<f64>> {
        // A replay that takes its results from the journal will want derivatives.
        let to_record = is_recorded || (journal::is_writing() && self.handle.get().is_some());
        let solve =
            || if to_record { self.rule.value_to_record(operands) } else { self.rule.value(operands) };
        journal::call(self.rule.clone(), operands, solve)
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
            let (name, rule) = (self.rule.name().to_owned(), RefCell::new(self.rule.clone() as Rc<dyn Rule>));
            let external = Opaque { name, serial: self.serial, rule, has_adopted: Cell::new(false) };
            self.handle.set(Some((recording, Handle::register(Rc::new(external)))));
        }
        self.handle.get().map(|(_, handle)| handle)
    }
}

struct Opaque {
    name: String,
    serial: u64,
    /// A function may make its solver anew in each call. A replay then adopts the journal's.
    rule: RefCell<Rc<dyn Rule>>,
    has_adopted: Cell<bool>,
}

impl Opaque {
    fn rule(&self) -> Rc<dyn Rule> {
        self.rule.borrow().clone()
    }

    /// Whether this can be the rule of all its records in the current replay.
    fn adopt(&self, rule: &Rc<dyn Rule>) -> bool {
        if !self.has_adopted.replace(true) {
            self.rule.replace(rule.clone());
        }
        Rc::ptr_eq(&self.rule.borrow(), rule)
    }

    /// The numbers of the point that a replay comes to, unless the program would not have.
    ///
    /// A replay runs on past a guard that fails, but must not give the user's code numbers that the program may have
    /// been keeping from it. An error ends the path too: the program may catch it.
    fn solve_again(&self, flow: &Flow<'_>, operands: [&[f64]; 2]) -> Result<Option<Vec<f64>>> {
        if journal::is_reading() {
            let take = |entry: &journal::Entry| self.adopt(&entry.rule).then(|| entry.numbers.clone());
            return Ok(flow.held.then(|| journal::look_up(&self.name, operands, take)).flatten());
        }
        let rule = self.rule();
        if rule.team().map_or(Ok(flow.held), |team| team.all(flow.held))? {
            let results = rule.value_to_record(operands).ok();
            return Ok(results.map(|results| Point { operands, results: &results }.to_numbers()));
        }
        // Others may be waiting in a rule that has no team to tell, so it runs, on its latest operands.
        if rule.team().is_none() {
            _ = rule.value(Point::from_numbers(&bytemuck::pod_collect_to_vec(flow.payload())).operands);
        }
        Ok(None)
    }

    /// Gives `derive` one list for each direction, where a flow has each value's directions side by side.
    fn carry(
        flow: &mut Flow<'_>,
        derive: impl FnOnce(Point<'_>, Vec<Vec<f64>>) -> Result<Vec<Vec<f64>>>,
    ) -> Result<()> {
        let (numbers, width) = (bytemuck::pod_collect_to_vec(flow.payload()), flow.width());
        let incoming = flow.to_vec();
        let lists = (0..width).map(|k| incoming.iter().skip(k).step_by(width).copied().collect()).collect();
        drop(incoming);
        let lists = derive(Point::from_numbers(&numbers), lists)?;
        let mut outgoing = vec![0.0; flow.outgoing_len()];
        for (k, list) in lists.into_iter().enumerate() {
            Error::check_length("derivatives from a hand-written rule", outgoing.len() / width, list.len())?;
            outgoing.iter_mut().skip(k).step_by(width).zip(list).for_each(|(place, number)| *place = number);
        }
        flow.write(&outgoing);
        leave_rule()
    }
}

impl External for Opaque {
    fn name(&self) -> &str {
        &self.name
    }

    fn pop(&self, flow: &mut Flow<'_>) -> Result<()> {
        Self::carry(flow, |at, seeds| self.rule().adjoints(at, seeds))
    }

    fn tangent(&self, flow: &mut Flow<'_>) -> Result<()> {
        Self::carry(flow, |at, directions| self.rule().tangents(at, directions))
    }

    fn can_replay(&self) -> bool {
        true
    }

    /// A replay reads only the first length of a payload.
    fn outline(&self, payloads: &[&[u8]]) -> Option<Vec<u8>> {
        let rule = self.serial.to_ne_bytes();
        Some(payloads.iter().flat_map(|payload| &payload[..8]).chain(&rule).copied().collect())
    }

    fn origin(&self, _payload: &[u8]) -> Origin {
        Origin::Solver(self.serial)
    }

    fn begin(&self, _pass: Pass, _width: usize) -> Result<()> {
        self.has_adopted.set(false);
        Ok(())
    }

    fn replay(&self, flow: &mut Flow<'_>) -> Result<()> {
        let values = flow.to_vec();
        let split: f64 = bytemuck::pod_read_unaligned(&flow.payload()[..8]);
        let numbers = self.solve_again(flow, values.split_at(split as usize).into())?;
        let fitting =
            numbers.filter(|numbers| Point::from_numbers(numbers).results.len() == flow.outgoing_len());
        flow.held = fitting.is_some();
        if let Some(numbers) = fitting {
            flow.write(Point::from_numbers(&numbers).results);
            flow.set_payload(bytemuck::cast_slice(&numbers).to_vec());
        }
        leave_rule()
    }
}
