//! Other crates' containers of numbers as fields of a state, each behind the feature of its name.

#[cfg(feature = "ndarray")]
mod arrays {
    use ndarray::{Array, Dimension};

    use crate::Real;
    use crate::state::{Builder, Change, Fields, Loader, Walker};

    /// A step gets it in row-major order.
    impl<T: Real, D: Dimension + 'static> Fields<T> for Array<T, D> {
        fn walk(&self, walker: &mut Walker<'_, T>) -> Result<(), Change> {
            walker.length(&self.raw_dim())?;
            match self.as_slice() {
                Some(numbers) => T::walk_all(numbers, walker),
                None => self.iter().try_for_each(|number| number.walk(walker)),
            }
        }

        fn load(&mut self, loader: &mut Loader<'_, T>) {
            match self.as_slice_mut() {
                Some(numbers) => loader.numbers(numbers),
                None => self.iter_mut().for_each(|number| number.load(loader)),
            }
        }

        fn blank(builder: &mut Builder<'_, T>) -> Self {
            Array::from_elem(builder.fixed::<D>(), builder.filler)
        }
    }
}

#[cfg(feature = "nalgebra")]
mod matrices {
    use nalgebra::allocator::Allocator;
    use nalgebra::{DefaultAllocator, Dim, OMatrix};

    use crate::Real;
    use crate::state::{Builder, Change, Fields, Loader, Walker};

    impl<T: Real, R: Dim, C: Dim> Fields<T> for OMatrix<T, R, C>
    where
        DefaultAllocator: Allocator<R, C>,
    {
        fn walk(&self, walker: &mut Walker<'_, T>) -> Result<(), Change> {
            walker.length(&self.shape_generic())?;
            T::walk_all(self.as_slice(), walker)
        }

        fn load(&mut self, loader: &mut Loader<'_, T>) {
            loader.numbers(self.as_mut_slice());
        }

        fn blank(builder: &mut Builder<'_, T>) -> Self {
            let (rows, columns) = builder.fixed();
            Self::from_element_generic(rows, columns, builder.filler)
        }
    }
}

#[cfg(feature = "num-complex")]
mod complex {
    use num_complex::Complex;

    use crate::Real;
    use crate::state::{Builder, Change, Fields, Loader, Walker};

    impl<T: Real> Fields<T> for Complex<T> {
        fn walk(&self, walker: &mut Walker<'_, T>) -> Result<(), Change> {
            T::walk_all(&[self.re, self.im], walker)
        }

        fn load(&mut self, loader: &mut Loader<'_, T>) {
            self.re.load(loader);
            self.im.load(loader);
        }

        fn blank(builder: &mut Builder<'_, T>) -> Self {
            Complex::new(builder.filler, builder.filler)
        }
    }
}
