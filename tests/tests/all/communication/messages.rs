//! Point-to-point calls, with known answers.

use ampi::prelude::*;
use ampi::{Status, tape};
use tests::gradient::{expect, expect_with, weighted};

const ZERO: Var = Var::constant(0.0);

/// Rank 0 sends (x, x) and then x to rank `to`.
fn repeated_values(world: &Comm, x: &[Var], to: usize) -> ampi::Result<Var> {
    let (mut got, mut sends, mut total) = ([ZERO; 3], Vec::new(), ZERO);
    if world.rank() == 0 {
        sends = vec![world.isend(&[x[0], x[0]], to, 0)?, world.isend(x, to, 0)?];
        total = 1000.0 * x[0];
    }
    if world.rank() == to {
        world.recv(&mut got[..2], 0, 0)?;
        world.recv(&mut got[2..], 0, 0)?;
    }
    wait_all(sends)?;
    Ok(total + weighted(&[1.0, 10.0, 100.0], &got))
}

tests::cases! {
    fn adjoints_of_a_value_sent_twice_add_up(world: 2) {
        expect(world, &[&[2.0], &[]], |x| repeated_values(world, x, 1), &[&[1111.0], &[]])?;
        expect(world, &[&[2.0], &[]], |x| repeated_values(world, x, 0), &[&[1111.0], &[]])
    }

    fn wildcards_record_the_actual_sender(world: 3) {
        for first in [1, 2] {
            expect(world, &[&[], &[1.0], &[2.0]], |x| {
                let (rank, mut total) = (world.rank(), ZERO);
                for turn in [first, 3 - first] {
                    if rank == turn {
                        world.send(x, 0, 4 + rank as i32)?;
                    } else if rank == 0 {
                        let mut got = [ZERO];
                        let status = world.recv(&mut got, ANY_SOURCE, ANY_TAG)?;
                        assert_eq!(status, Status { source: Some(turn), tag: 4 + turn as i32, count: 1 });
                        total += 10.0 * turn as f64 * got[0];
                    }
                    world.barrier()?;
                }
                Ok(total)
            }, &[&[], &[10.0], &[20.0]])?;
        }
        Ok(())
    }

    fn a_short_message_leaves_the_rest_alone(world: 2) {
        expect(world, &[&[1.0, 2.0], &[3.0]], |x| {
            if world.rank() == 0 {
                return world.send(x, 1, 0).map(|()| ZERO);
            }
            let mut slots = [x[0]; 4];
            assert_eq!(world.recv(&mut slots, 0, 0)?.count, 2);
            Ok(weighted(&[1.0, 2.0, 3.0, 4.0], &slots))
        }, &[&[1.0, 2.0], &[7.0]])
    }

    fn large_buffered_sends_cross(world: 2) {
        let (rank, x) = (world.rank(), vec![1.0; 100_000]);
        expect_with(&world.driver().summed(), &x, |x| {
            let mut got = vec![ZERO; x.len()];
            world.bsend(x, 1 - rank, 0)?;
            world.recv(&mut got, 1 - rank, 0)?;
            Ok(got.iter().sum::<Var>() * (rank + 1) as f64)
        }, &vec![[2.0, 1.0][rank]; x.len()])
    }

    fn synchronous_and_ready_sends(world: 2) {
        expect(world, &[&[1.0, 2.0], &[]], |x| {
            let (mut a, mut b) = ([ZERO], [ZERO]);
            if world.rank() == 0 {
                let mut unmatched = world.nonblocking().ssend(&x[..1], 1, 0)?;
                assert_eq!(unmatched.test()?, None);
                world.barrier()?;
                world.rsend(&x[1..], 1, 1)?;
                unmatched.wait()?;
            } else {
                let ready = world.irecv(&mut b, 0, 1)?;
                world.barrier()?;
                world.recv(&mut a, 0, 0)?;
                ready.wait()?;
            }
            Ok(a[0] * b[0])
        }, &[&[2.0, 1.0], &[]])
    }

    fn the_ends_of_a_line_have_no_neighbour(world: 3) {
        let (below, above) = (world.rank().checked_sub(1), Some(world.rank() + 1).filter(|&rank| rank < 3));
        expect(world, &[&[1.0], &[2.0], &[3.0]], |x| {
            let mut ghost = [7.0 * x[0]];
            assert_eq!(world.sendrecv(x, above, 0, &mut ghost, below, 0)?.source, below);
            assert_eq!(world.irecv(&mut ghost, None, 0)?.wait()?, Status::default());
            Ok(ghost[0] * (world.rank() + 1) as f64)
        }, &[&[9.0], &[3.0], &[0.0]])
    }

    fn probes_size_the_buffer(world: 2) {
        expect(world, &[&[1.0, 2.0, 3.0], &[]], |x| {
            if world.rank() == 0 {
                return wait_all([world.isend(x, 1, 3)?, world.isend(&x[1..], 1, 3)?, world.isend(&[1u16; 5], 1, 4)?]).map(|_| ZERO);
            }
            let matched = world.mprobe::<Var>(ANY_SOURCE, 3)?;
            let mut first = vec![ZERO; matched.status().count];
            let mut second = vec![ZERO; world.probe::<Var>(0, 3)?.count];
            world.recv(&mut second, 0, 3)?;
            world.nonblocking().mrecv(&mut first, matched)?.wait()?;
            let plain = loop {
                if let Some(matched) = world.improbe::<u16>(0, ANY_TAG)? {
                    break matched;
                }
            };
            assert_eq!(world.mrecv(&mut [0; 9], plain)?, Status { source: Some(0), tag: 4, count: 5 });
            Ok(weighted(&[1.0, 2.0, 3.0], &first) + weighted(&[10.0, 20.0], &second))
        }, &[&[1.0, 12.0, 23.0], &[]])
    }

    fn a_message_that_nobody_uses(world: 2) {
        expect(world, &[&[1.0], &[2.0]], |x| {
            world.sendrecv(x, 1 - world.rank(), 0, &mut [ZERO], 1 - world.rank(), 0)?;
            Ok(ZERO)
        }, &[&[0.0], &[0.0]])
    }

    fn a_sender_that_is_not_recording_sends_constants(world: 2) {
        if world.rank() == 0 {
            return world.send(&[Var::constant(5.0)], 1, 0);
        }
        let recording = Recording::start();
        let (x, mut got) = (recording.input(2.0), [ZERO]);
        world.recv(&mut got, 0, 0)?;
        assert_eq!(recording.finish(&[x * got[0]])?.reverse(&[1.0])?, [5.0]);
        Ok(())
    }

    fn a_paused_receiver_gets_constants(world: 2) {
        let (_, gradient) = world.driver().summed().gradient(&[2.0 + world.rank() as f64], |x| {
            let mut got = [x[0]];
            if world.rank() == 0 { world.send(x, 1, 0)? } else { _ = tape::pause(|| world.recv(&mut got, 0, 0))? }
            Ok(got[0] * x[0])
        })?;
        assert_eq!(gradient, [[4.0, 2.0][world.rank()]]);
        Ok(())
    }

    fn two_tapes_are_swept_in_any_order_and_often(world: 2) {
        let other = 1 - world.rank();
        let swap = |weight: f64| world.driver().record(&[1.0], |x| {
            let mut got = [ZERO];
            world.sendrecv(x, other, 0, &mut got, other, 0)?;
            Ok(weight * got[0])
        });
        let (first, second) = (swap(2.0)?, swap(3.0)?);
        for (tape, weight) in [(&second, 3.0), (&first, 2.0), (&second, 3.0)] {
            assert_eq!(tape.reverse(&[world.rank() as f64 + 1.0])?, [weight * (other as f64 + 1.0)]);
        }
        Ok(())
    }

    fn contiguous_values_take_constant_tape_space(world: 2) {
        let other = 1 - world.rank();
        let bytes = |count: usize, exchanges: usize| {
            let tape = world.driver().record(&vec![1.0; count], |x| {
                (0..exchanges).try_for_each(|_| world.sendrecv(x, other, 0, &mut x.to_vec(), other, 0).map(drop))?;
                Ok(ZERO)
            });
            tape.map(|tape| tape.bytes())
        };
        assert!(bytes(50_000, 1)? - bytes(50_000, 0)? < 256);
        Ok(())
    }
}
