//! Sweeps over the scalar tape.
//!
//! Where the tape holds communication, every rank runs the same sweep at the same time.

mod forward;
mod numbers;
mod reverse;
mod rule;

use rule::{FirstOrder, SecondOrder, Values};

use crate::external::no_rule;
use crate::record::store::Store;
use crate::record::{FrameKind, Record};
use crate::{Error, Result, Tape};

/// A number for every id of a tape.
pub struct Trace {
    store: Store<[f64; 1]>,
    end_id: u64,
}

impl Trace {
    /// The number of the value with this id, if the tape has such an id.
    pub fn get(&self, id: u64) -> Option<f64> {
        (1..self.end_id).contains(&id).then(|| self.store.slots().at(id).get()[0])
    }
}

impl Tape {
    /// The gradient, by the inputs, of the sum of `seeds[k]` times output `k`.
    ///
    /// # Errors
    /// Unless there is one seed for each output, or if an external record fails.
    pub fn reverse(&self, seeds: &[f64]) -> Result<Vec<f64>> {
        let gradient = self.reverse_many::<1>(seeds.as_chunks().0)?;
        self.seeds.replace(Some(seeds.to_vec()));
        Ok(gradient.into_flattened())
    }

    /// [`reverse`](Self::reverse) for `W` sets of seeds in one sweep.
    ///
    /// # Errors
    /// As for `reverse`.
    pub fn reverse_many<const W: usize>(&self, seeds: &[[f64; W]]) -> Result<Vec<[f64; W]>> {
        Ok(reverse::sweep::<W, false>(self, FirstOrder, seeds)?.0)
    }

    /// The derivatives of the outputs along `direction`.
    ///
    /// # Errors
    /// Unless there is one entry for each input, or if an external record fails or has no tangent rule.
    pub fn tangent(&self, direction: &[f64]) -> Result<Vec<f64>> {
        Ok(self.tangent_many::<1>(direction.as_chunks().0)?.into_flattened())
    }

    /// [`tangent`](Self::tangent) for `W` directions in one sweep.
    ///
    /// # Errors
    /// As for `tangent`.
    pub fn tangent_many<const W: usize>(&self, directions: &[[f64; W]]) -> Result<Vec<[f64; W]>> {
        Ok(forward::sweep::<W, FirstOrder>(self, directions, false)?.0)
    }

    /// The gradient that [`reverse`](Self::reverse) gives, and the Hessian of that sum times `direction`.
    ///
    /// # Errors
    /// As for `reverse` and `tangent`, and if the tape has an external record that is not linear.
    pub fn hessian_vector(&self, seeds: &[f64], direction: &[f64]) -> Result<(Vec<f64>, Vec<f64>)> {
        if let Some(external) = self.externals.iter().find(|external| !external.is_linear()) {
            return Err(no_rule(external.name(), "second derivatives"));
        }
        Error::check_length("seeds, one for each output", self.values.len(), seeds.len())?;
        let (_, tangents) = forward::sweep::<1, FirstOrder>(self, direction.as_chunks().0, true)?;
        let seeds: Vec<_> = seeds.iter().map(|&seed| [seed, 0.0]).collect();
        let (duals, _) =
            reverse::sweep::<2, false>(self, SecondOrder { tangents: tangents.slots() }, &seeds)?;
        Ok(duals.into_iter().map(|[adjoint, tangent]| (adjoint, tangent)).unzip())
    }

    /// Every value, computed again from the recorded inputs. Takes 8 bytes an id.
    ///
    /// # Errors
    /// If an external record fails or cannot be replayed.
    pub fn trace_values(&self) -> Result<Trace> {
        let mut inputs = Vec::with_capacity(self.inputs);
        self.for_each_chunk(|chunk| {
            for record in chunk.records() {
                if let Record::Frame(frame) = record
                    && frame.kind == FrameKind::Inputs
                {
                    inputs.extend(frame.input_values().map(|value| [value]));
                }
            }
            Ok(())
        })?;
        Ok(Trace { store: forward::sweep::<1, Values>(self, &inputs, true)?.1, end_id: self.end_id })
    }

    /// Every adjoint. Takes 8 bytes an id.
    ///
    /// # Errors
    /// As for [`reverse`](Self::reverse).
    pub fn trace_adjoints(&self, seeds: &[f64]) -> Result<Trace> {
        Ok(Trace {
            store: reverse::sweep::<1, true>(self, FirstOrder, seeds.as_chunks().0)?.1,
            end_id: self.end_id,
        })
    }
}
