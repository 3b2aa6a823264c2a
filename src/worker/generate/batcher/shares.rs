//! Divides a step's tokens among the running jobs.

/// The tokens that a job could evaluate in this step.
#[derive(Debug, Clone, Copy)]
pub(super) struct Demand {
    pub tokens: usize,
    /// Whether this step is to give it its next token.
    pub is_stream: bool,
}

/// The oldest prompt gets one part in so many of a step's budget, however many short ones pass it.
const OLDEST_SHARE: usize = 4;

/// Streams come first, then the shortest prompts. The step keeps to `step_budget` while anyone waits
/// on it, and is otherwise a whole `batch`. The oldest demand is first, and there are at most `batch`.
pub(super) fn divide(demands: &[Demand], batch: usize, step_budget: usize) -> Vec<usize> {
    let mut grants = Vec::from_iter(demands.iter().map(|demand| demand.tokens.min(demand.is_stream.into())));
    let (streams, mut prompts): (Vec<usize>, Vec<usize>) = (0..demands.len())
        .filter(|&index| demands[index].tokens > 0)
        .partition(|&index| demands[index].is_stream);
    let mut give = |index: usize, most: usize, budget: &mut usize| {
        let tokens = most.min(*budget).min(demands[index].tokens - grants[index]);
        grants[index] += tokens;
        *budget -= tokens;
    };
    let mut left = batch - streams.len();
    for &index in &streams {
        give(index, batch, &mut left);
    }

    let Some(&oldest) = prompts.first() else { return grants };
    prompts.sort_by_key(|&index| demands[index].tokens);
    let shortest = demands[prompts[0]].tokens;
    let reserve = step_budget.min(left).div_ceil(OLDEST_SHARE);
    let mut budget = left.min(match prompts.len() {
        _ if !streams.is_empty() => step_budget.saturating_sub(batch - left).max(reserve),
        2.. => step_budget.max(shortest + reserve),
        _ => batch,
    });
    give(oldest, reserve, &mut budget);
    for index in prompts {
        give(index, batch, &mut budget);
    }
    grants
}

#[cfg(test)]
mod tests {
    use super::*;

    /// A demand of one token is a stream's.
    fn shares(tokens: &[usize]) -> Vec<usize> {
        divide(
            &Vec::from_iter(tokens.iter().map(|&tokens| Demand { tokens, is_stream: tokens == 1 })),
            256,
            40,
        )
    }

    #[test]
    fn prompts_fill_the_batch_unless_a_stream_waits() {
        assert_eq!((shares(&[900]), shares(&[900, 800])), (vec![256], vec![10, 246]));
        assert_eq!(shares(&[1, 900, 1]), [1, 38, 1]);
    }

    #[test]
    fn a_short_prompt_passes_a_long_one_which_still_advances() {
        assert_eq!(shares(&[900, 60]), [10, 60]);
        assert_eq!(shares(&[900, 20, 1, 15]), [10, 14, 1, 15]);
    }
}
