//! How an NPU trades its speed for power and heat.

use std::str::FromStr;

use serde::{Deserialize, Serialize};

/// The modes are in order, from the least power to the most speed.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) enum PowerMode {
    LowPowerSaver,
    PowerSaver,
    HighPowerSaver,
    LowBalanced,
    Balanced,
    HighPerformance,
    SustainedHighPerformance,
    Burst,
}

impl PowerMode {
    const ALL: [Self; 8] = [
        Self::LowPowerSaver,
        Self::PowerSaver,
        Self::HighPowerSaver,
        Self::LowBalanced,
        Self::Balanced,
        Self::HighPerformance,
        Self::SustainedHighPerformance,
        Self::Burst,
    ];

    /// As GenieX and QAIRT's own files name it.
    pub(crate) fn name(self) -> &'static str {
        match self {
            Self::LowPowerSaver => "low_power_saver",
            Self::PowerSaver => "power_saver",
            Self::HighPowerSaver => "high_power_saver",
            Self::LowBalanced => "low_balanced",
            Self::Balanced => "balanced",
            Self::HighPerformance => "high_performance",
            Self::SustainedHighPerformance => "sustained_high_performance",
            Self::Burst => "burst",
        }
    }
}

impl FromStr for PowerMode {
    /// It reads on from the name of the setting.
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let name = text.trim().to_lowercase();
        let name = if name == "default" { Self::Burst.name() } else { &name };
        let known = Self::ALL.into_iter().find(|mode| mode.name() == name);
        known.ok_or_else(|| format!("takes {}, and not `{text}`", Self::ALL.map(Self::name).join(", ")))
    }
}
