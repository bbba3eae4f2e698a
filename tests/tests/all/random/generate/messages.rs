//! Point-to-point steps. The receives between two ranks are posted in the order of their sends, unless
//! tags tell them apart, so each has one possible match.

use super::Builder;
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
        let (group, size) = self.group();
        let (to, mut senders) = (self.dice.below(size), Vec::new());
        for from in (0..size).filter(|&from| from != to) {
            let count = self.dice.count(size);
            senders.extend((!self.dice.one_in(4)).then(|| (from, self.dice.source(count))));
        }
        let room = senders.iter().map(|(_, data)| data.count).max().unwrap_or(0);
        // Each pass of the round adds its number to the tag.
        let tag = (!self.dice.one_in(3)).then(|| 10 * self.dice.serial() as i32);
        let (form, buffer) = (self.dice.pick(&FORMS[..2]), self.dice.buffer(room));
        self.steps.push(Step::Race(Race { group, to, senders, tag, form, buffer }));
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
