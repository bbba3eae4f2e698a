//! Complex numbers in messages.

use num_complex::Complex;

use super::Element;

// Not `Numeric`: MPI would multiply the two parts separately. A closure reduces them.
impl<T: Element> Element for Complex<T> {
    crate::element!(@fields re: T, im: T);
}
