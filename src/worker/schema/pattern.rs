//! Widens a schema's pattern to one that llguidance can compile.

/// The pattern without its look-arounds and word boundaries, so that it matches all that it did, and more.
pub(super) fn without_assertions(pattern: &str) -> String {
    let mut kept = String::new();
    let mut is_in_class = false;
    // For each open group, whether it is a look-around or lies within one.
    let mut groups: Vec<bool> = Vec::new();
    let mut rest = pattern;
    while let Some(first) = rest.chars().next() {
        let length = rest.chars().take(if first == '\\' { 2 } else { 1 }).map(char::len_utf8).sum();
        let piece = &rest[..length];
        let mut is_dropped = groups.last() == Some(&true);
        match piece {
            "]" => is_in_class = false,
            _ if is_in_class => {}
            "[" => is_in_class = true,
            "(" => {
                is_dropped |= ["(?=", "(?!", "(?<=", "(?<!"].iter().any(|opening| rest.starts_with(opening));
                groups.push(is_dropped);
            }
            ")" => _ = groups.pop(),
            r"\b" | r"\B" => is_dropped = true,
            _ => {}
        }
        if !is_dropped {
            kept += piece;
        }
        rest = &rest[length..];
    }
    kept
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_assertions_are_taken_out() {
        for (pattern, expected) in [
            (r"^(?![.]*$)[0-9]*[.]?[0-9]*$", r"^[0-9]*[.]?[0-9]*$"),
            (r"^(?=.*(a|\)))(b(?<!c))\bé[(?=\]]\(?=", r"^(b)é[(?=\]]\(?="),
            (r"(?<year>\d)\\b", r"(?<year>\d)\\b"),
        ] {
            assert_eq!(without_assertions(pattern), expected);
        }
    }
}
