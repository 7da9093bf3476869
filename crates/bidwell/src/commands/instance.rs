//! The flag `--instance`.

use anyhow::{Result, bail};
use bidwell_api::InstanceStatus;

/// The instance whose id is `id`, or ends in it.
pub fn find<'a>(id: &str, among: &'a [InstanceStatus]) -> Result<Option<&'a InstanceStatus>> {
    let id = id.to_ascii_lowercase();
    let mut fitting = among.iter().filter(|one| one.id.to_string().ends_with(&id));
    match (fitting.next(), fitting.next()) {
        (found, None) => Ok(found),
        _ => bail!("--instance: several ids end in {id:?}; give more of it"),
    }
}
