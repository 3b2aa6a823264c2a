//! Replies in each family's own markup, read with that family's real template.

use std::{collections::BTreeSet, fs, path::PathBuf};

use serde_json::{Value, json};

use super::MarkupReader;
use crate::{
    shared::job::{Part, ReplyFormat, generic_call},
    worker::llama::Template,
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
    let call = Template::of_source(source).ok()?.write_call(parameters, arguments)?;
    Some((ReplyFormat { syntax: Some(call.asked.syntax), ..ReplyFormat::default() }, call.reply))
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

/// These are for speech, music and translation, and refuse any chat.
const NOT_FOR_CHATS: [&str; 2] = ["-tts", "translategemma"];

/// The templates that lack tools or calls, and those whose calls llama.cpp cannot read.
const GENERIC: &[&str] = &[
    "CohereForAI-c4ai-command-r-plus-tool_use",
    "HuggingFaceTB-SmolLM3-3B",
    "IFM-K2-Horizon",
    "LFM2-8B-A1B",
    "LFM2.5-Instruct",
    "LFM2.5-VL",
    "Qwen3-ASR",
    "deepseek-ai-DeepSeek-R1-Distill-Llama-8B",
    "deepseek-ai-DeepSeek-R1-Distill-Qwen-32B",
    "deepseek-ai-DeepSeek-V3.1",
    "fireworks-ai-llama-3-firefunction-v2",
    "google-gemma-2-2b-it",
    "ibm-granite-granite-3.3-2B-Instruct",
    "llama-cpp-rwkv-world",
    "microsoft-Phi-3.5-mini-instruct",
    "thinkingmachines-Inkling",
    "thinkingmachines-Inkling-2-Small",
];

/// A reply with one generic call, and the format that it is read in.
fn generic_reply(source: &str, arguments: &Value) -> (ReplyFormat, String) {
    let template = Template::of_source(source).unwrap();
    let rendered = template.render(&json!({"messages": [{"role": "user", "content": "?"}]})).unwrap();
    let end = rendered.thinking_ends.first();
    let is_open = |end: &&String| {
        rendered.generation_prompt.contains(&rendered.thinking_start)
            && !rendered.generation_prompt.contains(*end)
    };
    let reasoning = end.filter(is_open).map(|end| format!("Or {}?{end}", generic_call::write("stock", "{}")));
    let reply = reasoning.unwrap_or_default() + &generic_call::write("stock", &arguments.to_string());
    let syntax = end.map(|_| rendered.syntax.clone());
    (ReplyFormat { syntax, call_openers: vec![generic_call::OPENER.into()], ..ReplyFormat::default() }, reply)
}

#[test]
#[ignore = "needs llama.cpp's chat templates, which tests/run fetches"]
fn every_templates_call_reads_the_same_wherever_it_is_cut_and_leaks_no_markup() {
    let parameters =
        json!({"type": "object", "properties": {"sku": {"type": "string"}}, "required": ["sku"]});
    let arguments = json!({"sku": "A7"});
    let mut faults = Vec::new();
    let mut generic = BTreeSet::new();
    let mut checked = 0;
    for file in fs::read_dir(templates()).unwrap().map(|file| file.unwrap().path()) {
        let name = file.file_stem().unwrap().to_str().unwrap();
        if name == "README" || NOT_FOR_CHATS.iter().any(|kind| name.contains(kind)) {
            continue;
        }
        checked += 1;
        let source = fs::read_to_string(&file).unwrap();
        let (format, reply) = written_call(&source, &parameters, &arguments).unwrap_or_else(|| {
            generic.insert(name.to_owned());
            generic_reply(&source, &arguments)
        });
        let fault = reply.char_indices().map(|(at, _)| reply.split_at(at)).find_map(|(first, rest)| {
            let (_, content, calls) = read(&format, &[first, rest], true);
            let is_whole =
                matches!(&calls[..], [call] if call.parse::<Value>().is_ok_and(|call| call == arguments));
            let (_, cut, _) = read(&format, &[first], false);
            let is_clean = content.trim().is_empty() && cut.trim().is_empty();
            (!is_whole || !is_clean)
                .then(|| format!("{name}: {first:?} + {rest:?} gave {content:?}, {calls:?}, {cut:?}"))
        });
        faults.extend(fault);
    }
    assert!(faults.is_empty() && checked >= 75, "of {checked}: {faults:#?}");
    assert_eq!(Vec::from_iter(generic), GENERIC);
}

#[test]
fn generic_calls_follow_text_that_only_looks_like_one() {
    let format = ReplyFormat { call_openers: vec![generic_call::OPENER.into()], ..ReplyFormat::default() };
    let arguments = [r#"{"sku": "}\"</tool_call>", "in": {"a": []}}"#, "{}"];
    let [first, second] = arguments.map(|arguments| generic_call::write("stock", arguments));
    let text = "1 < 2, and `<tool_call>` opens one.";
    let reply = format!("{text}\n{first}\n{second}");
    for pieces in [vec![reply.as_str()], reply.split_inclusive(|_| true).collect()] {
        assert_eq!(
            read(&format, &pieces, true),
            (String::new(), text.into(), arguments.map(String::from).into())
        );
    }
    assert_eq!(read(&format, &["So <tool", "_call> "], true).1, "So <tool_call> ");
}
