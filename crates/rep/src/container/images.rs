//! Making an image present, for a job that has a right to it.
//!
//! An engine runs any image that it has, whoever pulled it. So an image that came from a registry is
//! used only once that registry has given it to the job's own credentials.

use std::collections::{HashMap, HashSet};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError, Weak};
use std::time::Duration;

use bidwell_api::{Container, Image, Repository, Secret, Secrets};
use bollard::Docker;
use bollard::auth::DockerCredentials;
use bollard::models::ImageInspect;
use bollard::query_parameters::{CreateImageOptions, InspectImageOptions};
use futures::TryStreamExt;
use ring::digest::{SHA256, digest};
use tokio::time::timeout;

use super::engine::{cause, is_missing};

const MAX_PULL_SILENCE: Duration = Duration::from_secs(120);
/// Beyond this the rep forgets them all, and asks the registries again.
const MAX_GRANTS: usize = 4096;

#[derive(Default)]
pub struct Images(Mutex<Memory>);

#[derive(Default)]
struct Memory {
    /// One lock for each reference that is being fetched.
    turns: HashMap<String, Weak<tokio::sync::Mutex<()>>>,
    /// Hashes of an exact reference and the credentials that a registry gave it to.
    grants: HashSet<Vec<u8>>,
}

#[derive(Clone, Copy)]
struct Login<'a> {
    username: &'a str,
    password: &'a str,
}

impl Images {
    /// Returns a reference to exactly the image.
    pub async fn fetch(
        &self,
        client: &Docker,
        container: &Container,
        secrets: &Secrets,
    ) -> Result<String, String> {
        let login = login(container, secrets);
        let image: Image = container.image.parse().map_err(|error| format!("image: {error}"))?;
        let found = self.find(client, &image, container, login).await;
        found.map_err(|cause| format!("image: cannot get {}: {cause}", container.image))
    }

    async fn find(
        &self,
        client: &Docker,
        image: &Image,
        container: &Container,
        login: Option<Login<'_>>,
    ) -> Result<String, String> {
        let full = image.to_string();
        let turn = self.turn(&full);
        let _turn = turn.lock().await;
        let is_granted = container.granted || self.was_granted(&full, login);
        // Podman finds its own builds only by their short names.
        let name = if matches!(image, Image::Tag(..)) { &container.image } else { &full };
        let present = inspect(client, name).await?;
        let local = present.as_ref().filter(|one| is_local(one)).and_then(|one| one.id.clone());
        let (repository, version) = match (image, &local) {
            (Image::Id(_) | Image::Digest(..), _) if present.is_some() && is_granted => {
                return Ok(full);
            }
            // Docker Hub is not asked for a name that was made here: a stranger may own it there.
            (Image::Id(_) | Image::Tag(Repository { registry: None, .. }, _), Some(id)) => {
                return Ok(id.clone());
            }
            (Image::Id(_), None) => {
                return Err("no image with that id was built or loaded on this cell; for other \
                            cells to have an image, push it to a registry and name it there"
                    .into());
            }
            (Image::Tag(repository, version) | Image::Digest(repository, version), _) => {
                (repository, version)
            }
        };
        let needs_check = matches!(image, Image::Digest(..)) && !is_granted;
        let is_confirmed = needs_check && confirm(client, &full, repository, login).await?;
        let pulled = match present {
            Some(_) if is_confirmed => Ok(None),
            _ => pull(client, repository, version, login).await,
        };
        let exact = match (pulled, image) {
            (Err(cause), _) => return local.ok_or(cause),
            (Ok(announced), Image::Tag(..)) => {
                let pulled = inspect(client, &full).await?.and_then(|pulled| pulled.repo_digests);
                exact_reference(repository, &pulled.unwrap_or_default(), announced.as_deref())
                    .ok_or("the engine has no digest for it")?
            }
            (Ok(_), _) => full,
        };
        let grants = &mut self.memory().grants;
        if grants.len() == MAX_GRANTS {
            grants.clear();
        }
        grants.insert(grant(&exact, login));
        Ok(exact)
    }

    fn was_granted(&self, exact: &str, login: Option<Login>) -> bool {
        [None, login].into_iter().any(|login| self.memory().grants.contains(&grant(exact, login)))
    }

    fn turn(&self, reference: &str) -> Arc<tokio::sync::Mutex<()>> {
        let turns = &mut self.memory().turns;
        turns.retain(|_, turn| turn.strong_count() > 0);
        let turn = turns.get(reference).and_then(Weak::upgrade).unwrap_or_default();
        turns.insert(reference.to_owned(), Arc::downgrade(&turn));
        turn
    }

    fn memory(&self) -> MutexGuard<'_, Memory> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

fn login<'a>(container: &'a Container, secrets: &'a Secrets) -> Option<Login<'a>> {
    let auth = container.registry_auth.as_ref()?;
    let password = secrets.get(&auth.password_secret).and_then(Secret::text);
    // A password that was stored from a file usually ends its line.
    let password = password?.trim_end_matches(['\r', '\n']);
    Some(Login { username: &auth.username, password })
}

fn grant(exact: &str, login: Option<Login>) -> Vec<u8> {
    let login = login.map(|Login { username, password }| format!("{username}:{password}"));
    digest(&SHA256, format!("{exact} {}", login.unwrap_or_default()).as_bytes()).as_ref().into()
}

async fn inspect(client: &Docker, name: &str) -> Result<Option<ImageInspect>, String> {
    match client.inspect_image(name, None::<InspectImageOptions>).await {
        Err(error) if is_missing(&error) => Ok(None),
        found => found.map(Some).map_err(|error| cause(&error)),
    }
}

/// Whether it was built or loaded here, and has never been in a registry. Podman gives such an image
/// a digest under `localhost/`; Docker's containerd store gives it any, but records its origin.
fn is_local(image: &ImageInspect) -> bool {
    let was_built = image.identity.as_ref().is_some_and(|origin| {
        origin.build.iter().flatten().count() > 0 && origin.pull.iter().flatten().count() == 0
    });
    was_built || image.repo_digests.iter().flatten().all(|one| one.starts_with("localhost/"))
}

fn credentials(repository: &Repository, login: Option<Login>) -> Option<DockerCredentials> {
    login.map(|Login { username, password }| DockerCredentials {
        username: Some(username.into()),
        password: Some(password.into()),
        serveraddress: Some(repository.host().into()),
        ..Default::default()
    })
}

/// Asks the registry for a digest, because Docker "pulls" one that it has without asking. Podman lacks
/// this call, and is left to its pull, which does ask.
async fn confirm(
    client: &Docker,
    exact: &str,
    repository: &Repository,
    login: Option<Login<'_>>,
) -> Result<bool, String> {
    let Err(error) = client.inspect_registry_image(exact, credentials(repository, login)).await
    else {
        return Ok(true);
    };
    let parts = client.version().await.ok().and_then(|version| version.components);
    let is_podman = parts.iter().flatten().any(|part| part.name.starts_with("Podman"));
    if is_podman { Ok(false) } else { Err(cause(&error)) }
}

/// Returns the digest, if the engine announced it.
async fn pull(
    client: &Docker,
    repository: &Repository,
    version: &str,
    login: Option<Login<'_>>,
) -> Result<Option<String>, String> {
    let options = CreateImageOptions {
        from_image: Some(repository.to_string()),
        tag: Some(version.into()),
        ..Default::default()
    };
    let mut progress = client.create_image(Some(options), None, credentials(repository, login));
    let stalled = |_| format!("the pull made no progress for {}s", MAX_PULL_SILENCE.as_secs());
    let mut announced = None;
    loop {
        let step = timeout(MAX_PULL_SILENCE, progress.try_next()).await.map_err(stalled)?;
        let Some(step) = step.map_err(|error| cause(&error))? else { return Ok(announced) };
        if let Some(digest) = step.status.as_ref().and_then(|line| line.strip_prefix("Digest: ")) {
            announced = Some(digest.to_owned());
        }
    }
}

/// One image may have had several digests in a repository, of which only the latest need still exist.
fn exact_reference(
    repository: &Repository,
    known: &[String],
    announced: Option<&str>,
) -> Option<String> {
    let references = known.iter().filter_map(|one| one.parse::<Image>().ok());
    let own = references.map(|one| one.to_string());
    let own = own.filter(|one| one.starts_with(&format!("{repository}@")));
    own.max_by_key(|one| announced.is_some_and(|digest| one.ends_with(digest)))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_exact_reference_is_the_announced_one_of_the_same_repository() {
        let Ok(Image::Tag(repository, _)) = "nginx".parse() else { panic!("this is a tag") };
        let [a, b, c] = ["a", "b", "c"].map(|digit| format!("sha256:{}", digit.repeat(64)));
        let known = [format!("nginx@{a}"), format!("nginx@{b}"), format!("a.test/nginx@{c}")];
        let exact = |announced| exact_reference(&repository, &known, announced).unwrap();
        assert_eq!(exact(Some(&a)), format!("docker.io/library/nginx@{a}"));
        assert_eq!(exact(None), format!("docker.io/library/nginx@{b}"));
    }
}
