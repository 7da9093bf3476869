//! One child process of `bidwell dev`.

use std::ffi::OsString;
use std::fs::{self, File};
use std::io;
use std::path::{Path, PathBuf};
use std::process::{ExitStatus, Stdio};
use std::time::Duration;

use anyhow::{Context, Result, anyhow};
use rustix::process::{Pid, Signal, kill_process, set_parent_process_death_signal};
use tokio::process::{Child, Command};
use url::Url;

use crate::follow::last_lines;

/// How long a daemon has to exit after SIGTERM. One that was paused never does.
const EXIT_PATIENCE: Duration = Duration::from_secs(5);
const QUOTED_LOG_LINES: usize = 5;

pub struct Daemon {
    pub name: String,
    pub pid: u32,
    child: Child,
    url_file: PathBuf,
    log: PathBuf,
}

impl Daemon {
    /// Starts `program` from beside this binary, with `folder/name` as its data folder.
    pub fn start(
        program: &str,
        name: &str,
        folder: &Path,
        flags: Vec<(&str, OsString)>,
    ) -> Result<Self> {
        let program = std::env::current_exe()?.with_file_name(program);
        let (data, log) = (folder.join(name), folder.join(format!("{name}.log")));
        let url_file = data.join("url");
        if url_file.exists() {
            fs::remove_file(&url_file)?;
        }
        let log_file =
            File::create(&log).with_context(|| format!("cannot write {}", log.display()))?;
        let mut command = Command::new(&program);
        command.arg("--data-dir").arg(&data);
        for (flag, value) in flags {
            command.arg(flag).arg(value);
        }
        command.stdin(Stdio::null()).stdout(log_file.try_clone()?).stderr(log_file);
        // SAFETY: the hook makes one system call and allocates nothing. The signal follows the
        // spawning thread, which is the main one.
        #[allow(unsafe_code)]
        unsafe {
            command.pre_exec(|| Ok(set_parent_process_death_signal(Some(Signal::TERM))?));
        }
        let child = command.spawn().with_context(|| {
            format!(
                "cannot start {}; build or install all three of Bidwell's programs",
                program.display()
            )
        })?;
        let pid = child.id().context("a new child has no PID")?;
        Ok(Self { name: name.to_owned(), pid, child, url_file, log })
    }

    /// Its URL once it serves, and an error once it has exited.
    pub fn url(&mut self) -> Result<Option<Url>> {
        if let Some(status) = self.child.try_wait()? {
            return Err(self.failure(status));
        }
        Ok(fs::read_to_string(&self.url_file).ok().and_then(|text| text.trim().parse().ok()))
    }

    pub async fn wait(&mut self) -> io::Result<ExitStatus> {
        self.child.wait().await
    }

    pub fn is_running(&self) -> bool {
        self.child.id().is_some()
    }

    /// Quotes the log, which may be removed with its folder before the user can open it.
    pub fn failure(&self, status: ExitStatus) -> anyhow::Error {
        anyhow!("{} ended ({status}). {}", self.name, self.log_end())
    }

    pub fn log_end(&self) -> String {
        let log = fs::read(&self.log).unwrap_or_default();
        format!(
            "Its log ends:\n{}",
            String::from_utf8_lossy(last_lines(&log, QUOTED_LOG_LINES)).trim_end()
        )
    }

    pub async fn stop(&mut self) -> io::Result<()> {
        // A child has an id only until it is reaped, so this cannot name another process.
        let Some(pid) = self.child.id().and_then(|id| Pid::from_raw(id as i32)) else {
            return Ok(());
        };
        kill_process(pid, Signal::TERM)?;
        match tokio::time::timeout(EXIT_PATIENCE, self.child.wait()).await {
            Ok(exited) => exited.map(drop),
            Err(_) => self.child.kill().await,
        }
    }
}
