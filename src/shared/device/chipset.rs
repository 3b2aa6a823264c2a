//! Snapdragon chipsets, and their NPUs. The figures are those of Qualcomm's `qai-hub-models` package.

use crate::shared::os;

/// Chipsets with the same NPU run the same bundles.
#[derive(Debug, Clone, Copy, PartialEq)]
pub(crate) struct Npu {
    /// QAIRT's number for the design.
    pub soc_model: u32,
    /// Its Hexagon version, such as 73.
    pub hexagon: u32,
}

#[derive(Debug, Clone, Copy, PartialEq)]
pub(crate) struct Chipset {
    /// AI Hub's name for it.
    pub name: &'static str,
    pub npu: Npu,
    /// The beginnings of its part numbers, and its other names.
    aliases: &'static [&'static str],
}

const fn chipset(
    name: &'static str,
    soc_model: u32,
    hexagon: u32,
    aliases: &'static [&'static str],
) -> Chipset {
    Chipset { name, npu: Npu { soc_model, hexagon }, aliases }
}

const KNOWN: &[Chipset] = &[
    chipset("qualcomm-qcm6690", 78, 73, &["q-6690"]),
    chipset("qualcomm-qcs5121", 60, 73, &[]),
    chipset("qualcomm-qcs6490", 93, 68, &["qcm6490"]),
    chipset("qualcomm-qcs7181", 60, 73, &["iq-x7181"]),
    chipset("qualcomm-qcs7790", 86, 73, &["q-7790"]),
    chipset("qualcomm-qcs8275", 82, 75, &["iq-8275"]),
    chipset("qualcomm-qcs8450", 36, 69, &[]),
    chipset("qualcomm-qcs8550-proxy", 43, 73, &["qcs8550"]),
    chipset("qualcomm-qcs8750", 69, 79, &["q-8750"]),
    chipset("qualcomm-qcs9075", 77, 73, &["iq-9075"]),
    chipset("qualcomm-sa7255p", 67, 75, &[]),
    chipset("qualcomm-sa8255p", 52, 73, &[]),
    chipset("qualcomm-sa8295p", 39, 68, &[]),
    chipset("qualcomm-sa8650p", 52, 73, &[]),
    chipset("qualcomm-sa8775p", 52, 73, &[]),
    chipset("qualcomm-snapdragon-670", 6, 65, &["sdm670"]),
    chipset("qualcomm-snapdragon-678", 16, 66, &["sm6150"]),
    chipset("qualcomm-snapdragon-765g", 25, 66, &["sm7250"]),
    chipset("qualcomm-snapdragon-778g", 35, 68, &["sm7325"]),
    chipset("qualcomm-snapdragon-7gen4", 86, 73, &["sm7750"]),
    chipset("qualcomm-snapdragon-845", 1, 65, &["sdm845"]),
    chipset("qualcomm-snapdragon-855", 12, 66, &["sm8150"]),
    chipset("qualcomm-snapdragon-865+", 21, 66, &["sm8250"]),
    chipset("qualcomm-snapdragon-888", 30, 68, &["sm8350"]),
    chipset("qualcomm-snapdragon-8gen1", 36, 69, &["sm8450"]),
    chipset("qualcomm-snapdragon-8-plus-gen1", 42, 69, &["sm8475"]),
    chipset("qualcomm-snapdragon-8gen2", 43, 73, &["sm8550"]),
    chipset("qualcomm-snapdragon-8gen3", 57, 75, &["sm8650"]),
    chipset("qualcomm-snapdragon-8-elite-for-galaxy", 69, 79, &["sm8750", "snapdragon-8-elite"]),
    chipset("qualcomm-snapdragon-8-elite-gen5-for-galaxy", 87, 81, &["sm8850", "snapdragon-8-elite-gen5"]),
    chipset("qualcomm-snapdragon-8-elite-gen6", 113, 85, &["sm8950"]),
    chipset("qualcomm-snapdragon-8-elite-extreme-gen6", 103, 85, &["sm8975"]),
    chipset("qualcomm-snapdragon-x-elite", 60, 73, &["sc8380", "x1e"]),
    chipset(
        "qualcomm-snapdragon-x-plus-8-core",
        60,
        73,
        &["sc8340", "x1p", "x126", "snapdragon-x-plus", "snapdragon-x"],
    ),
    chipset(
        "qualcomm-snapdragon-x2-elite",
        88,
        81,
        &["sc8480", "x2e", "x2p", "glymur", "snapdragon-x2-plus"],
    ),
];

/// Words that one name for a chipset has and another leaves out.
const OPTIONAL_WORDS: [&str; 3] = ["qualcomm", "dragonwing", "mobile"];

impl Chipset {
    /// The name of this machine's chipset, if it is a Snapdragon.
    pub(crate) fn detect() -> Option<String> {
        let texts = os::chipset_names();
        let known = texts.iter().find_map(|text| Self::named(text));
        // A later phone's part number is one of the names that AI Hub has for it.
        let later = || texts.iter().find(|text| os::is_android() && text.starts_with("SM")).cloned();
        known.map(|chipset| chipset.name.into()).or_else(later)
    }

    /// The chipset that a name, a device tree or a processor's description speaks of.
    pub(crate) fn named(text: &str) -> Option<Self> {
        let whole = words(text).concat();
        // A part number may have dashes, as X1-26-100 does. A device tree has the most exact one first.
        let part_numbers = text.split([' ', ',', '\0']).map(|part| words(part).concat());
        let by_part_number =
            |part: String| Self::find(|name| part.starts_with(name) && !name.starts_with("snap"));
        Self::find(|name| name == whole).or_else(|| part_numbers.chain(words(text)).find_map(by_part_number))
    }

    /// The first chipset that has a name which passes the test. That gets the name's words, joined.
    fn find(test: impl Fn(&str) -> bool) -> Option<Self> {
        let has_name = |chipset: &&Self| {
            [chipset.name].iter().chain(chipset.aliases).any(|name| test(&words(name).concat()))
        };
        KNOWN.iter().find(has_name).copied()
    }
}

fn words(text: &str) -> Vec<String> {
    let all = text.split(|c: char| !c.is_ascii_alphanumeric()).map(str::to_lowercase);
    all.filter(|word| !word.is_empty() && !OPTIONAL_WORDS.contains(&word.as_str())).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_chipset_is_known_by_what_each_system_calls_it() {
        for (text, name) in [
            ("Snapdragon(R) X Elite - X1E80100 - Qualcomm(R) Oryon(TM) CPU", Some("snapdragon-x-elite")),
            ("Snapdragon(R) X 12-core X1E80100 @ 3.40 GHz", Some("snapdragon-x-elite")),
            ("Snapdragon(R) X - X126100 - Qualcomm(R) Oryon(TM) CPU", Some("snapdragon-x-plus-8-core")),
            ("Snapdragon X X1-26-100", Some("snapdragon-x-plus-8-core")),
            ("thundercomm,rubikpi3\0qcom,qcm6490\0", Some("qcs6490")),
            ("qcom,qcs9075-addons-iq-9075-evk\0qcom,qcs9075\0qcom,sa8775p\0", Some("qcs9075")),
            ("SM8750P\n", Some("snapdragon-8-elite-for-galaxy")),
            ("qualcomm-snapdragon-8-elite", Some("snapdragon-8-elite-for-galaxy")),
            ("lenovo,thinkpad-x13s\0qcom,sc8280xp\0", None),
            ("qualcomm-snapdragon-x3-elite", None),
            ("raspberrypi,5-model-b\0brcm,bcm2712\0", None),
        ] {
            let found = Chipset::named(text).map(|chipset| chipset.name.trim_start_matches("qualcomm-"));
            assert_eq!(found, name, "{text}");
        }
    }
}
