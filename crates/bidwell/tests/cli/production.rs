//! The guide to running a site, with a real PostgreSQL and a real Traefik.

use std::fs;
use std::net::TcpListener;
use std::path::Path;
use std::time::Duration;

use crate::page;
use crate::support::{Dev, assert_has};

const PATIENCE: Duration = Duration::from_secs(300);
const EXAMPLES: &str = "config/examples/shop";

#[test]
#[ignore = "needs traefik, postgresql-15, python3, openssl, curl and jq"]
fn the_guide_to_running_a_site_prints_what_the_page_shows() {
    let dev = Dev::start("--cpu 4 --memory 4GiB");
    // Only the two fixed ports are changed, to free ones below those that the kernel or a rep gives out.
    let first = 2000 + (std::process::id() % 2000) as u16 * 2;
    let mut free = (first..).filter(|&port| TcpListener::bind(("0.0.0.0", port)).is_ok());
    let [sql, http] = [(); 2].map(|()| free.next().unwrap().to_string());
    let read = |path: &Path| {
        fs::read_to_string(path).unwrap().replace("15432", &sql).replace("18080", &http)
    };
    let repository = Path::new(env!("CARGO_MANIFEST_DIR")).join("../..");
    fs::create_dir_all(dev.home().join(EXAMPLES)).unwrap();
    let mut examples = String::new();
    for entry in fs::read_dir(repository.join(EXAMPLES)).unwrap().map(Result::unwrap) {
        let text = read(&entry.path());
        dev.write(&format!("{EXAMPLES}/{}", entry.file_name().display()), &text);
        examples += &text;
    }
    let guide = read(&repository.join("docs/production.md"));
    for excerpt in guide.split("```").filter_map(|block| block.strip_prefix("toml\n")) {
        assert_has(&examples, &excerpt.lines().collect::<Vec<_>>());
    }

    page::run(&guide, PATIENCE, |shell| {
        shell.current_dir(dev.home()).env_clear().env("HOME", dev.home()).env("TMPDIR", dev.home());
        shell.env("BIDWELL_URL", dev.facts["url"].as_str().unwrap())
    });

    let log = dev.run("logs db --all").stderr;
    assert!(log.contains("was shut down at") && !log.contains("not properly shut down"), "{log}");
    assert_has(&dev.ok("status dump"), &["1 succeeded", "next run at"]);
    assert_has(&dev.ok("versions web"), &["env.RELEASE: 2 → 3; files.app.py: changed"]);
    assert_has(&dev.ok(&format!("plan {EXAMPLES}/web.toml")), &[" lines)"]);
    dev.ok(&format!("plan {EXAMPLES}/db-container.toml"));
}
