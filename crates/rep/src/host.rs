//! What the host has to offer.

use std::collections::BTreeMap;
use std::fs;
use std::net::{Ipv4Addr, SocketAddr};
use std::path::Path;

use anyhow::{Context, Result};
use bidwell_core::{Amount, Bytes, CellName, Key, Profile, Resources};
use rustix::io::Errno;
use rustix::net::{self, AddressFamily, SocketFlags, SocketType};
use rustix::system::{sysinfo, uname};

use crate::Settings;
use crate::settings::distinct;

/// The host keeps a tenth of each detected resource for itself and the rep, up to these amounts.
const MAX_KEPT_CPU: Amount = Amount(500);
const MAX_KEPT_MEMORY: Bytes = Bytes::mib(2 << 10);
const MAX_KEPT_DISK: Bytes = Bytes::mib(10 << 10);

/// The cell as declared, with what is not declared detected. `work` is on the disk that instances use.
pub fn profile(settings: &Settings, name: Option<CellName>, work: &Path) -> Result<Profile> {
    let mut attributes = attributes();
    let name = match name {
        Some(name) => name,
        None => {
            attributes["hostname"].parse().context("the host's name will not do: give --name")?
        }
    };
    attributes.extend(distinct(&settings.attr).context("--attr")?);
    Ok(Profile {
        facilities: Vec::new(),
        name,
        zone: settings.zone.clone(),
        group: settings.group.clone(),
        attributes,
        total: settings.capacity.total(&capacity(work)?)?,
        maintenance: settings.maintenance.clone(),
    })
}

fn attributes() -> BTreeMap<Key, String> {
    let system = uname();
    [
        ("os", std::env::consts::OS.into()),
        ("arch", system.machine().to_string_lossy()),
        ("kernel", system.release().to_string_lossy()),
        ("hostname", system.nodename().to_string_lossy()),
    ]
    .into_iter()
    .map(|(key, value)| (key.parse().expect("these are names"), value.into_owned()))
    .collect()
}

fn capacity(work: &Path) -> Result<Resources> {
    // This counts the affinity mask and the cgroup's quota.
    let cpus = std::thread::available_parallelism().context("cannot count the host's CPUs")?;
    let system = sysinfo();
    let installed = u64::from(system.mem_unit) * system.totalram as u64;
    let memberships = fs::read_to_string("/proc/self/cgroup").unwrap_or_default();
    let limit = memory_limit(&memberships, Path::new("/sys/fs/cgroup"));
    let existing = work.ancestors().find(|folder| folder.exists()).unwrap_or(Path::new("."));
    let disk = rustix::fs::statvfs(existing)
        .with_context(|| format!("cannot measure the disk of {}", existing.display()))?;

    let offered = |all: u64, max_kept: u64| all - (all / 10).min(max_kept);
    let in_mib = |bytes: u64| Bytes::mib(bytes >> 20).min(Bytes::MAX);
    Ok(Resources {
        cpu: Amount(offered(Amount::whole(cpus.get() as u64).0, MAX_KEPT_CPU.0)),
        memory: in_mib(offered(installed.min(limit.unwrap_or(u64::MAX)), MAX_KEPT_MEMORY.0)),
        disk: in_mib(offered(disk.f_bavail.saturating_mul(disk.f_frsize), MAX_KEPT_DISK.0)),
        ..Resources::default()
    })
}

/// The lowest limit on the process's cgroups and their ancestors, in either version's layout.
fn memory_limit(memberships: &str, mount: &Path) -> Option<u64> {
    let hierarchies = memberships.lines().filter_map(|line| {
        let (controllers, group) = line.split_once(':')?.1.split_once(':')?;
        let group = Path::new(group.trim_start_matches('/'));
        match controllers {
            "" => Some((mount.to_owned(), group, "memory.max")),
            "memory" => Some((mount.join("memory"), group, "memory.limit_in_bytes")),
            _ => None,
        }
    });
    let files = hierarchies.flat_map(|(root, group, file)| {
        group.ancestors().map(move |group| root.join(group).join(file))
    });
    files.filter_map(|file| fs::read_to_string(file).ok()?.trim().parse().ok()).min()
}

/// Whether a server could bind the port now. The probe never listens, so it takes no connection.
pub fn port_is_free(port: u16) -> bool {
    let bind = || {
        let socket =
            net::socket_with(AddressFamily::INET, SocketType::STREAM, SocketFlags::CLOEXEC, None)?;
        // Connections of an earlier server that linger in TIME_WAIT do not count.
        net::sockopt::set_socket_reuseaddr(&socket, true)?;
        net::bind(&socket, &SocketAddr::from((Ipv4Addr::UNSPECIFIED, port)))
    };
    bind() != Err(Errno::ADDRINUSE)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_lowest_memory_limit_above_the_process_counts() {
        let mount = tempfile::tempdir().unwrap();
        for (file, text) in [
            ("system.slice/rep.service/memory.max", "max\n"),
            ("system.slice/memory.max", "4096\n"),
            ("user.slice/memory.max", "1\n"),
            ("memory/memory.limit_in_bytes", "8192\n"),
        ] {
            let file = mount.path().join(file);
            fs::create_dir_all(file.parent().unwrap()).unwrap();
            fs::write(file, text).unwrap();
        }
        let limit = |memberships| memory_limit(memberships, mount.path());
        assert_eq!(limit("0::/system.slice/rep.service\n"), Some(4096));
        // A container sees its own group as the root of the mount.
        assert_eq!(limit("5:memory:/docker/abc\n4:cpu,cpuacct:/user.slice\n0::/\n"), Some(8192));
        assert_eq!(limit("0::/\n"), None);
    }
}
