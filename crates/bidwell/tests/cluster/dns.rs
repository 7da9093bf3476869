//! The zone `bidwell.`, as `dig` sees it.

use std::net::UdpSocket;

use serde_json::{Value, json};

use crate::harness::{Cluster, IDLE, assert_mentions, free_address, wait_until};

fn cluster() -> Cluster {
    Cluster::start_with("--cell-timeout 60s --dns-listen 127.0.0.1:0")
}

fn web(cluster: &Cluster, name: &str, count: u32) -> Value {
    cluster.service(name, IDLE, json!({"count": count, "ports": {"http": "any", "Admin": "any"}}))
}

fn sorted(items: impl Iterator<Item = String>) -> Vec<String> {
    let mut items: Vec<_> = items.collect();
    items.sort();
    items
}

#[test]
#[ignore = "needs dig"]
fn names_lead_to_the_ready_instances_also_after_a_restart() {
    let mut cluster = cluster().with_reps(2, "--simulated");
    let instances = cluster.run(&web(&cluster, "My_web.v2", 2)).instances;
    let hosts = sorted(instances.iter().map(|one| one.host.clone()));
    let target = |host: &str| format!("{}.ip.bidwell.", host.replace('.', "-"));
    let services = |port: &str| {
        sorted(instances.iter().map(|one| format!("1 1 {} {}", one.ports[port], target(&one.host))))
    };

    for transport in ["+notcp", "+tcp", "+noedns"] {
        let resolve = |question| cluster.resolve(&format!("{transport} {question}"));
        assert_eq!(resolve("my_web.v2.bidwell"), hosts);
        assert_eq!(resolve("1.my_web.v2.bidwell"), [instances[1].host.clone()]);
        assert_eq!(resolve("SRV _admin._tcp.my_web.v2.bidwell"), services("Admin"));
        assert_eq!(resolve("SRV my_web.v2.bidwell"), services("http"));
    }
    assert_eq!(cluster.resolve(&target(&hosts[0])), hosts[..1]);
    let whole = cluster.dig("SRV _http._tcp.mY_WEB.v2.BidWell");
    assert_mentions(&whole, &["flags: qr aa", "ADDITIONAL: 3", "\n_http._tcp.mY_WEB.v2.BidWell."]);

    // Paused, so that the answer can only come from the store. A kill could lose the latest starts.
    ["c0", "c1"].into_iter().for_each(|cell| cluster.rep(cell).pause());
    cluster.auctioneer.terminate();
    cluster.auctioneer.start_again();
    assert_eq!(cluster.resolve("my_web.v2.bidwell"), hosts);

    cluster.act("My_web.v2", "stop");
    assert_mentions(&cluster.dig("my_web.v2.bidwell"), &["NOERROR", "ANSWER: 0"]);
    cluster.remove("My_web.v2");
    assert_mentions(&cluster.dig("v2.bidwell"), &["NXDOMAIN"]);
}

#[test]
#[ignore = "needs dig"]
fn a_missing_name_differs_from_missing_data_and_other_zones_are_refused() {
    let cluster = cluster().with_reps(1, "--simulated");
    cluster.run(&web(&cluster, "api.v2", 1));
    for (status, names) in [
        ("NOERROR", "v2 _tcp.api.v2 _http._tcp.api.v2 ip"),
        ("NXDOMAIN", r"api 1.api.v2 00.api.v2 _ftp._tcp.api.v2 _tcp.none api\.v2 \200 x.ip"),
    ] {
        for name in names.split(' ') {
            let reply = cluster.dig(&format!("{name}.bidwell"));
            assert_mentions(&reply, &[status, "ANSWER: 0", "\t1\tIN\tSOA"]);
        }
    }
    for (question, wanted) in [
        ("AAAA api.v2.bidwell", "NOERROR"),
        ("SOA bidwell", "ANSWER: 1"),
        ("example.com", "REFUSED"),
        ("api.v2.notbidwell", "REFUSED"),
        ("api.v2.bidwell TXT CH", "REFUSED"),
        ("+edns=1 +noednsnegotiation api.v2.bidwell", "BADVERS"),
        ("+opcode=update api.v2.bidwell", "NOTIMP"),
        ("+header-only", "FORMERR"),
    ] {
        assert_mentions(&cluster.dig(question), &[wanted]);
    }

    // A newer job takes neither the name nor an index of an older one.
    let before = cluster.resolve("SRV 0.api.v2.bidwell");
    cluster.run(&web(&cluster, "API.v2", 1));
    cluster.run(&web(&cluster, "0.api.v2", 1));
    assert_eq!(before.len(), 1);
    assert_eq!(cluster.resolve("SRV 0.api.v2.bidwell"), before);
    assert_eq!(cluster.resolve("SRV api.v2.bidwell"), before);
}

#[test]
#[ignore = "needs dig"]
fn a_large_answer_is_truncated_over_udp_and_whole_over_tcp() {
    let cluster = cluster().with_fleet(10, "--cpu 100");
    cluster.run(&web(&cluster, "web", 300));
    for edns in ["+noedns", "+bufsize=4096"] {
        let reply = cluster.dig(&format!("+ignore {edns} SRV web.bidwell"));
        assert_mentions(&reply, &["flags: qr aa tc"]);
        assert!(!reply.contains("extra bytes"), "{reply}");
        let size: usize = reply.split("rcvd: ").nth(1).unwrap().trim().parse().unwrap();
        assert!(size <= if edns == "+noedns" { 512 } else { 1232 }, "{reply}");
    }
    let found = cluster.api.pages::<bidwell_api::Endpoint>("/v1/discovery/web", 1000).concat();
    let mut ports = sorted(found.iter().map(|one| one.ports["http"].to_string()));
    // The cells of a fleet share an address.
    ports.dedup();
    assert_eq!(cluster.resolve("SRV web.bidwell").len(), ports.len());
}

#[test]
#[ignore = "needs dig"]
fn a_cell_that_advertises_a_host_name_is_resolved() {
    let cluster = cluster();
    let port = free_address().port();
    let (dir, token) = (cluster.out().join("named"), cluster.auctioneer.dir.join("join.token"));
    let mut rep = crate::harness::command(crate::harness::REP);
    rep.args(["--simulated", "--auctioneer", &cluster.api.url, "--join-token-file"]).arg(token);
    rep.args(["--listen", &format!("127.0.0.1:{port}"), "--data-dir"]).arg(&dir);
    rep.args(["--advertise", &format!("http://localhost:{port}")]);
    let _rep = crate::harness::Process::spawn(rep, dir.with_extension("log"));
    let port = cluster.run(&web(&cluster, "web", 1)).instances[0].ports["http"];

    assert_eq!(cluster.resolve("SRV web.bidwell"), [format!("1 1 {port} localhost.")]);
    wait_until(|| cluster.resolve("web.bidwell"), |found| found == &["127.0.0.1"]);
}

#[test]
fn a_damaged_query_gets_an_error_and_a_reply_gets_nothing() {
    let cluster = cluster();
    let address = std::fs::read_to_string(cluster.auctioneer.dir.join("dns")).unwrap();
    let socket = UdpSocket::bind("127.0.0.1:0").unwrap();
    socket.connect(address.trim()).unwrap();
    socket.set_read_timeout(Some(std::time::Duration::from_secs(45))).unwrap();
    let header = |id, flags| [0, id, flags, 0, 0, 1, 0, 0, 0, 0, 0, 0];
    for message in [&[][..], &[1], &header(1, 0x80), &header(2, 0)] {
        socket.send(message).unwrap();
    }
    let mut reply = [0; 512];
    let length = socket.recv(&mut reply).unwrap();
    assert_eq!(reply[..length], [0, 2, 0x80, 1, 0, 0, 0, 0, 0, 0, 0, 0]);
}
