//! Speculative decoding: where a job's drafts come from, and how they fared.

use std::{fmt, path::PathBuf, str::FromStr};

use serde::{Deserialize, Serialize};

use super::Token;

/// With the token before it, a draft fills the rows of logits that a step can give.
pub(crate) const LONGEST_DRAFT: usize = 31;

/// llama.cpp's drafters that need no model.
const NGRAMS: [&str; 5] = ["ngram-simple", "ngram-map-k", "ngram-map-k4v", "ngram-mod", "ngram-cache"];

/// A value of `spec_type`. The default is `none`.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
pub(crate) struct SpecType {
    /// Our own lookup, and a draft model of whatever kind if there is one.
    pub auto: bool,
    pub ngrams: Vec<String>,
    pub model: Option<DraftKind>,
}

impl SpecType {
    pub(crate) fn is_none(&self) -> bool {
        *self == Self::default()
    }

    /// Whether it asks for more than whatever suits the model.
    pub(crate) fn names_a_drafter(&self) -> bool {
        self.model.is_some() || !self.ngrams.is_empty()
    }
}

impl fmt::Display for SpecType {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let ngrams = self.ngrams.iter().map(String::as_str);
        let names =
            self.auto.then_some("auto").into_iter().chain(ngrams).chain(self.model.map(DraftKind::name));
        f.write_str(&Vec::from_iter(names.chain(self.is_none().then_some("none"))).join(","))
    }
}

impl FromStr for SpecType {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let mut parsed = Self::default();
        let names = Vec::from_iter(text.split(',').map(|name| name.trim().to_lowercase().replace('_', "-")));
        for name in &names {
            match (name.as_str(), DraftKind::ALL.into_iter().find(|kind| kind.name() == name)) {
                ("none", _) if names.len() > 1 => return Err("cannot chain `none` with another type".into()),
                ("none", _) => {}
                ("auto", _) => parsed.auto = true,
                ("", _) => parsed.auto |= names.len() == 1,
                (_, Some(kind)) if *parsed.model.get_or_insert(kind) == kind => {}
                (_, Some(_)) => return Err("takes one `draft-` type, as there is one draft model".into()),
                (name, None) if NGRAMS.contains(&name) => parsed.ngrams.push(name.into()),
                (name, None) => {
                    let types = [&DraftKind::ALL.map(DraftKind::name)[..], &NGRAMS].concat().join(", ");
                    return Err(format!("takes auto, none, or any of {types}, and not `{name}`"));
                }
            }
        }
        Ok(parsed)
    }
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub(crate) enum DraftKind {
    /// A smaller model with the same vocabulary.
    Simple,
    /// These two are heads: they read the model's own hidden states.
    Eagle3,
    Mtp,
}

impl DraftKind {
    const ALL: [Self; 3] = [Self::Simple, Self::Eagle3, Self::Mtp];

    pub(crate) fn name(self) -> &'static str {
        match self {
            Self::Simple => "draft-simple",
            Self::Eagle3 => "draft-eagle3",
            Self::Mtp => "draft-mtp",
        }
    }
}

/// A draft model, as an engine loads it.
#[derive(Debug, Clone, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub(crate) struct DraftModel {
    pub kind: DraftKind,
    /// `None` for an MTP head in the model's own file.
    pub path: Option<PathBuf>,
    /// The bytes that it adds to its engine.
    pub memory: u64,
    /// These count only for an EAGLE3 or MTP head.
    pub head_limits: HeadLimits,
}

/// The settings that llama.cpp fixes when it loads a draft head.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub(crate) struct HeadLimits {
    pub draft_tokens: usize,
    /// `draft_p_min`, in percent.
    pub draft_p_min_percent: u8,
}

/// How one job is drafted for.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub(crate) struct Speculation {
    /// Its `model` is the kind that the job's engine has, if the job is to use that.
    pub sources: SpecType,
    /// The most tokens in a draft, from 1 to [`LONGEST_DRAFT`].
    pub draft_tokens: usize,
    /// A draft with fewer tokens is not made.
    pub draft_min: usize,
    /// A draft ends before a token that is less likely.
    pub draft_p_min: f32,
    /// What the client expects the reply to be.
    pub prediction: Vec<Token>,
}

/// How a job's drafts fared.
#[derive(Debug, Clone, Copy, Default, PartialEq, Serialize, Deserialize)]
pub struct Acceptance {
    /// The steps that had a draft.
    pub drafts: usize,
    /// The tokens in those drafts.
    pub drafted_tokens: usize,
    /// The drafted tokens that the model agreed with.
    pub accepted_tokens: usize,
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    #[test]
    fn types_are_chained_with_commas() {
        let chain = SpecType { auto: false, ngrams: vec!["ngram-mod".into()], model: Some(DraftKind::Mtp) };
        assert_eq!(" NGRAM_mod , draft-mtp,".parse(), Ok(chain));
        assert_eq!("".parse(), Ok(SpecType { auto: true, ..SpecType::default() }));
        assert_eq!("None".parse(), Ok(SpecType::default()));
        for (text, cause) in
            [("ngram", "not `ngram`"), ("none,auto", "chain"), ("draft-mtp,draft-simple", "one `draft-`")]
        {
            assert!(text.parse::<SpecType>().unwrap_err().contains(cause));
        }
    }

    proptest! {
        #[test]
        fn a_type_that_parses_reads_back_as_it_is_printed(
            text in r"(( ?(auto|NONE|draft_mtp|draft-simple|ngram-mod|ngram-cache|\PC)?),?){0,4}",
        ) {
            if let Ok(parsed) = text.parse::<SpecType>() {
                prop_assert_eq!(parsed.to_string().parse(), Ok(parsed));
            }
        }
    }
}
