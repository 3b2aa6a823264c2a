//! Reads a repository's GGUF file names: which quantisations it has, and which files make each.

use std::{path::Path, sync::LazyLock};

use regex::{Regex, RegexBuilder};

use super::{StoreError, folder::files_in, labels, role::Role};
use crate::shared::device::Target;

/// Q4_0 is the one that ARM's, Adreno's and Hexagon's fast paths all run.
const PREFERRED: [&str; 3] = ["Q4_0", "Q4_K_M", "Q8_0"];
/// Unsloth puts this before a quantisation whose mix of types is its own.
const DYNAMIC: &str = "UD-";
/// The quantisation of a file whose name gives none.
pub(crate) const UNTAGGED: &str = "DEFAULT";

static QUANT: LazyLock<Regex> = LazyLock::new(|| {
    let tag =
        r"(?:UD-)?(?:[IT]?Q[0-9](?:_(?:[0-9]|NL|K|X{0,2}[SML]))*|B?F16|FP16|FP?32|MXFP4(?:_MOE)?|NVFP4)";
    pattern(&format!(r"(?:^|[-_./ ])({tag})(?:$|[-_./ ])"))
});
static SPLIT: LazyLock<Regex> = LazyLock::new(|| pattern(r"^(.*)-[0-9]{5}-of-([0-9]{5})(\.[A-Za-z]{4})$"));

/// Names are short, and need no lazy DFA. In a program that uses the C library, valgrind would report its cache.
fn pattern(source: &str) -> Regex {
    RegexBuilder::new(source).dfa_size_limit(0).build().expect("the pattern is valid")
}

#[derive(Debug, Clone, PartialEq)]
pub(crate) struct Variant {
    /// Its quantisation. If another file has the same, a [label](labels) that tells them apart.
    pub quant: String,
    /// The parts of a split model in order, or the one file.
    pub files: Vec<String>,
    pub size: u64,
    pub role: Role,
}

/// Lower is better. A file of one or two bits a weight is barely a model, so it is the last resort
/// among those that fit in memory. Then come those that the target's modules run, a plain model before
/// its derivatives, the preferred in order, the smallest of four bits or more, and the largest of the rest.
pub(crate) fn rank(label: &str, size: u64, target: &Target) -> impl Ord + use<> {
    let tag = tag_of(label);
    let is_derivative = tag.as_ref().is_some_and(|tag| tag != label);
    let quant = tag.as_deref().unwrap_or(UNTAGGED);
    let plain = quant.trim_start_matches(DYNAMIC);
    let unsupported = target.modules.iter().filter(|module| !module.runs(quant)).count();
    let place = match PREFERRED.iter().position(|preferred| *preferred == plain) {
        Some(place) => (place, u64::from(plain != quant)),
        None if bits(quant) >= 4 => (PREFERRED.len(), size),
        None => (PREFERRED.len() + 4 - bits(quant) as usize, u64::MAX - size),
    };
    (size > target.memory, bits(quant) <= 2, unsupported, is_derivative, place)
}

/// The bits a weight that a quantisation is named for. One that names none counts as 16.
pub(crate) fn bits(quant: &str) -> u64 {
    let number = quant.split(|c: char| !c.is_ascii_digit()).find(|digits| !digits.is_empty());
    number.and_then(|digits| digits.parse().ok()).filter(|bits| (1..=32).contains(bits)).unwrap_or(16)
}

/// About how many weights a file has. Scales, and tensors of a finer type, add about a bit to each.
pub(crate) fn weights(quant: &str, size: u64) -> u64 {
    size.saturating_mul(8) / (bits(quant) + 1)
}

/// Whether a user who names `wanted` can be given `quant`.
pub(crate) fn answers_to(quant: &str, wanted: &str) -> bool {
    quant == wanted || quant.strip_prefix(DYNAMIC) == Some(wanted)
}

/// The quantisation in a file's name, or else its folder's.
pub(crate) fn tag_of(path: &str) -> Option<String> {
    let path = path.to_uppercase();
    let path = path.trim_end_matches(".GGUF");
    last_tag(base_name(path)).or_else(|| last_tag(path)).map(String::from)
}

/// A name may say first what the file was made from, and last what some of its tensors are left as.
fn last_tag(name: &str) -> Option<&str> {
    let tag_from = |start| QUANT.captures_at(name, start)?.get(1);
    let tags = std::iter::successors(tag_from(0), |tag| tag_from(tag.end()));
    tags.map(|tag| tag.as_str()).max_by_key(|tag| bits(tag) < 16)
}

/// What a file is, as far as its name tells.
pub(crate) fn role_of(path: &str) -> Role {
    Role::by_name(path, tag_of(base_name(path)).as_deref())
}

/// Whether a file on disk is a draft head. It is opened only if its name suggests that.
pub(crate) fn is_head(path: &Path) -> bool {
    let named = role_of(&path.to_string_lossy());
    let may_be_head = matches!(named, Role::Head | Role::ModelOrHead);
    may_be_head && Role::by_content(path).unwrap_or(named) == Role::Head
}

/// The quantisation of a GGUF model or draft head. `None` for any other file.
pub(crate) fn quant_of(path: &str) -> Option<String> {
    let is_runnable = !matches!(role_of(path), Role::Projector | Role::Other);
    is_runnable.then(|| tag_of(path).unwrap_or(UNTAGGED.into()))
}

pub(crate) fn is_quant(name: &str) -> bool {
    QUANT.captures(&name.to_uppercase()).is_some_and(|found| found[1].len() == name.len())
}

/// The last component of a hub's path, by any system's rules.
pub(crate) fn base_name(path: &str) -> &str {
    path.rsplit(['/', '\\', ':']).next().unwrap_or(path)
}

/// A GGUF file's name without its extension, and without its number if it is a part.
pub(crate) fn stem(name: &str) -> &str {
    let split = SPLIT.captures(name).and_then(|split| split.get(1));
    split.map_or_else(|| name.rsplit_once('.').map_or(name, |(stem, _)| stem), |stem| stem.as_str())
}

/// Every part of the model that `name` is a part of. Never empty.
pub(crate) fn parts(name: &str) -> Vec<String> {
    let split = SPLIT.captures(name).map(|split| {
        let (_, [stem, total, extension]) = split.extract();
        let count: u32 = total.parse().unwrap_or_default();
        (1..=count).map(|part| format!("{stem}-{part:05}-of-{total}{extension}")).collect::<Vec<_>>()
    });
    split.filter(|parts| !parts.is_empty()).unwrap_or_else(|| vec![name.into()])
}

/// The whole models and heads among files with these names and sizes, with the roles that their names give.
pub(crate) fn whole(files: &[(String, u64)]) -> Vec<Variant> {
    let size_of = |name: &String| files.iter().find(|file| file.0 == *name).map(|file| file.1);
    let variant = |(name, _): &(String, u64)| {
        let files = Some(parts(name)).filter(|parts| parts[0] == *name)?;
        let size = files.iter().try_fold(0, |size: u64, file| Some(size.saturating_add(size_of(file)?)))?;
        Some(Variant { quant: quant_of(name)?, size, files, role: role_of(name) })
    };
    let mut variants: Vec<_> = files.iter().filter_map(variant).collect();
    // Of two with one quantisation, the shorter name is the plain model and the other a derivative.
    variants.sort_by_key(|variant| (variant.role != Role::Model, variant.files[0].len()));
    let named = Vec::from_iter(variants.iter().map(|own| (stem(&own.files[0]), own.quant.as_str())));
    for (label, variant) in labels::distinct(&named, UNTAGGED).into_iter().zip(&mut variants) {
        variant.quant = label;
    }
    variants
}

/// The models and heads in a hub's listing. A file that may be either is a head if it is clearly smaller
/// than a model beside it, or if the hub gives no sizes to tell by.
pub(crate) fn listed(files: &[(String, u64)]) -> Vec<Variant> {
    let mut variants = whole(files);
    let weights = |variant: &Variant| weights(&tag_of(&variant.quant).unwrap_or_default(), variant.size);
    let most = variants.iter().filter(|variant| variant.role == Role::Model).map(weights).max();
    for variant in variants.iter_mut().filter(|variant| variant.role == Role::ModelOrHead) {
        let is_small = most.is_some_and(|most| weights(variant) <= most - most / 4);
        variant.role = if is_small { Role::Head } else { Role::Model };
    }
    variants
}

/// The models and heads in a folder. Their content tells which is which, whatever they are called.
pub(crate) fn in_folder(dir: &Path) -> Vec<Variant> {
    let mut variants = whole(&files_in(dir));
    for variant in &mut variants {
        variant.role = Role::by_content(&dir.join(&variant.files[0])).unwrap_or(variant.role);
    }
    variants.retain(|variant| !matches!(variant.role, Role::Projector | Role::Other));
    variants
}

/// Picks the best for the target from a list that is not empty. A head is picked only if it is the
/// `file` that was named, or if there is no model: such a repository is pulled to draft with.
pub(crate) fn choose(
    mut variants: Vec<Variant>,
    (quant, file): (Option<&str>, Option<&str>),
    target: &Target,
    place: &str,
) -> Result<Variant, StoreError> {
    if file.is_none() && variants.iter().any(|variant| variant.role != Role::Head) {
        variants.retain(|variant| variant.role != Role::Head);
    }
    variants.sort_by_key(|variant| rank(&variant.quant, variant.size, target));
    let fits = |variant: &&Variant| match (file, quant) {
        (Some(file), _) => variant.files[0] == file,
        (None, Some(UNTAGGED)) => tag_of(&variant.files[0]).is_none(),
        (None, quant) => quant.is_none_or(|quant| answers_to(&variant.quant, quant)),
    };
    let is_inexact = |variant: &&Variant| quant.is_some_and(|quant| variant.quant != quant);
    variants.iter().filter(fits).min_by_key(is_inexact).cloned().ok_or_else(|| StoreError::NoSuchQuant {
        place: place.into(),
        wanted: file.or(quant).unwrap_or_default().into(),
        available: variants.iter().map(|variant| variant.quant.clone()).collect(),
    })
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;
    use crate::shared::device::Module;

    /// The file that is pulled of these, on a machine with 1,000 bytes of memory.
    fn pulled(files: &[(&str, u64)], quant: Option<&str>, modules: &[Module]) -> Result<String, StoreError> {
        let files = Vec::from_iter(files.iter().map(|&(name, size)| (name.to_owned(), size)));
        let target = Target { modules: modules.into(), memory: 1000, ..Target::default() };
        choose(listed(&files), (quant, None), &target, "it").map(|mut variant| variant.files.remove(0))
    }

    #[test]
    fn the_quantisation_is_read_from_names_as_publishers_write_them() {
        for (name, quant) in [
            ("Qwen3-1.7B-Q4_K_M.gguf", Some("Q4_K_M")),
            ("llama-2-7b.q4_0.GGUF", Some("Q4_0")),
            ("gemma-3-1b-it-UD-IQ2_XXS.gguf", Some("UD-IQ2_XXS")),
            ("model-Q4_0_4_8.gguf", Some("Q4_0_4_8")),
            ("model_Q4_K_S_imatrix.gguf", Some("Q4_K_S")),
            ("model-bf16.gguf", Some("BF16")),
            ("Q8_0/model-00001-of-00002.gguf", Some("Q8_0")),
            ("gpt-oss-20b-mxfp4.gguf", Some("MXFP4")),
            ("Qwen3.5-MTP-Q6_K.gguf", Some("Q6_K")),
            ("m-qat-q4_0-Q8_0.gguf", Some("Q8_0")),
            ("m-F16-Q4_0.gguf", Some("Q4_0")),
            ("m-Q4_K_M-embeddings-f16.gguf", Some("Q4_K_M")),
            ("m-NVFP4.gguf", Some("NVFP4")),
            ("seq2seq.gguf", Some("DEFAULT")),
            ("mmproj-model-f16.gguf", None),
            ("imatrix_unsloth.gguf", None),
            ("model-BF16.imatrix.gguf", None),
            ("Q4_0/imatrix.gguf", None),
            ("Q4_0/._model-Q4_0.gguf", None),
            ("model-imatrix.gguf", None),
            ("model-Q4_0.gguf.sha256", None),
        ] {
            assert_eq!(quant_of(name).as_deref(), quant, "{name}");
        }
    }

    #[test]
    fn a_plain_pull_takes_the_preferred_and_comes_to_few_bits_last_unless_nothing_else_fits() {
        let best_first = [
            ("m-Q4_0.gguf", 50),
            ("m-Q4_K_M.gguf", 55),
            ("m-UD-Q4_K_M.gguf", 54),
            ("m-Q8_0.gguf", 90),
            ("m-IQ4_XS.gguf", 45),
            ("m-Q6_K.gguf", 70),
            ("m-Q3_K_L.gguf", 40),
            ("m-IQ3_XXS.gguf", 33),
            ("m-UD-Q2_K_XL.gguf", 30),
            ("m-IQ1_S.gguf", 18),
            ("m-F32.gguf", 1001),
        ];
        for start in 0..best_first.len() {
            let reversed = Vec::from_iter(best_first[start..].iter().rev().copied());
            assert_eq!(pulled(&reversed, None, &[]).unwrap(), best_first[start].0);
        }
    }

    #[test]
    fn a_split_model_counts_only_if_it_is_whole() {
        let files = [
            ("m-Q8_0-00002-of-00002.gguf", 3),
            ("m-Q8_0-00001-of-00002.gguf", 3),
            ("m-Q4_0-00001-of-00002.gguf", 1),
        ];
        let variants = whole(&files.map(|(name, size)| (name.to_owned(), size)));
        assert!(matches!(&variants[..], [Variant { quant, size: 6, .. }] if quant == "Q8_0"));
    }

    #[test]
    fn a_quantisation_names_its_dynamic_form_if_there_is_no_plain_one() {
        let files = [("m-UD-Q5_K_M.gguf", 4), ("m-Q8_0.gguf", 8), ("m-Q5_K_M.gguf", 5)];
        assert_eq!(pulled(&files, Some("Q5_K_M"), &[]).unwrap(), "m-Q5_K_M.gguf");
        assert_eq!(pulled(&files[..2], Some("Q5_K_M"), &[]).unwrap(), "m-UD-Q5_K_M.gguf");
    }

    #[test]
    fn a_derivative_is_pulled_by_its_label_and_never_by_default() {
        let files = [("m-MTP-Q4_K_M.gguf", 90), ("m-V2-Q4_K_M.gguf", 80), ("m-Q4_K_M.gguf", 100)];
        for (label, file) in [(None, 2), (Some("Q4_K_M"), 2), (Some("MTP-Q4_K_M"), 0), (Some("V2-Q4_K_M"), 1)]
        {
            assert_eq!(pulled(&files, label, &[]).unwrap(), files[file].0);
        }
    }

    #[test]
    fn a_larger_model_that_the_device_runs_goes_before_one_that_it_does_not() {
        let files = [("m-Q2_K.gguf", 1), ("m-IQ4_XS.gguf", 2), ("m-Q5_0.gguf", 3), ("m-Q6_K.gguf", 4)];
        let best = |modules| pulled(&files, None, modules).unwrap();
        assert_eq!(best(&[Module::Cuda]), "m-IQ4_XS.gguf");
        assert_eq!(best(&[Module::OpenCl]), "m-Q5_0.gguf");
        assert_eq!(best(&[Module::Hexagon]), "m-Q6_K.gguf");
    }

    #[test]
    fn a_head_is_pulled_only_where_there_is_no_model() {
        for head in [
            "mtp-m-Q8_0.gguf",
            "MTP/m-Q8_0-MTP.gguf",
            "m-Q8_0-MTP.gguf",
            "m-MTP-Q8_0.gguf",
            "eagle3-m-Q8_0.gguf",
            "m-DFlash-Q8_0.gguf",
            "dspark-m-Q8_0.gguf",
        ] {
            for [head_size, model_size] in [[20, 100], [0, 0]] {
                let files = [(head, head_size), ("m-UD-Q4_K_XL.gguf", model_size)];
                assert_eq!(pulled(&files, None, &[]).unwrap(), "m-UD-Q4_K_XL.gguf", "{head}");
                assert!(pulled(&files, Some("Q8_0"), &[]).is_err(), "{head}");
                assert_eq!(pulled(&files[..1], None, &[]).unwrap(), head);
            }
        }
        let with_a_head_built_in = [("m-MTP-Q8_0.gguf", 190), ("m-Q4_K_S.gguf", 100)];
        assert_eq!(pulled(&with_a_head_built_in, Some("Q8_0"), &[]).unwrap(), "m-MTP-Q8_0.gguf");
    }

    proptest! {
        #[test]
        fn whatever_a_hub_lists_is_stored_under_plain_names(
            names in prop::collection::vec(r"(\.\./|/|\\|C:|Q4_0/|ß|[a-z.-]){0,5}(-q8_0)?(-0000[0-2]-of-0000[0-2])?(\.gguf|\.GGUF|/\.\.)", 1..8),
        ) {
            for variant in listed(&Vec::from_iter(names.into_iter().map(|name| (name, u64::MAX)))) {
                for name in variant.files.iter().map(|file| base_name(file)).chain([variant.quant.as_str()]) {
                    prop_assert!(!name.contains(['/', '\\', ':']) && !["", ".", ".."].contains(&name), "{name}");
                }
            }
        }
    }
}
