//! Reads a repository's GGUF file names: which quantisations it has, and which files make each.

use std::sync::LazyLock;

use regex::Regex;

use super::StoreError;
use crate::protocol::Module;

/// Q4_0 is the one that ARM's, Adreno's and Hexagon's fast paths all run.
pub(super) const PREFERRED: [&str; 3] = ["Q4_0", "Q4_K_M", "Q8_0"];
/// The quantisation of a file whose name gives none.
const UNTAGGED: &str = "DEFAULT";

static QUANT: LazyLock<Regex> = LazyLock::new(|| {
    let tag = r"(?:UD-)?(?:[IT]?Q[0-9](?:_(?:[0-9]|NL|K|X{0,2}[SML]))*|B?F16|FP16|FP?32|MXFP4(?:_MOE)?)";
    Regex::new(&format!(r"^(?:.*?[-_./ ])??({tag})(?:[-_./ ][^/]*)?(?:/.*)?$")).expect("the pattern is valid")
});
static SPLIT: LazyLock<Regex> = LazyLock::new(|| {
    Regex::new(r"^(.*)-[0-9]{5}-of-([0-9]{5})(\.[A-Za-z]{4})$").expect("the pattern is valid")
});

#[derive(Debug, Clone, PartialEq)]
pub(super) struct Variant {
    pub quant: String,
    /// The parts of a split model in order, or the one file.
    pub files: Vec<String>,
    pub size: u64,
}

/// Lower is better: those that the modules run, and of them the preferred in order, then the smallest.
pub(super) fn rank(quant: &str, size: u64, modules: &[Module]) -> impl Ord + use<> {
    let place = PREFERRED.iter().position(|preferred| *preferred == quant);
    let unsupported = modules.iter().filter(|module| !module.runs(quant)).count();
    (unsupported, place.map_or((PREFERRED.len(), size), |place| (place, 0)))
}

/// The quantisation in a file's name, or else its folder's. `None` if it is not a GGUF model.
pub(super) fn quant_of(path: &str) -> Option<String> {
    let path = path.to_uppercase();
    let path = path.strip_suffix(".GGUF")?;
    let name = base_name(path);
    if name.contains("MMPROJ")
        || name.starts_with("MTP-")
        || name.ends_with("IMATRIX") && !QUANT.is_match(name)
    {
        return None;
    }
    let found = QUANT.captures(name).or_else(|| QUANT.captures(path));
    Some(found.map_or(UNTAGGED.into(), |found| found[1].into()))
}

pub(super) fn is_quant(name: &str) -> bool {
    QUANT.captures(&name.to_uppercase()).is_some_and(|found| found[1].len() == name.len())
}

/// The last component of a hub's path, by any system's rules.
pub(super) fn base_name(path: &str) -> &str {
    path.rsplit(['/', '\\', ':']).next().unwrap_or(path)
}

/// Every part of the model that `name` is a part of. Never empty.
pub(super) fn parts(name: &str) -> Vec<String> {
    let split = SPLIT.captures(name).map(|split| {
        let (_, [stem, total, extension]) = split.extract();
        let count: u32 = total.parse().unwrap_or_default();
        (1..=count).map(|part| format!("{stem}-{part:05}-of-{total}{extension}")).collect::<Vec<_>>()
    });
    split.filter(|parts| !parts.is_empty()).unwrap_or_else(|| vec![name.into()])
}

/// The whole models among files with these names and sizes, the best first.
pub(super) fn variants(files: &[(String, u64)], modules: &[Module]) -> Vec<Variant> {
    let size_of = |name: &String| files.iter().find(|file| file.0 == *name).map(|file| file.1);
    let variant = |(name, _): &(String, u64)| {
        let files = Some(parts(name)).filter(|parts| parts[0] == *name)?;
        let size = files.iter().try_fold(0, |size: u64, file| Some(size.saturating_add(size_of(file)?)))?;
        Some(Variant { quant: quant_of(name)?, size, files })
    };
    let mut variants: Vec<_> = files.iter().filter_map(variant).collect();
    // Of two with one quantisation, the shorter name is the plain model and the other a derivative.
    variants.sort_by_key(|variant| (rank(&variant.quant, variant.size, modules), variant.files[0].len()));
    variants
}

/// Picks from a list of [`variants`], which must not be empty.
pub(super) fn choose(
    variants: &[Variant],
    quant: Option<&str>,
    file: Option<&str>,
    place: &str,
) -> Result<Variant, StoreError> {
    let fits = |variant: &&Variant| {
        quant.is_none_or(|quant| variant.quant == quant) && file.is_none_or(|file| variant.files[0] == file)
    };
    variants.iter().find(fits).cloned().ok_or_else(|| {
        let mut available: Vec<_> = variants.iter().map(|variant| variant.quant.clone()).collect();
        available.dedup();
        StoreError::NoSuchQuant {
            place: place.into(),
            wanted: file.or(quant).unwrap_or_default().into(),
            available,
        }
    })
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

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
            ("seq2seq.gguf", Some("DEFAULT")),
            ("mmproj-model-f16.gguf", None),
            ("mtp-model-Q8_0.gguf", None),
            ("model-imatrix.gguf", None),
            ("model-Q4_0.gguf.sha256", None),
        ] {
            assert_eq!(quant_of(name).as_deref(), quant, "{name}");
        }
    }

    #[test]
    fn whole_models_are_ordered_by_preference_and_then_by_size() {
        let files = [
            ("m-F16.gguf", 9),
            ("m-Q2_K.gguf", 2),
            ("m-Q8_0-00002-of-00002.gguf", 3),
            ("m-Q8_0-00001-of-00002.gguf", 3),
            ("m-Q6_K-00001-of-00002.gguf", 1),
            ("m-Q4_K_M.gguf", 4),
            ("m-Q4_0.gguf", 5),
        ];
        let variants = variants(&files.map(|(name, size)| (name.to_owned(), size)), &[]);
        let found: Vec<_> = variants.iter().map(|variant| (variant.quant.as_str(), variant.size)).collect();
        assert_eq!(found, [("Q4_0", 5), ("Q4_K_M", 4), ("Q8_0", 6), ("Q2_K", 2), ("F16", 9)]);
    }

    #[test]
    fn a_larger_model_that_the_device_runs_goes_before_one_that_it_does_not() {
        let files = [("IQ2_M", 1), ("UD-Q2_K_XL", 2), ("Q5_0", 3), ("Q6_K", 4)]
            .map(|(quant, size)| (format!("m-{quant}.gguf"), size));
        let best = |modules| variants(&files, modules).remove(0).quant;
        assert_eq!(best(&[Module::Cuda]), "IQ2_M");
        assert_eq!(best(&[Module::Hexagon]), "UD-Q2_K_XL");
        assert_eq!(best(&[Module::OpenCl]), "Q5_0");
        assert_eq!(best(&[Module::OpenCl, Module::Hexagon]), "Q6_K");
    }

    proptest! {
        #[test]
        fn whatever_a_hub_lists_is_stored_under_plain_names(
            names in prop::collection::vec(r"(\.\./|/|\\|C:|Q4_0/|ß|[a-z.-]){0,5}(-q8_0)?(-0000[0-2]-of-0000[0-2])?(\.gguf|\.GGUF|/\.\.)", 1..8),
        ) {
            for variant in variants(&Vec::from_iter(names.into_iter().map(|name| (name, u64::MAX))), &[]) {
                for name in variant.files.iter().map(|file| base_name(file)).chain([variant.quant.as_str()]) {
                    prop_assert!(!name.contains(['/', '\\', ':']) && !["", ".", ".."].contains(&name), "{name}");
                }
            }
        }
    }
}
