//! What users type to name a model.

use std::{
    fmt,
    path::{Path, PathBuf},
};

use percent_encoding::{NON_ALPHANUMERIC, percent_decode_str, utf8_percent_encode};

use super::{StoreError, error::At, variant};

/// The organisation that stands for AI Hub, as in GenieX.
pub(crate) const AI_HUB: &str = "qualcomm";
/// Its other spellings in GenieX.
const AI_HUB_ALIASES: [&str; 3] = ["ai-hub-models", "qai-hub-models", "aihub"];
/// The names of repositories on these two hubs begin with the hub's host.
const DOCKER: &str = "docker.io";
const MODELSCOPE: &str = "modelscope.cn";
const HUGGING_FACE: &str = "huggingface.co";
/// How a URL or a name may begin, and the hub that it is then on.
const HOSTS: [(&str, &str); 11] = [
    ("huggingface.co/", HUGGING_FACE),
    ("www.huggingface.co/", HUGGING_FACE),
    ("hf.co/", HUGGING_FACE),
    ("docker.io/", DOCKER),
    ("index.docker.io/", DOCKER),
    ("registry-1.docker.io/", DOCKER),
    ("hub.docker.com/r/", DOCKER),
    ("modelscope.cn/models/", MODELSCOPE),
    ("www.modelscope.cn/models/", MODELSCOPE),
    ("modelscope.cn/", MODELSCOPE),
    ("www.modelscope.cn/", MODELSCOPE),
];

/// Where a model is pulled from, with its name there.
#[derive(Debug, Clone, Copy, PartialEq)]
pub(crate) enum Origin<'a> {
    HuggingFace,
    AiHub(&'a str),
    Docker(&'a str),
    ModelScope(&'a str),
}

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

/// A model on one of the hubs. Its names are safe to use as path components.
#[derive(Debug, Clone, PartialEq)]
pub(crate) struct HubModel {
    /// `org/repo`, in the letter case typed. On Docker Hub and ModelScope the host comes first.
    pub repository: String,
    /// The quantisation, in upper case; or on Docker Hub the tag, as it was typed.
    pub quant: Option<String>,
    /// The GGUF file that a URL pointed at.
    pub file: Option<String>,
}

impl HubModel {
    /// Takes `[host/]org/repo[:QUANT]`, a name on AI Hub, or the URL of a repository or of one of its GGUF files.
    pub(crate) fn parse(text: &str) -> Result<Self, StoreError> {
        let bad = |cause| StoreError::BadName { text: text.into(), cause };
        let (host, url) = url_path(text.trim()).unzip();
        let (path, query) =
            url.map_or((text.trim(), ""), |url| url.split_once(['?', '#']).unwrap_or((url, "")));
        let (path, quant) = path.rsplit_once(':').map_or((path, None), |(path, quant)| (path, Some(quant)));
        let parts: Vec<&str> = path.trim_end_matches('/').splitn(5, '/').collect();
        let (org, repo, file) = match parts[..] {
            [name] if url.is_none() => (AI_HUB, name, None),
            [org, repo] => (org, repo, None),
            [org, repo, "files" | "summary"] if host == Some(MODELSCOPE) => (org, repo, None),
            [org, repo, "tree" | "blob" | "resolve", "main" | "master", ref file @ ..]
                if url.is_some() && (parts[3] == "master") == (host == Some(MODELSCOPE)) =>
            {
                (org, repo, file.first().copied())
            }
            [_, _, "tree" | "blob" | "resolve", ..] if url.is_some() => {
                return Err(bad("only the main branch can be pulled"));
            }
            _ => {
                return Err(bad(
                    "expected org/repo[:QUANT], a name on AI Hub, a hub's URL, a .gguf file or a folder",
                ));
            }
        };
        let is_suffix = if host == Some(DOCKER) { is_name } else { is_quant };
        if !is_name(org) || !is_name(repo) || !quant.is_none_or(is_suffix) {
            return Err(bad("a name may hold only letters, digits, `-`, `_` and `.`"));
        }
        // Its id would be read as a URL.
        if url_path(&format!("{org}/")).is_some() {
            return Err(bad("it names two hubs"));
        }
        if host == Some(DOCKER) {
            let repository = format!("{DOCKER}/{org}/{repo}").to_lowercase();
            return Ok(Self { repository, quant: Some(quant.unwrap_or("latest").into()), file: None });
        }
        let file = file.or_else(|| query.split('&').find_map(|pair| pair.strip_prefix("show_file_info=")));
        let file = file.map(|file| percent_decode_str(file).decode_utf8_lossy());
        let quant = quant.map(str::to_uppercase).or_else(|| variant::quant_of(file.as_deref()?));
        let file =
            file.filter(|file| variant::quant_of(file).is_some()).map(|file| variant::parts(&file).remove(0));
        let repository = match host {
            Some(MODELSCOPE) => format!("{MODELSCOPE}/{org}/{repo}"),
            _ if AI_HUB_ALIASES.iter().any(|alias| alias.eq_ignore_ascii_case(org)) => {
                format!("{AI_HUB}/{repo}")
            }
            _ => format!("{org}/{repo}"),
        };
        Ok(Self { repository, quant, file })
    }

    pub(crate) fn origin(&self) -> Origin<'_> {
        match self.repository.split_once('/') {
            Some((DOCKER, name)) if name.contains('/') => Origin::Docker(name),
            Some((MODELSCOPE, name)) if name.contains('/') => Origin::ModelScope(name),
            Some((org, name)) if org.eq_ignore_ascii_case(AI_HUB) => Origin::AiHub(name),
            _ => Origin::HuggingFace,
        }
    }

    /// A spelling that no folder can be taken for.
    pub(crate) fn url(&self) -> String {
        let file = self.file.as_ref().map(|file| utf8_percent_encode(file, NON_ALPHANUMERIC));
        let query = file.map(|file| format!("?show_file_info={file}")).unwrap_or_default();
        match self.origin() {
            Origin::Docker(_) | Origin::ModelScope(_) => format!("https://{self}{query}"),
            Origin::HuggingFace | Origin::AiHub(_) => format!("https://{HUGGING_FACE}/{self}{query}"),
        }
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

/// The hub that a text begins with, and what follows it.
fn url_path(text: &str) -> Option<(&'static str, &str)> {
    fn strip<'a>(text: &'a str, prefix: &str) -> Option<&'a str> {
        text.split_at_checked(prefix.len())
            .filter(|(start, _)| start.eq_ignore_ascii_case(prefix))
            .map(|split| split.1)
    }
    let text = strip(text, "https://").or_else(|| strip(text, "http://")).unwrap_or(text);
    HOSTS.iter().find_map(|&(start, hub)| Some((hub, strip(text, start)?)))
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
            ("Qwen3-4B:w4a16", "qualcomm/Qwen3-4B:W4A16", None),
            ("QAI-Hub-Models/qwen3_4b", "qualcomm/qwen3_4b", None),
            ("docker.io/ai/qwen3:0.6B-q4_0", "docker.io/ai/qwen3:0.6B-q4_0", None),
            ("https://hub.docker.com/r/ai/Gemma3", "docker.io/ai/gemma3:latest", None),
            ("https://www.modelscope.cn/models/Org/repo/files", "modelscope.cn/Org/repo", None),
            (
                "modelscope.cn/org/repo/resolve/master/m-Q8_0.gguf",
                "modelscope.cn/org/repo:Q8_0",
                Some("m-Q8_0.gguf"),
            ),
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
            assert_eq!(HubModel::parse(&model.url()).unwrap(), model);
        }
    }

    #[test]
    fn no_id_can_lead_out_of_the_store() {
        for text in [
            "..",
            "docker.io/ai/m:..",
            "docker.io/m",
            "../repo",
            "org/..",
            "/etc/passwd",
            "a/b/c",
            "https://huggingface.co/hf.co/repo",
            "org/repo:..",
            "org/repo:",
            "a\\b/c",
            "",
        ] {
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
