//! Where NaN and infinity first appear, among the values and among the adjoints.

use super::uses::{Use, Uses};
use super::walks::Walk;
use super::{Finding, Place, Severity};
use crate::job::Rank;
use crate::row::{Row, Values, row_of_id};
use crate::sweep::Trace;
use crate::{Job, Number, Result};

/// A small job is run again, which gives every value. A large one is searched only if it keeps a value that is
/// not finite.
pub(super) fn search(
    job: &Job,
    walks: &[Walk],
    uses: &[Uses],
    is_paired: bool,
    replay: Option<&[Trace]>,
) -> Result<Vec<Finding>> {
    let replay = replay.filter(|_| is_paired);
    let spoils_output =
        job.ranks.iter().any(|rank| rank.description().values.iter().any(|value| !value.is_finite()));
    let mut firsts = Vec::new();
    for (index, (rank, walk)) in job.ranks.iter().zip(walks).enumerate() {
        if job.is_small() || walk.keeps_not_finite || spoils_output {
            let first = first_value(rank, &uses[index], replay.map(|all| &all[index]))?;
            firsts.extend(first.map(|(row, value)| (rank, row, value)));
        }
    }
    // A value that was only received is not where the trouble began.
    if firsts.iter().any(|(_, row, _)| row.mpi.is_none()) {
        firsts.retain(|(_, row, _)| row.mpi.is_none());
    }
    let (severity, effect) = match spoils_output {
        true => (Severity::Fault, "an output is not finite"),
        false => (Severity::Warning, "the outputs are finite"),
    };
    let report = |(rank, row, value): &(&Rank, Row, f64)| {
        let message = format!("the first {} comes from {}; {effect}", Number(Some(*value)), words(row));
        Finding::new(severity, place(rank, row), message)
    };
    let mut findings: Vec<_> = firsts.iter().map(report).collect();
    if spoils_output && findings.is_empty() {
        findings.push(Finding::new(severity, None, "an output is a constant that is not finite"));
    }
    if is_paired && !spoils_output {
        findings.extend(first_adjoints(job, replay)?);
    }
    Ok(findings)
}

/// An arm that is dropped may hold anything.
fn first_value(rank: &Rank, uses: &Uses, replay: Option<&Trace>) -> Result<Option<(Row, f64)>> {
    let is_dropped = |id| uses.get(id) == Use::Dropped;
    let mut values = Values::new(rank.description(), replay);
    values.may_be_anything = &is_dropped;
    rank.for_each_page(|_, page| {
        values.learn(page.chunk());
        Ok(())
    })?;
    let Some((id, value)) = values.first_not_finite else { return Ok(None) };
    Ok(row_of_id(rank, id, replay)?.map(|row| (row, value)))
}

/// On each rank whose gradient is not finite, the last value whose adjoint is not.
fn first_adjoints(job: &Job, replay: Option<&[Trace]>) -> Result<Vec<Finding>> {
    let mut findings = Vec::new();
    for (index, (rank, (adjoints, gradient))) in
        job.ranks.iter().zip(job.swept().unwrap_or_default()).enumerate()
    {
        if gradient.iter().all(|derivative| derivative.is_finite()) {
            continue;
        }
        let mut all = (1..rank.description().end.id).rev().filter_map(|id| Some((id, adjoints.get(id)?)));
        if let Some((id, adjoint)) = all.find(|(_, adjoint)| !adjoint.is_finite())
            && let Some(row) = row_of_id(rank, id, replay.map(|all| &all[index]))?
        {
            let message = format!(
                "the gradient is not finite: the first such adjoint is {}, of v{id} from {}; a row that reads v{id} \
                 has no finite slope, or receives the adjoint",
                Number(Some(adjoint)),
                words(&row)
            );
            findings.push(Finding::new(Severity::Fault, place(rank, &row), message));
        }
    }
    Ok(findings)
}

fn place(rank: &Rank, row: &Row) -> Place {
    let source = row.source.clone().or_else(|| rank.section_source(row.section_tag));
    Place { rank: rank.number, row: row.forward, source }
}

fn words(row: &Row) -> String {
    let operand = |(span, value)| match span {
        &crate::row::Span::Ids { id, .. } => format!("v{id} = {value:.6}"),
        _ => format!("{value:.6}"),
    };
    let operands: Vec<_> = row.operands.iter().zip(&row.operand_values).map(operand).collect();
    let call =
        if row.step.is_some() { format!("{}({})", row.op, operands.join(", ")) } else { row.op.clone() };
    row.section.iter().fold(format!("`{call}`"), |words, section| format!("{words} in section `{section}`"))
}
