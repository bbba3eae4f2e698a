//! A sweep gets no more than a window ahead of a rank that lags.

use std::cell::{Cell, RefCell};
use std::rc::Rc;
use std::time::{Duration, SystemTime};

use ampi::prelude::*;
use ampi::{Function, Result, Tape};

use super::buffering::meet_in_files;
use super::saving::shared_folder;

/// Ranks on one machine share this clock. It only orders events.
fn now() -> u64 {
    SystemTime::UNIX_EPOCH.elapsed().unwrap().as_nanos() as u64
}

/// Naps if `late`, and gives the time of waking; else 0.
fn late_if(late: bool) -> u64 {
    if !late {
        return 0;
    }
    std::thread::sleep(Duration::from_millis(100));
    now()
}

/// The identity, with a `visit` from every sweep that passes it.
fn visited(visit: impl Fn() + Clone + 'static) -> Function {
    let pass = move |numbers: &[f64]| {
        visit();
        Ok(numbers.to_vec())
    };
    let (value, adjoint) = (pass.clone(), pass.clone());
    Function::new("visited", move |x| value(x), move |_, _, seeds| adjoint(seeds))
        .tangent(move |_, _, direction| pass(direction))
}

/// Notes when a sweep passes each of its marks.
struct Milestones(Function, Rc<RefCell<Vec<u64>>>);

impl Milestones {
    fn new() -> Self {
        let times = Rc::<RefCell<Vec<_>>>::default();
        let noted = times.clone();
        Self(visited(move || noted.borrow_mut().push(now())), times)
    }

    fn mark(&self, x: Var) -> Result<Var> {
        Ok(self.0.call(&[x])?[0])
    }

    /// The most marks that any rank passes while `sweep` naps on one of them. It gives the time of waking, or 0.
    fn lead(&self, world: &Comm, sweep: impl FnOnce() -> Result<u64>) -> Result<usize> {
        world.barrier()?;
        self.1.take();
        let woke = world.allreduce_one(sweep()?, Max)?;
        world.allreduce_one(self.1.take().iter().filter(|&&time| time < woke).count(), Max)
    }
}

/// The identity, which naps in each sweep if `late`, and where it keeps the time of waking.
fn lag_if(late: bool) -> (Function, Rc<Cell<u64>>) {
    let woke = Rc::<Cell<u64>>::default();
    let noted = woke.clone();
    (visited(move || noted.set(late_if(late))), woke)
}

fn record(objective: impl FnOnce(Var) -> Result<Var>) -> Result<Tape> {
    let recording = Recording::start();
    let output = objective(recording.input(1.0))?;
    Ok(recording.finish(&[output])?)
}

/// Rank 0 sends `count` messages of `length` values down the line of ranks. The last adds up their first values.
fn pipeline(world: &Comm, x: Var, [count, length]: [usize; 2], marks: &Milestones) -> Result<Var> {
    let (rank, mut total, mut message) = (world.rank(), Var::zero(), vec![x; length]);
    for _ in 0..count {
        world.recv(&mut message, rank.checked_sub(1), 0)?;
        let first = marks.mark(message[0])?;
        world.send(&message, Some(rank + 1).filter(|&next| next < world.size()), 0)?;
        total += first;
    }
    Ok(if rank + 1 == world.size() { total } else { Var::zero() })
}

/// Runs each kind of sweep with the rank that its messages flow to late, and gives the greatest lead.
fn lead_in_pipeline(world: &Comm, shape: [usize; 2]) -> Result<usize> {
    let (marks, count) = (Milestones::new(), shape[0] as f64);
    let tape = record(|x| pipeline(world, x, shape, &marks))?;
    let (is_first, is_last) = (world.rank() == 0, world.rank() + 1 == world.size());
    let reverse = marks.lead(world, || {
        let woke = late_if(is_first);
        assert_eq!(
            tape.reverse_many(&[[1.0, 2.0]])?,
            [[1.0, 2.0].map(|it| it * count * f64::from(is_first))]
        );
        Ok(woke)
    })?;
    let tangent = marks.lead(world, || {
        let woke = late_if(is_last);
        assert_eq!(tape.tangent(&[1.0])?, [count * f64::from(is_last)]);
        Ok(woke)
    })?;
    let (mut program, mut output) = (tape.compile()?, [0.0]);
    let replay = marks.lead(world, || {
        let woke = late_if(is_last);
        assert!(program.replay(&[3.0], &mut output)?);
        assert_eq!(output, [3.0 * count * f64::from(is_last)]);
        Ok(woke)
    })?;
    // Each of two directions visits every mark.
    Ok((reverse / 2).max(tangent).max(replay))
}

/// A window of small messages, and the one that waits.
const WINDOW: usize = 257;

#[track_caller]
fn assert_at_most(lead: usize, most: usize) -> Result<()> {
    assert!(lead <= most, "a rank got {lead} steps ahead, where {most} should stop it");
    Ok(())
}

/// The lead in a reverse sweep of `objective`, which gets a function that naps on rank `late`, and the marks.
fn lead_in_reverse(
    world: &Comm,
    late: usize,
    slopes: &[f64],
    objective: impl FnOnce(Var, &dyn Fn(Var) -> Result<Var>, &Milestones) -> Result<Var>,
) -> Result<usize> {
    let (marks, (lag, woke)) = (Milestones::new(), lag_if(world.rank() == late));
    let tape = record(|x| objective(x, &|y| Ok(lag.call(&[y])?[0]), &marks))?;
    marks.lead(world, || {
        assert_eq!(tape.reverse(&[1.0])?, [slopes[world.rank()]]);
        Ok(woke.take())
    })
}

tests::cases! {
    fn small_messages_wait_for_a_late_rank(world: 2) {
        assert_at_most(lead_in_pipeline(world, [1000, 1])?, WINDOW)
    }

    fn large_messages_wait_sooner(world: 2) {
        assert_at_most(lead_in_pipeline(world, [20, 100_000])?, 7)
    }

    fn a_rank_that_waits_makes_those_behind_it_wait(world: 3) {
        assert_at_most(lead_in_pipeline(world, [1000, 1])?, 2 * WINDOW)
    }

    fn a_rank_that_waits_for_a_third_takes_no_more_mail(world: 3) {
        let marks = Milestones::new();
        let tape = record(|x| {
            let mut got = [Var::zero()];
            match world.rank() {
                0 => (0..1001).try_for_each(|k| world.send(&[x], if k < 1000 { 1 } else { 2 }, 0))?,
                1 => return (0..1000).map(|_| world.recv(&mut got, 0, 0).and_then(|_| marks.mark(got[0]))).sum(),
                _ => drop(world.recv(&mut got, 0, 0)?),
            }
            Ok(got[0])
        })?;
        let lead = marks.lead(world, || {
            let woke = late_if(world.rank() == 2);
            assert_eq!(tape.reverse(&[1.0])?, [[1001.0, 0.0, 0.0][world.rank()]]);
            Ok(woke)
        })?;
        assert_at_most(lead, WINDOW)
    }

    fn a_rank_can_lag_after_a_collective(world: 2) {
        let lead = lead_in_reverse(world, 0, &[2000.0, 0.0], |x, lag, marks| {
            world.allreduce_one(lag(pipeline(world, x, [1000, 1], marks)?)?, Sum)
        })?;
        assert_at_most(lead, WINDOW)
    }

    fn a_rank_that_waits_in_a_collective_takes_no_more_mail(world: 3) {
        let [without_2, without_1] = [2, 1].map(|rank| world.split(usize::from(world.rank() == rank), 0));
        let (without_2, without_1) = (without_2?, without_1?);
        let lead = lead_in_reverse(world, 2, &[1000.0, 0.0, 0.0], |x, lag, marks| {
            let total = if world.rank() < 2 { pipeline(&without_2, x, [1000, 1], marks)? } else { 0.0 * x };
            lag(without_1.allreduce_one(total, Sum)?)
        })?;
        assert_at_most(lead, WINDOW)
    }

    fn a_rank_can_lag_after_a_rule_that_communicates(world: 2) {
        let (comm, rank, (_guard, folder)) = (world.clone(), world.rank(), shared_folder(world)?);
        let talk = visited(move || comm.barrier().unwrap());
        // Rank 1 goes on only once rank 0 has left that rule.
        let rendezvous = Function::new("rendezvous", |x| Ok(x.to_vec()), move |_, _, seeds| {
            meet_in_files(&folder, rank);
            Ok(seeds.to_vec())
        });
        let lead = lead_in_reverse(world, 0, &[1000.0, 0.0], |x, lag, marks| {
            let total = lag(pipeline(world, x, [1000, 1], marks)?)?;
            Ok(talk.call(&rendezvous.call(&[total])?)?[0])
        })?;
        assert_at_most(lead, WINDOW)
    }

    fn short_sweeps_add_up(world: 2) {
        let marks = Milestones::new();
        let tape = record(|x| pipeline(world, x, [1, 1], &marks))?;
        let lead = marks.lead(world, || {
            let woke = late_if(world.rank() == 0);
            (0..1000).try_for_each(|_| tape.reverse(&[1.0]).map(drop))?;
            Ok(woke)
        })?;
        assert_at_most(lead, WINDOW)
    }

    fn broadcasts_wait_too(world: 2) {
        let lead = lead_in_reverse(world, 0, &[2000.0, 0.0], |x, lag, marks| {
            lag((0..1000).map(|_| marks.mark(world.bcast_one(x, 0)?)).sum::<Result<_>>()?)
        })?;
        assert_at_most(lead, WINDOW)
    }
}

/// More requests than MPICH has, and more bytes than should be held at once.
#[cfg(feature = "mpi")]
#[test]
fn long_streams_under_mpirun() {
    tests::launch::passes_under_mpirun(2, |world| {
        for (shape, most) in [([300_000, 1], WINDOW), ([2000, 100_000], 7)] {
            let (marks, is_first) = (Milestones::new(), world.rank() == 0);
            let tape = record(|x| pipeline(world, x, shape, &marks))?;
            let lead = marks.lead(world, || {
                let woke = late_if(is_first);
                assert_eq!(tape.reverse(&[1.0])?, [shape[0] as f64 * f64::from(is_first)]);
                Ok(woke)
            })?;
            assert_at_most(lead, most)?;
        }
        Ok(())
    });
}
