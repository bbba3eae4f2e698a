//! Takes many turns of a loop at once, each of its templates across all of them.

use std::rc::Rc;

use super::NEAR;
use super::group::Grouper;
use super::template::Template;
use super::turns::{Extent, Placed, Turns};
use crate::record::Records;
use crate::record::code::Layout;
use crate::record::store::Slots;

/// The most templates in a turn.
const MOST_TEMPLATES: usize = 8;
/// The operations taken at once, whose data and states should stay in the first-level cache.
const MOST_STEPS: usize = 1024;
/// Fewer turns than this do not pay for finding their cycle.
const FEWEST_TURNS: usize = 8;
/// The most matches to let pass after an attempt that did not pay.
const LONGEST_WAIT: u32 = 1024;

/// The latest templates to match, with nothing but links between them.
#[derive(Default)]
pub(super) struct Trail {
    /// Each with the records that were left after it.
    matches: Vec<(Rc<Template>, Extent)>,
    others: Vec<Placed>,
    wait: u32,
    back_off: u32,
}

impl Trail {
    #[inline(always)]
    pub fn clear(&mut self) {
        self.matches.clear();
    }

    /// Notes a match. If it completes a turn, takes the equal turns that come before.
    #[inline(always)]
    pub fn follow(
        &mut self,
        template: &Rc<Template>,
        records: &mut Records<'_>,
        states: Slots<'_, u32>,
        grouper: &mut Grouper<'_>,
    ) {
        match self.wait.checked_sub(1) {
            Some(wait) => self.wait = wait,
            None => self.extend(template, records, states, grouper),
        }
    }

    #[inline(never)]
    fn extend(
        &mut self,
        template: &Rc<Template>,
        records: &mut Records<'_>,
        states: Slots<'_, u32>,
        grouper: &mut Grouper<'_>,
    ) {
        let left = Extent { steps: records.len(), bytes: records.rest().data.len() };
        let earlier = self.matches.iter().position(|(other, _)| Rc::ptr_eq(other, template));
        self.matches.push((template.clone(), left));
        if earlier.is_none() && self.matches.len() <= MOST_TEMPLATES {
            return;
        }
        if let Some(earlier) = earlier {
            self.take_turns(earlier, records, states, grouper);
        }
        let turn = self.matches[earlier.unwrap_or(0)].1.steps - left.steps;
        let paid = left.steps - records.len() >= FEWEST_TURNS * turn;
        self.back_off = if paid { 0 } else { (2 * self.back_off + 1).min(LONGEST_WAIT) };
        self.wait = self.back_off;
        self.clear();
    }

    /// Takes turns like the one since the match `earlier`, until one differs.
    fn take_turns(
        &mut self,
        earlier: usize,
        records: &mut Records<'_>,
        states: Slots<'_, u32>,
        grouper: &mut Grouper<'_>,
    ) -> Option<()> {
        let (back, matches) = (self.matches[earlier].1, &self.matches[earlier + 1..]);
        let (steps, bytes) = (back.steps - records.len(), back.bytes - records.rest().data.len());
        let codes = records.rest().codes;
        let codes = &codes[codes.len().checked_sub(steps).filter(|_| steps <= NEAR as usize)?..];
        let placed = matches.iter().map(|(template, left)| {
            let steps = back.steps - left.steps - template.codes.len();
            (&**template, Extent { steps, bytes: back.bytes - left.bytes - template.bytes })
        });
        list_others(codes, placed.clone(), &mut self.others)?;
        // A guard has no state to show that it is done, so it must not be taken in a turn that is given up.
        // Two templates that fill one batch would shuffle its lanes, and so slow down every replay.
        let is_in_the_way = |(index, (template, _)): (usize, &(Rc<Template>, _))| {
            matches[index + 1..]
                .iter()
                .any(|(later, _)| template.has_guard || template.kernel == later.kernel)
        };
        if matches.iter().enumerate().any(is_in_the_way) {
            return None;
        }
        // A turn that is given up half-way is slow to finish, so the number is raised only with success.
        let mut most = FEWEST_TURNS;
        loop {
            let mut turns = Turns::<true>::new(records, states, codes, bytes, most)?;
            placed.clone().try_for_each(|(template, at)| template.keep_fitting(&mut turns, at))?;
            turns.take_others(&self.others, states, grouper)?;
            placed.clone().try_for_each(|(template, at)| template.take(&mut turns, at, states, grouper))?;
            turns.skip(records);
            if turns.count() == 1 {
                return None;
            }
            most = (2 * turns.count()).min(FEWEST_TURNS.max(MOST_STEPS / steps));
        }
    }
}

/// Lists the operations of a turn that are in no template's group. Fails unless the templates fit the `codes`.
fn list_others<'a>(
    codes: &[u8],
    templates: impl Iterator<Item = (&'a Template, Extent)>,
    others: &mut Vec<Placed>,
) -> Option<()> {
    others.clear();
    let mut done = Extent::default();
    for (template, at) in templates {
        while done.steps < at.steps {
            let layout = Layout::of(codes[codes.len() - 1 - done.steps])?;
            others.push((done, layout));
            done = Extent { steps: done.steps + 1, bytes: done.bytes + usize::from(layout.size) };
        }
        if done != at || !codes[..codes.len() - at.steps].ends_with(&template.codes) {
            return None;
        }
        let moved = |&(own, layout): &Placed| {
            (Extent { steps: at.steps + own.steps, bytes: at.bytes + own.bytes }, layout)
        };
        others.extend(template.others.iter().map(moved));
        done = Extent { steps: at.steps + template.codes.len(), bytes: at.bytes + template.bytes };
    }
    Some(())
}
