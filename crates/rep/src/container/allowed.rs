//! What a cell's operator lets containers reach.

use std::path::PathBuf;

use bidwell_api::{Container, Mount};
use bidwell_core::{Facility, InvalidValue, Key};
use tokio::fs::canonicalize;

use crate::preparing::Bind;

// A doc comment here would become the description of the command.
#[derive(Clone, Debug, clap::Args)]
#[group(id = "containers")]
pub struct Settings {
    /// The socket of Docker or Podman; the cell bids for containers while an engine answers there
    #[arg(long, value_name = "FILE", default_value = "/var/run/docker.sock")]
    pub engine_socket: PathBuf,
    /// A path that containers may mount, with all below it; read-only without `:rw`; repeatable
    #[arg(long, value_name = "PATH[:rw]", value_parser = mount)]
    pub allow_mount: Vec<Facility>,
    /// A device that containers may use, such as /dev/fuse; repeatable
    #[arg(long, value_name = "PATH", value_parser = path)]
    pub allow_device: Vec<String>,
    /// A network that containers may join, such as host, beside bridge and none; repeatable
    #[arg(long, value_name = "NAME", value_delimiter = ',')]
    pub allow_network: Vec<Key>,
}

fn path(text: &str) -> Result<String, InvalidValue> {
    let path = text.strip_suffix('/').filter(|rest| !rest.is_empty()).unwrap_or(text);
    Container::check_path(path).map_err(|cause| InvalidValue::new(text, cause))?;
    Ok(path.into())
}

fn mount(text: &str) -> Result<Facility, InvalidValue> {
    match text.rsplit_once(':').unwrap_or((text, "ro")) {
        (root, mode @ ("ro" | "rw")) => {
            Ok(Facility::Mount { path: path(root)?, writable: mode == "rw" })
        }
        _ => Err(InvalidValue::new(text, "ends in neither `:rw` nor `:ro`")),
    }
}

pub struct Allowed(pub Vec<Facility>);

impl Allowed {
    pub(super) fn new(settings: &Settings) -> Self {
        let devices = settings.allow_device.iter().cloned().map(Facility::Device);
        let networks = settings.allow_network.iter().cloned().map(Facility::Network);
        Self(settings.allow_mount.iter().cloned().chain(devices).chain(networks).collect())
    }

    /// A link below an allowed path may lead anywhere, so both sides are compared as they really are.
    pub(super) async fn resolve(&self, mounts: &[Mount]) -> Result<Vec<Bind>, String> {
        let mut binds = Vec::new();
        for (position, Mount { source, path, writable }) in mounts.iter().enumerate() {
            let refusal = |cause: &str| format!("mounts[{position}].source: {source} {cause}");
            let source = canonicalize(source)
                .await
                .map_err(|error| refusal(&format!("cannot be used on this cell: {error}")))?;
            let mut is_allowed = false;
            for allowed in &self.0 {
                if let Facility::Mount { path: root, writable: may_write } = allowed
                    && let Ok(root) = canonicalize(root).await
                {
                    is_allowed |= source.starts_with(root) && (*may_write || !writable);
                }
            }
            if !is_allowed {
                return Err(refusal("is a link that leads out of what `--allow-mount` allows"));
            }
            binds.push(Bind { source, path: path.clone(), writable: *writable });
        }
        Ok(binds)
    }
}
