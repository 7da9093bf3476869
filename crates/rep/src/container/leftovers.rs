//! Containers that have outlived their shim. Several reps may share one engine, so each removes only
//! those with its own label.

use std::path::{Path, PathBuf};
use std::time::Duration;

use anyhow::{Context, Result, anyhow};
use bidwell_api::{InstanceId, Token};
use bidwell_daemon::files;
use bollard::Docker;
use bollard::errors::Error;
use bollard::query_parameters::ListContainersOptions;
use ring::digest::{SHA256, digest};
use serde::{Deserialize, Serialize};

use super::engine::{RETRY_DELAY, cause, remove};
use super::{Containers, Engine, name};
use crate::folder;

pub const OWNER_LABEL: &str = "bidwell.owner";
pub const INSTANCE_LABEL: &str = "bidwell.instance";
/// In the data folder of a cell that has ever made a container.
const NOTE_FILE: &str = "containers.json";
const STOP_ALL_PATIENCE: Duration = Duration::from_secs(30);

#[derive(Serialize, Deserialize)]
pub struct Owner {
    pub label: String,
    socket: PathBuf,
    #[serde(skip)]
    note: PathBuf,
}

impl Owner {
    /// The path tells a copied data folder from its original, and the token tells apart reps that see
    /// different folders under one path.
    pub fn new(data_dir: &Path, token: &Token, socket: &Path) -> Result<Self> {
        let folder = data_dir.canonicalize()?;
        let identity = [token.secret().as_bytes(), folder.as_os_str().as_encoded_bytes()].concat();
        let label = hex::encode(&digest(&SHA256, &identity).as_ref()[..16]);
        let owner = Self { label, socket: socket.to_owned(), note: folder.join(NOTE_FILE) };
        let is_outdated = |noted| noted != folder::encode(&owner);
        if std::fs::read_to_string(&owner.note).is_ok_and(is_outdated) {
            files::write_durably(&owner.note, folder::encode(&owner))?;
        }
        Ok(owner)
    }

    pub fn is_noted(&self) -> bool {
        self.note.exists()
    }

    /// Comes before the first container is made.
    pub fn note(&self) -> Result<()> {
        if self.is_noted() {
            Ok(())
        } else {
            files::write_durably(&self.note, folder::encode(self))
        }
    }

    /// An instance is live before its container is made, so none that is listed can become live later.
    pub async fn sweep(
        &self,
        client: &Docker,
        is_live: impl Fn(InstanceId) -> bool,
    ) -> Result<(), Error> {
        let filters = [("label".into(), vec![format!("{OWNER_LABEL}={}", self.label)])].into();
        let options = ListContainersOptions { all: true, filters: Some(filters), ..<_>::default() };
        let listed = client.list_containers(Some(options)).await?;
        let ids =
            listed.into_iter().filter_map(|one| one.labels?.get(INSTANCE_LABEL)?.parse().ok());
        let mut outcome = Ok(());
        for id in ids.filter(|&id| !is_live(id)) {
            tracing::info!(instance = %id, "removing a leftover container");
            outcome = outcome.and(remove(client, &name(id)).await);
        }
        outcome
    }
}

impl Containers {
    /// Returns once the engine has said that the instance has no container, however long that takes.
    pub async fn clear(&self, id: InstanceId) {
        let attempt =
            async || remove(&self.engine.client()?, &name(id)).await.map_err(|error| cause(&error));
        let Err(cause) = attempt().await else { return };
        tracing::warn!(instance = %id, "its container may still run, so it keeps its room: {cause}");
        while attempt().await.is_err() {
            tokio::time::sleep(RETRY_DELAY).await;
        }
    }
}

/// Stops every process and container of a data folder whose rep is not running. It blocks.
pub fn stop_all(data_dir: &Path) -> Result<()> {
    stop_all_sparing(data_dir, false)
}

/// With `spares_outputs`, tasks' outputs stay for the next rep of the folder.
pub fn stop_all_sparing(data_dir: &Path, spares_outputs: bool) -> Result<()> {
    bidwell_supervisor::stop_all_sparing(data_dir, spares_outputs)?;
    let note = data_dir.join(NOTE_FILE);
    if !note.exists() {
        return Ok(());
    }
    let owner: Owner = folder::decode(&std::fs::read_to_string(&note)?)?;
    let engine = Engine::new(owner.socket.clone());
    let sweep = async {
        engine.check(STOP_ALL_PATIENCE).await?;
        owner.sweep(&engine.client()?, |_| false).await.map_err(|error| cause(&error))
    };
    let swept = tokio::runtime::Builder::new_current_thread().enable_all().build()?.block_on(sweep);
    swept.map_err(|cause| anyhow!(cause)).with_context(|| {
        format!("containers with the label {OWNER_LABEL}={} may be left", owner.label)
    })
}
