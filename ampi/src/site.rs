//! Which call was made, and where in the user's source.

use std::fmt;
use std::panic::Location;

#[derive(Clone, Copy, Debug)]
pub struct Site {
    /// The lower-case MPI name of the blocking form.
    pub(crate) name: &'static str,
    pub(crate) nonblocking: bool,
    pub(crate) location: Option<&'static Location<'static>>,
    /// The sweep that is repeating the call, if any.
    pub(crate) sweep: Option<&'static str>,
}

impl Site {
    #[track_caller]
    pub(crate) fn here(name: &'static str) -> Self {
        Self { location: Some(Location::caller()), ..Self::internal(name) }
    }

    pub(crate) const fn internal(name: &'static str) -> Self {
        Self { name, nonblocking: false, location: None, sweep: None }
    }

    /// The lower-case MPI name.
    pub(crate) fn call(&self) -> String {
        format!("{}{}", if self.nonblocking { "i" } else { "" }, self.name)
    }
}

impl fmt::Display for Site {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        if let Some(sweep) = self.sweep {
            write!(f, "{sweep} of ")?;
        }
        f.write_str(&self.call())?;
        self.location.map_or(Ok(()), |at| write!(f, " at {}:{}", at.file(), at.line()))
    }
}
