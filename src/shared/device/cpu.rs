//! Chooses the cores that compute.
//!
//! ggml's threads meet at a barrier after every operation, so the slowest sets the pace: an
//! efficiency core, a second thread on one core or a throttled thread makes all of them slower.

use std::{collections::BTreeSet, fs, path::Path, thread};

#[derive(Debug, Clone, PartialEq)]
pub(crate) struct Cpu {
    pub threads: usize,
    /// The logical CPUs of the performance cores; empty where all cores are alike.
    pub cpus: Vec<usize>,
}

impl Cpu {
    pub(crate) fn detect() -> Self {
        // This counts the affinity mask and the cgroup's quota.
        let limit = thread::available_parallelism().map_or(1, usize::from);
        Self::from_linux(Path::new("/"), limit).unwrap_or_else(|| {
            let cores = sysinfo::System::physical_core_count().unwrap_or(limit);
            Self { threads: cores.clamp(1, limit), cpus: Vec::new() }
        })
    }

    /// Takes the user's count of threads, if any. More than the chosen cores may run anywhere.
    pub(crate) fn with_threads(self, threads: Option<usize>) -> Self {
        let threads = threads.unwrap_or(self.threads);
        Self { threads, cpus: if threads <= self.cpus.len() { self.cpus } else { Vec::new() } }
    }

    fn from_linux(root: &Path, limit: usize) -> Option<Self> {
        let read = |path: &str| fs::read_to_string(root.join(path)).ok();
        let of_cpu = |cpu: usize, file: &str| read(&format!("sys/devices/system/cpu/cpu{cpu}/{file}"));
        let status = read("proc/self/status")?;
        let mut allowed = cpu_list(status.lines().find_map(|line| line.strip_prefix("Cpus_allowed_list:"))?);
        // The mask may name CPUs that are offline, and those have no topology.
        let core = |cpu: usize| of_cpu(cpu, "topology/thread_siblings_list");
        allowed.retain(|&cpu| core(cpu).is_some());

        // Intel lists its efficiency cores. Linux rates every ARM core, and little ones usually below half.
        // A phone's kernel may rate them higher, or not at all, so they are known by their design too.
        let mut little = read("sys/devices/cpu_atom/cpus").map(|list| cpu_list(&list)).unwrap_or_default();
        little.extend(little_arm_cores(&read("proc/cpuinfo").unwrap_or_default()));
        let capacity = |cpu: usize| match of_cpu(cpu, "cpu_capacity") {
            _ if little.contains(&cpu) => 0,
            text => text.and_then(|text| text.trim().parse::<u32>().ok()).unwrap_or(1024),
        };
        let best = allowed.iter().map(|&cpu| capacity(cpu)).max()?;
        let fast: Vec<usize> = allowed.iter().copied().filter(|&cpu| capacity(cpu) * 2 >= best).collect();

        let cores: BTreeSet<_> = fast.iter().map(|&cpu| core(cpu)).collect();
        let cpus = if fast.len() < allowed.len() { fast } else { Vec::new() };
        Some(Self { threads: cores.len().min(limit), cpus })
    }
}

/// The CPUs in `/proc/cpuinfo` that are in-order designs.
fn little_arm_cores(cpuinfo: &str) -> Vec<usize> {
    // Cortex-A53, A35, A55, A510 and A520, C1-Nano, and Qualcomm's three Kryo Silver cores.
    const PARTS: [&str; 9] =
        ["0xd03", "0xd04", "0xd05", "0xd46", "0xd80", "0xd8a", "0x801", "0x803", "0x805"];
    let if_little = |paragraph: &str| {
        let mut fields = paragraph.lines().filter_map(|line| line.split_once(':'));
        let mut value = |name| fields.find(|(key, _)| key.trim() == name).map(|(_, value)| value.trim());
        let cpu = value("processor")?.parse().ok()?;
        PARTS.contains(&value("CPU part")?).then_some(cpu)
    };
    cpuinfo.split("\n\n").filter_map(if_little).collect()
}

/// Parses the kernel's `0-3,8` notation.
fn cpu_list(text: &str) -> Vec<usize> {
    let range = |part: &str| {
        let (first, last) = part.split_once('-').unwrap_or((part, part));
        Some(first.parse().ok()?..=last.parse().ok()?)
    };
    text.trim().split(',').filter_map(range).flatten().collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    /// A machine with one `(siblings, capacity)` for each logical CPU.
    fn detect(allowed: &str, cpus: &[(&str, u32)], atoms: &str, limit: usize) -> Cpu {
        detect_with(allowed, cpus, ("sys/devices/cpu_atom/cpus", atoms), limit)
    }

    /// The machine also has one file, with this path and text.
    fn detect_with(allowed: &str, cpus: &[(&str, u32)], (path, text): (&str, &str), limit: usize) -> Cpu {
        let root = tempfile::tempdir().unwrap();
        let write = |path: String, text: String| {
            let path = root.path().join(path);
            fs::create_dir_all(path.parent().unwrap()).unwrap();
            fs::write(path, text + "\n").unwrap();
        };
        write("proc/self/status".into(), format!("Name:\tx\nCpus_allowed_list:\t{allowed}"));
        write(path.into(), text.into());
        for (cpu, (siblings, capacity)) in cpus.iter().enumerate() {
            write(
                format!("sys/devices/system/cpu/cpu{cpu}/topology/thread_siblings_list"),
                (*siblings).into(),
            );
            write(format!("sys/devices/system/cpu/cpu{cpu}/cpu_capacity"), capacity.to_string());
        }
        Cpu::from_linux(root.path(), limit).unwrap()
    }

    const PHONE: [(&str, u32); 5] = [("0", 280), ("1", 280), ("2", 850), ("3", 850), ("4", 1024)];

    #[test]
    fn little_cores_are_left_out() {
        assert_eq!(detect("0-7", &PHONE, "", 8), Cpu { threads: 3, cpus: vec![2, 3, 4] });
    }

    #[test]
    fn little_cores_are_known_by_their_design_whatever_their_rating() {
        let cores = |parts: [&str; 4], capacity| {
            let paragraph =
                |cpu: usize| format!("processor\t: {cpu}\nCPU variant\t: 0x1\nCPU part\t: {}\n", parts[cpu]);
            let cpus = [("0", capacity), ("1", capacity), ("2", 1024), ("3", 1024)];
            detect_with("0-3", &cpus, ("proc/cpuinfo", &[0, 1, 2, 3].map(paragraph).join("\n")), 4)
        };
        let a55_and_a78 = ["0xd05", "0xd05", "0xd41", "0xd41"];
        assert_eq!(cores(a55_and_a78, 1024), Cpu { threads: 2, cpus: vec![2, 3] });
        assert_eq!(cores(["0xd05"; 4], 1024), Cpu { threads: 4, cpus: vec![] });
        // The Snapdragon 8 Elite Gen 5 has no little cores, and rates the smaller of its two kinds at 762.
        assert_eq!(cores(["0x002"; 4], 762), Cpu { threads: 4, cpus: vec![] });
    }

    #[test]
    fn little_cores_serve_when_nothing_else_is_allowed() {
        assert_eq!(detect("0,1", &PHONE, "", 2), Cpu { threads: 2, cpus: vec![] });
    }

    #[test]
    fn hyperthreads_count_once_and_intel_efficiency_cores_not_at_all() {
        let cpus = ["0-1", "0-1", "2-3", "2-3", "4", "5"].map(|siblings| (siblings, 1024));
        assert_eq!(detect("0-5", &cpus, "4-5", 6), Cpu { threads: 2, cpus: vec![0, 1, 2, 3] });
    }

    #[test]
    fn the_cgroup_quota_caps_the_threads() {
        assert_eq!(detect("0-4", &PHONE, "", 2).threads, 2);
    }
}
