//! What stays the same in a state throughout a run.

use std::any::Any;

/// A length or a plain field.
pub(super) trait Fixed: Any {
    fn equals(&self, other: &dyn Any) -> bool;
}

impl<P: PartialEq + 'static> Fixed for P {
    fn equals(&self, other: &dyn Any) -> bool {
        other.downcast_ref() == Some(self)
    }
}

/// All that it takes to make a state from its numbers and words.
#[derive(Default)]
pub(crate) struct Form {
    pub numbers: usize,
    pub words: usize,
    pub(super) fixed: Vec<Box<dyn Fixed>>,
}

impl Form {
    pub fn packed_len(&self) -> usize {
        self.numbers + self.words
    }
}

impl PartialEq for Form {
    fn eq(&self, other: &Form) -> bool {
        self.fixed.len() == other.fixed.len()
            && self.fixed.iter().zip(&other.fixed).all(|(own, other)| (**own).equals(&**other))
    }
}
