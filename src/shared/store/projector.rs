//! Pairs a GGUF model with its `mmproj` file, which encodes images and sounds for it.

use std::{
    collections::BTreeSet,
    path::{Path, PathBuf},
};

use super::{
    folder::children,
    role::Role,
    variant::{self, base_name},
};

/// The full precision at half the size first.
const PREFERRED: [&str; 3] = ["F16", "Q8_0", "BF16"];

/// The projector beside a model's file. A folder that is named for a quantisation has it one level up.
pub(crate) fn projector_of(model: &Path) -> Option<PathBuf> {
    let own = model.parent()?;
    let name = model.file_name()?.to_str()?;
    let is_quant = own.file_name().and_then(|dir| dir.to_str()).is_some_and(variant::is_quant);
    [Some(own), own.parent().filter(|_| is_quant)].into_iter().flatten().find_map(|dir| {
        let files = Vec::from_iter(children(dir).into_iter().map(|(name, _)| name));
        // Among several models, one that is not named for this model may be another's.
        let is_model =
            |file: &&String| variant::quant_of(file).is_some() && !variant::is_head(&dir.join(file));
        let models = files.iter().filter(is_model).map(|file| family(file));
        let is_alone = BTreeSet::from_iter(models.chain([family(name)])).len() == 1;
        choose(&files, name, is_alone).map(|file| dir.join(file))
    })
}

/// The best projector among `files` that is named for the model, or failing that, if `any`, the best.
pub(crate) fn choose<'a>(files: &'a [String], model: &str, any: bool) -> Option<&'a String> {
    let is_projector = |file: &&String| variant::role_of(file) == Role::Projector;
    let rank = |file: &String| {
        let quant = variant::tag_of(file);
        let place = PREFERRED.iter().position(|preferred| Some(*preferred) == quant.as_deref());
        (family(file) != family(model), place.unwrap_or(PREFERRED.len()))
    };
    files
        .iter()
        .filter(is_projector)
        .min_by_key(|file| rank(file))
        .filter(|file| any || family(file) == family(model))
}

/// What is left of a file's name without what tells a model's files apart.
fn family(file: &str) -> String {
    let name = variant::parts(base_name(file)).remove(0).to_uppercase().replace("MMPROJ", "");
    let name = variant::tag_of(&name).map_or(name.clone(), |quant| name.replace(&quant, ""));
    let name = name.split("-00001-OF-").next().unwrap_or_default().trim_end_matches(".GGUF");
    name.chars().filter(char::is_ascii_alphanumeric).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_projector_goes_with_the_model_that_it_is_named_for_or_with_the_only_one() {
        for (files, projector) in [
            (
                &["v-Q4_0.gguf", "v-Q8_0.gguf", "mmproj-F32.gguf", "mmproj-BF16.gguf", "MMPROJ-f16.GGUF"][..],
                Some(4),
            ),
            (
                &[
                    "v-UD-Q4_K_XL-00001-of-00002.gguf",
                    "other.gguf",
                    "mmproj-other-f16.gguf",
                    "v.mmproj-Q8_0.gguf",
                ],
                Some(3),
            ),
            (&["v-Q4_0.gguf", "other.gguf", "mmproj-model-f16.gguf"], None),
            (
                &[
                    "v.gguf",
                    "._v.gguf",
                    "._mmproj-F16.gguf",
                    "eagle3-v.gguf",
                    "imatrix_v.gguf",
                    "mmproj-F16.gguf",
                ],
                Some(5),
            ),
            (&["Q4_0/v.gguf", "mmproj.gguf"], Some(1)),
            (&["v/v.gguf", "mmproj.gguf"], None),
        ] {
            let dir = tempfile::tempdir().unwrap();
            let paths = Vec::from_iter(files.iter().map(|file| dir.path().join(file)));
            std::fs::create_dir_all(paths[0].parent().unwrap()).unwrap();
            for path in &paths {
                std::fs::write(path, "").unwrap();
            }
            assert_eq!(
                projector_of(&paths[0]),
                projector.map(|index: usize| paths[index].clone()),
                "{files:?}"
            );
        }
    }
}
