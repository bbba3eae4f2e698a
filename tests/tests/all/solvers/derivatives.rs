//! Jacobians and Hessian-vector products across ranks.

use ampi::Result;
use ampi::prelude::*;
use tests::gradient::assert_close;

use super::{inputs, with_ghosts};

fn outputs(world: &Comm, x: &[Var], count: usize) -> Result<Vec<Var>> {
    let (padded, total) = (with_ghosts(world, x)?, world.allreduce_one(x[0] * x[1], Sum)?);
    Ok((0..count).map(|k| (padded[k % padded.len()] * total + k as f64).sin() * x[x.len() - 1]).collect())
}

tests::cases! {
    fn a_jacobian_has_the_gradient_of_every_rank_s_outputs(world: 2) {
        // Two tangent sweeps, then two reverse sweeps, then outputs on one rank only.
        for (least, counts, shared) in [(4, [10, 7], 0), (4, [10, 7], 1), (9, [4, 5], 1), (2, [0, 9], 0)] {
            let (driver, mut x) = (world.driver().summed().shared(shared), inputs(world, least));
            x[..shared].fill(0.8);
            let function = |x: &[Var]| outputs(world, x, counts[world.rank()]);
            let (values, rows) = driver.jacobian(&x, function)?;
            assert_eq!((values.len(), rows.len()), (counts[world.rank()], counts[0] + counts[1]));
            let places = (0..2).flat_map(|rank| (0..counts[rank]).map(move |k| (rank, k)));
            for ((rank, k), row) in places.zip(&rows) {
                let one = |x: &[Var]| function(x).map(|y| if rank == world.rank() { y[k] } else { Var::zero() });
                assert_close("row", row, &driver.gradient(&x, one)?.1);
            }
        }
        Ok(())
    }

    fn a_hessian_vector_product_has_its_closed_form(world: 2) {
        // J = p^2 a b, with p shared, a on rank 0 and b on rank 1.
        let ([p, a, b], [dp, da, db]) = ([2.0, 3.0, 5.0], [1.0, 10.0, 100.0]);
        let (own, other, d_own, d_other) = [(a, b, da, db), (b, a, db, da)][world.rank()];
        let objective = |x: &[Var]| world.allreduce_one(x[0] * x[1], Product);
        let found = world.driver().shared(1).hessian_vector(&[p, own], &[dp, d_own], objective)?;
        assert_eq!((found.value, found.gradient), (60.0, vec![2.0 * p * a * b, p * p * other]));
        let by_p = 2.0 * (dp * a * b + p * da * b + p * a * db);
        assert_close("product", &found.product, &[by_p, 2.0 * p * dp * other + p * p * d_other]);
        Ok(())
    }
}
