//! Finds a recording's shape, and compiles it once its time has come.

use std::time::Instant;

use super::call::Context;
use super::explain::Cause;
use super::paths::{Id, Steer};
use super::shapes::{Ready, Shape};
use super::survey::Survey;
use super::variants::Family;
use super::{Reuse, compile};
use crate::Tape;
use crate::driver::Team;
use crate::record::outline::Outline;
use crate::record::recording::Merging;

/// So many outlines in a row that match no other count as compiling that did not pay.
const MOST_STRAYS: u32 = 16;
const LONGEST_RESPITE: u64 = 32;

impl Reuse {
    /// Gives the shape, and any cause of the recording that its path does not show.
    pub(super) fn promote<T: Team + ?Sized>(
        &mut self,
        team: &T,
        tape: Tape,
        context: &Context,
        survey: &Survey,
    ) -> Result<(Option<Id>, Option<Cause>), T::Error> {
        if survey.has_failed_solver {
            return Ok((None, None));
        }
        let is_easy = self.paths.doubt == 0 && (self.is_eager || !survey.has_guards) && !self.is_wary;
        let needed = if self.always || is_easy { 1 } else { self.paths.sightings_needed() };
        let path = self.paths.latest();
        let (path_id, mut is_due) = (path.id, path.sightings >= needed);
        if let Some(why) = path.refusal.filter(|_| !self.always) {
            self.respite =
                (!self.shapes.has_programs()).then_some((why, path.sightings.min(LONGEST_RESPITE)));
            self.hope = Merging::Off;
            return Ok((None, Some(Cause::Refused(why))));
        }
        self.hope = match (is_due, self.usage.recordings == 1 && survey.looks_steady) {
            (true, _) if survey.has_guards => Merging::On,
            (false, false) if survey.has_guards || self.paths.doubt > 0 => Merging::Off,
            _ => Merging::Tentative,
        };
        if self.hope == Merging::Off || !survey.is_merged {
            return Ok((None, None));
        }
        let (index, outline, cause) = if context.words == 0 && survey.period == 1 {
            let known =
                self.shapes.list.iter().position(|shape| shape.path == path_id && shape.family.is_none());
            (known.unwrap_or_else(|| self.shapes.add(path_id, context.frame, None)), None, None)
        } else {
            let Some((index, is_repeat, outline)) = self.bind(team, &tape, context, survey.period)? else {
                self.hope = Merging::Off;
                return Ok((None, Some(Cause::Crowded)));
            };
            // Until a context has come twice, a program would serve nothing.
            is_due &= self.always || (is_repeat && self.shapes.list[index].sightings + 1 >= needed);
            (index, Some(outline), (!is_repeat).then_some(Cause::Context))
        };
        let shape = self.shapes.touch(index);
        (shape.path, shape.sightings) = (path_id, shape.sightings + 1);
        let id = shape.id;
        if is_due && shape.ready.is_none() {
            // An audit of one step stands for all, in which other constants may matter.
            let is_step = context.number.is_some() && outline.is_none();
            let fingerprint = is_step.then(|| tape.fingerprint()).flatten();
            self.compile(team, tape, outline, fingerprint)?;
        }
        self.shapes.wake(path_id);
        Ok((Some(id), cause))
    }

    /// Gives the latest shape a program, or its path a refusal.
    fn compile<T: Team + ?Sized>(
        &mut self,
        team: &T,
        mut tape: Tape,
        outline: Option<Outline>,
        fingerprint: Option<u128>,
    ) -> Result<(), T::Error> {
        let (start, steers, outputs) = (Instant::now(), Steer::all(&tape), tape.values().to_vec());
        let mut family = self.shapes.list.last_mut().and_then(|shape| shape.family.as_mut());
        family.iter_mut().zip(outline).for_each(|(family, outline)| family.punch(&mut tape, outline));
        match compile::if_faster(team, tape, self.always)? {
            Ok(mut program) => {
                family.into_iter().for_each(|family| family.find_holes(&mut program));
                self.shapes.install(Ready::new(program, steers, outputs, fingerprint));
                self.usage.compilations += 1;
            }
            Err(why) => {
                (self.paths.latest().refusal, self.hope) = (Some(why), Merging::Off);
                self.paths.doubt += 1;
            }
        }
        self.usage.compile_time += start.elapsed();
        Ok(())
    }

    /// Enters the context in the shape with the recording's outline. Gives that shape's index, whether the context
    /// was there already, and the outline.
    fn bind<T: Team + ?Sized>(
        &mut self,
        team: &T,
        tape: &Tape,
        context: &Context,
        period: usize,
    ) -> Result<Option<(usize, bool, Outline)>, T::Error> {
        if !self.shapes.has_room()
            && !self.shapes.list.iter().any(|shape| self.shapes.knows(shape.id, context))
        {
            return Ok(None);
        }
        // A tape that cannot be compared is a family of its own.
        let outline = tape
            .outline(self.shapes.list.iter().filter_map(|shape| Some(&shape.family.as_ref()?.outline)))
            .unwrap_or_default();
        let path = self.paths.latest().id;
        let is_kin = |shape: &Shape| {
            shape.frame == context.frame
                && shape.family.as_ref().is_some_and(|family| family.has(&outline))
                && (outline.digest != 0 || (shape.path == path && self.shapes.knows(shape.id, context)))
        };
        let mut differs: Vec<f64> = self.shapes.list.iter().map(|shape| f64::from(!is_kin(shape))).collect();
        team.max(&mut differs)?;
        let known = differs.iter().position(|&differs| differs == 0.0);
        self.strays = if known.is_some() { 0 } else { self.strays + 1 };
        if self.strays == MOST_STRAYS {
            (self.strays, self.paths.latest().sightings) = (0, 0);
            self.paths.doubt += 1;
        }
        let index = known.unwrap_or_else(|| {
            self.shapes.add(path, context.frame, Some(Family::new(outline.clone(), tape)))
        });
        let shape = &mut self.shapes.list[index];
        let (id, (filling, has_new_holes)) =
            (shape.id, shape.family.as_mut().expect("it has one").admit(&outline));
        let mut most = [filling.len() as f64, f64::from(has_new_holes)];
        team.max(&mut most)?;
        if most[1] > 0.0 {
            self.shapes.retire(index);
        }
        let is_repeat = self.shapes.knows(id, context);
        self.shapes.bind(id, context.key(period), filling, most[0] as usize);
        Ok(Some((index, is_repeat, outline)))
    }
}
