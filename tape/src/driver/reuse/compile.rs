//! Compiles a recording on every member or on none, since a replay's messages match only those of other replays.

use crate::compile::Plan;
use crate::driver::team::{Team, is_balanced};
use crate::{Error, Program, Tape};

/// What was compiled, or why it was not.
type Verdict<R> = Result<R, &'static str>;

const ELSEWHERE: &str = "another rank cannot compile it";
const OUTSIDE: &str = "it communicates with code outside itself, which a replay cannot";
const TOO_SERIAL: &str = "compiled code would be slower, as too few of its operations can run side by side";

fn unless_refused<R>(result: crate::Result<R>) -> crate::Result<Verdict<R>> {
    match result {
        Err(Error::NotCompilable(why)) => Ok(Err(why)),
        other => other.map(Ok),
    }
}

pub(super) fn if_faster<T: Team + ?Sized>(
    team: &T,
    tape: Tape,
    always: bool,
) -> Result<Verdict<Program>, T::Error> {
    if !is_balanced(team, tape.conduct.balance)? {
        return Ok(Err(OUTSIDE));
    }
    let ops = tape.op_count() as f64;
    // The allowance keeps a member with little work from deciding for the others.
    let budget = if always { f64::INFINITY } else { ops + 1e6 };
    let plan = unless_refused(Plan::new(tape, budget))?;
    let mut costs = [plan.as_ref().map_or(f64::INFINITY, Plan::cost), ops];
    team.sum(&mut costs)?;
    let plan = match plan {
        Ok(_) if costs[0] == f64::INFINITY => return Ok(Err(ELSEWHERE)),
        Ok(_) if !always && costs[0] >= costs[1] => return Ok(Err(TOO_SERIAL)),
        Ok(plan) => plan,
        Err(why) => return Ok(Err(why)),
    };
    // The tape's memory would otherwise stay warm for a recording that may never come.
    crate::release_memory();
    let program = unless_refused(plan.link())?;
    Ok(if team.all(program.is_ok())? { program } else { program.and(Err(ELSEWHERE)) })
}
