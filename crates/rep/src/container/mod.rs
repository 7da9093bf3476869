//! Containers, through the Docker Engine API.

mod engine;

use bidwell_api::InstanceId;

pub use self::engine::Engine;

/// What the engine calls an instance's container.
#[allow(dead_code)]
pub fn name(id: InstanceId) -> String {
    format!("bidwell-{id}")
}
