//! Reads the kernel's thermal zones and cooling devices from sysfs.

use std::path::{Path, PathBuf};

use super::{
    heat::{Level, Zone},
    sysfs::{folders, number, text},
};
use crate::shared::device::Class;

/// A zone that names no limit is hot from this temperature on.
const HOT: f64 = 80.0;
/// A limit from here on is a chip's. A lower one is that of a phone's case, which warms and cools slowly.
const LOWEST_CHIP_LIMIT: f64 = 70.0;
/// A chip and a case are hot this far below their limits.
const CHIP_MARGIN: f64 = 10.0;
const CASE_MARGIN: f64 = 2.0;
/// A trip point below this guards against cold, by raising a voltage.
const LOWEST_LIMIT: f64 = 30.0;
/// Qualcomm's battery limiters pose as zones, with volts or amperes for degrees. Its `lowf` zones repeat
/// other zones' sensors, to guard against cold.
const IGNORED_ZONES: [&str; 5] = ["bcl", "bat", "lvl", "socd", "lowf"];
/// The words by which zones and cooling devices name a processor. The other cooling devices are fans,
/// backlights and the like.
const PROCESSORS: [(Class, &[&str]); 3] = [
    (Class::Cpu, &["cpu", "processor", "powerclamp", "x86_pkg", "thermal-pause"]),
    (Class::Gpu, &["gpu", "kgsl", "devfreq"]),
    (Class::Npu, &["npu", "nsp", "cdsp", "hvx"]),
];

pub(super) fn zones(sysfs: &Path) -> Vec<Zone> {
    folders(sysfs, "class/thermal", "thermal_zone").filter_map(|dir| zone(&dir)).collect()
}

/// The processors whose cooling devices are at work.
pub(super) fn slowed(sysfs: &Path) -> Vec<Class> {
    let if_working = |dir: PathBuf| {
        // One with `vdd` in its name raises a voltage in the cold, and slows nothing.
        let name = text(&dir, "type").filter(|name| !name.contains("vdd"))?;
        class_named(&name).filter(|_| number(&dir, "cur_state") > Some(0.0))
    };
    folders(sysfs, "class/thermal", "cooling_device").filter_map(if_working).collect()
}

/// How often Intel's processors have throttled themselves.
pub(super) fn throttle_events(sysfs: &Path) -> u64 {
    let counts = folders(sysfs, "devices/system/cpu", "cpu").flat_map(|cpu| {
        ["core", "package"].map(|part| number(&cpu, &format!("thermal_throttle/{part}_throttle_count")))
    });
    counts.flatten().sum::<f64>() as u64
}

fn zone(dir: &Path) -> Option<Zone> {
    let is_real = |name: &String| name != "soc" && !IGNORED_ZONES.iter().any(|part| name.contains(part));
    let name = text(dir, "type").filter(is_real)?;
    let celsius = degrees(dir, "temp")?;
    let margin = |limit| if limit >= LOWEST_CHIP_LIMIT { CHIP_MARGIN } else { CASE_MARGIN };
    let level = match limit(dir) {
        Some(limit) if celsius >= limit => Level::Throttling,
        Some(limit) if celsius >= limit - margin(limit) => Level::Hot,
        None if celsius >= HOT => Level::Hot,
        _ => Level::Cool,
    };
    Some(Zone { class: class_named(&name), name, celsius, level })
}

/// The temperature at which throttling begins.
///
/// A phone has passive trip points that only wake a daemon, which moves them to just above the present
/// temperature. So a low one counts only if a cooling device is bound to it.
fn limit(dir: &Path) -> Option<f64> {
    let bindings = folders(dir, "", "cdev").filter(|file| file.to_string_lossy().ends_with("_trip_point"));
    let bound: Vec<String> = bindings.filter_map(|file| text(dir, file.file_name()?.to_str()?)).collect();
    let kinds = (0..).map_while(|trip| Some((trip, text(dir, &format!("trip_point_{trip}_type"))?)));
    let if_limit = |(trip, kind): (u32, String)| {
        let lowest = if bound.contains(&trip.to_string()) { LOWEST_LIMIT } else { LOWEST_CHIP_LIMIT };
        degrees(dir, &format!("trip_point_{trip}_temp"))
            .filter(|&celsius| kind == "passive" && celsius >= lowest)
    };
    kinds.filter_map(if_limit).reduce(f64::min)
}

/// A sensor that is switched off reads as absolute zero, or as nothing.
fn degrees(dir: &Path, file: &str) -> Option<f64> {
    Some(number(dir, file)? / 1e3).filter(|celsius| (1.0..200.0).contains(celsius))
}

fn class_named(name: &str) -> Option<Class> {
    let name = name.to_lowercase();
    PROCESSORS.iter().find(|(_, words)| words.iter().any(|word| name.contains(word))).map(|(class, _)| *class)
}

#[cfg(test)]
mod tests {
    use super::{
        super::{heat::Heat, sysfs::write},
        *,
    };

    /// Writes the files of one zone or cooling device, and reads the machine again.
    fn after(sysfs: &Path, folder: &str, files: &str) -> Heat {
        write(sysfs, &format!("class/thermal/{folder}"), files);
        Heat::new(zones(sysfs), slowed(sysfs), throttle_events(sysfs))
    }

    #[test]
    fn a_zone_is_hot_near_its_limit_and_only_a_slowed_processor_is_throttled() {
        let dir = tempfile::tempdir().unwrap();
        let after = |folder, files| {
            let heat = after(dir.path(), folder, files);
            (heat.hottest(), heat.is_hot(), heat.is_throttling())
        };
        assert_eq!(after("thermal_zone9", "type=pm8550b-vbat-lvl0 temp=99000"), (None, false, false));
        assert_eq!(after("cooling_device0", "type=pwm-fan cur_state=3"), (None, false, false));
        assert_eq!(after("thermal_zone0", "type=cpu0 temp=81000"), (Some(81.0), true, false));
        let limited = "trip_point_0_type=passive trip_point_0_temp=95000";
        assert_eq!(after("thermal_zone0", limited), (Some(81.0), false, false));
        assert_eq!(after("thermal_zone0", "temp=86000"), (Some(86.0), true, false));
        assert_eq!(after("cooling_device1", "type=cpufreq-cpu4 cur_state=1"), (Some(86.0), true, true));
    }

    #[test]
    fn a_phone_at_rest_is_not_hot_and_a_warm_case_is() {
        let dir = tempfile::tempdir().unwrap();
        let trip = |temp| format!("trip_point_0_type=passive trip_point_0_temp={temp}");
        for (folder, files) in [
            ("thermal_zone0", format!("type=cpu-1-0-lowf temp=41000 {} cdev0_trip_point=0", trip(5000))),
            ("thermal_zone1", format!("type=zeroc-0-step temp=39000 {} cdev0_trip_point=0", trip(5000))),
            ("thermal_zone2", format!("type=xo-therm temp=36000 {}", trip(37000))),
            ("thermal_zone3", format!("type=skin-msm-therm temp=38000 {} cdev3_trip_point=0", trip(46000))),
            ("cooling_device0", "type=cdsp_vdd cur_state=1".into()),
        ] {
            assert!(!after(dir.path(), folder, &files).is_hot(), "{files}");
        }
        let warm = after(dir.path(), "thermal_zone3", "temp=45000");
        assert!(warm.is_hot() && !warm.is_throttling() && !warm.is_class_hot(Class::Cpu));
    }

    #[test]
    fn each_of_a_snapdragons_processors_is_hot_by_its_own_zones_and_cooling_devices() {
        for (folder, files, class) in [
            ("thermal_zone0", "type=cpuss-0 temp=90000", Class::Cpu),
            ("cooling_device0", "type=thermal-pause-C0 cur_state=1", Class::Cpu),
            ("thermal_zone0", "type=gpuss-7 temp=90000", Class::Gpu),
            ("cooling_device0", "type=kgsl cur_state=3", Class::Gpu),
            ("thermal_zone0", "type=nsphmx-0 temp=90000", Class::Npu),
            ("cooling_device0", "type=cdsp cur_state=2", Class::Npu),
        ] {
            let heat = after(tempfile::tempdir().unwrap().path(), folder, files);
            let hot =
                [Class::Cpu, Class::Gpu, Class::Npu].into_iter().filter(|&class| heat.is_class_hot(class));
            assert_eq!(Vec::from_iter(hot), [class], "{files}");
        }
    }

    #[test]
    fn a_processor_that_counts_its_throttling_shows_what_happened_between_two_readings() {
        let dir = tempfile::tempdir().unwrap();
        let [before, after] = [7, 8].map(|count| {
            write(
                dir.path(),
                "devices/system/cpu/cpu1/thermal_throttle",
                &format!("core_throttle_count={count}"),
            );
            Heat::new(Vec::new(), Vec::new(), throttle_events(dir.path()))
        });
        assert!(after.has_throttled_since(&before) && !before.has_throttled_since(&before));
    }
}
