//! How a failing test prints its program.

use std::fmt;

use super::program::*;

impl fmt::Debug for Buffer {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} {:?}", self.count, self.fill)?;
        if self.pick == Pick::Whole { Ok(()) } else { write!(f, " of {} {:?}", self.stored, self.pick) }
    }
}

impl fmt::Debug for Blocks {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{:?} as {:?}", self.buffer, self.counts)?;
        self.displacements.iter().try_for_each(|at| write!(f, " at {at:?}"))
    }
}

impl fmt::Debug for Program {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        writeln!(f, "{} ranks, {:?}", self.ranks, self.settings)?;
        for (index, Group { communicator, members, .. }) in self.groups.iter().enumerate() {
            let origin = &self.communicators[*communicator];
            writeln!(f, "group {index}: ranks {members:?} of communicator {communicator}, {origin:?}")?;
        }
        for Round { shape, passes, steps } in &self.rounds {
            writeln!(f, "{passes} times, with {shape:?} elements:")?;
            for (index, step) in steps.iter().enumerate() {
                write!(f, "  {index}: ")?;
                match step {
                    Step::Send(send) => writeln!(f, "{send:?}")?,
                    Step::Receive(receive) => writeln!(f, "{receive:?}")?,
                    Step::Collective(Collective { group, call, varying, form, parts }) => {
                        writeln!(f, "{form:?} {call:?} on group {group}, varying: {varying}")?;
                        parts.iter().try_for_each(|part| writeln!(f, "       {part:?}"))?;
                    }
                    other => writeln!(f, "{other:?}")?,
                }
            }
        }
        Ok(())
    }
}
