//! How hot the machine and each of its processors are, at one moment.

use crate::shared::device::Class;

#[derive(Debug, Clone, Copy, PartialEq, PartialOrd)]
pub(super) enum Level {
    Cool,
    /// Close to the temperature at which throttling begins.
    Hot,
    Throttling,
}

#[derive(Debug)]
pub(crate) struct Zone {
    pub name: String,
    pub celsius: f64,
    pub(super) level: Level,
    /// The processor that it measures. The case, the battery and the like have none.
    pub(super) class: Option<Class>,
}

#[derive(Debug, Default)]
pub(crate) struct Heat {
    /// The coolest first.
    pub zones: Vec<Zone>,
    /// The processors that the kernel is slowing down.
    slowed: Vec<Class>,
    /// How often Intel's processors have throttled themselves.
    events: u64,
}

impl Heat {
    pub(super) fn new(mut zones: Vec<Zone>, slowed: Vec<Class>, events: u64) -> Self {
        zones.sort_by(|one, other| one.celsius.total_cmp(&other.celsius));
        Self { zones, slowed, events }
    }

    pub(crate) fn hottest(&self) -> Option<f64> {
        self.zones.last().map(|zone| zone.celsius)
    }

    pub(crate) fn is_throttling(&self) -> bool {
        !self.slowed.is_empty() || self.zones.iter().any(|zone| zone.level == Level::Throttling)
    }

    pub(crate) fn is_hot(&self) -> bool {
        !self.slowed.is_empty() || self.zones.iter().any(|zone| zone.level >= Level::Hot)
    }

    /// Whether that processor is slowed by heat, or is about to be.
    pub(crate) fn is_class_hot(&self, class: Class) -> bool {
        self.slowed.contains(&class)
            || self.zones.iter().any(|zone| zone.class == Some(class) && zone.level >= Level::Hot)
    }

    pub(crate) fn has_throttled_since(&self, before: &Self) -> bool {
        self.is_throttling() || before.is_throttling() || self.events > before.events
    }
}
