//! The limits of a cell's processes, and whether the cell can enforce them.

use anyhow::{Result, ensure};
use bidwell_api::Launch;
use bidwell_api::reports::Holding;
use bidwell_core::Profile;
use bidwell_supervisor::{Limits, Runtime};

/// A container has none here, because its engine enforces them.
pub fn of(holding: &Holding, launch: &Launch) -> Option<Limits> {
    let reserved = &holding.shape.resources;
    let limits = Limits { cpu: reserved.cpu.0, memory: reserved.memory.0, pids: launch.pids };
    launch.container.is_none().then_some(limits)
}

/// Says in the log and in the cell's attributes whether limits are enforced.
pub fn declare(runtime: &Runtime, profile: &mut Profile) -> Result<()> {
    let cause = runtime.unenforced();
    match cause {
        None => tracing::info!("limits for processes are enforced"),
        Some(cause) => tracing::warn!("limits for processes are not enforced: {cause}"),
    }
    let state = cause.map_or(Profile::ENFORCED, |_| "not-enforced");
    for (key, value) in [(Profile::LIMITS, Some(state)), (Profile::LIMITS_CAUSE, cause)] {
        ensure!(profile.attribute(key).is_none(), "--attr: the rep sets {key} itself");
        let key = key.parse()?;
        profile.attributes.extend(value.map(|value| (key, value.to_owned())));
    }
    Ok(())
}
