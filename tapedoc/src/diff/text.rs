//! A difference in words and tables.

use std::io::Write;

use super::{Cause, Diff, Parting};
use crate::guard::Site;
use crate::render::{Renderer, Text};
use crate::row::{Row, Selection};
use crate::stats::Table;
use crate::text::plural;
use crate::{Number, Result, printable};

/// Further ranks get a line each.
const RANKS_IN_FULL: usize = 4;
const MOST_PLACES: usize = 20;

impl Diff {
    /// Writes where each rank's tapes part, and a verdict. The jobs are called A and B.
    ///
    /// # Errors
    /// Those of `out`.
    pub fn write_text(&self, mut out: impl Write, colour: bool) -> Result<()> {
        for (name, file) in ["A", "B"].iter().zip(&self.files) {
            writeln!(out, "{name}: {}", printable(file))?;
        }
        for (index, parting) in self.partings.iter().enumerate() {
            if index <= RANKS_IN_FULL {
                writeln!(out)?;
            }
            writeln!(out, "{}", printable(&parting.headline()))?;
            if index < RANKS_IN_FULL {
                parting.write_details(&mut out, colour)?;
            }
        }
        writeln!(out)?;
        if let ([first, second], false) = (self.versions, self.partings.is_empty())
            && first != second
        {
            writeln!(
                out,
                "note: A has format version {first} and B version {second}. They record selections and `value()` \
                 differently, so the same program can differ there; guards are counted by section."
            )?;
        }
        for (name, ranks) in ["A", "B"].iter().zip(&self.unmatched).filter(|(_, ranks)| !ranks.is_empty()) {
            writeln!(out, "only {name} holds {}, from rank {}", plural(ranks.len(), "tape"), ranks[0])?;
        }
        let compared = plural(self.compared, "rank");
        Ok(match self.sizes {
            [first, second] if first != second => {
                writeln!(out, "DIFFERENT: A is a job of {} and B of {second}", plural(first, "rank"))
            }
            _ if self.is_same() => writeln!(out, "same: compared {compared}"),
            _ => {
                writeln!(out, "DIFFERENT: compared {compared}, with a difference on {}", self.partings.len())
            }
        }?)
    }
}

impl Parting {
    fn row(&self, side: usize) -> Option<&Row> {
        self.context[side].iter().find(|row| row.forward == self.rows[side])
    }

    /// Where the guard is that the row belongs to, by whichever tape has its line.
    fn guard_site(&self) -> Site {
        let guards = [0, 1].map(|side| {
            let is_guard = |row: &&Row| row.step.is_some_and(|op| op.is_guard());
            self.context[side].iter().filter(|row| row.forward >= self.rows[side]).find(is_guard)
        });
        let row = guards.into_iter().flatten().min_by_key(|row| row.source.is_none());
        row.map(|row| Site { source: row.source.clone(), column: row.column, section: row.section.clone() })
            .unwrap_or_default()
    }

    fn headline(&self) -> String {
        let both = |words: &dyn Fn(&Row) -> String| {
            let [first, second] = [0, 1].map(|side| self.row(side).map(words).unwrap_or_default());
            format!("{first} in A and {second} in B")
        };
        let constant = |row: &Row| row.operand_values.get(1).copied().unwrap_or(Number(None));
        let section =
            (0..2).find_map(|side| self.row(side)?.section.as_ref().zip(self.section_lines[side].as_ref()));
        let section =
            section.map(|(name, line)| format!(" in section `{name}` ({line})")).unwrap_or_default();
        let op = self.row(0).map_or("", |row| &row.op);
        let what = match self.cause {
            Cause::Outcome => {
                let outcome = |row: &Row| row.outcome.unwrap_or(constant(row).0 != Some(0.0)).to_string();
                format!("the guard at {} is {}", self.guard_site(), both(&outcome))
            }
            Cause::GuardedValue => {
                format!(
                    "the number taken at {} is {}",
                    self.guard_site(),
                    both(&|row| constant(row).to_string())
                )
            }
            Cause::Operation => format!("the operation{section} is {}", both(&|row| format!("`{}`", row.op))),
            Cause::Operands => format!("`{op}`{section} has other operands or results"),
            Cause::Constant => format!("`{op}`{section} has another constant"),
            Cause::Communication => {
                let call = |row: &Row| {
                    let summary = row.mpi.as_ref().map_or("", |mpi| &mpi.summary);
                    let line = row.source.as_ref().map(|source| format!(" at {source}")).unwrap_or_default();
                    format!("`{}`{line} ({summary})", row.op)
                };
                format!("the call{section} is {}", both(&call))
            }
        };
        let pair = |noun: &str, [first, second]: [u64; 2]| match first == second {
            true => format!("{noun} {first}"),
            false => format!("{noun} {first} of A and {second} of B"),
        };
        format!("{}, {}: {what}", pair("rank", self.ranks.map(|rank| rank as u64)), pair("row", self.rows))
    }

    fn write_details(&self, out: &mut impl Write, colour: bool) -> Result<()> {
        for (side, name) in ["A", "B"].iter().enumerate() {
            write!(out, "\n{name}, ")?;
            let mut table = Text::new(&mut *out, &Selection::default(), colour);
            table.begin_rank(self.ranks[side], self.row_counts[side])?;
            self.context[side].iter().try_for_each(|row| table.row(row))?;
            table.end()?;
        }
        let rows = self.places.iter().take(MOST_PLACES).map(|flips| {
            let numbers = flips.outcomes.map(|own| [own.guards, own.held]);
            let remark = if numbers[0] == numbers[1] { " (other order or values)" } else { "" };
            (numbers.as_flattened().iter().map(u64::to_string).collect(), format!("{}{remark}", flips.site))
        });
        Table::new("Places whose outcomes differ", "guards in A,true,guards in B,true", "place", rows)
            .write(&mut *out)?;
        if self.places.len() > MOST_PLACES {
            writeln!(out, "and {}; --json has all", plural(self.places.len() - MOST_PLACES, "more place"))?;
        }
        Ok(())
    }
}
