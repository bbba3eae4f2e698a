//! The gradient drivers.

use ampi::prelude::*;

tests::cases! {
    fn an_objective_that_differs_between_ranks_is_refused(world: 2) {
        for values in [[1.0, 2.0], [f64::NAN, 0.0], [f64::INFINITY, 1.0]] {
            let error = world.gradient(&[values[world.rank()]], |x| Ok(x[0])).unwrap_err();
            assert!(error.to_string().contains("summed()"), "{error}");
        }
        assert!(world.gradient(&[f64::NAN], |x| Ok(x[0]))?.0.is_nan());
        Ok(())
    }

    fn a_branch_on_one_rank_makes_all_record_again(world: 2) {
        let mut f = world.compile(|x| world.allreduce_one(if x[0] > 0.0 { x[0] * x[0] } else { -x[0] }, Sum)).always();
        for (x, value, expected) in [([1.0, 2.0], 5.0, [2.0, 4.0]), ([3.0, -1.0], 10.0, [6.0, -1.0]), ([2.0, -2.0], 6.0, [4.0, -1.0])] {
            assert_eq!(f.gradient(&[x[world.rank()]])?, (value, vec![expected[world.rank()]]));
        }
        assert_eq!(f.usage().recordings, 2);
        Ok(())
    }

    fn data_reaches_a_compiled_function(world: 2) {
        let mut f = world.driver().compile_with_data(|x, data| world.allreduce_one(x[0] * data[0], Sum)).always();
        for data in [2.0, 3.0, 4.0] {
            assert_eq!(f.gradient_with(&[1.0], &[data])?, (2.0 * data, vec![data]));
        }
        Ok(())
    }
}
