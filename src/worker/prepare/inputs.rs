//! Turns a chat into the JSON that llama.cpp renders, in a shape that the template can take.

use std::collections::HashMap;

use serde_json::{Value, json};

use crate::{
    shared::job::{Chat, Message, Role, Tool, ToolCall, generic_call},
    worker::schema,
};

/// All that the client wrote is in it as plain strings and keys, arguments too, so that it can be
/// masked. A template that `knows_calls` gets earlier calls as such, and any other as generic calls in the text.
pub(super) fn of(chat: &Chat, knows_calls: bool) -> Value {
    let message = |message: &Message| to_json(message, knows_calls);
    json!({
        "messages": Vec::from_iter(chat.messages.iter().map(message)),
        "tools": Vec::from_iter(chat.tools.iter().map(declaration)),
        "variables": parse(&chat.variables),
        "think": chat.think,
    })
}

fn parse(json: &str) -> Value {
    json.parse().unwrap_or_default()
}

/// A tool's parameters, in the order that grammars allow them in.
pub(super) fn parameters(tool: &Tool) -> Value {
    let mut parameters = parse(&tool.parameters);
    schema::put_required_first(&mut parameters);
    parameters
}

fn declaration(tool: &Tool) -> Value {
    let function =
        json!({"name": tool.name, "description": tool.description, "parameters": parameters(tool)});
    json!({"type": "function", "function": function})
}

/// Templates need an object, which a call that was cut off does not have.
fn arguments(call: &ToolCall) -> Value {
    match parse(&call.arguments) {
        object @ Value::Object(_) => object,
        _ if call.arguments.trim().is_empty() => json!({}),
        _ => json!({"arguments": call.arguments}),
    }
}

fn to_json(message: &Message, knows_calls: bool) -> Value {
    let function = |call: &ToolCall| json!({"name": call.name, "arguments": arguments(call)});
    let mut value = json!({"role": message.role, "content": message.content, "name": message.name});
    value["reasoning_content"] = json!(message.reasoning_content);
    if knows_calls {
        let call = |call: &ToolCall| json!({"id": call.id, "type": "function", "function": function(call)});
        value["tool_calls"] = json!(
            (!message.tool_calls.is_empty()).then(|| Vec::from_iter(message.tool_calls.iter().map(call)))
        );
        value["tool_call_id"] = json!(message.tool_call_id);
    } else if message.role == Role::Tool {
        value["role"] = json!(Role::User);
        value["content"] = json!(format!("<tool_response>\n{}\n</tool_response>", message.content));
    } else if !message.tool_calls.is_empty() {
        let calls = message
            .tool_calls
            .iter()
            .map(|call| format!("\n{}", generic_call::write(&call.name, &arguments(call).to_string())));
        value["content"] = json!(format!("{}{}", message.content, calls.collect::<String>()).trim_start());
    }
    // llama.cpp takes a null for a wrong type.
    value.as_object_mut().expect("it was made one").retain(|_, field| !field.is_null());
    value
}

/// The index and the text of each message that instructs the model.
pub(super) fn instructions(inputs: &Value) -> impl Iterator<Item = (usize, &str)> {
    let messages = inputs["messages"].as_array().into_iter().flatten().enumerate();
    let instructions =
        messages.filter(|(_, message)| message["role"] == "system" || message["role"] == "developer");
    instructions.filter_map(|(index, message)| Some((index, message["content"].as_str()?)))
}

/// They are applied one after another, until the template takes the messages whole.
pub(super) const SIMPLIFICATIONS: [fn(&mut Value); 3] =
    [simplify, give_every_reply_reasoning, instruct_as_user];

/// For templates that refuse a reply which has none.
fn give_every_reply_reasoning(inputs: &mut Value) {
    for message in inputs["messages"].as_array_mut().into_iter().flatten() {
        if message["role"] == "assistant" && message["reasoning_content"].as_str().is_none_or(str::is_empty) {
            message["reasoning_content"] = json!(" ");
        }
    }
}

/// For templates that drop even the first instruction, as Mistral's do after a tool's result.
fn instruct_as_user(inputs: &mut Value) {
    if let Some(first) = inputs["messages"].get_mut(0).filter(|first| first["role"] == "system") {
        first["role"] = json!(Role::User);
    }
    simplify(inputs);
}

/// For templates that allow instructions only at the start, or only alternating turns: a later
/// instruction becomes the user's, where it stands, and neighbouring turns of the user are joined.
/// Calls also get ids of nine digits, because Mistral's templates refuse most others.
fn simplify(inputs: &mut Value) {
    let mut simple: Vec<Value> = Vec::new();
    let mut ids = HashMap::new();
    let mut renumber = |id: &mut Value| {
        let count = ids.len();
        *id = json!(format!("{:09}", ids.entry(id.take()).or_insert(count)));
    };
    for mut message in inputs["messages"].as_array().cloned().unwrap_or_default() {
        for call in message.get_mut("tool_calls").and_then(Value::as_array_mut).into_iter().flatten() {
            renumber(&mut call["id"]);
        }
        if message["role"] == "tool" {
            renumber(&mut message["tool_call_id"]);
        }
        if message["role"] == "developer" || message["role"] == "system" {
            let is_late = simple.iter().any(|earlier| earlier["role"] != "system");
            message["role"] = json!(if is_late { Role::User } else { Role::System });
        }
        match simple.last_mut() {
            Some(last)
                if last["role"] == message["role"]
                    && (last["role"] == "user" || last["role"] == "system") =>
            {
                let [first, second] =
                    [&*last, &message].map(|message| message["content"].as_str().unwrap_or_default());
                last["content"] = json!(format!("{first}\n\n{second}"));
            }
            _ => simple.push(message),
        }
    }
    inputs["messages"] = simple.into();
}

/// Changes every string and every key.
pub(super) fn map_texts(value: &mut Value, change: &impl Fn(&str) -> String) {
    match value {
        Value::String(text) => *text = change(text),
        Value::Array(items) => {
            for item in items {
                map_texts(item, change);
            }
        }
        Value::Object(fields) => {
            for field in fields.values_mut() {
                map_texts(field, change);
            }
            *fields = std::mem::take(fields).into_iter().map(|(key, field)| (change(&key), field)).collect();
        }
        Value::Null | Value::Bool(_) | Value::Number(_) => {}
    }
}
