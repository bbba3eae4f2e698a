//! Which states to keep when the number of steps is not known: the dynamic checkpointing of Wang, Moin and
//! Iaccarino.
//!
//! Each checkpoint has a level, which is how many states just before it were passed over for lack of room.
//! One that has a higher level after it is dispensable, and gives up its place to the next state.

/// Holds checkpoints `C` during a forward pass.
pub(super) struct Online<C> {
    free: usize,
    /// With their levels, which never rise along the list.
    firm: Vec<(usize, C)>,
    dispensable: Vec<C>,
    /// The level of the state that is offered next.
    level: usize,
}

impl<C> Online<C> {
    /// `first` takes one of the `slots`, and stays.
    pub fn new(slots: usize, first: C) -> Self {
        Online { free: slots - 1, firm: vec![(usize::MAX, first)], dispensable: Vec::new(), level: 0 }
    }

    /// Offers the next state. If it is to be kept, `save` gets the checkpoint that it replaces, if any.
    pub fn offer<E>(&mut self, save: impl FnOnce(Option<C>) -> Result<C, E>) -> Result<(), E> {
        if self.free > 0 || !self.dispensable.is_empty() {
            self.free = self.free.saturating_sub(1);
            self.firm.push((std::mem::take(&mut self.level), save(self.dispensable.pop())?));
        } else {
            self.level += 1;
            let lower = self.firm.iter().rev().take_while(|(level, _)| *level < self.level).count();
            self.dispensable.extend(self.firm.drain(self.firm.len() - lower..).map(|(_, saved)| saved));
        }
        Ok(())
    }

    /// The checkpoints, in no order.
    pub fn finish(self) -> impl Iterator<Item = C> {
        self.firm.into_iter().map(|(_, saved)| saved).chain(self.dispensable)
    }
}
