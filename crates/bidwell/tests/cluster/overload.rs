//! Floods and slow clients get a refusal or lose their connection, and the cluster works on.

use std::fs;
use std::io::{BufRead, BufReader, ErrorKind, Read, Write};
use std::net::{TcpListener, TcpStream};
use std::time::Duration;

use bidwell_api::CellState;
use bidwell_api::limits::{MAX_BODY_BYTES, MAX_TASK_COUNT};
use rustix::process::{Resource, Rlimit, prlimit};
use serde_json::{Value, json};

use crate::harness::{Cluster, Reply, assert_mentions, identities, tally, wait_until, with};

/// Few enough for a test to exceed.
const OPEN_FILES: usize = 256;

/// A connection to the auctioneer that sends exactly what it is told to.
struct Peer(BufReader<TcpStream>);

impl Peer {
    fn sending(cluster: &Cluster, text: &str) -> Self {
        bidwell_daemon::raise_file_limit();
        let stream = TcpStream::connect(cluster.api.url.trim_start_matches("http://")).unwrap();
        stream.set_read_timeout(Some(Duration::from_secs(60))).unwrap();
        let mut peer = Self(BufReader::new(stream));
        peer.send(text);
        peer
    }

    /// A refusal may close the connection before all is sent.
    fn send(&mut self, text: &str) {
        let _ = self.0.get_mut().write_all(text.as_bytes());
    }

    /// Reads one reply. Every sign of overload must say when to try again.
    fn status(&mut self) -> u16 {
        let lines = self.0.by_ref().lines().map(Result::unwrap);
        let head: Vec<_> = lines.take_while(|line| !line.is_empty()).collect();
        let status = head[0].split(' ').nth(1).unwrap().parse().unwrap();
        let header = |name| head.iter().find_map(|line| line.strip_prefix(name));
        assert_eq!(header("retry-after: ").is_some(), matches!(status, 429 | 503), "{head:?}");
        let length = header("content-length: ").unwrap().parse().unwrap();
        self.0.read_exact(&mut vec![0; length]).unwrap();
        status
    }

    /// Whether a reply, or the end, has arrived.
    fn has_news(&self) -> bool {
        let stream = self.0.get_ref();
        stream.set_nonblocking(true).unwrap();
        let seen = stream.peek(&mut [0]);
        stream.set_nonblocking(false).unwrap();
        !seen.is_err_and(|error| error.kind() == ErrorKind::WouldBlock)
    }
}

fn head(cluster: &Cluster, route: &str, length: usize) -> String {
    let token = fs::read_to_string(cluster.auctioneer.dir.join("admin.token")).unwrap();
    let token = token.trim();
    format!("{route} HTTP/1.1\r\nauthorization: Bearer {token}\r\ncontent-length: {length}\r\n\r\n")
}

fn sockets(cluster: &Cluster) -> usize {
    let pid = cluster.auctioneer.pid().as_raw_nonzero();
    let files = fs::read_dir(format!("/proc/{pid}/fd")).unwrap();
    let targets = files.filter_map(|file| fs::read_link(file.ok()?.path()).ok());
    targets.filter(|target| target.to_string_lossy().starts_with("socket:")).count()
}

fn with_few_files() -> Cluster {
    let cluster = Cluster::start();
    let limit = Some(OPEN_FILES as u64);
    let limit = Rlimit { current: limit, maximum: limit };
    prlimit(Some(cluster.auctioneer.pid()), Resource::Nofile, limit).unwrap();
    cluster
}

fn job(name: &str, more: Value) -> Value {
    with(json!({"name": name, "command": ["true"]}), more)
}

fn assert_overloaded(reply: Reply, parts: &[&str]) {
    assert!(reply.headers.contains_key("retry-after"), "{reply:?}");
    assert_mentions(&reply.problem(429).detail, parts);
}

#[test]
fn connections_without_a_token_displace_only_each_other() {
    let cluster = with_few_files();
    let list = head(&cluster, "GET /v1/jobs", 0);
    let mut user = Peer::sending(&cluster, &list);
    assert_eq!(user.status(), 200);

    let pretence = "GET /healthz HTTP/1.1\r\nauthorization: Bearer wrong\r\n\r\n";
    let openings = ["", "GET /v1/jobs HT", pretence].into_iter().cycle();
    let flood: Vec<_> =
        openings.take(OPEN_FILES * 3).map(|text| Peer::sending(&cluster, text)).collect();
    let cluster = cluster.with_rep("late", "--simulated");
    cluster.run(&job("web", json!({})));
    assert!(flood[0].has_news() && flood[1].has_news(), "the oldest are closed");
    assert!(sockets(&cluster) < OPEN_FILES / 4);
    user.send(&list);
    assert_eq!(user.status(), 200);
}

#[test]
fn connections_that_a_user_leaks_make_way_for_cells() {
    let cluster = with_few_files().with_rep("early", "--simulated");
    let leak = |_| {
        let mut peer = Peer::sending(&cluster, &head(&cluster, "GET /v1/jobs", 0));
        assert_eq!(peer.status(), 200);
        peer
    };
    let leaked: Vec<_> = (0..OPEN_FILES * 2).map(leak).collect();
    let cluster = cluster.with_rep("late", "--simulated");
    cluster.run(&job("web", json!({"count": 2, "max_per_cell": 1})));
    assert!(leaked[0].has_news(), "the oldest is closed");
    assert!(sockets(&cluster) < OPEN_FILES * 3 / 4);
}

#[test]
fn slow_clients_are_cut_off() {
    let cluster = Cluster::start();
    let idle = sockets(&cluster);
    cluster.put(&job("big", json!({"env": {"BIG": "x".repeat(100_000)}})));
    let mut slow_head = Peer::sending(&cluster, "GET /v1/jobs HTTP/1.1\r\nslow: ");
    let mut slow_body = Peer::sending(&cluster, &head(&cluster, "PUT /v1/jobs/slow", 100_000));
    // More replies than the kernel will buffer.
    let _deaf = Peer::sending(&cluster, &head(&cluster, "GET /v1/jobs/big", 0).repeat(150));
    wait_until(|| sockets(&cluster), |&open| open >= idle + 3);

    let trickle = || {
        slow_head.send("x");
        slow_body.send(" ");
        sockets(&cluster)
    };
    wait_until(trickle, |&open| open == idle);
    assert_eq!(slow_body.status(), 408);
}

#[test]
fn a_head_that_is_too_large_is_refused() {
    let cluster = Cluster::start();
    let request = format!("GET /healthz HTTP/1.1\r\nbig: {}", "x".repeat(200_000));
    assert_eq!(Peer::sending(&cluster, &request).status(), 431);
}

#[test]
fn unfinished_bodies_hold_bounded_memory_and_keep_out_no_small_request() {
    let cluster = Cluster::start();
    let almost = head(&cluster, "PUT /v1/jobs/a", MAX_BODY_BYTES) + &" ".repeat(MAX_BODY_BYTES - 1);
    let mut senders: Vec<_> = (0..80).map(|_| Peer::sending(&cluster, &almost)).collect();
    wait_until(|| senders.iter().filter(|peer| peer.has_news()).count(), |&refused| refused >= 15);
    senders
        .iter_mut()
        .filter(|peer| peer.has_news())
        .for_each(|peer| assert_eq!(peer.status(), 503));

    let cluster = cluster.with_rep("c0", "--simulated");
    cluster.run(&job("small", json!({})));
    drop(senders);
    let large = format!("{}{}", " ".repeat(MAX_BODY_BYTES - 100), job("large", json!({})));
    let put = || Reply::to(cluster.api.request("PUT /v1/jobs/large").body(large.clone()));
    wait_until(|| put().ok().map(|reply| reply.status), |&status| status == Some(200));
}

#[test]
fn a_flood_of_dry_runs_loses_no_cell_and_holds_up_no_change() {
    let cluster = Cluster::start_with("--cell-timeout 10s").with_fleet(20, "--slots 5000");
    let before = identities(&cluster.run(&job("web", json!({"count": 20}))));
    let tiny = json!({"cpu": 0.001, "memory": "1MiB"});
    let body = job("huge", json!({"count": 20_000, "resources": tiny})).to_string();
    let request = head(&cluster, "POST /v1/auctions?dry_run=true", body.len()) + &body;
    let mut flood: Vec<_> = (0..600).map(|_| Peer::sending(&cluster, &request)).collect();

    cluster.put(&job("urgent", json!({})));
    assert!(!flood.iter().all(Peer::has_news), "the change waited for the whole flood");
    let statuses = tally(flood.iter_mut().map(Peer::status));
    assert!(statuses.keys().all(|status| [200, 429, 503].contains(status)), "{statuses:?}");
    assert!(statuses.contains_key(&200) && statuses.contains_key(&429), "{statuses:?}");
    assert!(cluster.cells().iter().all(|cell| cell.state == CellState::Ready));
    assert_eq!(identities(&cluster.job("web")), before);
    cluster.wait_running("urgent", 1);
}

#[test]
fn waiting_lots_are_bounded_and_removing_a_job_makes_room() {
    let cluster = Cluster::start();
    for name in ["first", "second"] {
        cluster.put(&job(name, json!({"kind": "task", "count": MAX_TASK_COUNT})));
    }
    let put = || cluster.api.send("PUT /v1/jobs/more", &job("more", json!({})));
    assert_overloaded(put(), &["limit of 2000000 instances"]);
    cluster.remove("first");
    wait_until(put, |reply| reply.status == 200);
}

#[test]
fn a_receiver_that_falls_far_behind_gets_no_more_jobs() {
    let cluster = Cluster::start();
    let [hung, other] = [(); 2].map(|()| TcpListener::bind("127.0.0.1:0").unwrap());
    let task = |name, count: u32, receiver: &TcpListener| {
        let callback = format!("http://{}/", receiver.local_addr().unwrap());
        job(name, json!({"kind": "task", "count": count, "callback": callback}))
    };
    cluster.put(&task("many", 50_000, &hung));
    // Each task that is stopped has a result to announce.
    cluster.act("many", "stop");
    cluster.put(&task("elsewhere", 1, &other));

    let refused = cluster.api.send("PUT /v1/jobs/more", &task("more", 1, &hung));
    assert_overloaded(refused, &["callback", "50000"]);
    cluster.remove("many");
}
