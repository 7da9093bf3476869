//! Fetching artifacts ahead of a start, so that a bad one shows before an old copy is stopped.

use std::fs::File;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use anyhow::Context;
use bidwell_api::Launch;

use super::Supplies;
use super::tree::Tree;
use super::unpack::{Budget, unpack};

/// Ends an unpacking that nobody waits for.
#[derive(Default)]
struct Waiting(Arc<AtomicBool>);

impl Drop for Waiting {
    fn drop(&mut self) {
        self.0.store(true, Ordering::Relaxed);
    }
}

impl Supplies {
    /// Leaves them in the cache. Only unpacking an archive proves it sound, so this does, in vain.
    pub async fn prefetch(&self, launch: &Launch) -> Result<(), String> {
        if launch.artifacts.is_empty() {
            return Ok(());
        }
        let (downloads, artifacts) = (self.fetch(launch).await?, launch.artifacts.clone());
        let scratch = self.cache.scratch().map_err(|error| format!("cell: {error:#}"))?;
        let waiting = Waiting::default();
        let cancelled = waiting.0.clone();
        let rehearse = move || -> anyhow::Result<()> {
            let tree = Tree::open(scratch.path(), None)?;
            let mut budget = Budget::on_disk_of(&File::open(scratch.path())?, &cancelled)?;
            for (position, (artifact, download)) in artifacts.iter().zip(downloads).enumerate() {
                let own = tree.below(position.to_string().as_ref())?;
                unpack(artifact, download.open()?, &own, &mut budget)
                    .with_context(|| format!("artifacts[{position}]"))?;
            }
            Ok(())
        };
        self.disk.at_length(rehearse).await.map_err(|error| format!("{error:#}"))
    }
}
