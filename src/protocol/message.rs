//! A chat message, reduced to what a template renders.

use serde::{Deserialize, Serialize};

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub(crate) enum Role {
    System,
    Developer,
    User,
    Assistant,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub(crate) struct Message {
    pub role: Role,
    pub content: String,
    pub name: Option<String>,
    pub reasoning_content: Option<String>,
}

impl Message {
    /// Every text that the client wrote.
    pub(crate) fn texts_mut(&mut self) -> impl Iterator<Item = &mut String> {
        [Some(&mut self.content), self.name.as_mut(), self.reasoning_content.as_mut()].into_iter().flatten()
    }
}
