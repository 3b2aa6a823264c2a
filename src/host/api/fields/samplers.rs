//! The fields of the less usual samplers, under llama-server's and OpenRouter's names.

use serde::Deserialize;
use utoipa::ToSchema;

use super::target::TargetFields;
use crate::{
    host::api::body::Undeclared,
    shared::job::{Dry, ExtraSamplers},
};

#[derive(Deserialize, ToSchema)]
pub(super) struct SamplerFields {
    /// 1 is off.
    typical_p: Option<f32>,
    /// 0 or less is off.
    top_n_sigma: Option<f32>,
    /// 0 is off.
    top_a: Option<f32>,
    /// 0 is off.
    xtc_probability: Option<f32>,
    #[schema(default = 0.1)]
    xtc_threshold: Option<f32>,
    /// 0 is off.
    dynatemp_range: Option<f32>,
    #[schema(default = 1)]
    dynatemp_exponent: Option<f32>,
    /// 0 is off. Both 1 and 2 are Mirostat 2.
    mirostat: Option<u8>,
    #[schema(default = 5)]
    mirostat_tau: Option<f32>,
    #[schema(default = 0.1)]
    mirostat_eta: Option<f32>,
    /// 0 is off.
    dry_multiplier: Option<f32>,
    #[schema(default = 1.75)]
    dry_base: Option<f32>,
    #[schema(default = 2)]
    dry_allowed_length: Option<usize>,
    /// -1 is the whole context.
    #[schema(default = -1)]
    dry_penalty_last_n: Option<i64>,
    /// By default a line break, a colon, a double quote and an asterisk.
    dry_sequence_breakers: Option<Vec<String>>,
    #[serde(flatten)]
    #[schema(value_type = TargetFields)]
    rest: Undeclared,
}

/// A count of last tokens, where a negative one is all of them.
pub(super) fn window(count: i64) -> usize {
    count.try_into().unwrap_or(usize::MAX)
}

impl SamplerFields {
    /// Gives the fields that are left, too.
    pub(super) fn read(self) -> (ExtraSamplers, Undeclared) {
        let on = |value: Option<f32>| value.filter(|&value| value > 0.0);
        let dry = on(self.dry_multiplier).map(|multiplier| Dry {
            multiplier,
            base: self.dry_base.unwrap_or(1.75),
            allowed_length: self.dry_allowed_length.unwrap_or(2),
            window: window(self.dry_penalty_last_n.unwrap_or(-1)),
            breakers: self
                .dry_sequence_breakers
                .unwrap_or_else(|| ["\n", ":", "\"", "*"].map(String::from).into()),
        });
        let samplers = ExtraSamplers {
            typical_p: on(self.typical_p).filter(|&typical_p| typical_p != 1.0),
            top_n_sigma: on(self.top_n_sigma),
            top_a: on(self.top_a),
            xtc: on(self.xtc_probability).map(|chance| (chance, self.xtc_threshold.unwrap_or(0.1))),
            dynamic_temperature: on(self.dynatemp_range)
                .map(|range| (range, self.dynatemp_exponent.unwrap_or(1.0))),
            mirostat: (self.mirostat > Some(0))
                .then(|| (self.mirostat_tau.unwrap_or(5.0), self.mirostat_eta.unwrap_or(0.1))),
            dry,
        };
        (samplers, self.rest)
    }
}
