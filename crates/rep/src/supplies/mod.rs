//! All that is put in place before an instance starts: artifacts, files, secret files and volumes.

mod cache;
mod download;
mod format;
mod layout;
mod leases;
mod prefetch;
mod tree;
mod unpack;
mod volumes;

use std::fs::File;
use std::path::{Path, PathBuf};
use std::sync::{Mutex, MutexGuard, PoisonError};
use std::{io, panic};

use anyhow::Result;
use bidwell_api::reports::{Holding, Phase};
use bidwell_api::{InstanceId, Launch, Problem, VolumeId};
use bidwell_supervisor::{Supplied, account};
use futures::future::try_join_all;
use ring::rand::SystemRandom;
use serde::{Deserialize, Serialize};
use tokio::runtime::Handle;
use tokio::sync::Semaphore;

use self::cache::{Cache, Cached};
use self::layout::Layout;
use self::leases::{Leases, Note};
use self::volumes::Volumes;
use crate::Settings;
use crate::preparing::{Bind, Order};
use crate::processes::DEFAULT_USER;

/// Fewer than the rep's blocking threads, which also serve logs.
const MAX_UNPACKING: usize = 2;
/// Artifacts leave this much of a disk, for claims and logs.
const MIN_FREE_BYTES: u64 = 64 << 20;
const MEMORY_FOLDER: &str = "/dev/shm";

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Owner {
    pub uid: u32,
    pub gid: u32,
}

impl Owner {
    pub async fn of_process(launch: &Launch) -> Result<Self, String> {
        let user = launch.user.clone();
        let find = move || account(user.as_ref().map(|it| it.user.as_str()), DEFAULT_USER);
        Disk::briefly(find).await.map(|found| Self { uid: found.uid, gid: found.gid })
    }
}

pub struct Supplies {
    cache: Cache,
    volumes: Volumes,
    leases: Mutex<Leases>,
    disk: Disk,
}

impl Supplies {
    pub fn open(settings: &Settings) -> Result<Self> {
        let data = settings.data_dir.canonicalize()?;
        Ok(Self {
            cache: Cache::open(data.join("artifacts"), settings.artifact_cache),
            volumes: Volumes::open(settings.volume_dir.as_ref().unwrap_or(&data.join("volumes")))?,
            leases: Mutex::new(Leases::open(data.join("supplies"))),
            disk: Disk(Semaphore::new(MAX_UNPACKING)),
        })
    }

    /// Clears up after the instances that ended, or never started, while no rep ran.
    pub fn adopt(&self, holdings: &[Holding]) {
        let live = holdings.iter().filter(|holding| holding.state != Phase::Ended);
        let ended = lock(&self.leases).take_all_but(&live.map(|holding| holding.id).collect());
        if !ended.is_empty() {
            tokio::task::spawn_blocking(|| drop(ended));
        }
    }

    /// Whatever comes of it, [`release`](Self::release) must follow when the instance ends.
    pub async fn supply(
        &self,
        order: &Order,
        user: Owner,
    ) -> Result<(Supplied, Vec<Bind>), String> {
        let (holding, launch) = (&order.start.holding, &order.start.launch);
        let owner = rustix::process::geteuid().is_root().then_some(user);
        let volumes = launch.volumes_of(holding.index);
        let volumes = volumes.map(|(id, volume)| (id, owner.filter(|_| !volume.read_only)));
        let work = order.work_dir.clone();
        let note = Note {
            staged: work.with_extension("staged"),
            absolute: work.with_extension("absolute"),
            secrets: (!launch.secrets.files.is_empty()).then(|| secret_folder(&work)),
            volumes: volumes.collect(),
            unpacked_bytes: 0,
            work,
        };
        let (volume_ids, lease) = {
            let mut leases = lock(&self.leases);
            let is_ours =
                |id| leases.users(id).all(|(_, it)| it.is_none_or(|it| it.uid == user.uid));
            let ids = note.volumes.iter().map(|(id, _)| (id.clone(), is_ours(id))).collect();
            (ids, leases.add(holding.id, note))
        };
        let abandoned = Abandoned(self, holding.id);
        let layout = Layout {
            downloads: self.fetch(launch).await?,
            launch: launch.clone(),
            secrets: order.start.secrets.clone(),
            volumes: self.volumes.clone(),
            lease,
            owner,
            volume_ids,
            used_volumes: order.start.used_volumes.clone(),
        };
        let make = move || layout.make().map_err(|error| format!("{error:#}"));
        let made = match launch.artifacts.is_empty() {
            true => Disk::briefly(make).await,
            false => self.disk.at_length(make).await,
        }?;
        std::mem::forget(abandoned);
        Ok(made)
    }

    async fn fetch(&self, launch: &Launch) -> Result<Vec<Cached>, String> {
        let fetches = launch.artifacts.iter().enumerate().map(|(position, artifact)| async move {
            let fetched = self.cache.fetch(artifact, launch.team.as_ref(), &self.disk).await;
            fetched.map_err(|cause| format!("artifacts[{position}]: {cause}"))
        });
        try_join_all(fetches).await
    }

    /// Never blocks, and does nothing for an instance that was given nothing.
    pub fn release(&self, id: InstanceId) {
        let Some(lease) = lock(&self.leases).take(id) else { return };
        if let Ok(runtime) = Handle::try_current() {
            runtime.spawn_blocking(|| drop(lease));
        }
    }

    pub async fn remove_volume(&self, id: &VolumeId) -> Result<(), Problem> {
        let failed =
            |error| Problem::unavailable(format!("cannot remove the volume {id}: {error}"));
        {
            let leases = lock(&self.leases);
            if let Some((instance, _)) = leases.users(id).next() {
                return Err(Problem::conflict(format!(
                    "the instance {instance} uses the volume {id}"
                )));
            }
            self.volumes.detach(id).map_err(failed)?;
        }
        let (volumes, id) = (self.volumes.clone(), id.clone());
        Disk::briefly(move || volumes.purge(&id)).await.map_err(failed)
    }
}

/// Ends the work for a start that is given up, as when the rep shuts down.
struct Abandoned<'a>(&'a Supplies, InstanceId);

impl Drop for Abandoned<'_> {
    fn drop(&mut self) {
        self.0.release(self.1);
    }
}

/// Takes work on the disk off the rep's one thread.
struct Disk(Semaphore);

impl Disk {
    async fn briefly<T: Send + 'static>(work: impl FnOnce() -> T + Send + 'static) -> T {
        match tokio::task::spawn_blocking(work).await.map_err(|error| error.try_into_panic()) {
            Ok(done) => done,
            Err(Ok(panic)) => panic::resume_unwind(panic),
            // The rep is shutting down.
            Err(Err(_)) => std::future::pending().await,
        }
    }

    async fn at_length<T: Send + 'static>(&self, work: impl FnOnce() -> T + Send + 'static) -> T {
        let _turn = self.0.acquire().await;
        Self::briefly(work).await
    }
}

/// In memory if the host has a place for that, or else beside the work folder.
fn secret_folder(work: &Path) -> PathBuf {
    const TMPFS_MAGIC: u32 = 0x0102_1994;
    let memory = Path::new(MEMORY_FOLDER).canonicalize().ok().filter(|path| {
        rustix::fs::statfs(path).is_ok_and(|found| found.f_type as u32 == TMPFS_MAGIC)
            && rustix::fs::access(path, rustix::fs::Access::WRITE_OK).is_ok()
    });
    match memory {
        Some(memory) => memory.join(format!("bidwell-{}", random_name())),
        None => work.with_extension("secrets"),
    }
}

/// How much more the file's disk can spare. One without a limit reports a total of zero.
fn room(file: &File) -> io::Result<u64> {
    let disk = rustix::fs::fstatvfs(file)?;
    let free = disk.f_bavail.saturating_mul(disk.f_frsize);
    Ok(if disk.f_blocks == 0 { u64::MAX } else { free.saturating_sub(MIN_FREE_BYTES) })
}

fn random_name() -> String {
    let random = ring::rand::generate::<[u8; 16]>(&SystemRandom::new());
    hex::encode(random.expect("the kernel gives random bytes").expose())
}

pub fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}
