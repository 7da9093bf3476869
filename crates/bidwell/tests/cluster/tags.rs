//! Tags that are refused, because they would break Traefik's document or another job's routes.

use serde_json::{Value, json};

use crate::harness::{Api, Cluster, Reply, assert_mentions};

/// Each tag follows `traefik.http.`.
fn put(api: &Api, name: &str, tags: &[&str]) -> Reply {
    let tags: Vec<_> = tags.iter().map(|tag| format!("traefik.http.{tag}")).collect();
    let job = json!({"command": ["true"], "ports": {"http": 8080}, "tags": tags});
    api.send(&format!("PUT /v1/jobs/{name}"), &job)
}

#[test]
fn a_bad_tag_is_refused_with_its_position_and_cause() {
    let cluster = Cluster::start();
    for (tag, cause) in [
        ("routers.a.rul=x", "did you mean `rule`"),
        ("routers.a.rule", "lacks `=`"),
        ("router.a.rule=x", "routers,services,middlewares"),
        ("routers.a@file.tls=true", "is not a name"),
        ("routers.a.priority=high", "whole number"),
        ("routers.a.tls=yes", "true or false"),
        ("routers.a.entrypoints=web,", "empty entry"),
        ("routers.a.rule=Host(a.test)", "backticks"),
        ("routers.a.rule=(Host(`a`) || Path(`/`)", "lacks a `)`"),
        ("routers.a.rule=Host(`a`) Path(`/`)", "&& or ||"),
        ("routers.a.rule=Hots(`a`)", "none of Host"),
        ("routers.a.rule=Host(`a`,`b`)", "ruleSyntax=v2"),
        ("routers.a.rule=Host(`\u{85}`)", "control character"),
        ("routers.first.tls.certresolver=le", "contradicts"),
        ("services.a.loadbalancer.server.port=80", "none of the job's ports: http"),
        ("services.a.loadbalancer.server.scheme=ftp", "http, https or h2c"),
        ("services.a.loadbalancer.server.url=http://elsewhere.test", "option"),
        ("services.a.loadbalancer.healthcheck.interval=1d", "duration"),
        ("services.a.loadbalancer.healthcheck.interval=9999999h", "duration"),
        ("middlewares.a.basicauth.usersfile=/etc/passwd", "option"),
        ("middlewares.a.compress=false", "exactly one type"),
    ] {
        let problem = put(&cluster.api, "web", &["routers.first.tls=false", tag]).problem(400);
        assert_eq!(problem.field.as_deref(), Some("tags[1]"), "{problem}");
        assert_mentions(&problem.detail, &[cause]);
    }
    assert_eq!(cluster.api.call("GET /v1/traefik").ok(), "{}");
}

#[test]
fn a_team_cannot_take_what_another_has_in_traefik() {
    let mut cluster = Cluster::start();
    let ours = cluster.token("ours", "deploy", json!({}));
    let theirs = cluster.token("theirs", "deploy", json!({"teams": ["ads"]}));
    let tags = [
        "routers.shop.rule=Host(`shop.test`)",
        "routers.shop.middlewares=auth",
        "middlewares.auth.basicauth.users=me:hash",
        "services.cart.loadbalancer.server.port=8080",
    ];
    put(&ours, "shop", &tags).ok();
    cluster.auctioneer.kill_and_restart();

    for (api, tag, cause) in [
        (&theirs, "routers.SHOP.priority=9", "router `shop` belongs to shop"),
        (&theirs, "services.cart.loadbalancer.server.port=8080", "service `cart` belongs to shop"),
        (&theirs, "routers.mine.service=cart@http", "service `cart` belongs to shop"),
        (&theirs, "middlewares.auth.compress=true", "middleware `auth` belongs to shop"),
        (&theirs, "routers.mine.rule=Path(`/`) && host(\"Shop.test\")", "shop.test is routed"),
        (&theirs, "routers.mine.service=api@internal", "only an admin"),
        (&theirs, "routers.mine.rule=PathPrefix(`/`)", "any team's"),
        (&theirs, "routers.mine.rule=Host(`a`) && Path(`/`) || Method(`GET`)", "any team's"),
        (&theirs, "routers.mine.rule=(Path(`/`) || Host(`a`)) && !Host(`b`)", "any team's"),
        (&theirs, "routers.mine.rule=!(Host(`a`))", "any team's"),
        (&theirs, "routers.mine.rule=Host(`*.test`)", "any team's"),
        (&ours, "middlewares.auth.compress=true", "differently"),
        (&ours, "routers.mine.middlewares=none", "no job defines"),
    ] {
        let problem = put(api, "other", &[tag]).problem(409);
        assert_eq!(problem.field.as_deref(), Some("tags[0]"));
        assert_mentions(&problem.detail, &[cause]);
    }
    put(&ours, "shop-green", &tags).ok();
    put(&ours, "user", &["routers.user.middlewares=auth,limit@file"]).ok();
    put(&theirs, "same", &tags[2..3]).problem(409);
    cluster.remove("user");
    put(&theirs, "same", &tags[2..3]).ok();
    put(&cluster.api, "shared", &["routers.blog.rule=Host(`shop.test`) && Path(`/blog`)"]).ok();

    put(&theirs, "two", &["routers.two.rule=!Path(`/`) && (Host(`a`) || (Host(`b`)))"]).ok();

    // A team keeps what an admin has allowed, and cannot widen it.
    let broad =
        ["routers.all.rule=PathPrefix(`/`)", "routers.all.tls=1", "routers.all.priority=99"];
    let tags = [format!("traefik.http.{}", broad[0])];
    let job = json!({"command": ["true"], "ports": {"http": 80}, "team": "ads", "tags": tags});
    cluster.api.send("PUT /v1/jobs/all", &job).ok();
    put(&theirs, "all", &broad[..2]).ok();
    put(&theirs, "all", &broad).problem(409);

    let seen: Value = theirs.call("GET /v1/jobs/shop").json();
    assert_eq!(seen["spec"]["tags"][2], "traefik.http.middlewares.auth.basicauth.users=(hidden)");
    ["shop", "shop-green"].into_iter().for_each(|name| cluster.remove(name));
    put(&theirs, "other", &["routers.shop.priority=9"]).ok();
}

#[test]
fn of_changes_that_race_for_a_router_one_wins() {
    let cluster = Cluster::start();
    let api = &cluster.api;
    let statuses = std::thread::scope(|scope| {
        let racers = [0, 1, 2, 3, 4, 5, 6, 7].map(|number| {
            let (name, tag) = (format!("j{number}"), format!("routers.one.priority={number}"));
            scope.spawn(move || put(api, &name, &[&tag]).status)
        });
        racers.map(|racer| racer.join().unwrap())
    });
    assert_eq!(statuses.iter().filter(|&&status| status != 409).count(), 1, "{statuses:?}");
}
