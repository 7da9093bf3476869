//! A job as its user writes it.

mod launch;
pub(crate) mod mistakes;
mod validate;

use std::collections::BTreeMap;
use std::fmt;
use std::num::NonZeroU32;
use std::str::FromStr;

use bidwell_core::{
    Amount, Bytes, Constraint, InvalidValue, JobName, Key, Policy, Resources, Shape, Span,
    deserialize_text,
};
use serde::{Deserialize, Deserializer, Serialize, Serializer};
use url::Url;

pub use self::launch::{Launch, Signal};

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields, expecting = "a job, such as {\"command\": [\"true\"]}")]
pub struct JobSpec {
    /// Optional only where the route gives it.
    pub name: Option<JobName>,
    pub kind: Kind,
    #[serde(deserialize_with = "whole_number")]
    pub count: u32,
    pub command: Vec<String>,
    pub env: BTreeMap<String, String>,
    pub resources: Needs,
    pub ports: BTreeMap<Key, Port>,
    pub user: Option<Key>,
    pub team: Option<Key>,
    #[serde(deserialize_with = "whole_number")]
    pub priority: u32,

    pub policy: Policy,
    pub spread_by: Option<Key>,
    pub constraints: Vec<Constraint>,
    pub max_per_cell: Option<NonZeroU32>,
    pub avoid: Vec<JobName>,
    /// How long a cell may be silent before its instances are given up, if not the cluster's default.
    pub replace_after: Option<Span>,

    pub restart: Restart,
    pub stop_signal: Signal,
    pub stop_grace: Span,

    #[serde(deserialize_with = "whole_number")]
    pub retries: u32,
    pub timeout: Option<Span>,
    pub callback: Option<Url>,
    /// How long a finished task job is kept, if not the cluster's default.
    pub retain: Option<Span>,
    pub expected_runtime: Option<Span>,
}

impl Default for JobSpec {
    fn default() -> Self {
        Self {
            name: None,
            kind: Kind::Service,
            count: 1,
            command: Vec::new(),
            env: BTreeMap::new(),
            resources: Needs::default(),
            ports: BTreeMap::new(),
            user: None,
            team: None,
            priority: 50,
            policy: Policy::default(),
            spread_by: None,
            constraints: Vec::new(),
            max_per_cell: None,
            avoid: Vec::new(),
            replace_after: None,
            restart: Restart::default(),
            stop_signal: Signal::default(),
            stop_grace: Launch::default().stop_grace,
            retries: 0,
            timeout: None,
            callback: None,
            retain: None,
            expected_runtime: None,
        }
    }
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Kind {
    /// Kept running.
    #[default]
    Service,
    /// Runs to its end.
    Task,
}

impl fmt::Display for Kind {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        self.serialize(f)
    }
}

/// What each instance reserves.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Needs {
    pub cpu: Amount,
    pub memory: Bytes,
    pub disk: Bytes,
    pub gpu: Amount,
    /// In a table of their own, so that a misspelt `memory` is an error and not a new resource.
    pub named: BTreeMap<Key, Amount>,
}

impl Default for Needs {
    fn default() -> Self {
        let (disk, gpu, named) = Default::default();
        Self { cpu: Amount(100), memory: Bytes::mib(128), disk, gpu, named }
    }
}

/// The wait before a service restarts or a task is retried. It doubles with each failure in a row.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Restart {
    pub delay: Span,
    pub max_delay: Span,
}

impl Default for Restart {
    fn default() -> Self {
        Self { delay: Span(250), max_delay: Span::seconds(30) }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Port {
    Any,
    Fixed(u16),
}

impl Port {
    pub fn fixed(self) -> Option<u16> {
        match self {
            Self::Any => None,
            Self::Fixed(port) => Some(port),
        }
    }
}

impl FromStr for Port {
    type Err = InvalidValue;

    fn from_str(text: &str) -> Result<Self, InvalidValue> {
        match text.parse() {
            Ok(port @ 1..) => Ok(Self::Fixed(port)),
            _ if text == "any" => Ok(Self::Any),
            _ => Err(InvalidValue::new(text, "is neither \"any\" nor a port from 1 to 65535")),
        }
    }
}

impl Serialize for Port {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        match *self {
            Self::Any => serializer.serialize_str("any"),
            Self::Fixed(port) => serializer.serialize_u16(port),
        }
    }
}

impl<'de> Deserialize<'de> for Port {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        deserialize_text(deserializer, "\"any\" or a port number")
    }
}

/// Reads a `u32` with errors in users' words, where serde would say "expected u32".
pub(crate) fn whole_number<'de, D: Deserializer<'de>>(deserializer: D) -> Result<u32, D::Error> {
    struct Whole(u32);

    impl FromStr for Whole {
        type Err = InvalidValue;

        fn from_str(text: &str) -> Result<Self, InvalidValue> {
            let cause = match text.parse::<f64>() {
                Ok(number) if number < 0.0 => "is negative",
                Ok(number) if number > f64::from(u32::MAX) => "is far too large",
                _ => "is not a whole number",
            };
            text.parse().map(Self).map_err(|_| InvalidValue::new(text, cause))
        }
    }

    deserialize_text(deserializer, "a whole number").map(|Whole(number)| number)
}

impl JobSpec {
    /// What the auction needs of this job.
    pub fn shape(&self, job: JobName) -> Shape {
        let Needs { cpu, memory, disk, gpu, named } = self.resources.clone();
        Shape {
            desired: self.count,
            policy: self.policy,
            spread_by: self.spread_by.clone(),
            constraints: self.constraints.clone(),
            max_per_cell: self.max_per_cell,
            avoid: self.avoid.clone(),
            fixed_ports: self.ports.values().filter_map(|port| port.fixed()).collect(),
            any_ports: self.ports.values().filter(|port| **port == Port::Any).count() as u8,
            ..Shape::new(job, Resources { cpu, memory, disk, gpu, named, slots: 1 })
        }
    }

    /// What a cell needs to run it.
    pub fn launch(&self) -> Launch {
        Launch {
            kind: self.kind,
            command: self.command.clone(),
            env: self.env.clone(),
            ports: self.ports.clone(),
            user: self.user.clone(),
            stop_signal: self.stop_signal,
            stop_grace: self.stop_grace,
            timeout: self.timeout,
            expected_runtime: self.expected_runtime,
        }
    }

    /// Whether instances of `other` can stay when the job becomes this: they run the same program
    /// under the same hard rules.
    pub fn keeps_instances_of(&self, other: &Self) -> bool {
        let program = |spec: &Self| Launch { expected_runtime: None, ..spec.launch() };
        program(self) == program(other)
            && self.resources == other.resources
            && self.constraints == other.constraints
            && self.max_per_cell == other.max_per_cell
            && self.avoid == other.avoid
    }
}
