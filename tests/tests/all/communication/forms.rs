//! Every collective against a serial model of it: blocking, nonblocking and scoped, plain and active.

use ampi::prelude::*;
use ampi::{Result, tape};
use tests::gradient::{assert_close, expect_with};

/// Each rank's send buffer, or its receive buffer before the call.
type Buffers = [Vec<Var>];
type Call<'a, T> = &'a dyn Fn(&[T], &mut [T]) -> Result<()>;

fn score(rank: usize, received: &[Var]) -> Var {
    received.iter().enumerate().map(|(i, &v)| (v * 0.1).sin() * (1 + i + 10 * rank) as f64).sum()
}

/// `sizes` gives the lengths of a rank's two buffers, and `model` its receive buffer after the call.
fn compare(
    world: &Comm,
    sizes: &dyn Fn(usize) -> (usize, usize),
    (active, plain): ([Call<Var>; 2], [Call<f64>; 3]),
    model: &dyn Fn(&Buffers, &Buffers, usize) -> Vec<Var>,
) -> Result<()> {
    let (rank, ranks) = (world.rank(), 0..world.size());
    let inputs =
        |rank| (0..sizes(rank).0 + sizes(rank).1).map(move |i| 2.0 + ((7 * rank + 3 * i) as f64).sin());
    let all: Vec<_> = ranks.clone().flat_map(inputs).collect();
    let mut result = Vec::new();
    let serial = tape::driver::record(&Default::default(), &all, |mut all| {
        let mut next = |count| all.split_off(..count).unwrap().to_vec();
        let (x, y): (Vec<_>, Vec<_>) =
            ranks.clone().map(|rank| (next(sizes(rank).0), next(sizes(rank).1))).unzip();
        result = model(&x, &y, rank).iter().map(|v| v.value()).collect();
        Ok::<_, tape::Error>(ranks.clone().map(|rank| score(rank, &model(&x, &y, rank))).sum())
    })?;
    let (own, sent): (Vec<_>, _) = (inputs(rank).collect(), sizes(rank).0);
    let gradient = &serial.reverse(&[1.0])?[(0..rank).flat_map(inputs).count()..][..own.len()];
    for call in plain {
        let mut received = own[sent..].to_vec();
        call(&own[..sent], &mut received)?;
        assert_close("plain result", &received, &result);
    }
    active.into_iter().try_for_each(|call| {
        let objective = |own: &[Var]| {
            let mut received = own[sent..].to_vec();
            call(&own[..sent], &mut received)?;
            Ok(score(rank, &received))
        };
        expect_with(&world.driver().summed(), &own, objective, gradient)
    })
}

macro_rules! every_form {
    ($world:expr, $sizes:expr, |$comm:ident, $x:pat_param, $y:ident| $call:expr, $model:expr) => {{
        let (world, later): (&Comm, _) = (&$world, $world.nonblocking());
        let active: [Call<Var>; 2] = [
            &|$x, $y| {
                let $comm = world;
                $call.map(drop)
            },
            &|$x, $y| {
                let $comm = &later;
                $call?.wait().map(drop)
            },
        ];
        let plain: [Call<f64>; 3] = [
            &|$x, $y| {
                let $comm = world;
                $call.map(drop)
            },
            &|$x, $y| {
                let $comm = &later;
                $call?.wait().map(drop)
            },
            &|$x, $y| world.scope(|$comm| $call?.wait().map(drop)),
        ];
        compare(world, &$sizes, (active, plain), &$model)
    }};
}

const COUNTS: [usize; 3] = [2, 0, 3];
const AT: [usize; 3] = [4, 9, 0];

fn layout() -> Layout<'static> {
    Layout::new(&COUNTS, &AT)
}

/// `base` with each rank's block, laid out by `AT`, overwritten.
fn placed(base: &[Var], block: impl Fn(usize) -> Vec<Var>) -> Vec<Var> {
    let mut all = base.to_vec();
    [0, 2].into_iter().for_each(|rank| all[AT[rank]..][..COUNTS[rank]].copy_from_slice(&block(rank)));
    all
}

fn block_of(all: &[Var], rank: usize) -> Vec<Var> {
    all.iter().skip(AT[rank]).take(COUNTS[rank]).copied().collect()
}

fn fold(parts: &Buffers, combine: impl Fn(Var, Var) -> Var) -> Vec<Var> {
    (0..parts[0].len()).map(|i| parts.iter().map(|part| part[i]).reduce(&combine).unwrap()).collect()
}

fn sum(parts: &Buffers) -> Vec<Var> {
    fold(parts, |a, b| a + b)
}

fn product(parts: &Buffers) -> Vec<Var> {
    fold(parts, |a, b| a * b)
}

/// Associative, but not commutative: composes the maps `t -> a t + b`.
fn compose<T: Real>([a, b]: [T; 2], [c, d]: [T; 2]) -> [T; 2] {
    [c * a, c * b + d]
}

fn composed(parts: &Buffers) -> Vec<Var> {
    parts.iter().map(|part| [part[0], part[1]]).reduce(compose).unwrap().to_vec()
}

fn pairs<T>(values: &[T]) -> &[[T; 2]] {
    values.as_chunks().0
}

fn pairs_mut<T>(values: &mut [T]) -> &mut [[T; 2]] {
    values.as_chunks_mut().0
}

fn only(root: usize, rank: usize, result: Vec<Var>, before: &Buffers) -> Vec<Var> {
    if rank == root { result } else { before[rank].clone() }
}

tests::cases! {
    fn bcast(world: 3) {
        every_form!(world, |_| (0, 2), |c, _, y| c.bcast(y, 1), |_, y, _| y[1].clone())
    }

    fn gather(world: 3) {
        every_form!(world, |_| (2, 6), |c, x, y| c.gather(x, y, 2), |x, y, r| only(2, r, x.concat(), y))?;
        every_form!(world, |r| (COUNTS[r], 7), |c, x, y| c.gatherv(x, y, layout(), 1), |x, y, r| {
            only(1, r, placed(&y[1], |from| x[from].clone()), y)
        })
    }

    fn scatter(world: 3) {
        every_form!(world, |_| (6, 2), |c, x, y| c.scatter(x, y, 1), |x, _, r| x[1][2 * r..][..2].to_vec())?;
        every_form!(world, |r| (7, COUNTS[r]), |c, x, y| c.scatterv(x, layout(), y, 2), |x, _, r| block_of(&x[2], r))
    }

    fn allgather(world: 3) {
        every_form!(world, |_| (2, 6), |c, x, y| c.allgather(x, y), |x, _, _| x.concat())?;
        every_form!(world, |r| (COUNTS[r], 7), |c, x, y| c.allgatherv(x, y, layout()), |x, y, r| {
            placed(&y[r], |from| x[from].clone())
        })
    }

    fn alltoall(world: 3) {
        every_form!(world, |_| (3, 3), |c, x, y| c.alltoall(x, y), |x, _, r| x.iter().map(|x| x[r]).collect())?;
        let own = [COUNTS[world.rank()]; 3];
        every_form!(world, |r| (3 * COUNTS[r], 7), |c, x, y| c.alltoallv(x, &own, y, layout()), |x, y, r| {
            placed(&y[r], |from| x[from][r * COUNTS[from]..][..COUNTS[from]].to_vec())
        })
    }

    fn sums(world: 3) {
        every_form!(world, |_| (2, 2), |c, x, y| c.reduce(x, y, Sum, 1), |x, y, r| only(1, r, sum(x), y))?;
        every_form!(world, |_| (2, 2), |c, x, y| c.allreduce(x, y, Sum), |x, _, _| sum(x))?;
        every_form!(world, |_| (2, 2), |c, x, y| c.scan(x, y, Sum), |x, _, r| sum(&x[..=r]))?;
        every_form!(world, |_| (2, 2), |c, x, y| c.exscan(x, y, Sum), |x, y, r| if r == 0 { y[0].clone() } else { sum(&x[..r]) })
    }

    fn reduce_scatter(world: 3) {
        let own = |all: Vec<Var>, r: usize| all[COUNTS[..r].iter().sum()..][..COUNTS[r]].to_vec();
        every_form!(world, |r| (5, COUNTS[r]), |c, x, y| c.reduce_scatter(x, y, &COUNTS, Sum), |x, _, r| own(sum(x), r))?;
        every_form!(world, |r| (5, COUNTS[r]), |c, x, y| c.reduce_scatter(x, y, &COUNTS, Product), |x, _, r| own(product(x), r))?;
        every_form!(world, |_| (3, 1), |c, x, y| c.reduce_scatter_block(x, y, Sum), |x, _, r| vec![sum(x)[r]])?;
        every_form!(world, |_| (3, 1), |c, x, y| c.reduce_scatter_block(x, y, Max), |x, _, r| vec![fold(x, Var::max)[r]])
    }

    fn a_closure_that_does_not_commute(world: 3) {
        every_form!(world, |_| (2, 2), |c, x, y| c.allreduce(pairs(x), pairs_mut(y), compose), |x, _, _| composed(x))?;
        every_form!(world, |_| (2, 2), |c, x, y| c.reduce(pairs(x), pairs_mut(y), compose, 2), |x, y, r| only(2, r, composed(x), y))?;
        every_form!(world, |_| (2, 2), |c, x, y| c.scan(pairs(x), pairs_mut(y), compose), |x, _, r| composed(&x[..=r]))?;
        every_form!(world, |_| (2, 2), |c, x, y| c.exscan(pairs(x), pairs_mut(y), compose), |x, y, r| {
            if r == 0 { y[0].clone() } else { composed(&x[..r]) }
        })
    }

    fn in_place(world: 3) {
        every_form!(world, |_| (0, 2), |c, _, y| c.scan(InPlace, y, Product), |_, y, r| product(&y[..=r]))?;
        every_form!(world, |_| (0, 7), |c, _, y| c.allgatherv(InPlace, y, layout()), |_, y, r| {
            placed(&y[r], |from| block_of(&y[from], from))
        })?;
        every_form!(world, |_| (0, 3), |c, _, y| c.alltoall(InPlace, y), |_, y, r| y.iter().map(|y| y[r]).collect())?;
        every_form!(world, |_| (0, 3), |c, _, y| c.reduce_scatter_block(InPlace, y, Sum), |_, y, r| {
            vec![sum(y)[r], y[r][1], y[r][2]]
        })
    }

    fn in_place_at_the_root(world: 2) {
        let root = world.rank() == 1;
        every_form!(world, |_| (1, 2), |c, x, y| c.gather(if root { View::from(InPlace) } else { x.into() }, y, 1), |x, y, r| {
            only(1, r, vec![x[0][0], y[1][1]], y)
        })?;
        every_form!(world, |_| (2, 1), |c, x, y| c.scatter(x, if root { ViewMut::from(InPlace) } else { y.into() }, 1), |x, y, r| {
            only(0, r, vec![x[1][0]], y)
        })
    }

    fn nothing_to_move(world: 2) {
        every_form!(world, |_| (0, 0), |c, x, y| c.allreduce(x, y, Sum), |_, _, _| Vec::new())?;
        every_form!(world, |_| (0, 0), |c, x, y| c.alltoallv(x, &[0, 0], y, &[0, 0]), |_, _, _| Vec::new())?;
        every_form!(world, |_| (0, 0), |c, x, y| c.reduce(x, y, Min, 1), |_, _, _| Vec::new())
    }

    fn strided_and_indexed_views(world: 2) {
        every_form!(world, |_| (6, 6), |c, x, y| c.allgather(View::strided(x, 1, 3, 2), ViewMut::indexed(y, &[5, 0, 1, 3])), |x, y, r| {
            vec![x[0][4], x[1][1], y[r][2], x[1][4], y[r][4], x[0][1]]
        })?;
        let other = 1 - world.rank();
        every_form!(world, |_| (4, 4), |c, x, y| {
            c.sendrecv(View::indexed(x, &[2, 2]), other, 0, ViewMut::strided(y, 1, 2, 2), other, 0)
        }, |x, y, r| vec![y[r][0], x[1 - r][2], y[r][2], x[1 - r][2]])
    }

    fn ring(world: 3) {
        let (next, previous) = ((world.rank() + 1) % 3, (world.rank() + 2) % 3);
        every_form!(world, |_| (2, 2), |c, x, y| c.sendrecv(x, next, 1, y, previous, 1), |x, _, r| x[(r + 2) % 3].clone())?;
        every_form!(world, |_| (0, 2), |c, _, y| c.sendrecv_replace(y, next, 1, previous, 1), |_, y, r| y[(r + 2) % 3].clone())
    }

    fn neighbours_on_a_grid(world: 2) {
        // In the first dimension one rank is both neighbours; in the second there are none.
        let grid = world.cartesian(&[2, 1], &[true, false])?;
        every_form!(grid, |_| (4, 4), |c, x, y| c.neighbor_alltoall(x, y), |x, y, r| {
            vec![x[1 - r][1], x[1 - r][0], y[r][2], y[r][3]]
        })?;
        every_form!(grid, |_| (1, 4), |c, x, y| c.neighbor_allgather(x, y), |x, y, r| {
            vec![x[1 - r][0], x[1 - r][0], y[r][2], y[r][3]]
        })
    }

    fn neighbours_on_a_graph(world: 3) {
        // Two edges from 0 to 1, one from 2 to 1, and one from 2 to itself.
        let pick = |all: [&'static [usize]; 3]| all[world.rank()];
        let graph = world.graph(pick([&[], &[2, 0, 0], &[2]]), pick([&[1, 1], &[], &[1, 2]]))?;
        let (sent, received) = (pick([&[2, 1], &[], &[1, 2]]), pick([&[], &[1, 2, 1], &[2]]));
        every_form!(graph, |r| (3, [0, 4, 2][r]), |c, x, y| c.neighbor_alltoallv(x, sent, y, received), |x, _, r| {
            [vec![], [&x[2][..1], &x[0]].concat(), x[2][1..].to_vec()][r].clone()
        })?;
        let received = pick([&[], &[2, 1, 1], &[2]]);
        every_form!(graph, |r| ([1, 0, 2][r], [0, 4, 2][r]), |c, x, y| c.neighbor_allgatherv(x, y, received), |x, _, r| {
            [vec![], [&x[2][..], &x[0], &x[0]].concat(), x[2].clone()][r].clone()
        })
    }
}
