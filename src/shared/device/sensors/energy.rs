//! Measures the energy that the machine uses.

use std::{
    path::{Path, PathBuf},
    time::Instant,
};

use super::sysfs::{folders, number, text};

#[derive(Clone, Copy)]
enum Source {
    /// Counters of microjoules, which wrap.
    Packages,
    /// The power that the whole machine draws, while it is unplugged.
    Battery,
}

/// Adds up the energy that is used from its first sample on.
pub(crate) struct Meter {
    source: Source,
    dirs: Vec<PathBuf>,
    /// The last reading of each.
    last: Vec<f64>,
    joules: Vec<(Instant, f64)>,
}

impl Meter {
    /// The sensor of the processor's packages is preferred to a battery's.
    pub(super) fn find(sysfs: &Path) -> Option<Self> {
        let is_package = |dir: &PathBuf| {
            text(dir, "name").is_some_and(|name| name.starts_with("package"))
                && number(dir, "energy_uj").is_some()
        };
        let packages = Vec::from_iter(folders(sysfs, "class/powercap", "intel-rapl:").filter(is_package));
        let batteries = folders(sysfs, "class/power_supply", "").filter(|dir| watts(dir).is_some());
        let (source, dirs) = match packages[..] {
            [] => (Source::Battery, batteries.collect()),
            _ => (Source::Packages, packages),
        };
        (!dirs.is_empty()).then(|| Self { source, last: Vec::new(), dirs, joules: Vec::new() })
    }

    pub(crate) fn name(&self) -> &'static str {
        match self.source {
            Source::Packages => "rapl",
            Source::Battery => "battery",
        }
    }

    /// One that fails, as when the charger is plugged in, leaves no result.
    pub(crate) fn sample(&mut self, now: Instant) {
        let read = |dir: &PathBuf| match self.source {
            Source::Packages => number(dir, "energy_uj"),
            Source::Battery => watts(dir),
        };
        let Some(readings) =
            self.dirs.iter().map(read).collect::<Option<Vec<f64>>>().filter(|all| !all.is_empty())
        else {
            (self.dirs, self.joules) = Default::default();
            return;
        };
        let (then, before) = self.joules.last().copied().unwrap_or((now, 0.0));
        let used = |((dir, last), reading): ((&PathBuf, &f64), &f64)| match self.source {
            Source::Packages if reading < last => {
                (reading + number(dir, "max_energy_range_uj").unwrap_or(*last) - last) / 1e6
            }
            Source::Packages => (reading - last) / 1e6,
            Source::Battery => reading.midpoint(*last) * (now - then).as_secs_f64(),
        };
        let used: f64 = self.dirs.iter().zip(&self.last).zip(&readings).map(used).sum();
        self.joules.push((now, before + used));
        self.last = readings;
    }

    /// Beyond the last sample, the power is taken to stay as it was.
    pub(crate) fn joules(&self, from: Instant, to: Instant) -> Option<f64> {
        let at = |moment: Instant| {
            let mut pairs = self.joules.windows(2);
            let pair = pairs.clone().find(|pair| moment <= pair[1].0).or(pairs.next_back())?;
            let share = (moment - pair[0].0).div_duration_f64(pair[1].0 - pair[0].0);
            Some(pair[0].1 + share * (pair[1].1 - pair[0].1))
        };
        Some(at(to)? - at(from)?)
    }
}

/// Of a battery that is being drawn on. A mouse's has the scope `Device`.
fn watts(dir: &Path) -> Option<f64> {
    let is = |file, value| text(dir, file).is_some_and(|text| text == value);
    let product = || Some(number(dir, "current_now")? * number(dir, "voltage_now")? / 1e6);
    let microwatts = number(dir, "power_now").filter(|&power| power != 0.0).or_else(product)?;
    (is("type", "Battery") && is("status", "Discharging") && !is("scope", "Device"))
        .then_some(microwatts.abs() / 1e6)
}

#[cfg(test)]
mod tests {
    use std::time::Duration;

    use super::{super::sysfs::write, *};

    /// Over the second second, of samples that are two seconds apart.
    fn joules(folder: &str, [first, second]: [&str; 2]) -> Option<f64> {
        let dir = tempfile::tempdir().unwrap();
        let start = Instant::now();
        let at = |seconds| start + Duration::from_secs(seconds);
        write(dir.path(), folder, first);
        let mut meter = Meter::find(dir.path())?;
        meter.sample(at(0));
        write(dir.path(), folder, second);
        meter.sample(at(2));
        meter.joules(at(1), at(2))
    }

    #[test]
    fn energy_is_read_from_a_counter_that_wraps_or_from_a_battery_that_is_drawn_on() {
        let package = "name=package-0 energy_uj=9000000 max_energy_range_uj=10000000";
        assert_eq!(joules("class/powercap/intel-rapl:0", [package, "energy_uj=5000000"]), Some(3.0));
        let battery = "type=Battery status=Discharging current_now=-1000000 voltage_now=4000000";
        assert_eq!(joules("class/power_supply/battery", [battery, "power_now=6000000"]), Some(5.0));
        assert_eq!(joules("class/power_supply/battery", [battery, "status=Charging"]), None);
    }
}
