//! What the system calls its chipset and its CPU.

use std::fs;

use sysinfo::{CpuRefreshKind, RefreshKind, System};

use super::android::{self, is_android};

/// Texts in which the system names its chipset, the most exact first.
pub(crate) fn chipset_names() -> Vec<String> {
    if is_android() {
        android::property("ro.soc.model").into_iter().collect()
    } else if cfg!(windows) {
        vec![cpu_name()]
    } else {
        let files = ["/sys/firmware/devicetree/base/compatible", "/sys/devices/soc0/machine"];
        files.into_iter().filter_map(|path| fs::read_to_string(path).ok()).collect()
    }
}

pub(crate) fn cpu_name() -> String {
    let system = System::new_with_specifics(RefreshKind::nothing().with_cpu(CpuRefreshKind::nothing()));
    system.cpus().first().map(|cpu| cpu.brand().trim().to_owned()).unwrap_or_default()
}
