//! Heat and energy, as Linux and Android give them in sysfs. Other systems have none.

use std::{
    fs,
    path::{Path, PathBuf},
    time::Instant,
};

/// A zone is hot this far below the temperature at which it is throttled, or if it names none, from this one.
const HOT_MARGIN: f64 = 10.0;
const HOT: f64 = 80.0;
/// Qualcomm's battery limiters pose as zones, with volts or amperes for degrees.
const NO_TEMPERATURES: [&str; 4] = ["bcl", "bat", "lvl", "socd"];
/// The cooling devices that work by slowing a processor. The others are fans, backlights and the like.
const BRAKES: [&str; 7] = ["cpu", "gpu", "devfreq", "processor", "powerclamp", "cdsp", "nsp"];

pub(crate) struct Sensors(PathBuf);

#[derive(Debug)]
pub(crate) struct Zone {
    pub name: String,
    pub celsius: f64,
    /// Where throttling begins.
    limit: Option<f64>,
}

#[derive(Debug, Default)]
pub(crate) struct Heat {
    /// The coolest first.
    pub zones: Vec<Zone>,
    pub is_throttling: bool,
    /// How often Intel's processors have throttled themselves.
    events: u64,
}

impl Sensors {
    pub(crate) fn new(sysfs: &Path) -> Self {
        Self(sysfs.into())
    }

    /// A phone has a hundred zones, and some are slow to read.
    pub(crate) async fn heat(&self) -> Heat {
        let root = self.0.clone();
        tokio::task::spawn_blocking(move || Heat::read(&root)).await.unwrap_or_default()
    }

    /// `None` without a sensor. That of the processor's packages is preferred to a battery's.
    pub(crate) fn meter(&self) -> Option<Meter> {
        let is_package = |dir: &PathBuf| {
            text(dir, "name").is_some_and(|name| name.starts_with("package"))
                && number(dir, "energy_uj").is_some()
        };
        let packages = Vec::from_iter(folders(&self.0, "class/powercap", "intel-rapl:").filter(is_package));
        let batteries = folders(&self.0, "class/power_supply", "").filter(|dir| watts(dir).is_some());
        let (source, dirs) = match packages[..] {
            [] => (Source::Battery, batteries.collect()),
            _ => (Source::Packages, packages),
        };
        (!dirs.is_empty()).then(|| Meter { source, last: Vec::new(), dirs, joules: Vec::new() })
    }
}

impl Heat {
    fn read(root: &Path) -> Self {
        let mut zones = Vec::from_iter(folders(root, "class/thermal", "thermal_zone").filter_map(Zone::read));
        zones.sort_by(|one, other| one.celsius.total_cmp(&other.celsius));
        let is_braking = |dir: PathBuf| {
            let kind = text(&dir, "type").unwrap_or_default().to_lowercase();
            BRAKES.iter().any(|brake| kind.contains(brake)) && number(&dir, "cur_state") > Some(0.0)
        };
        let is_throttling = folders(root, "class/thermal", "cooling_device").any(is_braking)
            || zones.iter().any(|zone| zone.limit.is_some_and(|limit| zone.celsius >= limit));
        let counts = folders(root, "devices/system/cpu", "cpu").flat_map(|cpu| {
            ["core", "package"].map(|part| number(&cpu, &format!("thermal_throttle/{part}_throttle_count")))
        });
        Self { zones, is_throttling, events: counts.flatten().sum::<f64>() as u64 }
    }

    pub(crate) fn hottest(&self) -> Option<f64> {
        self.zones.last().map(|zone| zone.celsius)
    }

    pub(crate) fn is_hot(&self) -> bool {
        let is_hot = |zone: &Zone| zone.celsius >= zone.limit.map_or(HOT, |limit| limit - HOT_MARGIN);
        self.is_throttling || self.zones.iter().any(is_hot)
    }

    pub(crate) fn has_throttled_since(&self, before: &Self) -> bool {
        self.is_throttling || before.is_throttling || self.events > before.events
    }
}

impl Zone {
    fn read(dir: PathBuf) -> Option<Self> {
        let is_real =
            |name: &String| name != "soc" && !NO_TEMPERATURES.iter().any(|part| name.contains(part));
        let name = text(&dir, "type").filter(is_real)?;
        // One that is switched off reads as absolute zero, or as nothing.
        let degrees =
            |file: &str| Some(number(&dir, file)? / 1e3).filter(|celsius| (1.0..200.0).contains(celsius));
        let kinds = (0..).map_while(|trip| Some((trip, text(&dir, &format!("trip_point_{trip}_type"))?)));
        let limits = kinds.filter(|(_, kind)| kind == "passive");
        let limit =
            limits.filter_map(|(trip, _)| degrees(&format!("trip_point_{trip}_temp"))).reduce(f64::min);
        Some(Self { celsius: degrees("temp")?, name, limit })
    }
}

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

fn folders(root: &Path, dir: &str, prefix: &'static str) -> impl Iterator<Item = PathBuf> + use<> {
    let entries = fs::read_dir(root.join(dir)).into_iter().flatten().flatten();
    entries
        .filter(move |entry| entry.file_name().to_string_lossy().starts_with(prefix))
        .map(|entry| entry.path())
}

fn text(dir: &Path, file: &str) -> Option<String> {
    Some(fs::read_to_string(dir.join(file)).ok()?.trim().into())
}

fn number(dir: &Path, file: &str) -> Option<f64> {
    text(dir, file)?.parse().ok()
}

#[cfg(test)]
mod tests {
    use std::time::Duration;

    use super::*;

    /// `files` are `name=text`, with spaces between them.
    fn write(root: &Path, dir: &str, files: &str) {
        fs::create_dir_all(root.join(dir)).unwrap();
        for (name, text) in files.split(' ').filter_map(|file| file.split_once('=')) {
            fs::write(root.join(dir).join(name), format!("{text}\n")).unwrap();
        }
    }

    #[test]
    fn a_zone_is_hot_near_its_limit_and_only_a_slowed_processor_is_throttled() {
        let dir = tempfile::tempdir().unwrap();
        let after = |folder: &str, files| {
            write(dir.path(), &format!("class/thermal/{folder}"), files);
            let heat = Heat::read(dir.path());
            (heat.hottest(), heat.is_hot(), heat.is_throttling)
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
    fn a_processor_that_counts_its_throttling_shows_what_happened_between_two_readings() {
        let dir = tempfile::tempdir().unwrap();
        let [before, after] = [7, 8].map(|count| {
            write(
                dir.path(),
                "devices/system/cpu/cpu1/thermal_throttle",
                &format!("core_throttle_count={count}"),
            );
            Heat::read(dir.path())
        });
        assert!(after.has_throttled_since(&before) && !before.has_throttled_since(&before));
    }

    /// Over the second second, of samples that are two seconds apart.
    fn joules(folder: &str, [first, second]: [&str; 2]) -> Option<f64> {
        let dir = tempfile::tempdir().unwrap();
        let start = Instant::now();
        let at = |seconds| start + Duration::from_secs(seconds);
        write(dir.path(), folder, first);
        let mut meter = Sensors::new(dir.path()).meter()?;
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
