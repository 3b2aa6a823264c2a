//! Writes tables in Markdown.

pub(super) fn row(cells: impl IntoIterator<Item = String>) -> String {
    format!("| {} |", Vec::from_iter(cells).join(" | "))
}

/// Keeps a text within its cell, and from becoming a tag or a link.
pub(super) fn escape(text: &str) -> String {
    let text = text.replace('\\', "\\\\").replace('|', "\\|").replace('[', "\\[");
    text.replace('<', "&lt;").replace(char::is_control, " ")
}
