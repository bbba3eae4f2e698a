//! Duplicates, parts and grids.

use ampi::prelude::*;
use tests::gradient::expect;

const ZERO: Var = Var::constant(0.0);

tests::cases! {
    fn a_communicator_may_be_dropped_before_the_sweep(world: 4) {
        expect(world, &[&[1.0], &[2.0], &[3.0], &[4.0]], |x| {
            let half = world.split(world.rank() % 2, 4 - world.rank())?;
            assert_eq!((half.rank(), half.size()), (1 - world.rank() / 2, 2));
            let (mut prefix, mut got) = ([ZERO], [ZERO]);
            half.scan(x, &mut prefix, Sum)?;
            half.sendrecv(x, 1 - half.rank(), 0, &mut got, ANY_SOURCE, 0)?;
            Ok(prefix[0] + 10.0 * got[0] * x[0] + 1000.0 * world.bcast_one(x[0], 1)?)
        }, &[&[61.0], &[4081.0], &[22.0], &[42.0]])
    }

    fn a_duplicate_keeps_its_messages_apart(world: 2) {
        let (copy, other) = (world.dup()?, 1 - world.rank());
        assert_ne!(copy.id(), world.id());
        assert_eq!(world.allgather_one(copy.id())?, [copy.id(); 2]);
        expect(world, &[&[1.0, 2.0], &[3.0, 4.0]], |x| {
            let (mut a, mut b) = ([ZERO], [ZERO]);
            let sends = [world.isend(&x[..1], other, 0)?, copy.isend(&x[1..], other, 0)?];
            // Nor does a reduction's own traffic meet a wildcard.
            let pending = copy.irecv(&mut b, ANY_SOURCE, ANY_TAG)?;
            world.allreduce_one(x[0], Max)?;
            pending.wait()?;
            world.recv(&mut a, ANY_SOURCE, ANY_TAG)?;
            wait_all(sends)?;
            Ok(a[0] + 10.0 * b[0])
        }, &[&[1.0, 10.0], &[1.0, 10.0]])
    }

    fn a_grid_knows_its_neighbours(world: 4) {
        let (rank, grid) = (world.rank(), world.cartesian(&[2, 2], &[false, true])?);
        assert_eq!(grid.coordinates(), [rank / 2, rank % 2]);
        assert_eq!(grid.shift(0, 1)?, [(None, Some(rank + 2)), (Some(rank % 2), None)][rank / 2]);
        assert_eq!(grid.shift(1, -3)?, (Some(rank ^ 1), Some(rank ^ 1)));
        assert_eq!([grid.rank_at(&[1, -1]), grid.rank_at(&[2, 0]), grid.rank_at(&[0])], [Some(3), None, None]);
        let column = grid.sub(&[true, false])?;
        assert_eq!((column.dimensions(), column.coordinates()), (&[2][..], vec![rank / 2]));
        expect(world, &[&[1.0], &[2.0], &[3.0], &[4.0]], |x| column.allreduce_one(x[0], Product), &[&[6.0], &[8.0], &[2.0], &[4.0]])
    }

    fn an_edge_named_at_one_end_is_refused_everywhere(world: 2) {
        let error = world.graph(&[], &[1][world.rank()..]).unwrap_err();
        assert!(error.to_string().contains("only one of the two ranks"), "{error}");
        Ok(())
    }
}

/// Each round takes three handles. Open MPI has about 65,000 of them, and MPICH 2,000.
#[cfg(feature = "mpi")]
#[test]
fn dropped_communicators_are_freed() {
    tests::launch::passes_under_mpirun(1, |world| {
        (0..25_000).try_for_each(|_| {
            let copy = world.dup()?;
            let (_, gradient) = copy.gradient(&[1.0], |x| {
                let mut prefix = [ZERO];
                copy.scan(x, &mut prefix, Sum).map(|()| prefix[0])
            })?;
            assert_eq!(gradient, [1.0]);
            Ok(())
        })
    });
}
