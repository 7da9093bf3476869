//! Tasks that start, fail and retry together.

use std::collections::BTreeMap;

use bidwell_core::Key;

use super::validate::require;
use super::{JobSpec, Port};
use crate::Problem;

/// Every event of one member has the auctioneer look at all of them.
const MAX_GANG_COUNT: u32 = 4096;

pub const RANK_VARIABLE: &str = "BIDWELL_RANK";
pub const LEADER_HOST_VARIABLE: &str = "BIDWELL_LEADER_HOST";
pub const LEADER_PORT_VARIABLE: &str = "BIDWELL_LEADER_PORT";
/// The name of the port on which rank 0 is to listen.
pub const LEADER_PORT: &str = "leader";

impl JobSpec {
    /// `ports`, and a gang's leader port if it is not among them. Every member has one, so that all
    /// ask the same of a cell.
    pub(super) fn all_ports(&self) -> BTreeMap<Key, Port> {
        let mut ports = self.ports.clone();
        if self.gang {
            ports.entry(LEADER_PORT.parse().expect("a valid name")).or_insert(Port::Any);
        }
        ports
    }

    pub(super) fn gang_variables(&self) -> impl Iterator<Item = String> {
        let names = [RANK_VARIABLE, LEADER_HOST_VARIABLE, LEADER_PORT_VARIABLE];
        names.into_iter().filter(|_| self.gang).map(String::from)
    }

    pub(super) fn validate_gang(&self) -> Result<(), Problem> {
        if !self.gang {
            return Ok(());
        }
        let count = self.task_count();
        require(count <= MAX_GANG_COUNT, "count", || {
            format!("{count} is more than a gang's limit of {MAX_GANG_COUNT}")
        })?;
        require(self.max_parallel.is_none(), "max_parallel", || {
            "does not apply to a gang, whose members all run at once".into()
        })?;
        require(self.max_failures.is_none(), "max_failures", || {
            "does not apply to a gang, which fails with its first member".into()
        })?;
        require(self.network.as_ref().is_none_or(|it| it.as_str() != "none"), "network", || {
            "cannot be \"none\" in a gang, whose members must reach their leader".into()
        })?;
        let inside = self.ports.get(LEADER_PORT).and_then(|port| port.inside());
        require(inside.is_none(), "ports.leader.to", || {
            "the leader must listen on the number that the others call; give that alone".into()
        })
    }
}
