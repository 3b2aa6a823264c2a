//! The syntax of a generic call, which serves wherever llama.cpp cannot read or enforce a model's own.
//!
//! It is that of Hermes, which many models know:
//!
//! ```text
//! <tool_call>
//! {"name": "weather", "arguments": {"city": "Cork"}}
//! </tool_call>
//! ```

pub(crate) const OPENER: &str = "<tool_call>";
pub(crate) const BEFORE_NAME: &str = "{\"name\": \"";
pub(crate) const AFTER_NAME: &str = "\", \"arguments\": ";
pub(crate) const CLOSING: &str = "</tool_call>";

/// `arguments` is JSON.
pub(crate) fn write(name: &str, arguments: &str) -> String {
    format!("{OPENER}\n{BEFORE_NAME}{name}{AFTER_NAME}{arguments}}}\n{CLOSING}")
}
