//! The sliding window: which tokens stay when a sequence outgrows the NPU's context.

use crate::shared::job::Token;

/// Models attend to a sequence's first few tokens whatever those are, and fail without them.
const LEAST_HEAD: usize = 4;

/// The tokens that stay, which fill half of `capacity`: the first message, if that is short, and the latest.
/// They are evaluated again, because a cache on the NPU cannot be given other positions.
pub(super) fn slide(tokens: &[Token], capacity: usize, end_tokens: &[Token]) -> Vec<Token> {
    let kept = capacity / 2;
    let ends_message = |&length: &usize| end_tokens.contains(&tokens[length - 1]);
    let head = (LEAST_HEAD..=kept / 2).find(ends_message).unwrap_or(LEAST_HEAD.min(kept));
    [&tokens[..head], &tokens[tokens.len() - (kept - head)..]].concat()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_short_system_prompt_stays_and_of_a_long_one_only_the_first_tokens() {
        let tokens = Vec::from_iter(0..40);
        assert_eq!(slide(&tokens, 40, &[0, 6]), Vec::from_iter((0..7).chain(27..40)));
        assert_eq!(slide(&tokens, 40, &[0, 15]), Vec::from_iter((0..4).chain(24..40)));
    }
}
