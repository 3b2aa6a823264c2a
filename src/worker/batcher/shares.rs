//! Divides a step's tokens among the running jobs.

#[derive(Debug, Clone, Copy)]
pub(super) struct Want {
    pub tokens: usize,
    /// Whether this step is to give it its next token.
    pub is_stream: bool,
}

/// The oldest prompt gets one part in so many of a brisk step, however many short ones pass it.
const OLDEST_SHARE: usize = 4;

/// Streams come first, then the shortest prompts. The step is `brisk` while anyone waits on it, and
/// otherwise a whole `batch`. The wants are the oldest first, and no more than `batch`.
pub(super) fn divide(outputs: &[Want], batch: usize, brisk: usize) -> Vec<usize> {
    let mut grants = Vec::from_iter(outputs.iter().map(|want| want.tokens.min(want.is_stream.into())));
    let (streams, mut prompts): (Vec<usize>, Vec<usize>) = (0..outputs.len())
        .filter(|&index| outputs[index].tokens > 0)
        .partition(|&index| outputs[index].is_stream);
    let mut give = |index: usize, most: usize, budget: &mut usize| {
        let tokens = most.min(*budget).min(outputs[index].tokens - grants[index]);
        (grants[index], *budget) = (grants[index] + tokens, *budget - tokens);
    };
    let mut left = batch - streams.len();
    streams.iter().for_each(|&index| give(index, batch, &mut left));

    let Some(&oldest) = prompts.first() else { return grants };
    prompts.sort_by_key(|&index| outputs[index].tokens);
    let (shortest, reserve) = (outputs[prompts[0]].tokens, brisk.min(left).div_ceil(OLDEST_SHARE));
    let mut budget = left.min(match prompts.len() {
        _ if !streams.is_empty() => brisk.saturating_sub(batch - left).max(reserve),
        2.. => brisk.max(shortest + reserve),
        _ => batch,
    });
    give(oldest, reserve, &mut budget);
    prompts.into_iter().for_each(|index| give(index, batch, &mut budget));
    grants
}

#[cfg(test)]
mod tests {
    use super::*;

    /// A want of one token is a stream's.
    fn shares(tokens: &[usize]) -> Vec<usize> {
        divide(&Vec::from_iter(tokens.iter().map(|&tokens| Want { tokens, is_stream: tokens == 1 })), 256, 40)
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
