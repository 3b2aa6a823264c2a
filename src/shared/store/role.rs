//! Tells a model from the other GGUF files that are published beside it.

use std::path::Path;

use super::header::Header;

/// Words that mark a draft head in a file's name, and architectures that only heads have.
const HEADS: [&str; 3] = ["EAGLE3", "DFLASH", "DSPARK"];

#[derive(Debug, Clone, Copy, PartialEq)]
pub(crate) enum Role {
    Model,
    /// It drafts tokens for a model, and cannot run alone.
    Head,
    /// Its name has `MTP`, as do both a head and a whole model with a head built in.
    ModelOrHead,
    Projector,
    /// An importance matrix, an adapter, a file that macOS adds, or no GGUF file at all.
    Other,
}

impl Role {
    /// `quant` is the quantisation that the name gives.
    pub(crate) fn by_name(path: &str, quant: Option<&str>) -> Self {
        let path = path.to_uppercase();
        let Some(path) = path.strip_suffix(".GGUF") else { return Self::Other };
        let mut components = path.rsplit(['/', '\\', ':']);
        let name = components.next().unwrap_or_default();
        let folder = components.next().unwrap_or_default();
        let has_word = |word: &str| name.split(|c: char| !c.is_ascii_alphanumeric()).any(|own| own == word);
        // A model may be named for the matrix that it was quantised with, but floats need none.
        let is_quantised = quant.is_some_and(|quant| quant.contains('Q'));
        if name.starts_with("._") || name.contains("IMATRIX") && !is_quantised {
            Self::Other
        } else if name.contains("MMPROJ") {
            Self::Projector
        } else if HEADS.iter().any(|head| has_word(head) || folder == *head)
            || folder == "MTP"
            || name.starts_with("MTP-")
        {
            Self::Head
        } else if has_word("MTP") {
            Self::ModelOrHead
        } else {
            Self::Model
        }
    }

    /// `None` if the file's header cannot be read.
    pub(crate) fn by_content(path: &Path) -> Option<Self> {
        Header::read(path).ok().map(|header| Self::of_header(&header))
    }

    pub(super) fn of_header(header: &Header) -> Self {
        let Header { values, tensors } = header;
        let architecture = header.architecture();
        let is_split = values["split.count"].as_u64().is_some_and(|count| count > 1);
        let has_only_a_head = header.setting("nextn_predict_layers").as_u64() > Some(0)
            && !is_split
            && !tensors.iter().any(|name| name.starts_with("blk.0."));
        match values["general.type"].as_str() {
            Some("imatrix" | "adapter") => Self::Other,
            _ if architecture == "clip" => Self::Projector,
            _ if HEADS.iter().any(|head| head.eq_ignore_ascii_case(architecture)) => Self::Head,
            _ if architecture.ends_with("-assistant") || has_only_a_head => Self::Head,
            _ => Self::Model,
        }
    }
}

/// Whether a file is a draft head, by its content.
pub(crate) fn is_draft_head(path: &Path) -> bool {
    Role::by_content(path) == Some(Role::Head)
}
