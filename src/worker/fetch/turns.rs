//! Makes a chat template for a bundle that has none, from the marks that its model puts around a turn.

use serde::Deserialize;
use serde_json::Value;

use crate::shared::{
    store::{Bundle, bundle::TOKENIZER},
    text_file,
};

/// The fields are those of `chat_template` in a bundle's `metadata.json`.
#[derive(Clone, Copy, Default, Deserialize)]
#[serde(default)]
struct Marks<'a> {
    global_prefix: &'a str,
    system_prefix: &'a str,
    system_suffix: &'a str,
    user_prefix: &'a str,
    user_suffix: &'a str,
    assistant_prefix: &'a str,
    assistant_suffix: &'a str,
    /// Whether instructions are no turn of their own, and begin the user's next one.
    #[serde(skip)]
    has_system_in_user: bool,
}

/// Each array is a role's prefix and suffix.
const fn marks(
    system: [&'static str; 2],
    user: [&'static str; 2],
    assistant: [&'static str; 2],
) -> Marks<'static> {
    Marks {
        global_prefix: "",
        system_prefix: system[0],
        system_suffix: system[1],
        user_prefix: user[0],
        user_suffix: user[1],
        assistant_prefix: assistant[0],
        assistant_suffix: assistant[1],
        has_system_in_user: false,
    }
}

const fn system_in_user(marks: Marks<'static>) -> Marks<'static> {
    Marks { has_system_in_user: true, ..marks }
}

/// The families whose bundles come without a template, each with a mark that no later one in the list has.
const FAMILIES: [(&str, Marks); 9] = [
    // Qwen
    (
        "<|im_start|>",
        marks(
            ["<|im_start|>system\n", "<|im_end|>\n"],
            ["<|im_start|>user\n", "<|im_end|>\n"],
            ["<|im_start|>assistant\n", "<|im_end|>\n"],
        ),
    ),
    // Llama 3
    (
        "<|start_header_id|>",
        marks(
            ["<|start_header_id|>system<|end_header_id|>\n\n", "<|eot_id|>"],
            ["<|start_header_id|>user<|end_header_id|>\n\n", "<|eot_id|>"],
            ["<|start_header_id|>assistant<|end_header_id|>\n\n", "<|eot_id|>"],
        ),
    ),
    // Phi 3
    (
        "<|end|>",
        marks(["<|system|>\n", "<|end|>\n"], ["<|user|>\n", "<|end|>\n"], ["<|assistant|>\n", "<|end|>\n"]),
    ),
    // Falcon 3
    (
        "<|assistant|>",
        marks(["<|system|>\n", "\n"], ["<|user|>\n", "\n"], ["<|assistant|>\n", "<|endoftext|>\n"]),
    ),
    // Gemma 4
    (
        "<|turn>",
        marks(
            ["<|turn>system\n", "<turn|>\n"],
            ["<|turn>user\n", "<turn|>\n"],
            ["<|turn>model\n", "<turn|>\n"],
        ),
    ),
    // Gemma 2 and 3
    (
        "<start_of_turn>",
        system_in_user(marks(
            ["", "\n\n"],
            ["<start_of_turn>user\n", "<end_of_turn>\n"],
            ["<start_of_turn>model\n", "<end_of_turn>\n"],
        )),
    ),
    // Llama 2
    (
        "<<SYS>>",
        system_in_user(marks(["<<SYS>>\n", "\n<</SYS>>\n\n"], ["[INST] ", " [/INST]"], ["", " </s><s>"])),
    ),
    // Mistral
    ("[INST]", system_in_user(marks(["", "\n\n"], ["[INST] ", "[/INST]"], ["", "</s>"]))),
    // Baichuan 2
    ("<reserved_106>", marks(["", ""], ["<reserved_106>", ""], ["<reserved_107>", ""])),
];

/// The marks are those in the metadata, or else of the family that the sample prompt or the added tokens show.
pub(super) fn template(bundle: &Bundle) -> Option<String> {
    let stated = Marks::deserialize(&bundle.metadata["genie"]["chat_template"]).ok();
    let read = |name| text_file::read(&bundle.dir.join(name)).ok();
    let family_in =
        |text: String| FAMILIES.into_iter().find(|(mark, _)| text.contains(mark)).map(|(_, marks)| marks);
    let added_tokens = || Some(read(TOKENIZER)?.parse::<Value>().ok()?["added_tokens"].to_string());
    let marks = stated
        .filter(|marks| !marks.user_prefix.is_empty())
        .or_else(|| read("sample_prompt.txt").and_then(family_in))
        .or_else(|| added_tokens().and_then(family_in))?;
    Some(jinja(&marks))
}

fn jinja(marks: &Marks) -> String {
    let literals = [
        ("global_prefix", marks.global_prefix),
        ("system_prefix", marks.system_prefix),
        ("system_suffix", marks.system_suffix),
        ("user_prefix", marks.user_prefix),
        ("user_suffix", marks.user_suffix),
        ("assistant_prefix", marks.assistant_prefix),
        ("assistant_suffix", marks.assistant_suffix),
    ];
    let variables =
        literals.map(|(name, text)| format!("{{%- set {name} = {} -%}}\n", Value::from(text))).concat();
    format!(
        "{variables}{{%- set has_system_in_user = {} -%}}\n{}",
        marks.has_system_in_user,
        include_str!("turns.jinja")
    )
}
