//! What an operator does: tokens, the command line, and the store's file.

use std::process::Output;

use bidwell_api::{AuditEntry, Issued};
use serde_json::{Value, json};

use super::{Api, Cluster, command, with};

/// Runs the command line to its end.
fn bidwell(api: &Api, arguments: &[&str]) -> Output {
    let mut bidwell = command(env!("CARGO_BIN_EXE_bidwell"));
    bidwell.env("BIDWELL_URL", &api.url).env("BIDWELL_TOKEN", &api.token);
    bidwell.args(arguments).output().unwrap()
}

impl Cluster {
    /// Makes a token, and speaks with it. A deploy token is for the team `search`.
    #[track_caller]
    pub fn token(&self, name: &str, role: &str, more: Value) -> Api {
        let teams: &[_] = if role == "deploy" { &["search"] } else { &[] };
        let new = with(json!({"name": name, "role": role, "teams": teams}), more);
        let issued: Issued = self.api.send("POST /v1/tokens", &new).json();
        Api::new(&self.api.url, issued.token.expose())
    }

    /// The oldest first.
    pub fn audit(&self) -> Vec<AuditEntry> {
        self.api.pages("/v1/audit", 1000).into_iter().flatten().rev().collect()
    }

    /// What a command that must succeed prints.
    #[track_caller]
    pub fn cli(&self, arguments: &[&str]) -> String {
        let output = bidwell(&self.api, arguments);
        assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
        String::from_utf8(output.stdout).unwrap()
    }

    /// The complaint of a command that must fail.
    #[track_caller]
    pub fn cli_error(&self, arguments: &[&str]) -> String {
        let output = bidwell(&self.api, arguments);
        assert_eq!(output.status.code(), Some(1), "{output:?}");
        String::from_utf8(output.stderr).unwrap()
    }

    /// The auctioneer must be down.
    pub fn edit_store(&self, sql: &str) {
        let store = rusqlite::Connection::open(self.auctioneer.dir.join("state.db")).unwrap();
        store.execute_batch(sql).unwrap();
    }
}
