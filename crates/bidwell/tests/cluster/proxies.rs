//! Real Traefik and Prometheus, fed by discovery.

use std::collections::BTreeSet;

use bidwell_api::traefik::{Part, Protocol, Type, options};
use reqwest::header::{COOKIE, SET_COOKIE};
use serde_json::{Value, json};

use crate::harness::{
    Api, Cluster, IDLE, Prometheus, Reply, Traefik, assert_mentions, wait_until, with,
};

/// Answers `/` with its job and index, on the cell `c0`.
fn site(cluster: &Cluster, name: &str, count: u32, tags: &[&str]) -> Value {
    let host = cluster.cell("c0").url.host_str().unwrap().to_owned();
    let script = format!(
        "printf $BIDWELL_JOB$BIDWELL_INDEX >index.html; echo answer 42 >metrics
         exec busybox httpd -f -p {host}:$PORT_HTTP"
    );
    let more = json!({"count": count, "tags": tags, "health": {"tcp": true, "port": "http"}});
    cluster.service(name, &script, with(more, json!({"ports": {"http": "any", "spare": "any"}})))
}

fn bodies(traefik: &Traefik, host: &str) -> BTreeSet<String> {
    (0..8).map(|_| traefik.get(host, "/").body).collect()
}

#[test]
#[ignore = "needs traefik and busybox"]
fn traefik_routes_by_tags_and_exposes_nothing_else() {
    let cluster = Cluster::start().with_reps(1, "");
    let traefik = Traefik::start(&cluster.token("proxy", "discovery", json!({})));
    cluster.run(&site(&cluster, "hidden", 1, &["public"]));
    cluster.run(&site(&cluster, "off", 1, &["traefik.http.routers.off.tls=1", "traefik.enable=0"]));
    cluster.run(&site(&cluster, "my_site", 2, &["traefik.enable=true"]));
    let tags = [
        "traefik.http.routers.Shop.rule=Host(`shop.test`) && PathPrefix(`/shop`)",
        "traefik.http.routers.shop.entrypoints=web",
        "traefik.http.routers.shop.middlewares=Strip, mark@http",
        "traefik.http.routers.safe.rule=PathPrefix(`/`)",
        "traefik.http.routers.safe.entrypoints=secure",
        "traefik.http.routers.safe.tls=true",
        "traefik.http.middlewares.strip.stripprefix.prefixes=/shop",
        "traefik.http.middlewares.mark.headers.customresponseheaders.X-Mark=a: \"b\" #c\\",
        "traefik.http.middlewares.mark.headers.customresponseheaders.Etag=",
        "traefik.http.services.cart.loadbalancer.server.port=http",
        "traefik.http.services.cart.loadbalancer.sticky.cookie.name=seat",
        "traefik.tcp.routers.plain.rule=HostSNI(`*`)",
        "traefik.tcp.routers.plain.entrypoints=raw",
    ];
    cluster.run(&site(&cluster, "shop", 2, &tags));

    wait_until(|| bodies(&traefik, "my-site"), |seen| seen.iter().eq(["my_site0", "my_site1"]));
    let first = traefik.wait_status("shop.test", "/shop/", 200);
    assert_eq!(first.headers["x-mark"], "a: \"b\" #c\\");
    let cookie = first.headers[SET_COOKIE].to_str().unwrap().split(';').next().unwrap();
    for _ in 0..6 {
        let again = traefik.request("shop.test", "/shop/").header(COOKIE, cookie);
        assert_eq!(Reply::to(again).unwrap().ok(), first.body);
    }
    for url in [format!("https://{}", traefik.secure), format!("http://{}", traefik.raw)] {
        assert_mentions(&Api::new(&url, "").call("GET /").ok(), &["shop"]);
    }
    for host in ["hidden", "off", "shop.test"] {
        assert_eq!(traefik.get(host, "/").status, 404);
    }

    cluster.act("shop", "stop");
    traefik.wait_status("shop.test", "/shop/", 503);
    cluster.remove("shop");
    cluster.remove("my_site");
    traefik.wait_status("my-site", "/", 404);
    assert!(!traefik.process.output().contains("ERR"), "{}", traefik.process.output());
}

/// Traefik would drop the whole document for any one that it does not know.
#[test]
#[ignore = "needs traefik"]
fn traefik_accepts_every_option_that_a_tag_may_set() {
    let cluster = Cluster::start();
    let mut names = Vec::new();
    for (protocol, part) in Protocol::ALL.into_iter().flat_map(|p| Part::ALL.map(|part| (p, part)))
    {
        let plugin = (protocol, part) == (Protocol::Http, Part::Middleware);
        let plugin = plugin.then(|| ("plugin.demo.a.b".to_owned(), Type::Text));
        for (path, kind) in options(protocol, part).chain(plugin) {
            let name = format!("n{}", names.len());
            let is_tcp = protocol == Protocol::Tcp;
            let rule = if is_tcp { "HostSNI(`a.test`)" } else { "Host(`a.test`)" };
            let value = match (path.rsplit('.').next().unwrap(), kind) {
                ("rule", _) => rule,
                ("service" | "middlewares", _) => "other@file",
                ("port" | "scheme", _) => "http",
                (_, Type::Text) => "é: [x",
                (_, Type::List) => "1, true",
                (_, Type::Flag | Type::Switch) => "true",
                (_, Type::Number) => "-9223372036854775808",
                (_, Type::Duration) => "1h0.5s",
            };
            let prefix = format!("traefik.{}.{}.{name}", protocol.word(), part.word());
            let path = path.replace('*', "X-A").replace(".[]", "[1]").to_lowercase();
            let mut tags = vec![format!("{prefix}.{path}={value}")];
            tags.extend((is_tcp && part == Part::Router).then(|| format!("{prefix}.rule={rule}")));
            let job = json!({"count": 0, "ports": {"http": "any"}, "tags": tags});
            cluster.put(&cluster.service(&name, IDLE, job));
            names.push(name);
        }
    }
    let traefik = Traefik::start(&cluster.api);
    let last = format!("\"{}@http\"", names.last().unwrap());
    let state = wait_until(|| traefik.state().to_string(), |state| state.contains(&last));
    assert!(names.iter().all(|name| state.contains(&format!("\"{name}@http\""))));
}

#[test]
#[ignore = "needs prometheus and busybox"]
fn prometheus_scrapes_the_chosen_ports() {
    let cluster = Cluster::start().with_reps(1, "");
    cluster.run(&site(&cluster, "untagged", 1, &[]));
    cluster.run(&site(&cluster, "web", 2, &["scrape", "metrics.path=/m", "traefik.enable=true"]));
    let monitor = cluster.token("monitor", "discovery", json!({}));
    let prometheus = Prometheus::start(&monitor, "port=http&tag=scrape");

    let are_up = |all: &Vec<Value>| !all.is_empty() && all.iter().all(|one| one["health"] == "up");
    let targets = wait_until(|| prometheus.targets(), are_up);
    assert_eq!(targets.len(), 2);
    for (name, value) in [
        ("job", "web"),
        ("cell", "c0"),
        ("port_name", "http"),
        ("tags", ",scrape,metrics.path=/m,"),
        ("tag_metrics_path", "/m"),
    ] {
        assert_eq!(targets[0]["discoveredLabels"][format!("__meta_bidwell_{name}")], value);
    }
    assert_eq!(monitor.call("GET /v1/prometheus").json::<Vec<Value>>().len(), 6);
    assert_eq!(monitor.call("GET /v1/prometheus?port=none").ok(), "[]");
    assert_mentions(&cluster.cli(&["discover", "web"]), &["web", "c0", "http=", "spare="]);
}

/// The server dies at the signal, so a request that Traefik still sent to it would fail.
#[test]
#[ignore = "needs traefik and busybox"]
fn an_update_loses_no_request_through_a_traefik_with_default_settings() {
    let cluster = Cluster::start().with_reps(1, "");
    let mut job = site(&cluster, "web", 1, &["traefik.enable=true"]);
    let old = cluster.run(&job).instances[0].id;
    let traefik = Traefik::start_with(&cluster.api, &[]);
    traefik.wait_status("web", "/", 200);

    job["env"]["VERSION"] = "2".into();
    cluster.put(&job);
    let visit = || {
        traefik.get("web", "/").ok();
        cluster.job("web").instances
    };
    wait_until(visit, |live| live.iter().all(|one| one.id != old));
    visit();
}
