//! The backward walk that plans a tape: by [`Template`] where one fits, else operation by operation.

use std::rc::Rc;

use super::Plan;
use super::chains::Chains;
use super::cycle::Trail;
use super::group::Grouper;
use super::state::{GROUP, MAX_HEIGHT};
use super::template::Template;
use crate::record::Records;
use crate::record::bits::Bits;
use crate::record::code::FIRST_FRAME_CODE;
use crate::record::store::{Slots, Store};
use crate::record::tape::Backwards;
use crate::{Error, Result};

/// Templates kept for each code that ends one.
const TEMPLATES_PER_CODE: usize = 6;
/// One in so many groups becomes a template, which bounds the waste on code that never repeats.
const LEARNING_INTERVAL: u64 = 5;

struct Walk<'a> {
    grouper: Grouper<'a>,
    /// By their last code.
    templates: Vec<Vec<Known>>,
    /// For each code, the template to try first: the one after the latest match, as loops take turns.
    favourites: [u8; 256],
    misses: u64,
    trail: Trail,
}

struct Known {
    template: Rc<Template>,
    /// The template for the same code that matched after this one.
    successor: usize,
}

pub(super) fn plan(tape: impl Backwards, chains: &Chains, budget: f64) -> Result<Plan> {
    let end_id = tape.borrow().end_id;
    let grouper = Grouper::new(chains, Plan { stored: Bits::new(end_id), ..Plan::default() });
    let mut walk =
        Walk { grouper, templates: Vec::new(), favourites: [0; 256], misses: 0, trail: Trail::default() };
    walk.templates.resize_with(256, Vec::new);
    Store::<u32>::new(end_id).walk_back(tape, true, |records, states| {
        if walk.grouper.highest > MAX_HEIGHT || walk.grouper.batcher.overhead > budget {
            return Err(Error::NotCompilable("it is one long chain of dependent steps"));
        }
        match records.frame_back() {
            Some(frame) => walk.grouper.frame(&frame, states),
            None => walk.steps(records, states),
        }
        Ok(())
    })?;
    Ok(walk.grouper.batcher.finish())
}

impl Walk<'_> {
    /// Takes operations up to the next frame.
    fn steps(&mut self, records: &mut Records<'_>, states: Slots<'_, u32>) {
        // Where the one open group began.
        let mut start = None;
        self.trail.clear();
        while let Some(&code) = records.rest().codes.last().filter(|&&code| code < FIRST_FRAME_CODE) {
            let id = records.end_id() - 1;
            let slot = states.at(id);
            if self.grouper.open == 0 && slot.get() & GROUP == 0 {
                if self.apply_template(code, records, states) {
                    continue;
                }
                start = Some(records.clone());
                self.trail.clear();
                self.grouper.latest.1.clear();
            }
            // On to where a template could begin.
            records.zip_back::<true, _>(
                states.up_to(id),
                #[inline(always)]
                |step, slot| {
                    let goes_on = self.grouper.open > 0 || slot.get() & GROUP != 0 || step.id == id;
                    if goes_on {
                        self.grouper.visit(&step, slot.take(), states);
                    }
                    goes_on
                },
            );
            if self.grouper.open == 0
                && let Some(start) = start.take()
            {
                self.learn(start);
            }
        }
    }

    #[inline(always)]
    fn apply_template(&mut self, code: u8, records: &mut Records<'_>, states: Slots<'_, u32>) -> bool {
        let (templates, favourite) =
            (&mut self.templates[usize::from(code)], &mut self.favourites[usize::from(code)]);
        let previous = usize::from(*favourite);
        let Some(mut index) = templates.get(previous).map(|known| known.successor) else {
            return false;
        };
        for _ in 0..templates.len() {
            if templates[index].template.apply(records, states, &mut self.grouper).is_some() {
                self.trail.follow(&templates[index].template, records, states, &mut self.grouper);
                templates[previous].successor = index;
                *favourite = index as u8;
                return true;
            }
            index = if index + 1 == templates.len() { 0 } else { index + 1 };
        }
        false
    }

    fn learn(&mut self, start: Records<'_>) {
        let (kernel, entries) = &self.grouper.latest;
        if entries.is_empty() {
            return;
        }
        self.misses += 1;
        if !self.misses.is_multiple_of(LEARNING_INTERVAL) {
            return;
        }
        let Some(template) =
            Template::new(&start, entries, *kernel, &self.grouper.batcher.plan.kernels[*kernel])
        else {
            return;
        };
        let templates = &mut self.templates[usize::from(template.last_code())];
        if templates.iter().any(|known| *known.template == template) {
            return;
        }
        let template = Known { template: Rc::new(template), successor: 0 };
        if templates.len() < TEMPLATES_PER_CODE {
            templates.push(template);
        } else {
            templates[(self.misses / LEARNING_INTERVAL) as usize % TEMPLATES_PER_CODE] = template;
        }
    }
}
