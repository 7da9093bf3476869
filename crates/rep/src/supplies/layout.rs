//! Lays out one instance's artifacts, files, secret files and volumes, in that order.
//!
//! All of it happens in folders that only the rep can enter. What a container's engine will mount
//! stays in such folders, so that work can never swap a mount's source for a link.

use std::collections::{BTreeMap, BTreeSet};
use std::fs::{self, File, Permissions};
use std::io::Write;
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use anyhow::{Context, Result};
use bidwell_api::{Launch, Place, Secrets, VolumeId, VolumeUse};
use bidwell_core::Key;
use bidwell_supervisor::{Mount, Supplied, create_folder};
use rustix::fs::Mode;
use rustix::thread::{CapabilitySet, capabilities};

use super::cache::Cached;
use super::leases::Lease;
use super::tree::Tree;
use super::unpack::{Budget, unpack};
use super::volumes::Volumes;
use super::{Owner, random_name};
use crate::container::{WORK_DIR, WORK_SUBFOLDER};
use crate::preparing::Bind;

pub struct Layout {
    pub lease: Arc<Lease>,
    pub launch: Arc<Launch>,
    pub secrets: Secrets,
    /// Absent if the rep is not root, and so cannot give anything away.
    pub owner: Option<Owner>,
    pub downloads: Vec<Cached>,
    pub volumes: Volumes,
    /// In the order of the launch's, each with whether its owner may change.
    pub volume_ids: Vec<(VolumeId, bool)>,
    /// Those that must exist already.
    pub used_volumes: BTreeSet<Key>,
}

/// The folders being filled, and what must be mounted from them.
struct Site {
    work: Tree,
    /// Only a container has one.
    absolute: Option<Tree>,
    binds: BTreeMap<Place, (PathBuf, bool)>,
    mounts: Vec<Mount>,
}

impl Site {
    fn tree(&self, place: &Place) -> &Tree {
        self.absolute.as_ref().filter(|_| place.is_absolute).unwrap_or(&self.work)
    }

    fn bind(&mut self, place: Place, source: PathBuf, writable: bool) {
        self.binds.insert(place, (source, writable));
    }
}

fn path_of(place: &Place) -> PathBuf {
    place.parts.iter().collect()
}

impl Layout {
    /// Blocks on the disk.
    pub fn make(&self) -> Result<(Supplied, Vec<Bind>)> {
        let note = &self.lease.note;
        let mut site = self.open_site().context("cell: cannot make the instance's folders")?;
        let mut placed = self.unpack_artifacts(&site)?;
        for (path, file) in &self.launch.files {
            let place = path.parse()?;
            let made = site.tree(&place).file(&path_of(&place), file.permissions().bits());
            made.and_then(|mut made| Ok(made.write_all(file.bytes())?))
                .with_context(|| format!("files.{path}"))?;
            placed.push(place);
        }
        // What lies in a mounted folder comes with it.
        placed.sort();
        placed.dedup_by(|inner, outer| outer.holds(inner));
        for place in placed.into_iter().filter(|place| place.is_absolute) {
            let source = note.absolute.join(path_of(&place));
            site.bind(place, source, true);
        }
        if let Some(folder) = &note.secrets {
            self.write_secrets(folder, &mut site)?;
        }
        for (volume, (id, may_change)) in self.launch.volumes.values().zip(&self.volume_ids) {
            self.attach(volume, id, *may_change, &mut site)
                .with_context(|| format!("volumes.{}", id.name))?;
        }
        let binds = site.binds.into_iter().map(|(place, (source, writable))| {
            let base = if place.is_absolute { "" } else { WORK_DIR };
            Bind { source, path: format!("{base}/{}", place.parts.join("/")), writable }
        });
        let passing = note.passing().cloned().collect();
        Ok((
            Supplied { staged: note.staged.clone(), mounts: site.mounts, passing },
            binds.collect(),
        ))
    }

    fn is_container(&self) -> bool {
        self.launch.container.is_some()
    }

    fn open_site(&self) -> Result<Site> {
        self.lease.store(0)?;
        let note = &self.lease.note;
        let absolute = self.is_container().then(|| self.new_tree(&note.absolute)).transpose()?;
        let (binds, mounts) = Default::default();
        let inside = if self.is_container() { WORK_SUBFOLDER } else { "" };
        Ok(Site {
            work: self.new_tree(&note.staged)?.below(inside.as_ref())?,
            absolute,
            binds,
            mounts,
        })
    }

    fn new_tree(&self, top: &Path) -> Result<Tree> {
        create_folder(top, None)?;
        Tree::open(top, self.owner)
    }

    /// Returns the files and folders that they became.
    fn unpack_artifacts(&self, site: &Site) -> Result<Vec<Place>> {
        let mut placed = Vec::new();
        let staged = File::open(&self.lease.note.staged)?;
        let mut budget = Budget::on_disk_of(&staged, &self.lease.released)?;
        for (artifact, download) in self.launch.artifacts.iter().zip(&self.downloads) {
            let mut place: Place = artifact.into.as_deref().unwrap_or_default().parse()?;
            let tree = site.tree(&place).below(&path_of(&place));
            let name = tree.and_then(|tree| unpack(artifact, download.open()?, &tree, &mut budget));
            place.parts.extend(name.with_context(|| format!("artifacts[{}]", placed.len()))?);
            placed.push(place);
        }
        if budget.bytes > 0 {
            self.lease.store(budget.bytes).context("artifacts")?;
        }
        Ok(placed)
    }

    fn write_secrets(&self, folder: &Path, site: &mut Site) -> Result<()> {
        let tree = self.new_tree(folder).context("secrets.files")?;
        if !self.is_container() && self.owner.is_some() {
            // Work passes through, to names that it cannot list.
            fs::set_permissions(folder, Permissions::from_mode(0o711)).context("secrets.files")?;
        }
        for (path, secret) in &self.launch.secrets.files {
            let mut write = || {
                let value = self.secrets.get(secret);
                let value = value.with_context(|| format!("the cell was not sent {secret}"))?;
                let (name, place) = (random_name(), path.parse()?);
                // A container often changes its user as it starts. The folder keeps the host's out.
                let mode = if self.is_container() { 0o444 } else { 0o400 };
                tree.file(name.as_ref(), mode)?.write_all(value.bytes())?;
                if !self.is_container() {
                    return site.work.symlink(&path_of(&place), &folder.join(name));
                }
                site.bind(place, folder.join(name), false);
                Ok(())
            };
            write().with_context(|| format!("secrets.files.{path}"))?;
        }
        Ok(())
    }

    fn attach(
        &self,
        volume: &VolumeUse,
        id: &VolumeId,
        may_change: bool,
        site: &mut Site,
    ) -> Result<()> {
        let source = self.volumes.provide(id, self.used_volumes.contains(&id.name))?;
        let place = volume.path.parse()?;
        if let Some(owner) = self.owner.filter(|_| !volume.read_only) {
            self.volumes.hand_over(id, owner, may_change)?;
        }
        let path = path_of(&place);
        if self.is_container() {
            site.bind(place, source, !volume.read_only);
        } else if capabilities(None)?.effective.contains(CapabilitySet::SYS_ADMIN) {
            // Whatever looks from outside the instance's mounts must fail, not lose its data here.
            rustix::fs::fchmod(site.work.empty_folder(&path)?, Mode::empty())?;
            site.mounts.push(Mount { source, path, read_only: volume.read_only });
        } else {
            if self.owner.is_some() {
                self.volumes.expose(id)?;
            }
            site.work.symlink(&path, &source)?;
        }
        Ok(())
    }
}
