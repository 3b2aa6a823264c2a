//! Which texts a grammar allows, and which grammars are refused.

use proptest::prelude::*;

use super::guide_of_gbnf;
use crate::worker::schema::matcher::allows;

const ARITHMETIC: &str = r#"root ::= e
e ::= t "+" e | t "-" e | t
t ::= f "*" t | f "/" t | f
f ::= "(" e ")" | [0-9]+"#;

/// The grammar as it is, and behind a recursive rule, which takes the other way into Lark.
fn both_ways(body: &str) -> [String; 2] {
    [format!("root ::= {body}"), format!("root ::= inner | \"§\" root\ninner ::= {body}")]
}

fn verdict(grammar: &str, text: &str) -> bool {
    allows(&guide_of_gbnf(grammar, &|_| None).unwrap(), text)
}

#[test]
fn an_ambiguous_grammar_follows_deep_parentheses() {
    let deep = format!("{}1+2{}", "(".repeat(60), ")*3".repeat(60));
    assert_eq!([&deep, &deep[1..]].map(|text| verdict(ARITHMETIC, text)), [true, false]);
}

#[test]
fn the_notation_means_what_it_does_to_llama_cpp() {
    for (body, allowed, forbidden) in [
        (r#""a"+ "ab""#, "aaab", "ab"),
        (r#"[a-z]* "end" [a-z]"#, "bendendx", "end"),
        (r#""\x7f\"\\/é\u00e9\U0001F642\n""#, "\x7f\"\\/éé🙂\n", ""),
        (r#"[^"\\\x00-\x1F] [+-] [\]\-/]"#, "é-/", "\n-/"),
        (r"[\u0020-\uD800\uDFFF-\U00110000]", "🙂", "\t"),
        (". .", "\n🙂", "a"),
        (r#""ab"{2} "c"{0} "d"{1,} "e"{ 0, 2 }"#, "ababdde", "ababdeee"),
        (r#""a"{2}{2}"#, "aaaa", "aa"),
        ("(\n  \"a\" # one\r\n  | \n) \"b\" |\n \"c\" # two\r\n", "b", "a"),
        (r#""a"? | """#, "", "aa"),
    ] {
        for grammar in both_ways(body) {
            assert_eq!([allowed, forbidden].map(|text| verdict(&grammar, text)), [true, false], "{grammar}");
        }
    }
}

#[test]
fn a_rule_may_begin_with_itself_and_have_thousands_of_alternatives() {
    assert!(verdict(r#"root ::= root "a" | "b""#, "baa"));
    let words = Vec::from_iter((0..20_000).map(|number| format!("\"w{number}\""))).join(" | ");
    assert!(both_ways(&words).iter().all(|grammar| verdict(grammar, "w19999")));
}

#[test]
fn a_bad_grammar_is_refused_with_its_cause() {
    let chain = |length| String::from_iter((0..length).map(|rule| format!("r{rule} ::= r{}\n", rule + 1)));
    let chained = |length| format!("root ::= r0\n{}r{length} ::= \"a\" r0?", chain(length));
    assert!(verdict(&chained(990), "aa"));
    for (grammar, cause) in [
        (format!("root ::= {}\"a\"{}", "(".repeat(30_000), ")".repeat(30_000)), "nest over 200 deep"),
        (chained(1000), "over 1000 deep"),
        (chained(30_000), "over 20000 rules"),
        ("start ::= \"a\"".into(), "`root` is not defined"),
        ("root ::= a\n\na ::= \"a".into(), "ends too soon, in line 3"),
        ("root ::= \"a\"{3,2}".into(), "above its most"),
        ("root ::= <think>".into(), "`<think>` is not one token"),
        ("root ::= root \"a\"".into(), "allows no text"),
    ] {
        let error = guide_of_gbnf(&grammar, &|_| None).unwrap_err().to_string();
        assert!(error.contains(cause), "{error}");
    }
}

/// An expression in GBNF, and as a regular expression.
fn any_expression() -> impl Strategy<Value = (String, String)> {
    let text = "[ab]{0,2}".prop_map(|text| (format!("\"{text}\""), format!("(?:{text})")));
    let class = "\\[\\^?[ab]\\]|\\.".prop_map(|class| (class.clone(), class));
    prop_oneof![text, class].prop_recursive(4, 16, 2, |inner| {
        let joined = (inner.clone(), inner.clone(), "\\|?")
            .prop_map(|((a, x), (b, y), bar)| (format!("({a} {bar} {b})"), format!("(?:{x}{bar}{y})")));
        let repeated = (inner, "[*+?]|\\{[0-2](,[23]?)?\\}")
            .prop_map(|((gbnf, regex), times)| (format!("{gbnf}{times}"), format!("(?:{regex}){times}")));
        prop_oneof![joined, repeated]
    })
}

proptest! {
    #[test]
    fn a_grammar_allows_what_the_same_regular_expression_does(
        (body, regex) in any_expression(),
        texts in prop::collection::vec("[ab]{0,5}", 8),
    ) {
        let regex = regex::Regex::new(&format!("^(?:{regex})$"))?;
        for grammar in both_ways(&body) {
            let guide = guide_of_gbnf(&grammar, &|_| None).unwrap();
            for text in &texts {
                prop_assert_eq!(allows(&guide, text), regex.is_match(text), "{} on `{}`", grammar, text);
            }
        }
    }
}
