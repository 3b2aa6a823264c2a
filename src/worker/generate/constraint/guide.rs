//! Chooses tokens under one of llguidance's matchers.

use anyhow::{Result, anyhow};
use llguidance::{Matcher, toktrie::TokTrie};

use crate::shared::job::Token;

/// Gives the next token if that is settled: the model's free choice where it fits, or text that has no
/// alternative. Otherwise it masks the logits, for another to be picked.
pub(super) fn choose(
    matcher: &mut Matcher,
    trie: &TokTrie,
    free_choice: Token,
    logits: &mut [f32],
) -> Result<Option<Token>> {
    if !matcher.is_stopped() && matcher.validate_tokens(&[free_choice as u32])? == 1 {
        return Ok(Some(free_choice));
    }
    // The model wants other text than it must write. Masked, it would spell that in scraps.
    if let [first, _, ..] = forced(matcher, trie)[..] {
        return Ok(Some(first));
    }
    // llguidance's own words mean nothing to a user.
    let allowed = matcher.compute_mask_or_eos().map_err(|error| {
        if error.to_string().contains("NoExtension") {
            anyhow!("it allows none of the model's tokens here")
        } else {
            anyhow!("it is too complex to follow any further")
        }
    })?;
    // The model closes a string, and only what follows in its token does not fit. The likeliest token that
    // does fit would often go on with the string instead, and never end it.
    let wanted = trie.token(free_choice as u32);
    let beginnings = (1..wanted.len()).rev().map(|length| &wanted[..length]);
    let mut closings = beginnings.filter(|text| text.contains(&b'"')).filter_map(|text| trie.token_id(text));
    if let Some(closing) =
        closings.find(|&token| allowed.is_allowed(token) && logits[token as usize].is_finite())
    {
        return Ok(Some(closing as Token));
    }
    for (token, logit) in (0..).zip(logits) {
        if !allowed.is_allowed(token) {
            *logit = f32::NEG_INFINITY;
        }
    }
    Ok(None)
}

/// The tokens of the text that has no alternative from here on.
pub(super) fn forced(matcher: &Matcher, trie: &TokTrie) -> Vec<Token> {
    let mut text = matcher.clone().compute_ff_bytes();
    // What follows this byte is the number of a token that a grammar names.
    text.truncate(text.iter().position(|&byte| byte == TokTrie::SPECIAL_TOKEN_MARKER).unwrap_or(text.len()));
    trie.greedy_tokenize(&text).into_iter().map(|token| token as Token).collect()
}
