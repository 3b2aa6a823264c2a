//! What users type to name a model.

use std::{
    fmt,
    path::{Path, PathBuf},
};

use super::{StoreError, error::At, variant};

/// The organisation that stands for AI Hub, as in GenieX.
pub(crate) const AI_HUB: &str = "qualcomm";
const HOSTS: [&str; 3] = ["huggingface.co/", "www.huggingface.co/", "hf.co/"];

#[derive(Debug, Clone, PartialEq)]
pub(crate) enum Source {
    Hub(HubModel),
    /// An absolute path. The quantisation chooses among a folder's files, or what it is imported to.
    Path {
        path: PathBuf,
        quant: Option<String>,
    },
}

impl Source {
    /// Text that names something on disk is a path, even if it could be a hub id.
    pub(crate) fn parse(text: &str) -> Result<Self, StoreError> {
        let (stem, quant) = match text.rsplit_once(':') {
            Some((stem, quant)) if !Path::new(text).exists() && is_quant(quant) => {
                (stem, Some(quant.to_uppercase()))
            }
            _ => (text, None),
        };
        let path = Path::new(stem);
        let is_file = path.extension().is_some_and(|extension| {
            ["gguf", "zip"].iter().any(|known| extension.eq_ignore_ascii_case(known))
        });
        let meant_as_path = path.is_absolute() || stem.starts_with(['.', '~']) || is_file;
        if path.exists() || (meant_as_path && url_path(text).is_none()) {
            path.metadata().at(path)?;
            // A file's links are not followed: the parts of a split model are found by its name.
            let absolute = if path.is_dir() { dunce::canonicalize(path) } else { std::path::absolute(path) };
            return Ok(Self::Path { path: absolute.at(path)?, quant });
        }
        HubModel::parse(text).map(Self::Hub)
    }

    /// The id under which a server lists the model that was named as `typed`.
    pub(crate) fn served_name(&self, typed: &str) -> String {
        let lossy = |name: Option<&std::ffi::OsStr>| name.unwrap_or_default().to_string_lossy().into_owned();
        match self {
            Self::Hub(model) if url_path(typed).is_some() => model.to_string(),
            Self::Hub(_) => typed.into(),
            Self::Path { path, quant: Some(quant) } if path.is_dir() => {
                format!("{}:{quant}", lossy(path.file_name()))
            }
            Self::Path { path, .. } => lossy(if path.is_dir() { path.file_name() } else { path.file_stem() }),
        }
    }
}

/// A Hugging Face repository, or a model on AI Hub. Its names are safe to use as path components.
#[derive(Debug, Clone, PartialEq)]
pub(crate) struct HubModel {
    /// `org/repo`, in the letter case typed.
    pub repository: String,
    /// The quantisation, in upper case.
    pub quant: Option<String>,
    /// The GGUF file that a URL pointed at.
    pub file: Option<String>,
}

impl HubModel {
    /// Takes `org/repo[:QUANT]`, or the URL of a repository or of one of its GGUF files.
    pub(crate) fn parse(text: &str) -> Result<Self, StoreError> {
        let bad = |cause| StoreError::BadName { text: text.into(), cause };
        let url = url_path(text.trim());
        let (path, query) =
            url.map_or((text.trim(), ""), |url| url.split_once(['?', '#']).unwrap_or((url, "")));
        let (path, quant) = path.rsplit_once(':').map_or((path, None), |(path, quant)| (path, Some(quant)));
        let parts: Vec<&str> = path.trim_end_matches('/').splitn(5, '/').collect();
        let (org, repo, file) = match parts[..] {
            [org, repo] => (org, repo, None),
            [org, repo, "tree" | "blob" | "resolve", "main", ref file @ ..] if url.is_some() => {
                (org, repo, file.first().copied())
            }
            [_, _, "tree" | "blob" | "resolve", ..] if url.is_some() => {
                return Err(bad("only the main branch can be pulled"));
            }
            _ => return Err(bad("expected org/repo[:QUANT], a Hugging Face URL, a .gguf file or a folder")),
        };
        if !is_name(org) || !is_name(repo) || !quant.is_none_or(is_quant) {
            return Err(bad("a name may hold only letters, digits, `-`, `_` and `.`"));
        }
        let file = file.or_else(|| query.split('&').find_map(|pair| pair.strip_prefix("show_file_info=")));
        let file = file.map(|file| percent_encoding::percent_decode_str(file).decode_utf8_lossy());
        let quant = quant.map(str::to_uppercase).or_else(|| variant::quant_of(file.as_deref()?));
        let file =
            file.filter(|file| variant::quant_of(file).is_some()).map(|file| variant::parts(&file).remove(0));
        let org = if org.eq_ignore_ascii_case("ai-hub-models") { AI_HUB } else { org };
        Ok(Self { repository: format!("{org}/{repo}"), quant, file })
    }

    pub(crate) fn ai_hub_name(&self) -> Option<&str> {
        self.repository
            .split_once('/')
            .filter(|(org, _)| org.eq_ignore_ascii_case(AI_HUB))
            .map(|(_, name)| name)
    }

    /// Whether a request for `self` can be served by `other`.
    pub(crate) fn covers(&self, other: &Self) -> bool {
        self.repository.eq_ignore_ascii_case(&other.repository)
            && self.quant.as_ref().is_none_or(|wanted| {
                other.quant.as_ref().is_some_and(|quant| variant::answers_to(quant, wanted))
            })
    }
}

impl fmt::Display for HubModel {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.repository)?;
        if let Some(quant) = &self.quant {
            write!(f, ":{quant}")?;
        }
        Ok(())
    }
}

/// What follows the host, in a Hugging Face URL.
fn url_path(text: &str) -> Option<&str> {
    fn strip<'a>(text: &'a str, prefix: &str) -> Option<&'a str> {
        text.split_at_checked(prefix.len())
            .filter(|(start, _)| start.eq_ignore_ascii_case(prefix))
            .map(|split| split.1)
    }
    let text = strip(text, "https://").or_else(|| strip(text, "http://")).unwrap_or(text);
    HOSTS.iter().find_map(|host| strip(text, host))
}

pub(crate) fn is_name_char(c: char) -> bool {
    c.is_ascii_alphanumeric() || "-_.".contains(c)
}

fn is_name(text: &str) -> bool {
    !text.is_empty() && !text.starts_with('.') && text.chars().all(is_name_char)
}

fn is_quant(text: &str) -> bool {
    is_name(text) && !text.contains('.')
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    #[test]
    fn ids_and_pasted_urls_name_a_repository_and_a_quantisation() {
        for (text, id, file) in [
            ("Org/Re.po", "Org/Re.po", None),
            ("org/repo:q4_k_m", "org/repo:Q4_K_M", None),
            ("HF.co/org/repo:Q8_0", "org/repo:Q8_0", None),
            ("https://huggingface.co/org/repo/", "org/repo", None),
            ("https://huggingface.co/org/repo/tree/main#files", "org/repo", None),
            ("https://huggingface.co/org/repo/blob/main/config.json", "org/repo", None),
            (
                "https://huggingface.co/org/repo?show_file_info=m-Q6_K.gguf",
                "org/repo:Q6_K",
                Some("m-Q6_K.gguf"),
            ),
            (
                "https://huggingface.co/org/repo/resolve/main/a%20b/m.q8_0-00002-of-00003.gguf?download=true",
                "org/repo:Q8_0",
                Some("a b/m.q8_0-00001-of-00003.gguf"),
            ),
        ] {
            let Ok(Source::Hub(model)) = Source::parse(text) else { panic!("{text} is not a hub model") };
            assert_eq!((model.to_string().as_str(), model.file.as_deref()), (id, file));
        }
    }

    #[test]
    fn no_id_can_lead_out_of_the_store() {
        for text in
            ["repo", "../repo", "org/..", "/etc/passwd", "a/b/c", "org/repo:..", "org/repo:", "a\\b/c", ""]
        {
            assert!(matches!(HubModel::parse(text), Err(StoreError::BadName { .. })), "{text}");
        }
    }

    #[test]
    fn a_url_on_another_branch_is_refused_and_not_read_as_main() {
        let error = HubModel::parse("https://huggingface.co/org/repo/tree/v2").unwrap_err();
        assert!(error.to_string().contains("main branch"));
    }

    #[test]
    fn a_missing_file_is_reported_as_a_file() {
        assert!(matches!(Source::parse("models/missing.GGUF"), Err(StoreError::File { .. })));
    }

    proptest! {
        #[test]
        fn an_id_that_parses_is_safe_as_a_path_and_reads_back(
            text in r"(https://hf\.co/|HF\.CO/)?([a-cQ._-]{1,3}|\.\.|\\|é|%2F|)(/([a-c._-]{1,3}|\.\.|blob/main|)){0,3}(:[a-zQ0-9_./]{0,4}|/m-Q4_0\.gguf|\?\PC{0,3})?",
        ) {
            if let Ok(model) = HubModel::parse(&text) {
                let path = Path::new(&model.repository).join(model.quant.as_deref().unwrap_or("Q"));
                let plain = path.components().filter(|part| matches!(part, std::path::Component::Normal(_)));
                prop_assert_eq!((plain.count(), path.components().count()), (3, 3));
                prop_assert_eq!(HubModel::parse(&model.to_string())?, HubModel { file: None, ..model });
            }
        }
    }
}
