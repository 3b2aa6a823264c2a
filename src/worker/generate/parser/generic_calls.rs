//! Reads the [generic calls](generic_call) at the end of a reply, which may be unfinished.

use crate::shared::job::generic_call::{AFTER_NAME, BEFORE_NAME};

/// Where the text before the calls ends, and each call's name and its arguments so far. What may yet become a
/// call is left out of the text, unless the reply `has_ended`. `is_ignored` tells where no call can begin.
pub(super) fn split(
    reply: &str,
    openers: &[String],
    has_ended: bool,
    is_ignored: impl Fn(usize) -> bool,
) -> (usize, Vec<(String, String)>) {
    let end = match beginnings(reply, openers).find(|&(start, _)| !is_ignored(start)) {
        Some((start, body)) if !has_ended || body.starts_with(BEFORE_NAME) => start,
        _ if has_ended => return (reply.len(), Vec::new()),
        _ => reply.len(),
    };
    let mut calls = Vec::new();
    let mut rest = &reply[end..];
    while let Some((_, body)) = beginnings(rest, openers).next()
        && let Some((name, arguments)) =
            body.strip_prefix(BEFORE_NAME).and_then(|body| body.split_once(AFTER_NAME))
    {
        let (arguments, after) = arguments.split_at(json_length(arguments));
        calls.push((name.into(), arguments.into()));
        rest = after;
    }
    (reply[..end].trim_end().len(), calls)
}

/// Each place at which a call begins, or may begin for all that is known, and what follows its opener.
fn beginnings<'a>(text: &'a str, openers: &[String]) -> impl Iterator<Item = (usize, &'a str)> {
    text.char_indices().filter_map(|(start, _)| {
        let rest = &text[start..];
        openers.iter().find_map(|opener| {
            let body = if opener.starts_with(rest) { "" } else { rest.strip_prefix(opener.as_str())? };
            let body = body.strip_prefix(['\n', ' ']).unwrap_or(body);
            (body.starts_with(BEFORE_NAME) || BEFORE_NAME.starts_with(body)).then_some((start, body))
        })
    })
}

/// The bytes before the brace that closes the call, or all of them.
fn json_length(json: &str) -> usize {
    let mut depth = 0_usize;
    let mut is_in_string = false;
    let mut bytes = json.bytes().enumerate();
    while let Some((at, byte)) = bytes.next() {
        match (byte, is_in_string) {
            (b'"', _) => is_in_string = !is_in_string,
            (b'\\', true) => _ = bytes.next(),
            (b'}', false) if depth == 0 => return at,
            (b'{', false) => depth += 1,
            (b'}', false) => depth -= 1,
            _ => {}
        }
    }
    json.len()
}
