//! Ties among ranks, and the bits of reductions.

use ampi::prelude::*;
use ampi::{Element, Numeric, Reduction, Result};
use tests::gradient::{assert_close, expect_with};

const INFINITY: f64 = f64::INFINITY;
const NAN: f64 = f64::NAN;

#[derive(Clone, Copy, Debug)]
enum Form {
    Reduce,
    Allreduce,
    ReduceScatter,
    Scan,
    Exscan,
}

const FORMS: [Form; 5] = [Form::Reduce, Form::Allreduce, Form::ReduceScatter, Form::Scan, Form::Exscan];

impl Form {
    /// How many of the first ranks have a say in this rank's result.
    fn sources(self, rank: usize, size: usize) -> usize {
        match self {
            Form::Reduce if rank != 1 => 0,
            Form::Scan => rank + 1,
            Form::Exscan => rank,
            _ => size,
        }
    }

    /// This rank's result, which is `blank` if it has none.
    fn run<T: Element>(
        self,
        world: &Comm,
        wait: bool,
        [own, blank]: [T; 2],
        how: impl Reduction<T>,
    ) -> Result<T> {
        let (all, mut result) = (vec![own; world.size()], [blank]);
        macro_rules! call {
            ($comm:expr) => {
                match self {
                    Form::Reduce => $comm.reduce(&all[..1], &mut result, how, 1),
                    Form::Allreduce => $comm.allreduce(&all[..1], &mut result, how),
                    Form::ReduceScatter => $comm.reduce_scatter_block(&all, &mut result, how),
                    Form::Scan => $comm.scan(&all[..1], &mut result, how),
                    Form::Exscan => $comm.exscan(&all[..1], &mut result, how),
                }?
            };
        }
        if wait {
            _ = call!(world.nonblocking()).wait()?
        } else {
            call!(world)
        }
        Ok(result[0])
    }
}

/// What `rank` gets of the derivative of the maximum of `values`.
fn share(values: &[f64], rank: usize) -> f64 {
    let most = values.iter().copied().fold(NAN, f64::max);
    let ties = values.iter().filter(|&&value| value == most).count();
    if values.get(rank) == Some(&most) { 1.0 / ties as f64 } else { 0.0 }
}

const CONTESTS: [[f64; 5]; 8] = [
    [1.0, 2.0, 3.0, 4.0, 5.0],
    [7.0; 5],
    [7.0, 7.0, 3.0, 7.0, 1.0],
    [3.0, 3.0, 7.0, 3.0, 7.0],
    [0.0, -0.0, -1.0, -0.0, -INFINITY],
    [-INFINITY, INFINITY, INFINITY, 0.0, INFINITY],
    [-INFINITY; 5],
    [2.0, NAN, NAN, NAN, 2.0],
];

/// One recording serves every contest. The sign is -1 for a minimum.
fn ties_are_shared(world: &Comm, sign: f64, how: impl Reduction<Var> + Copy) -> Result<()> {
    let (rank, size) = (world.rank(), world.size());
    for (form, wait) in FORMS.into_iter().flat_map(|form| [(form, false), (form, true)]) {
        let objective = |x: &[Var]| {
            Ok(sign * (rank + 1) as f64 * form.run(world, wait, [sign * x[0], Var::zero()], how)?)
        };
        let mut compiled = world.driver().summed().compile(objective).always().assume_pure();
        for values in CONTESTS {
            let of = |to: usize, from| share(&values[..form.sources(to, size)], from) * (to + 1) as f64;
            let (x, what) = ([values[rank]], format!("{form:?} of {values:?}"));
            let expected = [(0..size).map(|to| of(to, rank)).sum()];
            assert_close(&what, &compiled.gradient(&x)?.1, &expected);
            let tape = world.driver().record(&x, objective)?;
            assert_close(&what, &tape.reverse(&[1.0])?, &expected);
            let tangent = (0..size).map(|from| of(rank, from) * (from * from) as f64).sum();
            assert_close(&what, &tape.tangent(&[(rank * rank) as f64])?, &[tangent]);
        }
        assert_eq!((compiled.usage().recordings, compiled.usage().replays), (1, CONTESTS.len() as u64 - 1));
    }
    Ok(())
}

fn have_the_same_bits(
    world: &Comm,
    values: [f64; 5],
    how: impl Reduction<Var> + Reduction<f64> + Copy,
) -> Result<()> {
    let own = values[world.rank()];
    for (form, wait) in FORMS.into_iter().flat_map(|form| [(form, false), (form, true)]) {
        let plain = form.run(world, wait, [own, 0.0], how)?;
        let active =
            world.driver().record(&[own], |x| form.run(world, wait, [x[0], Var::zero()], how))?.values()[0];
        let is_same = plain.to_bits() == active.to_bits() || (plain.is_nan() && active.is_nan());
        assert!(is_same, "{form:?} of {values:?}: {plain:e} on f64, {active:e} on Var");
    }
    Ok(())
}

/// Long enough for a library's vector loops.
fn reduces_to<T: Numeric + PartialEq + std::fmt::Debug>(
    world: &Comm,
    parts: [T; 2],
    how: impl Reduction<T> + Copy,
    expected: T,
) -> Result<()> {
    for (own, len) in [(parts[world.rank()], 1), (parts[1 - world.rank()], 1), (parts[world.rank()], 1001)] {
        let (own, mut results) = (vec![own; len], [vec![own; len], vec![own; len]]);
        world.allreduce(&own, &mut results[0], how)?;
        world.nonblocking().allreduce(&own, &mut results[1], how)?.wait()?;
        assert_eq!(results.concat(), vec![expected; 2 * len]);
    }
    Ok(())
}

tests::cases! {
    fn each_of_n_ranks_that_tie_gets_an_nth(world: 5) {
        ties_are_shared(world, 1.0, Max)?;
        ties_are_shared(world, -1.0, Min)
    }

    fn a_constant_takes_its_share_of_a_tie(world: 3) {
        for constant in 0..3 {
            let is_constant = world.rank() == constant;
            let objective = |x: &[Var]| {
                let own = if is_constant { [2.0, 5.0].map(Var::constant) } else { [x[0], x[0] * x[0]] };
                let [a, b] = world.allreduce_one(own, Min)?;
                Ok(3.0 * a + 10.0 * b)
            };
            expect_with(&world.driver(), &[2.0], objective, &[if is_constant { 0.0 } else { 21.0 }])?;
            let curvature = world.driver().hessian_vector(&[2.0], &[1.0], objective)?.product;
            assert_eq!(curvature, [if is_constant { 0.0 } else { 10.0 }]);
        }
        Ok(())
    }

    fn accumulations_of_one_fence_share_a_tie(world: 3) {
        let objective = |x: &[Var]| {
            let mut window = world.window(vec![x[1]; 2])?;
            window.accumulate(&x[..1], 0, 0, Max)?;
            window.accumulate(&[x[0] - 1.0], 0, 1, Min)?;
            window.fence()?;
            world.bcast_one(4.0 * window[0] + 30.0 * window[1], 0)
        };
        expect_with(&world.driver(), &[2.0, 2.0], objective, &[11.0, f64::from(world.rank() == 0)])
    }

    fn f64_and_var_have_the_same_bits(world: 5) {
        let rounded = [[0.1, 1.7, -0.3, 1e-3, 7.1], [1.1, 1.3, 1.7, 1.9, 2.3], [1e200, 1e200, 1e-200, 1e-200, 0.3]];
        let undecided = [[NAN, 2.0, NAN, 1.0, NAN], [NAN; 5], [-0.0, 0.0, -0.0, 0.0, -0.0], [0.0, -0.0, 0.0, -0.0, 0.0]];
        rounded.into_iter().chain(undecided).try_for_each(|values| {
            have_the_same_bits(world, values, Sum)?;
            have_the_same_bits(world, values, Product)?;
            have_the_same_bits(world, values, Min)?;
            have_the_same_bits(world, values, Max)
        })
    }

    fn plain_numbers_reduce_as_in_rust(world: 2) {
        macro_rules! integers {
            ($($type:ty),*) => {$(
                reduces_to(world, [<$type>::MAX, 7], Min, 7)?;
                reduces_to(world, [<$type>::MAX, 7], Max, <$type>::MAX)?;
                reduces_to(world, [<$type>::MAX, 7], Sum, <$type>::MIN + 6)?;
                reduces_to(world, [<$type>::MAX, 7], Product, <$type>::MAX.wrapping_mul(7))?;
            )*};
        }
        integers!(u8, u16, u32, u64, i8, i16, i32, i64);
        reduces_to(world, [NAN, 2.0], Max, 2.0)?;
        reduces_to(world, [NAN, 2.0], Min, 2.0)?;
        reduces_to(world, [f32::NAN, -2.0], Max, -2.0)?;
        let zero: f64 = [0.0, -0.0][world.rank()];
        assert!(world.allreduce_one(zero, Max)?.is_sign_positive() && world.allreduce_one(zero, Min)?.is_sign_negative());
        Ok(())
    }
}
