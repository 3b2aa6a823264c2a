//! Snapdragon chipsets, and their Hexagon versions.

use crate::shared::os;

#[derive(Debug, Clone, Copy, PartialEq)]
pub(crate) struct Chipset {
    /// AI Hub's name for it, or one of its aliases.
    pub name: &'static str,
    pub hexagon: u32,
}

/// Each with the words by which systems name it, in lower case.
const KNOWN: [(&[&str], Chipset); 12] = [
    (&["x2e", "x2p"], Chipset { name: "qualcomm-snapdragon-x2-elite", hexagon: 81 }),
    (&["x1e", "sc8380"], Chipset { name: "qualcomm-snapdragon-x-elite", hexagon: 73 }),
    (&["x1p"], Chipset { name: "qualcomm-snapdragon-x-plus-8-core", hexagon: 73 }),
    (&["sm8850"], Chipset { name: "sm8850", hexagon: 81 }),
    (&["sm8750"], Chipset { name: "qualcomm-snapdragon-8-elite", hexagon: 79 }),
    (&["sm8650"], Chipset { name: "sm8650", hexagon: 75 }),
    (&["sm8550"], Chipset { name: "sm8550", hexagon: 73 }),
    (&["sm8475"], Chipset { name: "sm8475", hexagon: 69 }),
    (&["sm8450"], Chipset { name: "sm8450", hexagon: 69 }),
    (&["qcs9075"], Chipset { name: "qualcomm-qcs9075", hexagon: 73 }),
    (&["qcs8275"], Chipset { name: "qualcomm-qcs8275", hexagon: 75 }),
    (&["qcs6490", "qcm6490"], Chipset { name: "qualcomm-qcs6490", hexagon: 68 }),
];

impl Chipset {
    /// This machine's, if it is a known Snapdragon.
    pub(crate) fn detect() -> Option<Self> {
        os::chipset_names().iter().find_map(|text| Self::named(text))
    }

    /// The chipset that a name, a device tree or a processor's description speaks of.
    pub(crate) fn named(text: &str) -> Option<Self> {
        let text = text.to_lowercase();
        let words: Vec<&str> = text.split(|c: char| !c.is_ascii_alphanumeric()).collect();
        let is_named =
            |marks: &[&str]| words.iter().any(|word| marks.iter().any(|mark| word.starts_with(mark)));
        KNOWN
            .iter()
            .find(|(marks, chipset)| text == chipset.name || is_named(marks))
            .map(|(_, chipset)| *chipset)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_chipset_is_known_by_what_each_system_calls_it() {
        for (text, hexagon) in [
            ("Snapdragon(R) X Elite - X1E80100 - Qualcomm(R) Oryon(TM) CPU", Some(73)),
            ("thundercomm,rubikpi3\0qcom,qcm6490\0", Some(68)),
            ("SM8750\n", Some(79)),
            ("qualcomm-snapdragon-x2-elite", Some(81)),
            ("raspberrypi,5-model-b\0brcm,bcm2712\0", None),
        ] {
            assert_eq!(Chipset::named(text).map(|chipset| chipset.hexagon), hexagon, "{text}");
        }
    }
}
