//! Collectives whose gradients other tools have got wrong, with known answers.

use ampi::prelude::*;
use ampi::{ErrorKind, Options, tape};
use tests::gradient::{assert_close, expect, expect_with, weighted};

const ZERO: Var = Var::constant(0.0);

/// The gradient of one reduction of the ranks' values.
fn reduced(
    world: &Comm,
    x: [f64; 3],
    how: impl ampi::Reduction<Var> + Copy,
    expected: [f64; 3],
) -> ampi::Result<()> {
    let (x, expected) = ([x[world.rank()]], [expected[world.rank()]]);
    expect_with(&world.driver(), &x, |x| world.allreduce_one(x[0], how), &expected)?;
    let started = |x: &[Var]| {
        let mut result = [ZERO];
        world.nonblocking().allreduce(x, &mut result, how)?.wait()?;
        Ok(result[0])
    };
    expect_with(&world.driver(), &x, started, &expected)
}

tests::cases! {
    fn an_allreduced_objective_is_seeded_once(world: 4) {
        let x = world.rank() as f64 + 1.0;
        expect_with(&world.driver(), &[x], |x| world.allreduce_one(x[0] * x[0], Sum), &[2.0 * x])
    }

    fn explicit_seeds_add_up_over_ranks(world: 4) {
        let own = world.rank() as f64 + 1.0;
        let recording = Recording::start();
        let x = recording.input(own);
        let f = world.allreduce_one(x * x, Sum)?;
        let tape = recording.finish(&[f])?;
        assert_eq!(tape.reverse(&[own])?, [20.0 * own]);
        assert_eq!(tape.reverse_many(&[[1.0, own, 0.0]])?, [[8.0 * own, 20.0 * own, 0.0]]);
        assert_eq!(tape.hessian_vector(&[own], &[own])?.1, [20.0 * own]);
        Ok(())
    }

    fn a_shared_parameter_gets_the_summed_gradient(world: 3) {
        let weight = world.rank() as f64 + 1.0;
        expect_with(&world.driver().summed().shared(1), &[1.5, 1.0], |x| Ok(weight * (x[0] + x[1])), &[6.0, weight])
    }

    fn products_are_right_with_zeros_and_underflow(world: 3) {
        reduced(world, [2.0, 0.0, 5.0], Product, [0.0, 10.0, 0.0])?;
        reduced(world, [0.0, 0.0, 5.0], Product, [0.0; 3])?;
        reduced(world, [1e-200, 1e-200, 1e200], Product, [1.0, 1.0, 0.0])
    }

    fn located_extremes_follow_the_inputs(world: 3) {
        let rank = world.rank();
        let mut f = world.compile(|x| {
            let (least, at) = world.allreduce_one((x[0], 10 - rank), MinLoc)?;
            let (most, by) = world.allreduce_one((x[0], rank), MaxLoc)?;
            Ok(least * at as f64 + most * (100 + by) as f64)
        }).always().assume_pure();
        for (x, expected) in [
            ([1.0, 2.0, 3.0], [10.0, 0.0, 102.0]),
            ([5.0, 1.0, 3.0], [100.0, 9.0, 0.0]),
            ([4.0, 4.0, 4.0], [100.0, 0.0, 8.0]),
        ] {
            assert_eq!(f.gradient(&[x[rank]])?.1, [expected[rank]]);
        }
        Ok(())
    }

    fn a_sum_in_place(world: 2) {
        expect(world, &[&[2.0], &[3.0]], |x| {
            let mut s = x.to_vec();
            world.allreduce(InPlace, &mut s, Sum)?;
            Ok(s[0] * [1.0, 10.0][world.rank()])
        }, &[&[11.0], &[11.0]])
    }

    fn reduce_leaves_other_ranks_buffers_alone(world: 2) {
        expect(world, &[&[1.0, 2.0], &[3.0, 4.0]], |x| {
            let mut buffer = [3.0 * x[1]];
            world.reduce(&x[..1], &mut buffer, Sum, 0)?;
            Ok(buffer[0])
        }, &[&[1.0, 0.0], &[1.0, 3.0]])
    }

    fn gatherv_leaves_the_gaps_alone(world: 3) {
        let counts = [2, 1, 1];
        expect(world, &[&[1.0; 9], &[2.0], &[3.0]], |x| {
            let (own, slots) = x.split_at(counts[world.rank()]);
            let mut slots = slots.to_vec();
            world.gatherv(own, &mut slots, Layout::new(&counts, &[4, 0, 2]), 0)?;
            Ok(weighted(&[1.0, 2.0, 3.0, 4.0, 5.0, 6.0, 7.0], &slots))
        }, &[&[5.0, 6.0, 0.0, 2.0, 0.0, 4.0, 0.0, 0.0, 7.0], &[1.0], &[3.0]])
    }

    fn bad_arguments_are_refused_before_anything_is_sent(world: 2) {
        let (own, mut all) = ([ZERO; 2], [ZERO; 4]);
        let huge = [usize::MAX, 2];
        let refusals = [
            (world.allgatherv(&own, &mut all, Layout::new(&[2, 2], &[0, 1])), "overlap"),
            (world.allgatherv(&own, &mut all, Layout::new(&[2, 2], &[0, 3])), "leaves the buffer"),
            (world.allgatherv(&own, &mut all, Layout::new(&[2, 2], &huge)), "leaves the buffer"),
            (world.allgatherv(&own, &mut all, &huge), "leaves the buffer"),
            (world.allgatherv(&own, &mut all, &[2, 1, 1]), "3 counts for 2 ranks"),
            (world.allgatherv(&own, &mut all, &[1, 1]), "2 elements as sent and 1 as received"),
            (world.allgather(&own, &mut all[..3]), "does not divide"),
            (world.allreduce(&own, &mut all, Sum), "2 elements as sent and 4 as received"),
            (world.bcast(&mut all, 2), "the root is rank 2"),
            (world.bcast(ViewMut::strided(&mut all, 0, 0, 1 << 31), 0), "more than the"),
            (world.bcast(ViewMut::strided(&mut all, 1, 2, 3), 0), "reaches index 5"),
            (world.send(View::indexed(&own, &[0, 2]), 0, 0), "reaches index 2"),
            (world.send(&own, 2, 0), "the destination is rank 2"),
            (world.send(&own, 0, -1), "the tag is -1"),
            (world.send::<f64>(InPlace, 0, 0), "InPlace"),
            (world.sendrecv(&own, 0, 0, &mut all, 7, 0).map(drop), "the source is rank 7"),
            (world.neighbor_allgather(&own, &mut all), "no topology"),
            (world.cartesian(&[3], &[true]).map(drop), "does not have 2 ranks"),
        ];
        for (outcome, cause) in refusals {
            let error = outcome.expect_err(cause);
            let message = error.to_string();
            assert_eq!(error.kind(), ErrorKind::Argument);
            assert!(message.contains(cause) && message.starts_with("rank ") && message.contains(file!()), "{message}");
        }
        assert_eq!(world.allreduce_one(1, Sum)?, 2);
        assert_eq!(world.iprobe::<Var>(ANY_SOURCE, ANY_TAG)?, None);
        Ok(())
    }

    fn a_rank_with_nothing_to_send_seeds_the_rest(world: 3) {
        expect(world, &[&[1.0, 2.0], &[], &[3.0]], |x| {
            let mut all = [ZERO; 3];
            world.allgatherv(x, &mut all, &[2, 0, 1])?;
            Ok(if world.rank() == 1 { weighted(&[1.0, 10.0, 100.0], &all) } else { ZERO })
        }, &[&[1.0, 10.0], &[], &[100.0]])
    }

    fn a_rank_without_inputs_takes_part(world: 2) {
        let (x, expected): (&[f64], &[f64]) = if world.rank() == 0 { (&[], &[]) } else { (&[3.0], &[4.0]) };
        let product = |x: &[Var]| world.allreduce_one(x.first().copied().unwrap_or(Var::constant(4.0)), Product);
        expect_with(&world.driver(), x, product, expected)
    }

    fn records_fit_at_every_offset_in_a_chunk(world: 2) {
        let (counts, weights) = ([1000, 3], (0..1003).map(f64::from).collect::<Vec<_>>());
        let own = if world.rank() == 0 { &weights[..1000] } else { &weights[1000..] };
        for bytes in 64..104 {
            let driver = world.driver().options(Options::default().chunk_bytes(bytes));
            let (_, gradient) = driver.gradient(own, |x| {
                let mut all = vec![ZERO; 1003];
                // Fresh values break the ids into many runs, which makes the record long.
                let mixed: Vec<_> = x.iter().enumerate().map(|(i, &x)| if i % 3 == 0 { x + 0.0 } else { x }).collect();
                world.allgatherv(&mixed, &mut all, &counts)?;
                Ok(weighted(&weights, &all))
            })?;
            assert_close("gradient", &gradient, own);
        }
        Ok(())
    }

    fn nonblocking_collectives_may_be_waited_for_in_any_order(world: 3) {
        expect(world, &[&[1.0], &[2.0], &[3.0]], |x| {
            let (mut sum, mut copy, mut prefix, mut all) = ([ZERO], [x[0]], [ZERO], [ZERO; 3]);
            let later = world.nonblocking();
            let mut requests = vec![later.allreduce(x, &mut sum, Sum)?, later.bcast(&mut copy, 1)?, later.scan(x, &mut prefix, Sum)?];
            requests.rotate_left(world.rank());
            requests.remove(0).wait()?;
            world.allgather(x, &mut all)?;
            wait_all(requests)?;
            Ok(sum[0] + 10.0 * copy[0] + 100.0 * prefix[0] + 1000.0 * all[2])
        }, &[&[303.0], &[233.0], &[3103.0]])
    }

    fn a_message_may_separate_the_ranks_waits(world: 2) {
        // Rank 0 can wait only after rank 1 has, so the adjoint must not block where it starts.
        expect(world, &[&[1.0], &[2.0]], |x| {
            let (mut sum, mut echo) = ([ZERO], [ZERO]);
            let request = world.nonblocking().allreduce(x, &mut sum, Sum)?;
            if world.rank() == 0 {
                world.recv(&mut echo, 1, 0)?;
                request.wait()?;
            } else {
                request.wait()?;
                world.send(&sum, 0, 0)?;
            }
            Ok(sum[0] + 10.0 * echo[0])
        }, &[&[12.0], &[12.0]])
    }

    fn rooted_collectives_mix_with_wildcards(world: 3) {
        expect(world, &[&[1.0], &[2.0], &[3.0]], |x| {
            let (mut copy, mut got, mut all, mut own) = ([x[0]], [ZERO; 2], [ZERO; 3], [ZERO]);
            match world.rank() {
                1 => _ = world.recv(&mut got[..1], ANY_SOURCE, 0)?,
                0 => {}
                _ => world.send(x, 1, 0)?,
            }
            world.bcast(&mut copy, 0)?;
            world.gather(&copy, &mut all, 2)?;
            world.scatter(&all, &mut own, 2)?;
            world.reduce(&own, &mut got[1..], Sum, 1)?;
            Ok(weighted(&[1.0, 10.0], &got))
        }, &[&[30.0], &[0.0], &[1.0]])
    }
}

#[test]
fn counts_for_64_ranks_fit_a_64_byte_chunk() {
    let counts: Vec<_> = (0..64).map(|rank| rank % 3).collect();
    let job = ampi::Threads::new(64).run(|world| {
        let x = vec![1.0; counts[world.rank()]];
        let (_, gradient) = world.driver().options(Options::default().chunk_bytes(64)).gradient(&x, |x| {
            let mut all = vec![ZERO; counts.iter().sum()];
            world.allgatherv(x, &mut all, &counts)?;
            Ok(all.iter().enumerate().map(|(i, &v)| v * i as f64).sum())
        })?;
        Ok(gradient)
    });
    assert_eq!(job.unwrap().concat(), (0..63).map(f64::from).collect::<Vec<_>>());
}

#[test]
fn a_collective_made_while_paused_moves_constants() {
    let job = ampi::Threads::new(2).run(|world| {
        let objective = |x: &[Var]| {
            let mut copy = [Var::constant(5.0)];
            if world.rank() == 0 {
                tape::pause(|| world.bcast(&mut copy, 0))?
            } else {
                world.bcast(&mut copy, 0)?
            }
            Ok(copy[0] * x[0])
        };
        let mut f = world.driver().summed().compile(objective).always().assume_pure();
        for x in [1.0, 2.0, 3.0] {
            assert_eq!(f.gradient(&[x])?, (10.0 * x, vec![5.0]));
        }
        Ok(())
    });
    job.unwrap();
}
