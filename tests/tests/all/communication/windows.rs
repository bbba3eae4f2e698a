//! One-sided access between fences.

use ampi::prelude::*;
use tests::gradient::{expect, weighted};

tests::cases! {
    fn a_put_replaces_and_a_get_copies(world: 3) {
        let (next, weight) = ((world.rank() + 1) % 3, world.rank() as f64 + 1.0);
        expect(world, &[&[1.0, 2.0, 3.0], &[4.0, 5.0, 6.0], &[7.0, 8.0, 9.0]], |x| {
            let mut window = world.window(x[..2].to_vec())?;
            window.put(&x[2..], next, 0)?;
            let (theirs, own) = (window.get(next, 1, 1)?, window.get(world.rank(), 1, 1)?);
            assert!(window.fetched(&theirs).is_err());
            window.fence()?;
            let fetched = 100.0 * window.fetched(&theirs)?[0] + 1000.0 * window.fetched(&own)?[0];
            Ok(weight * (weighted(&[1.0, 10.0], &window) + fetched))
        }, &[&[0.0, 1310.0, 2.0], &[0.0, 2120.0, 3.0], &[0.0, 3230.0, 1.0]])
    }

    fn accumulations_combine_over_ranks_and_epochs(world: 3) {
        expect(world, &[&[2.0], &[3.0], &[5.0]], |x| {
            let mut window = world.window(vec![Var::constant(1.0); if world.rank() == 1 { 3 } else { 0 }])?;
            window.accumulate(x, 1, 0, Sum)?;
            window.accumulate(x, 1, 1, Product)?;
            window.fence()?;
            window.fence()?;
            window.accumulate(x, 1, 0, Sum)?;
            window.accumulate(x, 1, 2, Max)?;
            window.fence()?;
            Ok(weighted(&[1.0, 10.0, 1000.0], &window.into_inner()))
        }, &[&[152.0], &[102.0], &[1062.0]])
    }

    fn plain_windows_and_bad_accesses(world: 2) {
        let mut window = world.window(vec![10; 2])?;
        assert!(window.put(&[1, 2], 0, 1).unwrap_err().to_string().contains("leave rank 0's window of 2"));
        assert!(window.get(2, 0, 1).is_err() && window.get(0, usize::MAX, 2).is_err());
        assert!(window.accumulate(&[1], 0, 0, |a: i32, b: i32| a - b).is_err());
        window.accumulate(&[1, 2], 0, 0, Sum)?;
        window.fence()?;
        assert_eq!(*window, [[12, 14], [10, 10]][world.rank()]);
        Ok(())
    }
}
