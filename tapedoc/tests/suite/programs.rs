//! The programs that the committed tapes recorded. Those tapes are never recorded again.

use std::rc::Rc;

use ampi::prelude::*;
use tape::external::{External, Flow, Handle, Operands};
use tape::{Table, section};

/// Every rank's three inputs.
pub fn inputs(rank: usize) -> [f64; 3] {
    [0.5, 0.75, 0.25].map(|x| x + 0.0625 * rank as f64)
}

/// `tour.bin` and `profiled.bin`, on 2 ranks: small enough to read.
pub fn tour<T: Real>(world: &Comm, x: &[T]) -> ampi::Result<T> {
    let other = 1 - world.rank();
    let mut ghost = [T::zero()];
    let flux = section("flux", || -> ampi::Result<_> {
        world.sendrecv(&x[..1], other, 7, &mut ghost, other, 7)?;
        Ok([(x[1] - ghost[0]).powi(2) * -0.5, (x[2] / x[1]).sin()])
    })?;
    let mut all = [T::zero(); 4];
    world.gatherv(&flux[world.rank()..], &mut all, Layout::new(&[2, 1], &[2, 0]), 0)?;
    world.allreduce_one(all[0] * all[2] + all[3] + flux[0].exp(), Sum)
}

/// `calls.bin`, on 3 ranks: every kind of communication record.
pub fn calls<T: Real>(world: &Comm, x: &[T]) -> ampi::Result<T> {
    let rank = world.rank();
    let (next, previous, counts) = ((rank + 1) % 3, (rank + 2) % 3, [2, 0, 1]);
    let own = counts[rank];
    let mut got = [[T::zero(); 3]; 20];
    let [a, b, c, d, e, f, g, h, i, j, k, l, m, n, o, p, q, r, s, t] = &mut got;
    let requests =
        [world.irecv(&mut a[..], ANY_SOURCE, ANY_TAG)?, world.isend(&[x[2], T::one(), x[0]], next, 1)?];
    wait_all(requests)?;
    world.barrier()?;
    b.copy_from_slice(x);
    world.bcast(&mut b[..], 1)?;
    world.reduce(x, &mut c[..], Sum, 2)?;
    world.gather(&x[..1], &mut d[..], 0)?;
    world.gatherv(&x[..own], &mut e[..], Layout::new(&counts, &[1, 0, 0]), 1)?;
    world.scatter(x, &mut f[..1], 2)?;
    world.scatterv(x, &counts, &mut g[..own], 0)?;
    world.allgather(&x[1..2], &mut h[..])?;
    world.allgatherv(&x[..own], &mut i[..], &counts)?;
    world.alltoall(x, &mut j[..])?;
    world.alltoallv(x, &[1, 1, 1], &mut k[..], Layout::new(&[1, 1, 1], &[2, 1, 0]))?;
    world.reduce_scatter(x, &mut l[..own], &counts, Sum)?;
    world.reduce_scatter_block(x, &mut m[..1], Sum)?;
    world.scan(x, &mut n[..], Sum)?;
    world.exscan(x, &mut o[..], Sum)?;
    world.nonblocking().allreduce(x, &mut p[..], Sum)?.wait()?;
    world.allreduce(x, &mut q[..], Product)?;
    world.split(rank % 2, 2 - rank)?.allreduce(x, &mut r[..], Sum)?;
    world.graph(&[previous], &[next])?.neighbor_allgather(x, &mut s[..])?;
    t[..2].copy_from_slice(&world.bcast_one([x[0], x[1]], 0)?);
    let terms = got.as_flattened().iter().zip(rank..).map(|(&value, k)| (value * (k as f64).cos()).sin());
    world.allreduce_one(terms.sum::<T>(), Sum)
}

/// `ops.bin`, on one rank: every operation with its operands from every source, a gap and a copy.
pub fn ops(recording: &Recording) -> Vec<Var> {
    let x = recording.inputs(&inputs(0));
    let binary: [fn(Var, Var) -> Var; 15] = [
        |a, b| a + b,
        |a, b| a - b,
        |a, b| a * b,
        |a, b| a / b,
        |a, b| a % b,
        Var::max,
        Var::min,
        Var::powf,
        Var::hypot,
        Var::atan2,
        Var::copysign,
        |a, b| if a < b { a } else { b },
        |a, b| if a <= b { a } else { b },
        |a, b| if a == b { a } else { b },
        |a, b| (a - 0.3).select(b, a),
    ];
    #[rustfmt::skip]
    let unary: [fn(Var) -> Var; 32] = [
        |a| -a, |a| a.powi(2), |a| a.powi(5), Var::sqrt, Var::abs, Var::recip, Var::exp, Var::ln, Var::sin, Var::cos,
        Var::tan, Var::cbrt, Var::exp2, Var::exp_m1, Var::log2, Var::log10, Var::ln_1p, Var::asin, Var::acos,
        Var::atan, Var::sinh, Var::cosh, Var::tanh, Var::asinh, |a| (a + 1.0).acosh(), Var::atanh, Var::floor,
        Var::ceil, Var::round, Var::trunc, Var::signum, Var::stop_gradient,
    ];
    let (latest, constant) = (|| x[2] * 0.9, Var::constant(0.625));
    let mut terms = Vec::new();
    section("binary", || {
        for op in binary {
            terms.extend([op(x[0], x[1]), op(x[0], latest()), op(latest(), x[1]), op(x[0], constant)]);
            terms.extend([op(latest(), constant), op(constant, x[1]), op(constant, latest())]);
        }
        section("unary", || unary.iter().for_each(|op| terms.extend([op(x[1]), op(latest())])));
    });
    let sum: Var = terms.iter().zip(1..).map(|(&term, k)| term * f64::from(k).cos()).sum();
    recording.skip_ids(1 << 32);
    vec![sum * recording.input(2.0), constant, x[0]]
}

/// A user's external, whose name and note are its label.
pub struct Triple(pub &'static str);

impl External for Triple {
    fn name(&self) -> &str {
        self.0
    }

    fn pop(&self, flow: &mut Flow<'_>) -> tape::Result<()> {
        flow.write(&[3.0 * flow.to_vec()[0]]);
        Ok(())
    }

    fn describe(&self, _payload: &[u8]) -> Option<String> {
        Some(self.0.into())
    }
}

/// `external.bin`, on one rank, with the label `triple`: 3 x^2 at 2.
pub fn external(label: &'static str) -> tape::Tape {
    let recording = Recording::start();
    let x = recording.input(2.0);
    let y = section(label, || {
        let mut operands = Operands::new();
        let value = operands.read_one(x * x);
        operands.push(Handle::register(Rc::new(Triple(label))), b"payload", 1).var(0, 3.0 * value)
    });
    recording.finish(&[y]).unwrap()
}

/// `branches.bin`, of version 2 and on 2 ranks: guards, look-ups, and selections in every form.
pub fn branches<T: Real>(world: &Comm, x: &[T]) -> ampi::Result<T> {
    let (early, two) = (x[0] - 0.53, T::constant(2.0));
    let limited = section("limiter", || {
        let bounded = early.select(early.sqrt(), x[1]) * early.select(x[2], two);
        if x[0] < 0.53 { bounded } else { early.select(two, x[2]) * bounded }
    });
    let entry = section("table", || Table::new(&[x[1], two, limited]).at(x[0] * 3.75));
    let steps = [1.0, 3.0, 5.0][(x[1] * 2.0).to_usize().unwrap()];
    let [least, most] = extrema(entry, x[2], limited);
    world.allreduce_one(least * steps + most * entry, Sum)
}

/// These `if`s were merged, which made each one operation.
fn extrema<T: Real>(a: T, b: T, c: T) -> [T; 2] {
    let [least, most] = [if b < a { b } else { a }, if b > a { b } else { a }];
    [if c <= least { c } else { least }, if c >= most { c } else { most }]
}

/// `ties.bin`, on 3 ranks: ties of `max`, `min` and a reduction, and `mul_add`, each in every form. Only one tie is on
/// any path, so a central difference in one input gives the mean of the two slopes.
pub fn ties<T: Real>(world: &Comm, x: &[T]) -> ampi::Result<T> {
    let [a, b, c] = inputs(world.rank()).map(T::constant);
    let most = x[0].max(x[1] - 0.25) + x[1].max(b) * 2.0 + c.max(x[2]) * 3.0;
    let least = x[2].min(x[0] - 0.25) * 5.0 + x[0].min(a) * 7.0 + b.min(x[1]) * 11.0;
    let fused = x[0].mul_add(x[1], x[2]) + c.mul_add(x[1], a);
    let (tied, low) = (x[0] - a, T::constant(-1.0));
    let parts = [[tied, tied, low], [tied, low, tied], [low, tied, tied]][world.rank()];
    let [p, q, r] = world.allreduce_one(parts, Max)?;
    world.allreduce_one(most + least + fused + p * 13.0 + q * 17.0 + r * 19.0, Sum)
}

/// `left_ties.bin`, on one rank at (2, 2), from the time when the left operand got the whole of a tie.
pub fn left_ties(x: &[Var]) -> Var {
    x[0].max(x[1]) + 10.0 * x[1].min(x[0]) + 100.0 * x[0].at_least(2.0) + 1000.0 * x[1].at_most(2.0)
}
