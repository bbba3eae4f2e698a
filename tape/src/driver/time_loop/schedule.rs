//! The binomial checkpointing schedule, known as revolve.

/// The most steps that `slots` checkpoints can reverse when no step is taken more than `repeats` times.
fn reach(slots: usize, repeats: usize) -> usize {
    let (few, many) = (slots.min(repeats) as u128, slots.max(repeats) as u128);
    let binomial = (1..=few).try_fold(1u128, |product, k| Some(product.checked_mul(many + k)? / k));
    binomial.and_then(|steps| steps.try_into().ok()).unwrap_or(usize::MAX)
}

/// How far to go before the next checkpoint, to reverse `steps` steps with the fewest repeats.
/// There are at least two steps, and `slots` counts the checkpoint at their start.
pub(super) fn stride(steps: usize, slots: usize) -> usize {
    if slots == 1 {
        return steps - 1;
    }
    let spare = (0..).find(|&spare| reach(slots, spare + 1) >= steps).expect("the reach has no bound");
    reach(slots, spare).min(steps - reach(slots - 1, spare))
}

#[cfg(test)]
mod tests {
    use super::stride;

    #[test]
    fn no_other_stride_takes_fewer_steps() {
        let mut fewest = vec![vec![0; 200]; 9];
        for slots in 1..9 {
            for steps in 2..200 {
                let cost = |stride: usize| match (slots, steps - stride) {
                    (1, 2..) => usize::MAX,
                    (_, rest) => stride + fewest[slots - 1][rest] + fewest[slots][stride],
                };
                let best = (1..steps).map(cost).min().unwrap();
                assert_eq!(cost(stride(steps, slots)), best, "{steps} steps, {slots} slots");
                fewest[slots][steps] = best;
            }
        }
    }
}
