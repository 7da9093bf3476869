//! A host as an auction sees it.

use std::collections::BTreeMap;
use std::fmt;
use std::str::FromStr;

use serde::{Deserialize, Serialize};

use crate::{
    CellName, Constraint, Facility, InvalidValue, Key, Ledger, Resources, Span, Timestamp,
    serde_as_text,
};

/// What a cell's operator declares about it.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Profile {
    pub name: CellName,
    pub zone: Key,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub group: Option<Key>,
    #[serde(default)]
    pub attributes: BTreeMap<Key, String>,
    pub total: Resources,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub maintenance: Vec<Window>,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub facilities: Vec<Facility>,
}

impl Profile {
    /// Attributes that every profile answers from its own fields.
    pub const BUILT_IN: [&str; 4] = ["name", "cell", "zone", "group"];
    /// The attribute that says whether processes are held to their resources, and its value if so.
    pub const LIMITS: &str = "limits";
    pub const ENFORCED: &str = "enforced";
    /// The attribute that says why they are not.
    pub const LIMITS_CAUSE: &str = "limits-cause";

    pub fn new(name: CellName, zone: Key, total: Resources) -> Self {
        Self {
            name,
            zone,
            group: None,
            attributes: BTreeMap::new(),
            total,
            maintenance: Vec::new(),
            facilities: Vec::new(),
        }
    }

    pub fn attribute(&self, key: &str) -> Option<&str> {
        match key {
            "name" | "cell" => Some(self.name.as_str()),
            "zone" => Some(self.zone.as_str()),
            "group" => self.group.as_ref().map(Key::as_str),
            _ => self.attributes.get(key).map(String::as_str),
        }
    }

    pub fn passes(&self, rule: &Constraint) -> bool {
        rule.accepts(self.attribute(rule.key().as_str()))
    }

    pub fn offers(&self, need: &Facility) -> bool {
        self.facilities.iter().any(|own| own.covers(need))
    }

    pub fn maintenance_at(&self, now: Timestamp) -> Option<Window> {
        self.maintenance.iter().copied().find(|window| window.covers(now))
    }
}

/// A time in which a cell takes no new work, written `START/DURATION`, or `START` for no end.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Window {
    pub start: Timestamp,
    pub duration: Option<Span>,
}

impl Window {
    pub fn covers(&self, now: Timestamp) -> bool {
        self.start <= now && self.end().is_none_or(|end| now < end)
    }

    pub fn end(&self) -> Option<Timestamp> {
        self.duration.map(|duration| self.start + duration)
    }
}

impl FromStr for Window {
    type Err = InvalidValue;

    fn from_str(text: &str) -> Result<Self, InvalidValue> {
        Ok(match text.split_once('/') {
            Some((start, duration)) => {
                Self { start: start.parse()?, duration: Some(duration.parse()?) }
            }
            None => Self { start: text.parse()?, duration: None },
        })
    }
}

impl fmt::Display for Window {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        write!(f, "{}", self.start)?;
        self.duration.map_or(Ok(()), |duration| write!(f, "/{duration}"))
    }
}

serde_as_text!(Window, "a window such as \"2030-01-31T22:00:00Z/2h\"");

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Cell {
    pub profile: Profile,
    pub ledger: Ledger,
}

impl Cell {
    pub fn empty(profile: Profile) -> Self {
        Self { profile, ledger: Ledger::default() }
    }

    pub fn free(&self) -> Resources {
        let mut free = self.profile.total.clone();
        free.subtract(self.ledger.used());
        free
    }
}
