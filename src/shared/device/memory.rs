//! How much memory the server may plan with.

use std::{fs, path::Path};

use sysinfo::{MemoryRefreshKind, System};

/// The machine's memory in bytes, or the limit of a cgroup that holds this process, if that is lower.
pub(crate) fn total_memory() -> u64 {
    let mut system = System::new();
    system.refresh_memory_specifics(MemoryRefreshKind::nothing().with_ram());
    system.total_memory().min(cgroup_limit(Path::new("/")).unwrap_or(u64::MAX))
}

/// The lowest limit of this process's cgroup and of those above it, in either version of cgroups.
fn cgroup_limit(root: &Path) -> Option<u64> {
    let read = |path: &Path| fs::read_to_string(path).unwrap_or_default();
    let [memberships, mounts] =
        ["proc/self/cgroup", "proc/self/mountinfo"].map(|file| read(&root.join(file)));
    let mut limits = Vec::new();
    for membership in memberships.lines() {
        let [_, controllers, group] = membership.splitn(3, ':').collect::<Vec<_>>()[..] else { continue };
        // Above `memory.high` a group is not killed, but it is slowed to a crawl.
        let (mount_point, files): (_, &[&str]) = match controllers {
            "" => ("/sys/fs/cgroup", &["memory.max", "memory.high"]),
            _ if controllers.split(',').any(|name| name == "memory") => {
                ("/sys/fs/cgroup/memory", &["memory.limit_in_bytes"])
            }
            _ => continue,
        };
        // A container may have only its own part of the tree mounted.
        let below_mount = Path::new(group).strip_prefix(mounted_group(&mounts, mount_point));
        for group in below_mount.unwrap_or(Path::new("")).ancestors() {
            let dir = root.join(&mount_point[1..]).join(group);
            limits.extend(files.iter().filter_map(|file| read(&dir.join(file)).trim().parse::<u64>().ok()));
        }
    }
    limits.into_iter().min()
}

/// The cgroup that appears at a mount point.
fn mounted_group<'a>(mounts: &'a str, mount_point: &str) -> &'a str {
    let mut groups = mounts.lines().filter_map(|line| match line.split(' ').collect::<Vec<_>>()[..] {
        [_, _, _, group, point, ..] if point == mount_point => Some(group),
        _ => None,
    });
    groups.next_back().unwrap_or("/")
}

#[cfg(test)]
mod tests {
    use super::*;

    /// `limits` are files below `/sys/fs/cgroup`.
    fn limit(membership: &str, mounts: &str, limits: &[(&str, &str)]) -> Option<u64> {
        let root = tempfile::tempdir().unwrap();
        let own = [("proc/self/cgroup".into(), membership), ("proc/self/mountinfo".into(), mounts)];
        for (name, text) in
            limits.iter().map(|(name, text)| (format!("sys/fs/cgroup/{name}"), *text)).chain(own)
        {
            let path = root.path().join(name);
            fs::create_dir_all(path.parent().unwrap()).unwrap();
            fs::write(path, format!("{text}\n")).unwrap();
        }
        cgroup_limit(root.path())
    }

    #[test]
    fn the_lowest_limit_from_the_processs_group_upwards_counts() {
        let service = "0::/system.slice/snap.service";
        let own = "system.slice/snap.service/memory.max";
        assert_eq!(limit(service, "", &[(own, "5"), ("user.slice/memory.max", "1")]), Some(5));
        assert_eq!(limit(service, "", &[(own, "max"), ("system.slice/memory.max", "4")]), Some(4));
        assert_eq!(limit(service, "", &[(own, "5"), ("system.slice/memory.high", "3")]), Some(3));
        assert_eq!(limit(service, "", &[(own, "max")]), None);
        assert_eq!(limit("0::/", "", &[("memory.max", "2")]), Some(2));
    }

    #[test]
    fn a_container_with_version_1_has_its_own_group_at_the_mount_point() {
        let mount = "9 8 0:7 /docker/abc /sys/fs/cgroup/memory ro - cgroup cgroup rw,memory";
        let limits = [("memory/memory.limit_in_bytes", "9"), ("memory/inner/memory.limit_in_bytes", "6")];
        assert_eq!(limit("5:cpu:/\n4:memory:/docker/abc/inner", mount, &limits), Some(6));
    }
}
