//! Turns what JavaScript and Python emit as JSON into JSON.

use std::{borrow::Cow, sync::LazyLock};

use regex::{Captures, Regex};

/// A string, or one of the words that Python writes for a number which JSON lacks.
static TOKEN: LazyLock<Regex> =
    LazyLock::new(|| Regex::new(r#"(?s)"(?:[^"\\]|\\.)*"?|NaN|-?Infinity"#).expect("it is a pattern"));
/// A pair of surrogates, a lone one, or any other escape.
static ESCAPE: LazyLock<Regex> = LazyLock::new(|| {
    Regex::new(r"(?s)\\u[dD][89abAB][[:xdigit:]]{2}\\u[dD][c-fC-F][[:xdigit:]]{2}|\\u[dD][89a-fA-F][[:xdigit:]]{2}|\\.")
        .expect("it is a pattern")
});

/// A string that JavaScript cut within an emoji has half a surrogate pair, which becomes U+FFFD. Python's
/// `NaN` and `Infinity` become null, as they would in JavaScript.
pub(super) fn repair(json: &str) -> Cow<'_, str> {
    TOKEN.replace_all(json, |token: &Captures| {
        if !token[0].starts_with('"') {
            return "null".to_owned();
        }
        let mend = |escape: &Captures| if escape[0].len() == 6 { r"\ufffd" } else { &escape[0] }.to_owned();
        ESCAPE.replace_all(&token[0], mend).into_owned()
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn lone_surrogates_and_pythons_numbers_are_replaced_and_nothing_else() {
        let given = r#"["\ud83d", "\udc00\ud83d\ude00\ud83d\n", "\\ud83d \" NaN", NaN, -Infinity]"#;
        let expected = r#"["\ufffd", "\ufffd\ud83d\ude00\ufffd\n", "\\ud83d \" NaN", null, null]"#;
        assert_eq!(repair(given), expected);
    }
}
