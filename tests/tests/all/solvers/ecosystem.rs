//! `Var` in nalgebra, ndarray and num-complex, against closed forms.

use ampi::prelude::*;
use nalgebra::{DMatrix, DVector};
use ndarray::{Array1, Array2};
use num_complex::Complex;
use tests::gradient::expect_with;

tests::cases! {
    fn nalgebra_solves_by_lu(world: 2) {
        // Rank 0 has the matrix, which needs pivoting, and rank 1 the right-hand side. J is the sum of x.
        let entries = [0.0, 2.0, 1.0, 4.0, 1.0, -1.0, 1.0, 3.0, 5.0, 1.0, 2.0, 3.0];
        let system = |entries: &[Var]| (DMatrix::from_column_slice(3, 3, &entries[..9]), DVector::from_column_slice(&entries[9..]));
        let (a, b) = (DMatrix::from_column_slice(3, 3, &entries[..9]), DVector::from_column_slice(&entries[9..]));
        let inverse = a.try_inverse().unwrap();
        let by_b = inverse.transpose() * DVector::repeat(3, 1.0);
        let by_a = -&by_b * (inverse * b).transpose();
        let (x, expected) = [(&entries[..9], by_a.as_slice()), (&entries[9..], by_b.as_slice())][world.rank()];
        let objective = |own: &[Var]| {
            let mut all = [Var::zero(); 12];
            world.allgatherv(own, &mut all, &[9, 3])?;
            let (a, b) = system(&all);
            Ok(a.lu().solve(&b).unwrap().sum())
        };
        expect_with(&world.driver(), x, objective, expected)
    }

    fn nalgebra_takes_norms_and_cholesky_factors(world: 1) {
        // The last entry of the factor of [[a, b], [b, c]] is sqrt(c - b^2 / a).
        let factor = |x: &[Var]| Ok(DMatrix::from_column_slice(2, 2, &[x[0], x[1], x[1], x[2]]).cholesky().unwrap().l()[(1, 1)]);
        expect_with(&world.driver(), &[4.0, 2.0, 5.0], factor, &[0.0625, -0.25, 0.25])?;
        expect_with(&world.driver(), &[3.0, 4.0], |x| Ok(DVector::from_column_slice(x).norm()), &[0.6, 0.8])
    }

    fn ndarray_multiplies_and_scales(world: 1) {
        // J = s (s - v) . (A v), where A = [[1, 2], [3, 4]].
        let objective = |x: &[Var]| {
            let a = Array2::from_shape_fn((2, 2), |(i, j)| Var::constant((2 * i + j + 1) as f64));
            let (s, v) = (x[0], Array1::from(x[1..].to_vec()));
            Ok(((s - &v) * s).dot(&a.dot(&v)))
        };
        expect_with(&world.driver(), &[3.0, 1.0, 2.0], objective, &[69.0, 0.0, -9.0])
    }

    fn complex_numbers_compute_and_travel(world: 2) {
        // J = Re(z w) + Im(2 / z) + Re(1 - z), with z = 1 + 2i on rank 0, and w = 3 + 4i on rank 1.
        let objective = |x: &[Var]| {
            let own = Complex::new(x[0], x[1]);
            let (product, z) = (world.allreduce_one(own, |a, b| a * b)?, world.bcast_one(own, 0)?);
            Ok(product.re + (Var::constant(2.0) / z).im + (Var::one() - z.ln().exp()).re)
        };
        let (x, expected) = [([1.0, 2.0], [3.0 + 0.32 - 1.0, -4.0 + 0.24]), ([3.0, 4.0], [1.0, -2.0])][world.rank()];
        expect_with(&world.driver(), &x, objective, &expected)
    }
}
