//! Replies in each family's own markup, read with that family's real template.

use std::{fs, path::PathBuf};

use serde_json::{Value, json};

use super::MarkupReader;
use crate::{
    shared::job::{Part, ReplyFormat},
    worker::llama::{Parser, Template},
};

const QWEN3: &str = "Qwen-Qwen3-0.6B";
const LLAMA: &str = "meta-llama-Llama-3.2-3B-Instruct";

/// A template, a reply, its reasoning and content, and the SKUs that it looks up.
const REPLIES: &[(&str, &str, &str, &str, &[&str])] = &[
    (
        QWEN3,
        "<think>\nTwo é.\n</think>\n\nOn it.\n<tool_call>\n{\"name\": \"stock\", \"arguments\": {\"sku\": \"A7\"}}\n</tool_call>\n\
         <tool_call>\n{\"name\": \"stock\", \"arguments\": {\"sku\": \"B\\\"9\"}}\n</tool_call>",
        "Two é.",
        "On it.",
        &["A7", "B\"9"],
    ),
    (
        "Qwen3.5-4B",
        "Two é.\n</think>\n\nOn it.\n\n<tool_call>\n<function=stock>\n<parameter=sku>\nA7\n</parameter>\n</function>\n</tool_call>\n\
         <tool_call>\n<function=stock>\n<parameter=sku>\nB\"9\n</parameter>\n</function>\n</tool_call>",
        "Two é.",
        "On it.",
        &["A7", "B\"9"],
    ),
    (LLAMA, "{\"name\": \"stock\", \"parameters\": {\"sku\": \"A7\"}}", "", "", &["A7"]),
    (
        "google-gemma-4-31B-it",
        "<|channel>thought\nTwo é.<channel|><|tool_call>call:stock{sku:<|\"|>A7<|\"|>}<tool_call|>\
         <|tool_call>call:stock{sku:<|\"|>B\"9<|\"|>}<tool_call|>",
        "Two é.",
        "",
        &["A7", "B\"9"],
    ),
    (
        "openai-gpt-oss-120b",
        "<|channel|>analysis<|message|>One é.<|end|><|start|>assistant<|channel|>commentary to=functions.stock \
         <|constrain|>json<|message|>{\"sku\": \"A7\"}",
        "One é.",
        "",
        &["A7"],
    ),
    (
        "openai-gpt-oss-120b",
        "<|channel|>analysis<|message|>None.<|end|><|start|>assistant<|channel|>final<|message|>Hello!",
        "None.",
        "Hello!",
        &[],
    ),
];

fn templates() -> PathBuf {
    let cache =
        std::env::var_os("SNAPSERVE_TEST_CACHE").expect("tests/run sets it, and fetches the templates");
    PathBuf::from(cache).join("templates")
}

fn format(template: &str) -> ReplyFormat {
    let source = fs::read_to_string(templates().join(format!("{template}.jinja"))).unwrap();
    let parameters =
        json!({"type": "object", "properties": {"sku": {"type": "string"}}, "required": ["sku"]});
    let tools = json!([{"type": "function", "function": {"name": "stock", "parameters": parameters}}]);
    let inputs = json!({"messages": [{"role": "user", "content": "?"}], "tools": tools, "choice": "auto", "parallel": true});
    ReplyFormat {
        syntax: Some(Template::of_source(&source).unwrap().render(&inputs).unwrap().syntax),
        ..ReplyFormat::default()
    }
}

/// The reasoning, the content and each call's arguments, from a reply that comes in these pieces.
fn read(format: &ReplyFormat, pieces: &[&str], has_ended: bool) -> (String, String, Vec<String>) {
    let mut reader = MarkupReader::new(format).unwrap().unwrap();
    let mut reasoning = String::new();
    let mut content = String::new();
    let mut calls = Vec::<String>::new();
    for (index, piece) in pieces.iter().enumerate() {
        reader.push(piece);
        for part in reader.read(has_ended && index + 1 == pieces.len()) {
            match part {
                Part::Reasoning(text) => reasoning += &text,
                Part::Content(text) => content += &text,
                Part::Call(name) => {
                    assert_eq!(name, "stock");
                    calls.push(String::new());
                }
                Part::Arguments(index, text) => calls[index] += &text,
            }
        }
    }
    (reasoning, content, calls)
}

#[test]
#[ignore = "needs llama.cpp's chat templates, which tests/run fetches"]
fn a_reply_reads_the_same_whole_and_a_character_at_a_time() {
    for &(template, reply, reasoning, content, skus) in REPLIES {
        let format = format(template);
        for pieces in [vec![reply], reply.split_inclusive(|_| true).collect()] {
            let read = read(&format, &pieces, true);
            assert_eq!((read.0.trim(), read.1.trim()), (reasoning, content), "{template}");
            let arguments: Vec<Value> = read.2.iter().map(|json| json.parse().expect(json)).collect();
            assert_eq!(arguments, Vec::from_iter(skus.iter().map(|sku| json!({"sku": sku}))), "{template}");
        }
    }
}

#[test]
#[ignore = "needs llama.cpp's chat templates, which tests/run fetches"]
fn a_reply_that_is_cut_anywhere_leaks_no_markup() {
    for &(template, reply, reasoning, content, _) in REPLIES {
        let format = format(template);
        for (end, _) in reply.char_indices() {
            let read = read(&format, &[&reply[..end]], false);
            let is_clean = reasoning.starts_with(read.0.trim()) && content.starts_with(read.1.trim());
            assert!(
                is_clean && !read.2.concat().contains('<'),
                "{template}: {:?} gave {read:?}",
                &reply[..end]
            );
        }
    }
}

#[test]
#[ignore = "needs llama.cpp's chat templates, which tests/run fetches"]
fn arguments_come_before_the_call_is_complete() {
    let (template, reply, ..) = REPLIES[0];
    let calls = read(&format(template), &[&reply[..reply.find("7\"}").unwrap()]], false).2;
    assert!(calls[0].ends_with("\"A"), "{calls:?}");
}

#[test]
#[ignore = "needs llama.cpp's chat templates, which tests/run fetches"]
fn text_that_only_looks_like_markup_is_not_lost() {
    for (template, reply) in [(LLAMA, "A set is written {1, 2}, like so."), (QWEN3, "So 1 <")] {
        let pieces: Vec<_> = reply.split_inclusive(|_| true).collect();
        assert_eq!(read(&format(template), &pieces, true).1, reply);
    }
}

/// A call with these arguments as a template writes it, up to where its parser has all of them.
fn written_call(source: &str, parameters: &Value, arguments: &Value) -> Option<(ReplyFormat, String)> {
    let template = Template::of_source(source).ok()?;
    let tools = json!([{"type": "function", "function": {"name": "stock", "description": "", "parameters": parameters}}]);
    let render =
        |messages| template.render(&json!({"messages": messages, "tools": tools, "choice": "auto"})).ok();
    let question = json!({"role": "user", "content": "?"});
    let call =
        json!({"id": "abcdefghi", "type": "function", "function": {"name": "stock", "arguments": arguments}});
    let result = json!({"role": "tool", "tool_call_id": "abcdefghi", "name": "stock", "content": "!"});
    let asked = render(json!([question]))?;
    let answered =
        render(json!([question, {"role": "assistant", "content": "", "tool_calls": [call]}, result]))?;
    let shared =
        asked.prompt.bytes().zip(answered.prompt.bytes()).take_while(|(one, other)| one == other).count();
    let rest = answered.prompt.get(shared..)?;

    // Where the prompt opens the reasoning, a reply must close it.
    let closed = asked.thinking_ends.first().map(|end| format!("{end}{rest}"));
    let parser = Parser::new(&asked.syntax).unwrap();
    let is_whole = |text: &&str| {
        let calls = parser.parse(text, false).map(|parsed| parsed.calls).unwrap_or_default();
        calls
            .first()
            .is_some_and(|(_, written)| written.parse::<Value>().is_ok_and(|written| written == *arguments))
    };
    let reply = [rest]
        .into_iter()
        .chain(closed.as_deref())
        .find_map(|text| text.char_indices().map(|(end, _)| &text[..end]).find(is_whole).map(String::from))?;
    Some((ReplyFormat { syntax: Some(asked.syntax), ..ReplyFormat::default() }, reply))
}

#[test]
#[ignore = "needs llama.cpp's chat templates, which tests/run fetches"]
fn every_template_streams_all_of_a_calls_arguments() {
    let arguments = json!({
        "text": "a \"b\" {c}\n\\ é </p", "count": 120, "either": 35, "flag": false, "none": null,
        "list": [1.5, "x}", {"k": "it's"}], "inner": {"a": {"b": "True"}, "c": []}, "last": "z",
    });
    let types = json!({
        "text": "string", "count": "integer", "either": ["integer", "string"], "flag": "boolean",
        "none": ["string", "null"], "list": "array", "inner": "object", "last": "string",
    });
    let mut checked = 0;
    let mut lossy = Vec::new();
    for file in fs::read_dir(templates()).unwrap().map(|file| file.unwrap().path()) {
        let source = fs::read_to_string(&file).unwrap();
        // Some parsers take a parameter that may be a string for one, so those are tried apart.
        for names in [&["text", "count", "flag", "list", "inner", "last"][..], &["either", "none", "last"]] {
            let pick =
                |of: &dyn Fn(&str) -> Value| Value::from_iter(names.iter().map(|name| (*name, of(name))));
            let properties = pick(&|name| json!({"type": types[name]}));
            let parameters = json!({"type": "object", "properties": properties, "required": names});
            let arguments = pick(&|name| arguments[name].clone());
            let Some((format, reply)) = written_call(&source, &parameters, &arguments) else { continue };
            let streamed = read(&format, &Vec::from_iter(reply.split_inclusive(|_| true)), true).2;
            if !matches!(&streamed[..], [call] if call.parse::<Value>().is_ok_and(|call| call == arguments)) {
                lossy.push(format!("{}: {streamed:?}", file.display()));
            }
            checked += 1;
        }
    }
    assert!(lossy.is_empty() && checked >= 70, "of {checked}: {lossy:#?}");
}
