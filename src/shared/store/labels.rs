//! Gives each GGUF file of a repository a label of its own, which follows the `:` in its id.

use std::collections::HashSet;

/// Each file is its stem and its quantisation, and plain models come before their derivatives.
///
/// The first file of a quantisation is labelled with that. Each later one, and each of several that are
/// `untagged`, gets the words of its name that those files do not all have.
pub(super) fn distinct(files: &[(&str, &str)], untagged: &str) -> Vec<String> {
    let words = Vec::from_iter(files.iter().map(|(stem, _)| words(stem)));
    let mut taken = HashSet::new();
    let mut labels = Vec::new();
    for (index, &(_, quant)) in files.iter().enumerate() {
        let alike = Vec::from_iter((0..files.len()).filter(|&other| files[other].1 == quant));
        let is_common = |word: &String| alike.iter().all(|&other| words[other].contains(word));
        let mut own = Vec::from_iter(words[index].iter().filter(|word| !is_common(word)).map(String::as_str));
        if quant != untagged && alike[0] == index {
            own.clear();
        }
        if quant != untagged || own.is_empty() {
            own.push(quant);
        }
        let label = own.join("-");
        let numbered = (2..).map(|number| format!("{number}-{label}"));
        labels.extend([label.clone()].into_iter().chain(numbered).find(|label| taken.insert(label.clone())));
    }
    labels
}

/// They are safe in an id and as a folder's name.
fn words(stem: &str) -> Vec<String> {
    let words = stem.split(|c: char| !c.is_ascii_alphanumeric()).filter(|word| !word.is_empty());
    words.map(str::to_uppercase).collect()
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    #[test]
    fn files_are_told_apart_by_the_words_that_they_do_not_share() {
        let files = [
            ("boat-Q4_K_M", "Q4_K_M"),
            ("boat-MTP-Q4_K_M", "Q4_K_M"),
            ("boat-APEX-Compact", "DEFAULT"),
            ("boat-APEX-Quality", "DEFAULT"),
            ("boat-APEX-I-Compact", "DEFAULT"),
        ];
        assert_eq!(distinct(&files, "DEFAULT"), ["Q4_K_M", "MTP-Q4_K_M", "COMPACT", "QUALITY", "I-COMPACT"]);
        assert_eq!(distinct(&files[2..3], "DEFAULT"), ["DEFAULT"]);
    }

    proptest! {
        #[test]
        fn no_two_files_have_one_label(files in prop::collection::vec(("[abA2./-]{0,4}", "Q4_0|DEFAULT"), 0..9)) {
            let files = Vec::from_iter(files.iter().map(|(stem, quant)| (stem.as_str(), quant.as_str())));
            prop_assert_eq!(HashSet::<String>::from_iter(distinct(&files, "DEFAULT")).len(), files.len());
        }
    }
}
