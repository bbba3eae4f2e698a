//! Arrays, structs and plain numbers as elements.

use ampi::prelude::*;
use tests::gradient::expect;

#[derive(Clone, Copy, Debug, PartialEq)]
struct Particle<T> {
    label: [u8; 3],
    position: [T; 2],
    mass: f64,
    alive: bool,
    charge: T,
}

ampi::element!(Particle<T> { label: [u8; 3], position: [T; 2], mass: f64, alive: bool, charge: T });

fn particle<T: Real>(rank: usize, x: &[T]) -> Particle<T> {
    Particle {
        label: [rank as u8, 7, 9],
        position: [x[0], x[1]],
        mass: rank as f64 + 2.0,
        alive: rank == 1,
        charge: T::one(),
    }
}

fn moment(p: &Particle<Var>) -> Var {
    p.mass * p.charge * (p.position[0] + 10.0 * p.position[1])
}

tests::cases! {
    fn structs_mix_active_and_plain_fields(world: 2) {
        let (rank, other) = (world.rank(), 1 - world.rank());
        expect(world, &[&[1.0, 2.0], &[3.0, 4.0]], |x| {
            let own = particle(rank, x);
            let mut got = [own; 3];
            assert_eq!(world.sendrecv(&[own; 2], other, 0, &mut got, other, 0)?.count, 2);
            assert_eq!((got[1].label, got[1].alive, got[2].alive), ([other as u8, 7, 9], other == 1, rank == 1));
            Ok(moment(&got[1]) + 100.0 * moment(&world.allgather_one(own)?[1]))
        }, &[&[2.0, 20.0], &[603.0, 6030.0]])?;
        let all = world.allgather_one(particle(rank, &[rank as f64, 0.5]))?;
        assert_eq!(all, [particle(0, &[0.0, 0.5]), particle(1, &[1.0, 0.5])]);
        Ok(())
    }

    fn a_closure_reduces_structs(world: 3) {
        expect(world, &[&[1.0, 2.0], &[3.0, 4.0], &[5.0, 6.0]], |x| {
            let heavier = |a: Particle<Var>, b: Particle<Var>| if b.mass > a.mass { b } else { a };
            Ok(moment(&world.allreduce_one(particle(world.rank(), x), heavier)?))
        }, &[&[0.0; 2], &[0.0; 2], &[12.0, 120.0]])
    }

    fn arrays_reduce_entry_by_entry(world: 2) {
        expect(world, &[&[1.0, 5.0], &[3.0, 4.0]], |x| {
            let ([a, b], [c, d]) = (world.allreduce_one([x[0], x[1]], Sum)?, world.allreduce_one([x[0], x[1]], Max)?);
            Ok(a + 10.0 * b + 100.0 * c + 1000.0 * d)
        }, &[&[2.0, 2020.0], &[202.0, 20.0]])
    }

    fn plain_numbers_leave_no_record(world: 3) {
        let rank = world.rank();
        let empty = world.driver().record(&[], |_| Ok(Var::constant(0.0)))?;
        let tape = world.driver().record(&[], |_| {
            assert_eq!(world.allreduce_one([rank as i8 - 1, 3], Min)?, [-1, 3]);
            assert_eq!(world.allreduce_one(rank + 2, Product)?, 24);
            assert_eq!(world.allreduce_one(rank as f32, Sum)?, 3.0);
            assert_eq!(world.allreduce_one(rank as u16, Max)?, 2);
            assert!(world.allreduce_one(rank == 1, |a: bool, b: bool| a || b)?);
            assert_eq!(world.allreduce_one((1.0, 5 - rank as i32), MaxLoc)?, (1.0, 3));
            assert_eq!(world.bcast_one([rank as u8; 3], 2)?, [2; 3]);
            Ok(Var::constant(0.0))
        })?;
        assert_eq!(tape.bytes(), empty.bytes());
        Ok(())
    }
}
