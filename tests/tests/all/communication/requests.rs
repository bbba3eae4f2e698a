//! The wait and test families, and persistent requests.

use std::cell::Cell;

use ampi::prelude::*;
use ampi::record::Blocks;
use ampi::{Party, Request, RequestState, Result, test_all, test_any, test_some, wait_some};
use tests::gradient::{expect, weighted};

const ZERO: Var = Var::constant(0.0);

/// Rank 0 sends three values with one tag, and `complete` finishes both ranks' requests.
fn completed_by(world: &Comm, complete: impl Fn(&mut [Request]) -> Result<()>) -> Result<()> {
    let objective = |x: &[Var]| {
        let mut got = [ZERO; 3];
        let mut requests = match world.rank() {
            0 => x.chunks(1).map(|value| world.isend(value, 1, 0)).collect::<Result<Vec<_>>>()?,
            _ => got.chunks_mut(1).map(|slot| world.irecv(slot, 0, 0)).collect::<Result<Vec<_>>>()?,
        };
        complete(&mut requests)?;
        assert!(world.open_requests().is_empty());
        // Waiting again must record nothing more.
        assert!(wait_all(requests)?.iter().all(|status| status.count == world.rank()));
        Ok(weighted(&[1.0, 10.0, 100.0], &got))
    };
    expect(world, &[&[1.0, 2.0, 3.0], &[]], objective, &[&[1.0, 10.0, 100.0], &[]])
}

/// Calls `step` until it has completed three requests, and checks that it completed each once.
fn drain<I: IntoIterator<Item = (usize, ampi::Status)>>(mut step: impl FnMut() -> Result<I>) -> Result<()> {
    let mut seen = Vec::new();
    while seen.len() < 3 {
        seen.extend(step()?.into_iter().map(|(index, _)| index));
    }
    seen.extend(step()?.into_iter().map(|(index, _)| index));
    seen.sort_unstable();
    assert_eq!(seen, [0, 1, 2]);
    Ok(())
}

/// Counts how often a request is looked at.
struct Watched<'a>(Request<'a>, &'a Cell<usize>);

impl<'a> AsMut<Request<'a>> for Watched<'a> {
    fn as_mut(&mut self) -> &mut Request<'a> {
        self.1.update(|looks| looks + 1);
        &mut self.0
    }
}

tests::cases! {
    fn draining_a_list_looks_at_each_request_a_few_times(world: 1) {
        const COUNT: usize = 1000;
        let (looks, mut got) = (Cell::new(0), [0usize; COUNT]);
        let post = |slot| Ok(Watched(world.irecv(slot, 0, 0)?, &looks));
        let mut requests = got.chunks_mut(1).map(post).collect::<Result<Vec<_>>>()?;
        for index in 0..COUNT {
            world.ssend(&[index], 0, 0)?;
            assert_eq!(wait_any(&mut requests)?.map(|(index, _)| index), Some(index));
        }
        assert!(wait_any(&mut requests)?.is_none());
        assert!(looks.get() < 5 * COUNT, "{looks:?} looks");
        Ok(())
    }

    fn the_order_of_waits_does_not_swap_adjoints(world: 2) {
        for orders in [[[0, 1, 2], [2, 1, 0]], [[2, 1, 0], [0, 1, 2]], [[1, 2, 0], [1, 0, 2]], [[0, 1, 2], [0, 1, 2]]] {
            let order = orders[world.rank()];
            completed_by(world, |requests| order.iter().try_for_each(|&i| wait_all([&mut requests[i]]).map(drop)))?;
        }
        Ok(())
    }

    fn each_completion_is_recorded_once(world: 2) {
        completed_by(world, |requests| drain(|| wait_any(requests)))?;
        completed_by(world, |requests| drain(|| wait_some(requests)))?;
        completed_by(world, |requests| drain(|| test_any(requests)))?;
        completed_by(world, |requests| drain(|| test_some(requests)))?;
        completed_by(world, |requests| {
            while requests[1].test()?.is_none() {}
            while test_all(requests)?.is_none() {}
            Ok(())
        })
    }

    fn persistent_requests_restart(world: 3) {
        let (next, previous) = ((world.rank() + 1) % 3, (world.rank() + 2) % 3);
        expect(world, &[&[2.0], &[3.0], &[4.0]], |x| {
            let mut ring = [world.recv_init(vec![ZERO], previous, 0)?, world.ssend_init(x.to_vec(), next, 0)?];
            for _ in 0..2 {
                ring.iter_mut().try_for_each(|request| request.start())?;
                assert!(ring[0].start().is_err());
                wait_all(&mut ring)?;
                let got = ring[0].buffer()[0];
                ring[1].buffer_mut()[0] = got * got;
            }
            let squared = ring[0].buffer()[0];
            Ok(squared * (world.rank() + 1) as f64)
        }, &[&[12.0], &[6.0], &[16.0]])
    }

    fn a_scope_receives_into_the_buffer_itself(world: 2) {
        let (other, own) = (1 - world.rank(), vec![world.rank() as f64; 50_000]);
        let (mut got, mut active) = (vec![9.0; 50_001], [ZERO]);
        let constant = [Var::constant(4.0)];
        let statuses = world.scope(|scope| {
            wait_all([scope.recv(&mut got, other, 0)?, scope.send(&own, other, 0)?, scope.allreduce(&constant, &mut active, Sum)?])
        })?;
        assert_eq!((statuses[0].count, got[49_999], got[50_000]), (50_000, other as f64, 9.0));
        assert_eq!(active[0].value(), 8.0);
        Ok(())
    }

    fn requests_say_what_they_are(world: 2) {
        let (other, mut slots, mut all) = (1 - world.rank(), [0u32; 4], [0.0; 3]);
        let (mut receive, line) = (world.irecv(&mut slots, ANY_SOURCE, 7)?, line!());
        let gather = world.nonblocking().gatherv(&[1.0, 2.0][other..], &mut all, &[1, 2], 1)?;
        let mut send = world.send_init(vec![1u32], other, 7)?;
        assert_eq!((send.info().state, send.info().persistent), (RequestState::Inactive, true));
        send.start()?;
        assert_eq!(send.info().send, Some(Party { peer: Some(other), tag: Some(7), count: 1 }));

        let info = receive.info();
        assert_eq!((info.call().as_str(), info.element, info.communicator), ("irecv", "u32", world.id()));
        assert_eq!((info.location().unwrap().line(), info.state), (line, RequestState::Active));
        assert!(info.to_string().contains("receives 4 from rank any with tag 7"), "{info}");
        let pattern = gather.info().collective.unwrap();
        assert_eq!(pattern.collective.root(), Some(1));
        assert!(if other == 0 { pattern.receive.count(1) == 2 } else { pattern.receive == Blocks::Unused });
        let mut calls: Vec<_> = world.open_requests().iter().map(|info| info.call()).collect();
        calls.sort();
        assert_eq!(calls, ["igatherv", "irecv", "start"]);

        wait_all([&mut receive])?;
        assert_eq!(receive.info().state, RequestState::Complete);
        send.wait().and(gather.wait()).map(drop)
    }
}
