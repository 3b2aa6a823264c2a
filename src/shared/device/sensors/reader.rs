//! Chooses where heat and energy are read from.

use std::path::{Path, PathBuf};

use super::{energy::Meter, heat::Heat, thermal_service, thermal_zones};
use crate::shared::os;

#[derive(Clone)]
pub(crate) struct Sensors {
    sysfs: PathBuf,
}

impl Sensors {
    pub(crate) fn new(sysfs: &Path) -> Self {
        Self { sysfs: sysfs.into() }
    }

    /// A phone has a hundred zones, and some are slow to read.
    pub(crate) async fn heat(&self) -> Heat {
        let sysfs = self.sysfs.clone();
        let read = move || {
            // The maker of a phone has told Android which sensors matter, and when they are hot.
            let reported = os::is_android().then(thermal_service::zones).filter(|zones| !zones.is_empty());
            let zones = reported.unwrap_or_else(|| thermal_zones::zones(&sysfs));
            Heat::new(zones, thermal_zones::slowed(&sysfs), thermal_zones::throttle_events(&sysfs))
        };
        tokio::task::spawn_blocking(read).await.unwrap_or_default()
    }

    /// `None` without a sensor.
    pub(crate) fn meter(&self) -> Option<Meter> {
        Meter::find(&self.sysfs)
    }
}
