//! Who a container runs as, so that its files and volumes can belong to that user.

use std::collections::HashMap;
use std::io::Read;
use std::sync::Mutex;

use bidwell_api::{InstanceId, Launch};
use bollard::Docker;
use bollard::errors::Error;
use bollard::models::ContainerCreateBody;
use bollard::query_parameters::{
    CreateContainerOptions, DownloadFromContainerOptions, InspectImageOptions,
};
use futures::TryStreamExt;

use super::engine::{cause, remove};
use super::leftovers::{INSTANCE_LABEL, OWNER_LABEL};
use super::{Containers, name};
use crate::supplies::{Owner, lock};

const MAX_PASSWD_BYTES: usize = 1 << 20;
/// Beyond this the rep forgets them all.
const MAX_KNOWN_USERS: usize = 256;

/// By exact image and name.
#[derive(Default)]
pub struct Users(Mutex<HashMap<(String, String), Owner>>);

/// What an image and a job settle between them.
pub struct Setting {
    pub user: Owner,
    /// The job's command may name its files as a process would, since the image names no folder.
    pub starts_in_work_dir: bool,
}

impl Containers {
    pub async fn setting(
        &self,
        id: InstanceId,
        image: &str,
        launch: &Launch,
    ) -> Result<Setting, String> {
        let client = self.engine.client()?;
        let found = client.inspect_image(image, None::<InspectImageOptions>).await;
        let config = found.map_err(|error| format!("image: {}", cause(&error)))?.config;
        let config = config.unwrap_or_default();
        let user =
            launch.user.as_ref().map(ToString::to_string).or(config.user).unwrap_or_default();
        let (user, group) = user.split_once(':').unwrap_or((&user, ""));
        let found = match (user, user.parse()) {
            ("" | "root", _) => Owner { uid: 0, gid: 0 },
            (_, Ok(uid)) => Owner { uid, gid: 0 },
            (_, Err(_)) => self.look_up(&client, id, image, user).await?,
        };
        let has_folder = !matches!(config.working_dir.as_deref(), None | Some("" | "/"));
        Ok(Setting {
            user: Owner { gid: group.parse().unwrap_or(found.gid), ..found },
            starts_in_work_dir: !has_folder
                && !launch.command.is_empty()
                && launch.fills_work_dir(),
        })
    }

    /// The engine reads an image's files only through a container. This one never starts, and its
    /// labels let a sweep find it.
    async fn look_up(
        &self,
        client: &Docker,
        id: InstanceId,
        image: &str,
        user: &str,
    ) -> Result<Owner, String> {
        let key = (image.to_owned(), user.to_owned());
        if let Some(known) = lock(&self.users.0).get(&key) {
            return Ok(*known);
        }
        self.owner.note().map_err(|error| format!("cell: {error:#}"))?;
        let labels = [(OWNER_LABEL, self.owner.label.clone()), (INSTANCE_LABEL, id.to_string())];
        let body = ContainerCreateBody {
            image: Some(image.into()),
            cmd: Some(vec!["unused".into()]),
            labels: Some(labels.map(|(name, value)| (name.to_owned(), value)).into()),
            ..Default::default()
        };
        let read = async {
            let options = CreateContainerOptions { name: Some(name(id)), ..<_>::default() };
            client.create_container(Some(options), body).await?;
            let archive = passwd(client, &name(id)).await;
            remove(client, &name(id)).await.and(archive)
        };
        let archive = read.await.map_err(|error| {
            format!("user: cannot read the image's /etc/passwd: {}", cause(&error))
        })?;
        let found = find(&archive, user)
            .ok_or_else(|| format!("user: the image's /etc/passwd has no {user:?}"))?;
        let mut known = lock(&self.users.0);
        if known.len() == MAX_KNOWN_USERS {
            known.clear();
        }
        Ok(*known.entry(key).or_insert(found))
    }
}

/// As a tar archive.
async fn passwd(client: &Docker, container: &str) -> Result<Vec<u8>, Error> {
    let options = DownloadFromContainerOptions { path: "/etc/passwd".into() };
    let mut chunks = client.download_from_container(container, Some(options));
    let mut archive = Vec::new();
    while archive.len() < MAX_PASSWD_BYTES
        && let Some(chunk) = chunks.try_next().await?
    {
        archive.extend(chunk);
    }
    Ok(archive)
}

fn find(archive: &[u8], user: &str) -> Option<Owner> {
    let (mut archive, mut text) = (tar::Archive::new(archive), Vec::new());
    archive.entries().ok()?.next()?.ok()?.read_to_end(&mut text).ok()?;
    String::from_utf8_lossy(&text).lines().find_map(|line| {
        match line.split(':').collect::<Vec<_>>()[..] {
            [name, _, uid, gid, ..] if name == user => {
                Some(Owner { uid: uid.parse().ok()?, gid: gid.parse().ok()? })
            }
            _ => None,
        }
    })
}
