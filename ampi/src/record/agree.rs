//! Has the members of each communicator agree on a sweep, before any of them commits to it.

use std::rc::Rc;

use smallvec::SmallVec;
use tape::external::{Pass, after_rules};

use super::Tally;
use super::by_mail;
use super::line::{Line, Manner};
use super::survey::Survey;
use crate::Result;
use crate::job::Rank;
use crate::job::group::{Intent, Needs};
use crate::job::mail::Audience;
use crate::site::Site;

/// A sweep that is about to start.
pub(super) struct Sweep<'a> {
    pub job: &'a Rc<Rank>,
    /// Tells its tape from the rank's others.
    pub tape: u64,
    pub pass: Pass,
    pub width: usize,
    pub site: &'a Site,
}

impl Sweep<'_> {
    /// Makes `lines` ready, and tells whether the sweep's messages must wait for room.
    pub fn begin(&self, lines: &mut [Line], survey: Option<&Survey>) -> Result<bool> {
        let job = self.job;
        job.mail.forget(self.tape);
        job.transport()?;
        let (mut peers, mut is_paced) = (Vec::new(), false);
        for (&peer, traffic) in survey.iter().flat_map(|it| &it.traffic).filter(|it| *it.0 != job.index) {
            peers.push(peer);
            is_paced = is_paced
                || traffic.is_one_sided(self.width)
                || !traffic.is_mutual() && job.mail.is_ahead_of(job, peer, self.site)?;
        }

        let (mut is_eager, mut none_stalls) = (is_paced, false);
        for (line, all) in self.exchange(lines, Needs { is_racy: job.racy.get(), is_paced })? {
            let is_whole_job = line.group.size == job.size;
            line.restart(match survey {
                // A wildcard on a rank outside the communicator is enough, and that rank is not asked.
                None if all.is_racy || !is_whole_job => Manner::ByMail,
                _ if all.is_paced => Manner::Attentive,
                _ => Manner::Direct,
            });
            if all.is_paced {
                peers.extend(by_mail::told_in_meetings(&line.group));
            }
            is_eager |= all.is_paced;
            none_stalls |= is_whole_job && !all.is_paced;
            if self.pass == Pass::Reverse && line.tally.scans {
                line.group.reversed()?;
            }
        }
        if none_stalls {
            peers.clear();
        }
        if is_eager {
            let job = Rc::downgrade(job);
            after_rules(move || Ok(job.upgrade().map_or(Ok(()), |job| job.mail.look_back(&job))?));
        }
        job.mail.open(Audience { tape: self.tape, peers, is_eager });
        job.mail.look_back(job)?;
        Ok(is_paced)
    }

    /// The lines that have collectives, in the order that all ranks give them, each with its members' needs.
    fn exchange<'l>(
        &self,
        lines: &'l mut [Line],
        needs: Needs,
    ) -> Result<SmallVec<(&'l mut Line, Needs), 4>> {
        let mut announced = SmallVec::<_, 4>::new();
        for line in lines.iter_mut().filter(|line| line.tally.count > 0) {
            let Tally { count: collectives, digest, .. } = line.tally;
            let sweep = (self.width as u64) << 2 | self.pass as u64;
            announced
                .push((line.group.announce(Intent { sweep, collectives, digest, needs }, self.site)?, line));
        }
        announced.sort_by_key(|(_, line)| line.group.id);
        // All are heard, also after an error.
        let hear =
            |(announcement, line): (_, &'l mut Line)| line.group.hear(announcement).map(|all| (line, all));
        announced.into_iter().map(hear).collect::<SmallVec<_, 4>>().into_iter().collect()
    }
}
