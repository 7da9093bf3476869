//! The join token, and the pin that a cell keeps from it.

use std::ffi::OsString;
use std::io::{self, ErrorKind};
use std::os::unix::process::CommandExt;
use std::path::Path;
use std::process::Command;

use anyhow::{Context, Result, ensure};
use bidwell_api::{Pin, Token};
use bidwell_daemon::tokens;

use crate::Settings;
use crate::folder::Folder;

const FLAG: &str = "--join-token";
const VARIABLE: &str = "BIDWELL_JOIN_TOKEN";

pub struct Credentials {
    pub join_token: Option<Token>,
    pub pin: Option<Pin>,
}

impl Credentials {
    pub fn first(join_token_file: &Path) -> Result<Self> {
        let token = tokens::read(join_token_file).context("--join-token-file")?;
        Ok(Self { pin: token.pin(), join_token: Some(token) })
    }

    /// A join token's pin wins over the kept one, so that a cell can be pointed at a new cluster.
    pub fn gather(settings: &Settings, folder: &Folder) -> Result<Self> {
        let has_joined = folder.load()?.allegiance.is_some();
        let join_token = match settings.join_token_file.as_deref().map(Self::first) {
            None => settings.join_token.clone(),
            Some(Err(error)) if has_joined && is_missing(&error) => None,
            Some(read) => read?.join_token,
        };
        ensure!(
            has_joined || join_token.is_some(),
            "this cell has never joined, so it needs --join-token-file or --join-token; \
             `bidwell join-command` prints the whole command"
        );
        let pin = match join_token.as_ref().and_then(Token::pin) {
            None => folder.pin()?,
            given => given,
        };
        Ok(Self { join_token, pin })
    }
}

fn is_missing(error: &anyhow::Error) -> bool {
    error.downcast_ref::<io::Error>().is_some_and(|error| error.kind() == ErrorKind::NotFound)
}

/// Every user of the host, and so all work, can read a command line. If the join token is on it,
/// this starts the program over with the token in its environment, and does not return.
pub fn hide_join_token(token: &Token) -> Result<()> {
    let mut words = std::env::args_os();
    let program = words.next().unwrap_or_default();
    let (count, kept) = (words.len(), without_flag(words));
    if kept.len() == count {
        return Ok(());
    }
    let mut again = Command::new(std::env::current_exe()?);
    let error = again.arg0(program).args(kept).env(VARIABLE, token.expose()).exec();
    Err(error).context("cannot take --join-token off the command line")
}

fn without_flag(mut words: impl Iterator<Item = OsString>) -> Vec<OsString> {
    let mut kept = Vec::new();
    while let Some(word) = words.next() {
        match word.as_encoded_bytes().strip_prefix(FLAG.as_bytes()) {
            Some([]) => drop(words.next()),
            Some([b'=', ..]) => {}
            _ => kept.push(word),
        }
    }
    kept
}
