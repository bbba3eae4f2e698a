//! Checks that a set of programs holds every family of calls, so that none drops out of the tests unseen.

use std::collections::BTreeSet;
use std::fmt::Debug;

use super::dual::Event;
use super::expected::Expected;
use super::program::*;

/// Each line stands for all the features that take one word from each of its groups.
const FAMILIES: &[&[&str]] = &[
    &["send", "Standard Synchronous Buffered Ready"],
    &["send receive", "Blocking Nonblocking Persistent null"],
    &["send", "self"],
    &["receive", "short any-tag overtaking restarted"],
    &["probe", "Wait Poll Match PollMatch"],
    &["any-source", "Blocking Nonblocking Probed any-tag around-a-collective"],
    &["complete", "Wait WaitAll WaitAny WaitSome Test TestAll TestAny TestSome out-of-order"],
    &["Barrier Bcast Reduce Allreduce Scan Exscan ReduceScatter Sendrecv"],
    &["Gather Scatter Allgather Alltoall NeighborAllgather NeighborAlltoall"],
    &["collective", "Blocking Nonblocking Scoped in-place varying displaced"],
    &["reduction", "Sum Product Min Max MinLoc MaxLoc Blend Compose"],
    &["access", "Put Get Accumulate"],
    &["communicator", "Dup Split Cartesian Sub Graph"],
    &["elements", "Scalar Array Struct Located Plain"],
    &["buffer", "Whole Strided Indexed Fresh Copies Constants Mixed empty large"],
    &["stream", "buffered blocking long"],
    &["sweeps", "late wide-above-the-eager-limit"],
    &["compute", "Product Quotient Exponential Maximum Branch Constant Tie Captured"],
    &["solver", "Function SharedFunction FixedPoint Linear"],
    &["outcome", "TieOfTwo Solution Penalty"],
];

/// What only hundreds of programs can be expected to hold.
const COMBINATIONS: &[&[&str]] = &[
    &["Barrier Bcast Reduce Allreduce Scan Exscan ReduceScatter Sendrecv", "Blocking Nonblocking Scoped"],
    &["Gather Scatter Allgather Alltoall NeighborAllgather NeighborAlltoall", "Blocking Nonblocking Scoped"],
    &["Gather Scatter Allgather Alltoall NeighborAllgather NeighborAlltoall", "uniform displaced empty"],
    &["Gather Scatter Allgather Alltoall Reduce Allreduce Scan Exscan ReduceScatter Sendrecv", "in-place"],
    &["ReduceScatter", "uniform varying"],
    &["Reduce Allreduce Scan Exscan ReduceScatter", "Sum Product Min Max MinLoc MaxLoc Blend Compose"],
    &["around-a-part", "Bcast Reduce Gather Scatter Allgather Alltoall Allreduce Scan Exscan ReduceScatter"],
    &["around-a-part", "Blocking Nonblocking outsider"],
    &["long-stream", "late around-a-collective"],
    &["Function SharedFunction FixedPoint Linear", "Penalty Refusal"],
    &["FixedPoint Linear", "scaled"],
    &["outcome", "TieOfMore Capture refused-then-served served-then-refused"],
    &["outcome", "penalised-then-solved solved-then-penalised"],
    &["sweeps", "saved"],
];

#[derive(Default)]
pub struct Census(BTreeSet<String>);

/// The name of an enum's variant.
fn name(value: &dyn Debug) -> String {
    format!("{value:?}").chars().take_while(char::is_ascii_alphabetic).collect()
}

impl Census {
    pub fn assert_every_family(&self) {
        self.assert_has(FAMILIES);
    }

    pub fn assert_every_combination(&self) {
        self.assert_has(COMBINATIONS);
        self.assert_has(&[&["ranks", "1 2 3 4 5 6 7 8"]]);
    }

    fn assert_has(&self, lines: &[&[&str]]) {
        let features = lines.iter().flat_map(|line| {
            let endings = || line.get(1).unwrap_or(&"").split(' ');
            line[0].split(' ').flat_map(move |first| endings().map(move |last| format!("{first} {last}")))
        });
        let missing: Vec<_> = features.filter(|feature| !self.0.contains(feature)).collect();
        assert!(missing.is_empty(), "never generated: {missing:?}");
    }

    fn note(&mut self, subject: &str, detail: &dyn Debug) {
        self.note_if(subject, &name(detail), true);
    }

    fn note_if(&mut self, subject: &str, detail: &str, present: bool) {
        if present {
            self.0.insert(format!("{subject} {detail}"));
        }
    }

    pub fn add(&mut self, calls: &[Expected]) {
        let program = calls[0].program;
        self.outcomes(calls);
        self.note_if("sweeps", "late", program.settings.laggard.is_some() && program.ranks > 1);
        self.note_if("sweeps", "saved", program.is_saved());
        self.note_if("ranks", &program.ranks.to_string(), true);
        program.communicators.iter().for_each(|origin| self.note("communicator", origin));
        for round in &program.rounds {
            self.note("elements", &round.shape);
            round.steps.iter().for_each(|step| self.step(step, round));
            for (end, step) in round.steps.iter().enumerate().filter(|_| round.shape != Shape::Plain) {
                match *step {
                    Step::Finish(start) => self.span(program, &round.steps[start..end]),
                    // MPI libraries send 4 to 8 KiB at once.
                    Step::Send(ref send) if program.settings.wide && send.to.is_some() => self.note_if(
                        "sweeps",
                        "wide-above-the-eager-limit",
                        (130..250).contains(&send.data.count),
                    ),
                    _ => {}
                }
            }
            let matches = round.steps.iter().filter_map(|step| match step {
                Step::Receive(receive) => receive.send,
                _ => None,
            });
            self.note_if("receive", "overtaking", !matches.is_sorted());
        }
    }

    /// Notes what reached the objective when the oracle ran the program.
    fn outcomes(&mut self, calls: &[Expected]) {
        use Event::*;
        for event in [TieOfTwo, TieOfMore, Capture, Solution, Penalty] {
            self.note_if("outcome", &name(&event), calls.iter().any(|call| call.total().follows(event)));
        }
        let verdict = |call: &Expected, other: &Expected| match call.parts {
            None => "refused",
            _ if other.parts.is_none() => "served",
            _ if call.total().follows(Penalty) => "penalised",
            _ => "solved",
        };
        for [first, second] in calls.array_windows().filter(|[first, _]| first.program.may_fail()) {
            self.note_if(
                "outcome",
                &format!("{}-then-{}", verdict(first, second), verdict(second, first)),
                true,
            );
        }
    }

    /// Notes a race or a stream, with the steps before its finish.
    fn span(&mut self, program: &Program, steps: &[Step]) {
        let collective =
            steps.iter().find_map(|step| if let Step::Collective(it) = step { Some(it) } else { None });
        match (&steps[0], collective) {
            (Step::Race(race), Some(Collective { group, call, form, .. })) => {
                let members = &program.groups[*group].members;
                let may_overtake = race.senders[race.early..].iter().any(|(from, _)| members.contains(from));
                self.note_if("any-source", "around-a-collective", may_overtake);
                if may_overtake && (2..program.ranks).contains(&members.len()) {
                    self.note("around-a-part", call);
                    self.note("around-a-part", form);
                    self.note_if("around-a-part", "outsider", !members.contains(&race.to));
                }
            }
            (Step::Stream(Stream { from, to, buffered, data }), _) if from != to && data.count > 256 => {
                self.note_if("stream", "long", true);
                self.note_if("long-stream", "late", program.settings.laggard.is_some());
                self.note_if("long-stream", "around-a-collective", *buffered && collective.is_some());
            }
            _ => {}
        }
    }

    fn step(&mut self, step: &Step, round: &Round) {
        match step {
            Step::Compute { formula, .. } => self.note("compute", formula),
            Step::Send(Send { from, to, mode, form, data, .. }) => {
                self.note("send", mode);
                self.note("send", form);
                self.note_if("send", "null", to.is_none());
                self.note_if("send", "self", *to == Some(*from));
                self.buffer(data);
            }
            Step::Receive(Receive { send, any_tag, probe, form, buffer, .. }) => {
                let short =
                    |send| matches!(&round.steps[send], Step::Send(it) if it.data.count < buffer.count);
                self.note("receive", form);
                self.note_if("receive", "null", send.is_none());
                self.note_if("receive", "short", send.is_some_and(short));
                self.note_if("receive", "any-tag", *any_tag);
                self.note_if("receive", "restarted", *form == Form::Persistent && round.passes > 1);
                probe.iter().for_each(|probe| self.note("probe", probe));
            }
            Step::Race(race) if race.senders.len() > 1 => {
                self.note("any-source", &race.taking);
                self.note_if("any-source", "any-tag", race.tag.is_none());
            }
            Step::Stream(stream) => {
                self.note_if("stream", if stream.buffered { "buffered" } else { "blocking" }, true)
            }
            Step::Solve(Solve { solver, scale, fragile, .. }) => {
                self.note("solver", solver);
                self.note_if(&name(solver), "scaled", scale * scale >= 1e12);
                fragile.iter().for_each(|(_, recovery)| self.note(&name(solver), recovery));
            }
            Step::Collective(collective) => self.collective(collective),
            Step::Window(window) => {
                window.epochs.iter().flatten().for_each(|it| self.note("access", &it.kind))
            }
            Step::Complete { by, steps, .. } => {
                self.note("complete", by);
                self.note_if("complete", "out-of-order", !steps.is_sorted());
            }
            Step::Race(_) | Step::Finish(_) | Step::Ready { .. } => {}
        }
    }

    fn collective(&mut self, Collective { call, varying, form, parts, .. }: &Collective) {
        let blocks = || parts.iter().flat_map(|part| [&part.send, &part.receive]);
        for subject in ["collective", &name(call)] {
            self.note_if(subject, "", true);
            self.note(subject, form);
            self.note_if(subject, if *varying { "varying" } else { "uniform" }, true);
            self.note_if(subject, "in-place", parts.iter().any(|part| part.in_place));
            self.note_if(subject, "displaced", blocks().any(|blocks| blocks.displacements.is_some()));
            self.note_if(subject, "empty", blocks().any(|blocks| blocks.counts.contains(&0)));
        }
        if let Some(reduction) = call.reduction() {
            self.note("reduction", &reduction);
            self.note(&name(call), &reduction);
        }
    }

    fn buffer(&mut self, buffer: &Buffer) {
        self.note("buffer", &buffer.pick);
        self.note("buffer", &buffer.fill);
        self.note_if("buffer", "empty", buffer.count == 0);
        self.note_if("buffer", "large", buffer.count > 2048);
    }
}
