//! Reads Android's own report of heat. It answers `adb shell`, and not an app such as Termux.

use std::process::Command;

use super::heat::{Level, Zone};
use crate::shared::device::Class;

/// Android grades a sensor from 0 to 6. Many phones are at 1 all day, and throttling shows from this grade on.
const MODERATE: u8 = 2;

/// There are none if the service does not answer.
pub(super) fn zones() -> Vec<Zone> {
    let output = Command::new("/system/bin/dumpsys").args(["-t", "2", "thermalservice"]).output();
    output.map(|output| parse(&String::from_utf8_lossy(&output.stdout))).unwrap_or_default()
}

/// An earlier section of the report has the same sensors, as they were when their grades last changed.
fn parse(report: &str) -> Vec<Zone> {
    let section = report.lines().map(str::trim).skip_while(|line| *line != "Current temperatures from HAL:");
    section
        .skip(1)
        .map_while(|line| line.strip_prefix("Temperature{")?.strip_suffix('}'))
        .filter_map(zone)
        .collect()
}

fn zone(fields: &str) -> Option<Zone> {
    let field = |name: &str| fields.split(", ").find_map(|field| field.strip_prefix(name)?.strip_prefix('='));
    // These are the types of android.os.Temperature.
    let class = match field("mType")? {
        "0" => Some(Class::Cpu),
        "1" => Some(Class::Gpu),
        "9" => Some(Class::Npu),
        // The battery's voltage, current and charge are listed as temperatures too.
        "6" | "7" | "8" => return None,
        _ => None,
    };
    let celsius = field("mValue")?.parse().ok().filter(|celsius| (1.0..200.0).contains(celsius))?;
    let grade: u8 = field("mStatus")?.parse().ok()?;
    let level = if grade >= MODERATE { Level::Throttling } else { Level::Cool };
    Some(Zone { name: field("mName")?.into(), celsius, level, class })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_present_temperatures_are_read_and_android_says_which_are_throttling() {
        let report = "Thermal Status: 1\nCached temperatures:\n\
            \tTemperature{mValue=99.5, mType=0, mName=CPU0, mStatus=3}\nHAL Ready: true\n\
            Current temperatures from HAL:\n\
            \tTemperature{mValue=91.0, mType=8, mName=socd, mStatus=3}\n\
            \tTemperature{mValue=NaN, mType=1, mName=GPU0, mStatus=0}\n\
            \tTemperature{mValue=0.0, mType=2, mName=SUBBAT, mStatus=0}\n\
            \tTemperature{mValue=39.25, mType=3, mName=skin, mStatus=1}\n\
            \tTemperature{mValue=88.0, mType=0, mName=CPU0, mStatus=0}\n\
            \tTemperature{mValue=105.5, mType=9, mName=nsp0, mStatus=3}\n\
            Current cooling devices from HAL:\n\tCoolingDevice{mValue=0, mType=5, mName=cdsp}\n";
        let zones = parse(report);
        assert_eq!(
            Vec::from_iter(zones.iter().map(|zone| (
                zone.name.as_str(),
                zone.celsius,
                zone.level,
                zone.class
            ))),
            [
                ("skin", 39.25, Level::Cool, None),
                ("CPU0", 88.0, Level::Cool, Some(Class::Cpu)),
                ("nsp0", 105.5, Level::Throttling, Some(Class::Npu)),
            ]
        );
        assert!(parse("Can't find service: thermalservice\n").is_empty());
    }
}
