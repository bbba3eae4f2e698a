//! Point-to-point steps. The receives between two ranks are posted in the order of their sends, unless
//! tags tell them apart, so each has one possible match.

use super::Builder;
use super::collectives::PLAIN_CALLS;
use crate::random::program::*;

const FORMS: [Form; 4] = [Form::Blocking, Form::Nonblocking, Form::Nonblocking, Form::Persistent];

impl Builder<'_> {
    /// A few messages, most of them between the same two ranks.
    pub fn messages(&mut self) {
        let (group, size) = self.group();
        let (mut from, mut to) = self.dice.pair(size);
        let (overtaking, mut waiting) = (self.dice.one_in(4), Vec::new());
        for index in 0..=self.dice.below(4) {
            if self.dice.one_in(4) {
                (from, to) = if self.dice.one_in(2) { (to, from) } else { self.dice.pair(size) };
            }
            let mut send = self.send(group, from, Some(to));
            if send.mode == SendMode::Ready && !overtaking {
                let form = self.dice.pick(&FORMS[1..]);
                let receive = self.receive(group, to, send.data.count, form);
                self.push_receive(Receive { send: Some(self.steps.len() + 2), probe: None, ..receive });
                let members = &self.program.groups[group].members;
                self.steps.push(Step::Ready { sender: members[from], receiver: members[to] });
                self.push_send(send);
                continue;
            }
            if overtaking {
                send.tag = index as i32;
                send.mode = if send.mode == SendMode::Ready { SendMode::Buffered } else { send.mode };
            }
            if (overtaking || from == to) && send.form == Form::Blocking && send.mode != SendMode::Buffered {
                send.form = Form::Nonblocking;
            }
            let form = self.dice.pick(&FORMS);
            let receive =
                Receive { send: Some(self.steps.len()), ..self.receive(group, to, send.data.count, form) };
            self.push_send(send);
            if overtaking {
                waiting.push(Receive { any_tag: false, ..receive });
            } else {
                self.push_receive(receive);
            }
        }
        waiting.reverse();
        self.dice.shuffle(&mut waiting);
        waiting.into_iter().for_each(|receive| self.push_receive(receive));
    }

    pub fn null_peers(&mut self) {
        let (group, size) = self.group();
        let ((from, to), form) = (self.dice.pair(size), self.dice.pick(&FORMS));
        let (send, receive) = (self.send(group, from, None), self.receive(group, to, 1, form));
        self.push_send(send);
        self.push_receive(receive);
    }

    pub fn race(&mut self) {
        let group = self.group();
        let race = self.plan_race(group);
        self.steps.extend([Step::Race(race), Step::Finish(self.steps.len())]);
    }

    /// A race in the whole job, whose first half lets a member into a collective. Members that have left that call
    /// send in the second half, and could win the first.
    pub fn race_around_collective(&mut self) {
        let (group, size) = self.part();
        let members = self.program.groups[group].members.clone();
        let (mut race, start) = (self.plan_race((0, self.program.ranks)), self.steps.len());
        self.dice.shuffle(&mut race.senders);
        if !self.dice.one_in(3) {
            race.senders.sort_by_key(|(from, _)| members.contains(from));
        }
        race.early = race.early.min(1 + self.dice.below(race.early.max(2) - 1));
        let (from, to) = (race.to, self.dice.pick(&members));
        self.steps.push(Step::Race(race));
        if from != to {
            let send =
                Send { mode: SendMode::Standard, form: Form::Blocking, ..self.send(0, from, Some(to)) };
            let receive =
                Receive { send: Some(start + 1), ..self.receive(0, to, send.data.count, Form::Blocking) };
            self.push_send(send);
            self.push_receive(receive);
        }
        let kind = self.dice.below(PLAIN_CALLS);
        self.collective_on((group, size), kind);
        let all = !self.dice.one_in(3);
        self.complete(all);
        self.steps.push(Step::Finish(start));
    }

    fn plan_race(&mut self, (group, size): (usize, usize)) -> Race {
        let (to, mut senders) = (self.dice.below(size), Vec::new());
        for from in (0..size).filter(|&from| from != to) {
            let count = self.dice.count(size);
            senders.extend((!self.dice.one_in(4)).then(|| (from, self.dice.source(count))));
        }
        let room = senders.iter().map(|(_, data)| data.count).max().unwrap_or(0);
        // Each pass of the round adds its number to the tag.
        let tag = (!self.dice.one_in(3)).then(|| 10 * self.dice.serial() as i32);
        let by = self.dice.pick(&[Completion::WaitAny, Completion::WaitAll, Completion::TestAny]);
        let taking = self.dice.pick(&[Taking::Blocking, Taking::Nonblocking(by), Taking::Probed]);
        Race { group, to, early: senders.len(), senders, tag, taking, buffer: self.dice.buffer(room) }
    }

    /// A few streams, each of which mostly starts where the last one ends. Later genes may come before they finish.
    pub fn streams(&mut self) {
        let (ranks, is_long) = (self.program.ranks, self.dice.is_long());
        let mut from = self.dice.below(ranks);
        for _ in 0..=self.dice.below(3) {
            let to = (from + 1 + self.dice.below(ranks)) % ranks;
            let count = if is_long { self.dice.pick(&[270, 400]) } else { 1 + self.dice.below(4) };
            let (buffered, data) = (from == to || !self.dice.one_in(3), self.dice.whole_buffer(count));
            self.streams.push(self.steps.len());
            self.steps.push(Step::Stream(Stream { from, to, buffered, data }));
            from = if self.dice.one_in(3) { self.dice.below(ranks) } else { to };
        }
    }

    /// Finishes some of the open streams, or `all`.
    pub fn finish_streams(&mut self, all: bool) {
        self.dice.shuffle(self.streams);
        let due = self.streams.extract_if(.., |_| all || self.dice.one_in(3));
        self.steps.extend(due.map(Step::Finish));
    }

    fn send(&mut self, group: usize, from: usize, to: Option<usize>) -> Send {
        use SendMode::*;
        let (mode, count) = (self.dice.pick(&[Standard, Synchronous, Buffered, Ready]), self.dice.count(2));
        let form = self.dice.pick(&FORMS[..if mode == Ready { 3 } else { 4 }]);
        let data =
            if form == Form::Persistent { self.dice.whole_buffer(count) } else { self.dice.source(count) };
        Send { group, from, to, tag: self.dice.pick(&[0, 0, 1]), mode, form, data }
    }

    fn receive(&mut self, group: usize, to: usize, count: usize, form: Form) -> Receive {
        let room = count + self.dice.pick(&[0, 0, 1, 3]);
        let probe = self.dice.pick(&[Probe::Wait, Probe::Poll, Probe::Match, Probe::PollMatch]);
        let (probe, buffer) = match form {
            Form::Persistent => (None, self.dice.whole_buffer(room)),
            _ => (self.dice.one_in(3).then_some(probe), self.dice.buffer(room)),
        };
        Receive { group, to, send: None, any_tag: self.dice.one_in(4), probe, form, buffer }
    }

    fn push_send(&mut self, send: Send) {
        self.opens(send.form, send.group, send.from);
        self.steps.push(Step::Send(send));
    }

    fn push_receive(&mut self, receive: Receive) {
        self.opens(receive.form, receive.group, receive.to);
        self.steps.push(Step::Receive(receive));
    }
}
