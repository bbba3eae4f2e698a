//! Steps in two halves, with other steps between them: races and streams.

use std::ops::Range;

use ampi::prelude::*;
use ampi::{Result, Status};
use tests::launch::is_launched;

use super::elements::{Carried, view, view_mut};
use super::{Rank, messages, nap_if};
use crate::random::program::{Race, Stream, Taking};

pub struct Racing<'p, E> {
    race: &'p Race,
    comm: Comm,
    pass: usize,
    rooms: Vec<Vec<E>>,
    statuses: Vec<Status>,
}

impl<E> Racing<'_, E> {
    fn tag_of(&self, sender: usize) -> i32 {
        self.race.tag.map_or(sender as i32, |tag| tag + self.pass as i32)
    }
}

/// The receiving end of a stream.
pub struct Streaming<'p, E> {
    stream: &'p Stream,
    received: Vec<E>,
}

impl Rank<'_> {
    pub(super) fn start_race<'p, E: Carried>(
        &self,
        race: &'p Race,
        pass: usize,
    ) -> Result<Option<Racing<'p, E>>> {
        let Some(comm) = self.comm(race.group) else { return Ok(None) };
        let comm = if race.tag.is_some() { comm } else { comm.dup()? };
        let rooms =
            if comm.rank() == race.to { vec![self.fill(&race.buffer); race.senders.len()] } else { vec![] };
        let mut racing = Racing { race, comm, pass, rooms, statuses: Vec::new() };
        self.run_half(&mut racing, 0..race.early).map(|()| Some(racing))
    }

    pub(super) fn finish_race<E: Carried>(&mut self, mut racing: Racing<E>) -> Result<()> {
        let Race { senders, early, to, .. } = racing.race;
        self.run_half(&mut racing, *early..senders.len())?;
        for (from, data) in senders.iter().filter(|_| racing.comm.rank() == *to) {
            let expected = Status { source: Some(*from), tag: racing.tag_of(*from), count: data.count };
            let room = racing.statuses.iter().position(|&status| status == expected);
            self.absorb(&racing.rooms[room.expect("each sender's message arrives")], data.salt);
        }
        Ok(())
    }

    /// Has these senders send, and receives as many messages.
    fn run_half<E: Carried>(&self, racing: &mut Racing<E>, half: Range<usize>) -> Result<()> {
        let (race, comm) = (racing.race, racing.comm.clone());
        if let Some((from, data)) = race.senders[half.clone()].iter().find(|(from, _)| *from == comm.rank()) {
            let (items, tag) = (self.fill::<E>(data), racing.tag_of(*from));
            // If a later message wins, this one is received only after the steps between the halves.
            let may_lose = half.end < race.senders.len();
            // Threads get their variety from perturbed schedules.
            nap_if(may_lose && is_launched());
            let items = view(data, &items);
            return if may_lose { comm.bsend(items, race.to, tag) } else { comm.send(items, race.to, tag) };
        } else if comm.rank() != race.to {
            return Ok(());
        }
        let tag = if race.tag.is_some() { racing.tag_of(0).into() } else { ANY_TAG };
        let rooms = racing.rooms[half].iter_mut().map(|room| view_mut(&race.buffer, room));
        racing.statuses.extend(match race.taking {
            Taking::Blocking => rooms.map(|room| comm.recv(room, ANY_SOURCE, tag)).collect::<Result<_>>()?,
            Taking::Probed => rooms
                .map(|room| {
                    comm.probe::<E>(ANY_SOURCE, tag).and_then(|seen| comm.recv(room, seen.source, seen.tag))
                })
                .collect::<Result<_>>()?,
            Taking::Nonblocking(by) => {
                let mut requests =
                    rooms.map(|room| comm.irecv(room, ANY_SOURCE, tag)).collect::<Result<Vec<_>>>()?;
                messages::complete(by, &mut requests.iter_mut().collect::<Vec<_>>())?
            }
        });
        Ok(())
    }

    fn streams(&self) -> &Comm {
        self.streams.as_ref().expect("a program with streams has their communicator")
    }

    pub(super) fn start_stream<'p, E: Carried>(
        &self,
        stream: &'p Stream,
    ) -> Result<Option<Streaming<'p, E>>> {
        let (comm, Stream { from, to, buffered, data }) = (self.streams(), stream);
        if comm.rank() == *from {
            for item in self.fill::<E>(data).chunks(1) {
                let tag = data.salt as i32;
                if *buffered { comm.bsend(item, *to, tag) } else { comm.send(item, *to, tag) }?;
            }
        }
        if comm.rank() != *to {
            return Ok(None);
        }
        let received = if *buffered { Vec::new() } else { self.receive_stream(stream)? };
        Ok(Some(Streaming { stream, received }))
    }

    pub(super) fn finish_stream<E: Carried>(
        &mut self,
        Streaming { stream, received }: Streaming<E>,
    ) -> Result<()> {
        let received = if stream.buffered { self.receive_stream(stream)? } else { received };
        self.absorb(&received, stream.data.salt);
        Ok(())
    }

    fn receive_stream<E: Carried>(&self, Stream { from, data, .. }: &Stream) -> Result<Vec<E>> {
        let mut items = vec![E::from_item([Var::zero(); 3]); data.count];
        for item in items.chunks_mut(1) {
            self.streams().recv(item, *from, data.salt as i32)?;
        }
        Ok(items)
    }
}
