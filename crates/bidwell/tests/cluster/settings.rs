//! A setting comes from a flag, else a variable, else the configuration file.

use std::fs;

use bidwell_api::reports::RepState;

use crate::harness::{
    AUCTIONEER, Api, Cluster, Process, REP, assert_mentions, command, own_address, scratch, text,
};

/// A daemon in a folder of its own. The process drops first.
struct Configured {
    process: Process,
    root: tempfile::TempDir,
}

impl Configured {
    fn start(program: &str, file: &str, variables: &[(&str, &str)], flags: &[&str]) -> Self {
        let root = scratch();
        fs::write(root.path().join("settings.toml"), file).unwrap();
        let mut daemon = command(program);
        daemon.current_dir(&root).args(["--config", "settings.toml", "--data-dir", "data"]);
        daemon.envs(variables.iter().copied()).args(flags);
        Self { process: Process::spawn(daemon, root.path().join("log")), root }
    }

    fn url(&mut self) -> String {
        self.process.wait_url(&self.root.path().join("data"))
    }

    #[track_caller]
    fn assert_refused(mut self, parts: &[&str]) {
        assert!(!self.process.wait_exit().success());
        assert_mentions(&self.process.output(), parts);
    }
}

#[test]
fn the_auctioneer_prefers_a_flag_to_a_variable_to_the_file() {
    let [in_file, in_variable, in_flag] = [(); 3].map(|()| format!("{}:0", own_address()));
    let file = format!("\u{feff}# As an editor on Windows saves it.\r\nlisten = \"{in_file}\"\r\n");
    let (variable, flag) = ([("BIDWELL_LISTEN", in_variable.as_str())], ["--listen", &in_flag]);

    for (variables, flags, wanted) in
        [(&[][..], &[][..], &in_file), (&variable, &[], &in_variable), (&variable, &flag, &in_flag)]
    {
        let url = Configured::start(AUCTIONEER, &file, variables, flags).url();
        assert_mentions(&url, &[wanted.trim_end_matches('0')]);
    }
}

#[test]
fn a_rep_takes_each_setting_from_its_strongest_source() {
    let file = "listen = '127.0.0.1:0'\nsimulated = true\nname = 'file'\nzone = 'file'\nslots = 7";
    let variables = [("BIDWELL_NAME", "variable"), ("BIDWELL_ZONE", "variable")];
    let mut rep = Configured::start(REP, file, &variables, &["--name", "flag"]);

    let url = rep.url();
    let token = fs::read_to_string(rep.root.path().join("data/cell.token")).unwrap();
    let state: RepState = Api::new(&url, token.trim()).call("GET /v1/state").json();
    assert_eq!((state.name.as_str(), state.zone.as_str()), ("flag", "variable"));
    assert_eq!((state.total.slots, state.simulated), (7, true));
}

#[test]
fn a_bad_setting_is_named_and_nothing_starts() {
    let start = |file, variables, flags: &[&str]| {
        Configured::start(
            AUCTIONEER,
            file,
            variables,
            &[&["--listen", "127.0.0.1:0"], flags].concat(),
        )
    };
    start("cell_timeuot = '5s'", &[], &[]).assert_refused(&["cell_timeuot", "settings.toml"]);
    start("", &[("BIDWELL_CELL_TIMEOUT", "5")], &[]).assert_refused(&["cell-timeout", "5s"]);
    start("", &[], &["--cell-timeout", "1s"]).assert_refused(&["cell-timeout", "2s"]);
}

#[test]
fn a_rep_cannot_join_with_a_wrong_token_or_another_cells_name() {
    let cluster = Cluster::start().with_rep("c0", "--simulated");
    let (before, right) = (cluster.cell("c0").url, cluster.auctioneer.dir.join("join.token"));
    let wrong = cluster.out().join("wrong.token");
    fs::write(&wrong, "0123456789abcdef0123456789abcdef").unwrap();

    for (name, token, cause) in [("c1", &wrong, "token"), ("c0", &right, "c0")] {
        let file = format!("listen = '127.0.0.1:0'\nsimulated = true\nname = '{name}'");
        let flags = ["--auctioneer", &cluster.api.url, "--join-token-file", text(token)];
        Configured::start(REP, &file, &[], &flags).assert_refused(&[cause]);
    }
    assert_eq!(cluster.cells().into_iter().map(|cell| cell.url).collect::<Vec<_>>(), [before]);
}
