//! Whether anything listens inside a container, as the kernel's socket tables tell (proc_net(5)).

use std::fs::{self, File};
use std::io::{BufRead, BufReader};
use std::net::IpAddr;
use std::os::unix::fs::MetadataExt;

use anyhow::{Result, ensure};

const LISTENING: &str = "0A";

/// Fails if the process has a network of its own, with no listener that a published port could
/// reach. Where the tables cannot be read, the connection alone decides.
pub fn require(pid: u32, port: u16) -> Result<()> {
    // Each network's table has its own inode.
    let network = |of: &str| fs::metadata(format!("/proc/{of}/net/tcp")).map(|table| table.ino());
    match (network(&pid.to_string()), network("self")) {
        (Ok(theirs), Ok(ours)) if theirs != ours => require_in_tables(pid, port),
        _ => Ok(()),
    }
}

fn require_in_tables(pid: u32, port: u16) -> Result<()> {
    let table = |name| File::open(format!("/proc/{pid}/net/{name}")).map(BufReader::new);
    let Ok(v4) = table("tcp") else { return Ok(()) };
    let all = [v4].into_iter().chain(table("tcp6")).flat_map(listeners);
    let addresses: Vec<_> = all.filter(|(_, own)| *own == port).map(|(at, _)| at).collect();
    ensure!(!addresses.is_empty(), "nothing in the container listens there");
    ensure!(
        !addresses.iter().all(|address| address.to_canonical().is_loopback()),
        "the container listens only on its own loopback; have it listen on 0.0.0.0"
    );
    Ok(())
}

/// Listeners come first in a table, so the connections after them are never read.
fn listeners(table: impl BufRead) -> impl Iterator<Item = (IpAddr, u16)> {
    table.lines().skip(1).map_while(|line| listener(&line.ok()?))
}

fn listener(line: &str) -> Option<(IpAddr, u16)> {
    let fields: Vec<_> = line.split_ascii_whitespace().take(4).collect();
    let [_, local, _, LISTENING] = fields[..] else { return None };
    let (address, port) = local.split_once(':')?;
    // Each four bytes are printed as a number in the host's order.
    let bytes = hex::decode(address).ok()?;
    let words = bytes.as_chunks().0.iter().flat_map(|word| u32::from_be_bytes(*word).to_ne_bytes());
    let bytes: Vec<u8> = words.collect();
    let v4 = <[u8; 4]>::try_from(&*bytes).map(IpAddr::from);
    let address = v4.or_else(|_| <[u8; 16]>::try_from(&*bytes).map(IpAddr::from)).ok()?;
    Some((address, u16::from_str_radix(port, 16).ok()?))
}

#[cfg(test)]
mod tests {
    use std::net::TcpListener;

    use super::*;

    #[test]
    fn a_listener_on_loopback_is_told_from_none() {
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let cause = |port| require_in_tables(std::process::id(), port).unwrap_err().to_string();
        assert!(cause(listener.local_addr().unwrap().port()).contains("only on its own loopback"));
        assert!(cause(0).contains("nothing in the container listens"));
        assert!(require(std::process::id(), 0).is_ok(), "the host's network has no proxy");
    }
}
