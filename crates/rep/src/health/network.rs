//! HTTP and TCP probes. They never leave the cell's host.

use std::io::{self, ErrorKind};
use std::net::{IpAddr, Ipv4Addr, Ipv6Addr};
use std::sync::OnceLock;

use anyhow::{Result, ensure};
use axum::body::Body;
use bidwell_api::{Check, JobSpec};
use bidwell_control::rep::Finding;
use hyper::header::{ACCEPT, CONNECTION, HOST, USER_AGENT};
use hyper::{Request, StatusCode};
use hyper_util::rt::TokioIo;
use rustix::io::Errno;
use tokio::net::TcpStream;

use super::{listeners, within};

/// Of an answer's head, and again of its body.
const MAX_ANSWER_BYTES: usize = 64 << 10;
/// The cell has run out of something, which says nothing about the instance.
const SHORTAGES: [Errno; 4] = [Errno::MFILE, Errno::NFILE, Errno::NOMEM, Errno::NOBUFS];

pub struct Network {
    listen: IpAddr,
    addresses: OnceLock<Vec<IpAddr>>,
}

impl Network {
    pub fn new(listen: IpAddr) -> Self {
        Self { listen, addresses: OnceLock::new() }
    }

    /// Where a program may listen: on loopback, or on the cell's address alone.
    fn addresses(&self) -> &[IpAddr] {
        self.addresses.get_or_init(|| {
            let mut all = vec![Ipv4Addr::LOCALHOST.into(), Ipv6Addr::LOCALHOST.into()];
            let own = match self.listen.is_unspecified() {
                true => if_addrs::get_if_addrs().iter().flatten().map(|one| one.ip()).collect(),
                false => vec![self.listen],
            };
            for address in own {
                if JobSpec::may_call(address) && !all.contains(&address) {
                    all.push(address);
                }
            }
            all
        })
    }

    /// `port` is the cell's, and `pid` the instance's first process.
    pub async fn probe(&self, check: &Check, port: u16, pid: Option<u32>) -> Finding {
        let (path, timeout) = (check.health.http.as_deref(), check.health.timeout);
        let shown = check.inside.unwrap_or(port);
        let attempt = async {
            // An engine's proxy accepts connections whether or not the container listens.
            if let Some(pid) = pid.filter(|_| check.in_container) {
                listeners::require(pid, shown)?;
            }
            let stream = self.connect(port).await?;
            let Some(path) = path else { return Ok(()) };
            let status = get(stream, path).await?;
            ensure!(status.is_success() || status.is_redirection(), "answered {status}");
            Ok(())
        };
        let what = match path {
            Some(path) => format!("GET {path} on port {shown}"),
            None => format!("TCP port {shown}"),
        };
        match within(timeout, attempt).await {
            Some(Ok(())) => Finding::Passed,
            Some(Err(error)) if error.downcast_ref().is_some_and(is_shortage) => {
                Finding::Inconclusive(error.to_string())
            }
            Some(Err(error)) => Finding::Failed(format!("{what}: {error:#}")),
            None => Finding::Failed(format!("{what}: no answer within {timeout}")),
        }
    }

    async fn connect(&self, port: u16) -> io::Result<TcpStream> {
        for &address in self.addresses() {
            match TcpStream::connect((address, port)).await {
                // A socket that is given the very port that it calls connects to itself.
                Ok(stream) if stream.local_addr()? != (address, port).into() => return Ok(stream),
                Err(error) if is_shortage(&error) => return Err(error),
                _ => {}
            }
        }
        Err(io::Error::new(ErrorKind::ConnectionRefused, "connection refused"))
    }
}

fn is_shortage(error: &io::Error) -> bool {
    Errno::from_io_error(error).is_some_and(|errno| SHORTAGES.contains(&errno))
}

async fn get(stream: TcpStream, path: &str) -> Result<StatusCode> {
    let request = Request::get(path)
        .header(HOST, stream.peer_addr()?.to_string())
        .header(USER_AGENT, "bidwell-health")
        .header(ACCEPT, "*/*")
        .header(CONNECTION, "close")
        .body(Body::empty())?;
    let (mut sender, connection) = hyper::client::conn::http1::Builder::new()
        .title_case_headers(true)
        .max_buf_size(MAX_ANSWER_BYTES)
        .handshake(TokioIo::new(stream))
        .await?;
    let exchange = async move {
        let (head, body) = sender.send_request(request).await?.into_parts();
        // Many servers log an error if the client hangs up on a body.
        drop(axum::body::to_bytes(Body::new(body), MAX_ANSWER_BYTES).await);
        Ok(head.status)
    };
    tokio::join!(exchange, connection).0
}
