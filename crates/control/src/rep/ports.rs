//! Choosing the ports of an instance.

use std::collections::BTreeSet;
use std::fmt;
use std::str::FromStr;

use bidwell_api::{Launch, Ports};
use bidwell_core::{InvalidValue, Refusal, Shape};

/// Ports found busy before one choice gives up, since each probe is a few system calls.
const MAX_BUSY_PROBES: usize = 1000;

/// Whether no other program on the host uses a port.
pub type PortProbe = Box<dyn Fn(u16) -> bool + Send>;

/// The ports that a cell gives out for `"any"`, written `FIRST-LAST`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct PortRange {
    first: u16,
    last: u16,
}

/// Below 32768, where Linux starts to pick the local ports of outgoing connections.
impl Default for PortRange {
    fn default() -> Self {
        Self { first: 20_000, last: 29_999 }
    }
}

impl FromStr for PortRange {
    type Err = InvalidValue;

    fn from_str(text: &str) -> Result<Self, InvalidValue> {
        let ends = text.split_once('-').map(|(first, last)| (first.parse(), last.parse()));
        match ends {
            Some((Ok(first @ 1..), Ok(last))) if first <= last => Ok(Self { first, last }),
            _ => Err(InvalidValue::new(text, "is not a range of ports such as 20000-29999")),
        }
    }
}

impl fmt::Display for PortRange {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        write!(f, "{}-{}", self.first, self.last)
    }
}

pub struct PortPool {
    range: PortRange,
    is_free: PortProbe,
    /// Goes round the range, so that a port rests as long as possible before its next use.
    next: u16,
}

impl PortPool {
    /// Starts at a random port, so that reps which share a host seldom choose the same one.
    pub fn new(range: PortRange, is_free: PortProbe, random: u64) -> Self {
        let offset = random % (u64::from(range.last - range.first) + 1);
        Self { range, is_free, next: range.first + offset as u16 }
    }

    /// The shape's fixed ports, then as many more as it asks for. None is among `held`.
    pub fn choose(&mut self, shape: &Shape, held: &BTreeSet<u16>) -> Result<Vec<u16>, Refusal> {
        let is_taken = |&&port: &&u16| held.contains(&port) || !(self.is_free)(port);
        if let Some(&port) = shape.fixed_ports.iter().find(is_taken) {
            return Err(Refusal::PortTaken { port });
        }
        let mut ports = shape.fixed_ports.clone();
        let wanted = ports.len() + usize::from(shape.any_ports);
        let mut busy = 0;
        for _ in self.range.first..=self.range.last {
            if ports.len() == wanted || busy == MAX_BUSY_PROBES {
                break;
            }
            let port = self.next;
            self.next = if port == self.range.last { self.range.first } else { port + 1 };
            if held.contains(&port) || shape.fixed_ports.contains(&port) {
                continue;
            }
            if (self.is_free)(port) { ports.push(port) } else { busy += 1 }
        }
        if ports.len() == wanted { Ok(ports) } else { Err(Refusal::NoFreePort) }
    }
}

/// Gives each of a launch's ports one of those that [`PortPool::choose`] returned for the shape.
pub fn name_ports(launch: &Launch, shape: &Shape, reserved: &[u16]) -> Result<Ports, String> {
    let (fixed, chosen) = reserved.split_at(shape.fixed_ports.len().min(reserved.len()));
    let mut chosen = chosen.iter().copied();
    let numbered = launch.ports.iter().map(|(name, port)| {
        let number = match port.fixed() {
            Some(number) => fixed.contains(&number).then_some(number),
            None => chosen.next(),
        };
        let unreserved =
            || format!("ports.{name}: is not among the reserved `fixed_ports` and `any_ports`");
        Ok((name.clone(), number.ok_or_else(unreserved)?))
    });
    numbered.collect()
}
