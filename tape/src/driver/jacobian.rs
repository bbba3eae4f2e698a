//! Whole Jacobians, eight rows or columns to a sweep.

use std::ops::Range;

use super::Team;
use super::agreement::{self, Task};
use crate::Tape;

const WIDTH: usize = 8;

/// A member's part of a list that runs through the team.
struct Share {
    own: Range<usize>,
    total: usize,
}

impl Share {
    fn new<T: Team>(team: &T, count: usize) -> Result<Self, T::Error> {
        let (member, members) = team.place();
        let mut counts = vec![0.0; members];
        counts[member] = count as f64;
        team.sum(&mut counts)?;
        let [first, total] = [&counts[..member], &counts].map(|counts| counts.iter().sum::<f64>() as usize);
        Ok(Share { own: first..first + count, total })
    }

    /// The member's part of the unit vectors from `first` on.
    fn units(&self, first: usize) -> Vec<[f64; WIDTH]> {
        self.own.clone().map(|index| std::array::from_fn(|k| f64::from(index == first + k))).collect()
    }
}

impl Tape {
    /// The gradient of each output. It takes tangent or reverse sweeps, whichever are fewer.
    ///
    /// `team` is [`Solo`](super::Solo) in a serial program. Otherwise all members call this together, and each
    /// gets a row for every output of every member, in their order, with a column for each of its own inputs.
    ///
    /// ```
    /// let recording = tape::Recording::start();
    /// let x = recording.inputs(&[2.0, 3.0]);
    /// let tape = recording.finish(&[x[0] * x[1], x[0] - x[1]])?;
    /// assert_eq!(tape.jacobian(&tape::driver::Solo)?, [[3.0, 2.0], [1.0, -1.0]]);
    /// # Ok::<(), tape::Error>(())
    /// ```
    ///
    /// # Errors
    /// Those of the team and of external records.
    pub fn jacobian<T: Team>(&self, team: &T) -> Result<Vec<Vec<f64>>, T::Error> {
        agreement::on_sweep(team, Task::Jacobian, self, None)?;
        let (inputs, outputs) = (Share::new(team, self.inputs)?, Share::new(team, self.values.len())?);
        let mut rows = vec![vec![0.0; self.inputs]; outputs.total];
        // Other externals need not have tangents.
        let has_tangents = self.externals.iter().all(|external| external.is_linear());
        if inputs.total.div_ceil(WIDTH) < outputs.total.div_ceil(WIDTH) && team.all(has_tangents)? {
            for first in (0..inputs.total).step_by(WIDTH) {
                let mut columns = vec![[0.0; WIDTH]; outputs.total];
                columns[outputs.own.clone()].copy_from_slice(&self.tangent_many(&inputs.units(first))?);
                team.sum(columns.as_flattened_mut())?;
                for input in (first..first + WIDTH).filter(|input| inputs.own.contains(input)) {
                    for (row, entries) in rows.iter_mut().zip(&columns) {
                        row[input - inputs.own.start] = entries[input - first];
                    }
                }
            }
        } else {
            for (batch, rows) in rows.chunks_mut(WIDTH).enumerate() {
                let gradients = self.reverse_many(&outputs.units(batch * WIDTH))?;
                for (k, row) in rows.iter_mut().enumerate() {
                    row.iter_mut().zip(&gradients).for_each(|(entry, entries)| *entry = entries[k]);
                }
            }
        }
        rows.iter_mut().try_for_each(|row| team.share(row))?;
        Ok(rows)
    }
}
