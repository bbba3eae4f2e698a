//! Receives that hold their buffers, unpacked while others are pending.

use ampi::prelude::*;
use ampi::{ErrorKind, OwnedReceive, RequestState, Result, test_all, test_any, test_some, wait_some};
use tests::gradient::{expect, weighted};

#[derive(Clone, Copy)]
enum Finish {
    InTurn,
    WaitAny,
    WaitSome,
    WaitAll,
    Test,
    TestAny,
    TestSome,
    TestAll,
}
use Finish::*;

/// Hands each message to `unpack` once, as soon as it is complete.
fn drain<T: Real, B: AsRef<[T]>>(
    finish: Finish,
    mut receives: Vec<OwnedReceive<B>>,
    mut unpack: impl FnMut(usize, &[T]),
) -> Result<()> {
    assert!(receives.iter().all(|receive| receive.received().is_none()));
    let (count, mut done) = (receives.len(), 0);
    while done < count {
        let completed: Vec<_> = match finish {
            InTurn => {
                let (status, buffer) = receives.remove(0).wait()?;
                unpack(done, &buffer.as_ref()[..status.count]);
                done += 1;
                continue;
            }
            WaitAny => wait_any(&mut receives)?.into_iter().collect(),
            WaitSome => wait_some(&mut receives)?,
            WaitAll => wait_all(&mut receives)?.into_iter().enumerate().collect(),
            Test => receives[done].test()?.map(|status| (done, status)).into_iter().collect(),
            TestAny => test_any(&mut receives)?.into_iter().collect(),
            TestSome => test_some(&mut receives)?,
            TestAll => test_all(&mut receives)?.into_iter().flatten().enumerate().collect(),
        };
        for (index, status) in completed {
            assert_eq!((status.source, status.count), (Some(index), 2));
            unpack(index, receives[index].received().unwrap());
            done += 1;
        }
    }
    // The buffers come back after any kind of completion.
    receives
        .into_iter()
        .try_for_each(|receive| receive.wait().map(|(_, buffer)| assert_eq!(buffer.as_ref().len(), 3)))
}

/// Every rank sends its two values to every rank, and sums the products, each weighted by its sender's rank + 1.
fn exchange<T: Real>(world: &Comm, x: &[T], finish: Finish, in_one_buffer: bool) -> Result<T> {
    let (mut space, mut sum) = ([T::zero(); 9], T::zero());
    let send = || (0..3).map(|to| world.isend(x, to, 0)).collect::<Result<Vec<_>>>();
    let unpack = |from: usize, got: &[T]| sum += (from + 1) as f64 * got.iter().copied().product::<T>();
    let sends = send()?;
    if in_one_buffer {
        let receives = space.chunks_mut(3).enumerate().map(|(from, part)| world.irecv_owned(part, from, 0));
        drain(finish, receives.collect::<Result<_>>()?, unpack)?;
    } else {
        let receives = (0..3).map(|from| world.irecv_owned(vec![T::zero(); 3], from, 0));
        drain(finish, receives.collect::<Result<_>>()?, unpack)?;
    }
    wait_all(sends).map(|_| sum)
}

tests::cases! {
    fn every_wait_and_test_delivers(world: 3) {
        let x: [&[f64]; 3] = [&[1.0, 2.0], &[3.0, 4.0], &[5.0, 6.0]];
        for finish in [InTurn, WaitAny, WaitSome, WaitAll, Test, TestAny, TestSome, TestAll] {
            for in_one_buffer in [true, false] {
                assert_eq!(exchange(world, x[world.rank()], finish, in_one_buffer)?, 116.0);
                let objective = |x: &[Var]| exchange(world, x, finish, in_one_buffer);
                expect(world, &x, objective, &[&[6.0, 3.0], &[24.0, 18.0], &[54.0, 45.0]])?;
            }
        }
        Ok(())
    }

    fn a_message_is_used_before_the_next_is_sent(world: 2) {
        let objective = |x: &[Var]| {
            let mut buffers = vec![vec![Var::zero()]; 2];
            let mut receives = Vec::new();
            for buffer in &mut buffers {
                receives.push(world.irecv_owned(buffer, 1 - world.rank(), 0)?);
            }
            let mut latest = x[0];
            for receive in receives {
                world.send(&[latest], 1 - world.rank(), 0)?;
                latest = receive.wait()?.1[0] * 2.0;
            }
            Ok(weighted(&[1.0, 10.0 * world.rank() as f64], &buffers.concat()))
        };
        expect(world, &[&[1.0], &[2.0]], objective, &[&[1.0], &[21.0]])
    }

    fn no_neighbour_leaves_the_buffer_alone(world: 1) {
        let mut receive = world.irecv_owned([7u32; 2], None, 0)?;
        assert_eq!((receive.info().call().as_str(), receive.info().state), ("irecv", RequestState::Active));
        wait_all([&mut receive])?;
        assert_eq!(receive.received(), Some(&[][..]));
        assert_eq!(receive.wait()?, (ampi::Status::default(), [7; 2]));
        assert_eq!(world.irecv_owned([0.0], 1, 0).unwrap_err().kind(), ErrorKind::Argument);
        Ok(())
    }

    fn a_failed_receive_gives_no_data(world: 1) {
        let mut receive = world.irecv_owned([0.0; 3], 0, 0)?;
        world.send(&[Var::one()], 0, 0)?;
        assert_eq!(wait_all([&mut receive]).unwrap_err().kind(), ErrorKind::Mismatch);
        assert_eq!(receive.received(), None);
        assert!(receive.wait().unwrap_err().to_string().contains("earlier wait"));
        Ok(())
    }
}

tests::failures! {
    fn a_forgotten_receive_never_touches_its_buffer(world: 2) -> ["requests open", "irecv", "owned.rs"] {
        let (other, mut buffer) = (1 - world.rank(), vec![0.0; 4]);
        std::mem::forget(world.irecv_owned(&mut buffer, other, 0)?);
        world.ssend(&[1.0; 4], other, 0)?;
        world.barrier()?;
        assert_eq!(buffer, [0.0; 4]);
        Ok(())
    }
}
