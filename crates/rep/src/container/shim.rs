//! The process that stands for one container under its supervisor: it makes the container, passes on
//! its output, stops it on request, and removes it.

use std::cell::Cell;
use std::convert::Infallible;
use std::fs::{self, Permissions};
use std::io::{self, Write};
use std::os::unix::fs::PermissionsExt;
use std::path::PathBuf;
use std::pin::pin;
use std::time::Duration;

use bidwell_supervisor::Ending;
use bidwell_supervisor::shim::{Report, STOP_SIGNAL, Supervisor};
use bollard::container::{AttachContainerResults, LogOutput};
use bollard::errors::Error;
use bollard::models::{ContainerCreateBody, ContainerState};
use bollard::query_parameters::{
    AttachContainerOptions, CreateContainerOptions, KillContainerOptions, StopContainerOptions,
    WaitContainerOptions,
};
use bollard::{ClientVersion, Docker};
use futures::StreamExt;
use futures::future::OptionFuture;
use serde::{Deserialize, Serialize};
use tokio::signal::unix::{SignalKind, signal};
use tokio::time::{Instant, sleep, timeout};

use super::engine::{RETRY_DELAY, cause, connect, is_missing, remove};

/// The `argv[0]` that tells the rep's binary to be a shim.
pub const NAME: &str = "bidwell-shim";
/// How long the engine has to hand over the rest of the output, once the container has exited.
const DRAIN_PATIENCE: Duration = Duration::from_secs(10);
/// The exit code that the engine gives for `SIGKILL`.
const KILLED: i64 = 137;
/// The engine hears of a kill for memory apart from the exit, and sometimes after it.
const OOM_PATIENCE: Duration = Duration::from_secs(2);
const OOM_POLL: Duration = Duration::from_millis(50);
/// On a busy host the engine may never hear of it.
const UNEXPLAINED_KILL: &str = "bidwell: exit code 137 is that of a kill. The engine gave no \
                                cause; the usual one is reaching resources.memory";
/// Words in the engine's refusals, and the field that each points to.
const BLAME: [(&str, &str); 10] = [
    ("exec: ", "command"),
    ("no command specified", "command"),
    ("unable to find user", "user"),
    ("unable to find group", "user"),
    ("port is already allocated", "ports"),
    ("address already in use", "ports"),
    ("rlimit", "ulimits"),
    ("custom device", "devices"),
    ("mount", "mounts"),
    ("network", "network"),
];

#[derive(Serialize, Deserialize)]
pub struct Order {
    pub socket: PathBuf,
    /// Of the engine's API.
    pub version: (usize, usize),
    pub name: String,
    /// A folder to make, for any of the image's users.
    pub work: Option<PathBuf>,
    pub grace: Duration,
    pub body: ContainerCreateBody,
}

/// Call this first in `main`. It never returns if the process was executed as a shim.
pub fn run_if_shim() {
    if std::env::args_os().next().is_some_and(|name| name == NAME) {
        std::process::exit(serve().is_err().into());
    }
}

fn serve() -> anyhow::Result<()> {
    rustix::thread::set_name(&std::ffi::CString::new(NAME)?)?;
    let (supervisor, order) = Supervisor::meet()?;
    let order = serde_json::from_str(&{ order })?;
    tokio::runtime::Builder::new_current_thread().enable_all().build()?.block_on(async {
        // A signal meant for Bidwell's own processes must stop no work.
        for ignored in [SignalKind::terminate(), SignalKind::interrupt(), SignalKind::hangup()] {
            drop(signal(ignored)?);
        }
        let mut requests = signal(SignalKind::from_raw(STOP_SIGNAL))?;
        let ending = match Running::start(order).await {
            Err(ending) => ending,
            Ok((running, output)) => {
                let pid = running.state().await.ok().and_then(|state| state.pid?.try_into().ok());
                supervisor.tell(&Report::Started(pid.filter(|&pid| pid > 0)))?;
                let ending = tokio::select! {
                    ending = running.follow(output) => ending,
                    never = async { requests.recv().await; running.stop().await } => match never {},
                };
                running.remove().await;
                ending
            }
        };
        Ok(supervisor.tell(&Report::Ended(ending))?)
    })
}

/// Rounded up.
pub fn whole_seconds(time: Duration) -> i32 {
    time.as_millis().div_ceil(1000).try_into().unwrap_or(i32::MAX)
}

fn not_started(error: &Error) -> Ending {
    let cause = cause(error);
    let lower = cause.to_lowercase();
    let field = match error {
        Error::DockerResponseServerError { .. } => {
            BLAME.iter().find(|(words, _)| lower.contains(words)).map_or("image", |blame| blame.1)
        }
        _ => "cell",
    };
    // Each layer of the engine puts its own "failed" in front.
    let cause = cause.rsplit("unable to start container process: ").next().unwrap_or_default();
    Ending::NotStarted(format!("{field}: {}", cause.trim_end_matches(": unknown")))
}

/// Ends with the output that it passes on.
type Copying = tokio::task::JoinHandle<()>;

struct Running {
    client: Docker,
    name: String,
    grace: Duration,
    is_stopping: Cell<bool>,
}

impl Running {
    async fn start(order: Order) -> Result<(Self, Copying), Ending> {
        let Order { socket, version: (major_version, minor_version), name, work, grace, body } =
            order;
        if let Some(work) = work {
            let open = || fs::set_permissions(&work, Permissions::from_mode(0o1777));
            fs::create_dir_all(&work).and_then(|()| open()).map_err(|error| {
                Ending::NotStarted(format!("work_dir: cannot make {}: {error}", work.display()))
            })?;
        }
        let client = connect(&socket, &ClientVersion { major_version, minor_version });
        let client = client.map_err(|error| not_started(&error))?;
        let own = Self { client, name, grace, is_stopping: Cell::new(false) };
        let options = CreateContainerOptions { name: Some(own.name.clone()), ..<_>::default() };
        own.client.create_container(Some(options), body).await.map_err(|e| not_started(&e))?;
        // Attached first, so that no output is missed.
        let ending = match own.attach().await {
            Err(error) => not_started(&error),
            Ok(output) => match own.client.start_container(&own.name, None).await {
                Ok(_) => return Ok((own, output)),
                Err(error @ Error::DockerResponseServerError { .. }) => not_started(&error),
                // Without an answer, it may have run.
                Err(_) => Ending::Lost,
            },
        };
        own.remove().await;
        Err(ending)
    }

    async fn attach(&self) -> Result<Copying, Error> {
        let options =
            AttachContainerOptions { stream: true, stdout: true, stderr: true, ..<_>::default() };
        Ok(tokio::spawn(copy(self.client.attach_container(&self.name, Some(options)).await?)))
    }

    async fn state(&self) -> Result<ContainerState, Error> {
        Ok(self.client.inspect_container(&self.name, None).await?.state.unwrap_or_default())
    }

    /// An engine that is away may have left the container running, so this waits for its return.
    async fn follow(&self, output: Copying) -> Ending {
        let mut output = Some(output);
        loop {
            let (mut copying, mut exit) = (OptionFuture::from(output), pin!(self.exit_code()));
            let exit = tokio::select! {
                _ = &mut copying => exit.await,
                exit = &mut exit => {
                    let _ = timeout(DRAIN_PATIENCE, copying).await;
                    exit
                }
            };
            match exit {
                Ok(code) => return self.ending(code).await,
                Err(error) if is_missing(&error) => return Ending::Lost,
                Err(_) => output = self.attach_again().await,
            }
        }
    }

    /// `None` if the container no longer runs.
    async fn attach_again(&self) -> Option<Copying> {
        loop {
            sleep(RETRY_DELAY).await;
            let attached = match self.state().await {
                Ok(state) if state.running != Some(true) => return None,
                Ok(_) => self.attach().await,
                Err(error) => Err(error),
            };
            match attached {
                Ok(output) => return Some(output),
                Err(error) if is_missing(&error) => return None,
                Err(_) => {}
            }
        }
    }

    async fn exit_code(&self) -> Result<i64, Error> {
        let options = WaitContainerOptions { condition: "not-running".into() };
        match pin!(self.client.wait_container(&self.name, Some(options))).next().await {
            Some(Ok(exit)) if exit.status_code >= 0 => Ok(exit.status_code),
            Some(Err(Error::DockerContainerWaitError { code, .. })) => Ok(code),
            Some(Err(error)) => Err(error),
            // The engine gave up waiting, as when it shuts down.
            Some(Ok(_)) | None => Err(io::Error::from(io::ErrorKind::UnexpectedEof).into()),
        }
    }

    /// The kernel kills one process at a time, so the first may outlive a kill and have its own code.
    async fn ending(&self, code: i64) -> Ending {
        if code == KILLED {
            let patience = if self.is_stopping.get() { Duration::ZERO } else { OOM_PATIENCE };
            let deadline = Instant::now() + patience;
            while !self.had_oom_kill().await {
                if Instant::now() >= deadline {
                    if !self.is_stopping.get() {
                        let _ = writeln!(io::stderr(), "{UNEXPLAINED_KILL}");
                    }
                    return Ending::Exited(code as i32);
                }
                sleep(OOM_POLL).await;
            }
            return Ending::OutOfMemory;
        }
        if code != 0 && self.had_oom_kill().await {
            let note = "bidwell: a process of this container was killed at resources.memory";
            let _ = writeln!(io::stderr(), "{note}");
        }
        Ending::Exited(code as i32)
    }

    async fn had_oom_kill(&self) -> bool {
        self.state().await.is_ok_and(|state| state.oom_killed == Some(true))
    }

    async fn stop(&self) -> Infallible {
        self.is_stopping.set(true);
        let ask = async {
            let options = StopContainerOptions { signal: None, t: Some(whole_seconds(self.grace)) };
            // The answer comes only with the exit, so a time-out means that the signal was sent.
            while let Err(error) =
                self.client.stop_container(&self.name, Some(options.clone())).await
                && !matches!(error, Error::RequestTimeoutError)
            {
                sleep(RETRY_DELAY).await;
            }
        };
        // The engine counts only whole seconds.
        let insist = async {
            sleep(self.grace).await;
            loop {
                let options = KillContainerOptions { signal: "SIGKILL".into() };
                let _ = self.client.kill_container(&self.name, Some(options)).await;
                sleep(RETRY_DELAY).await;
            }
        };
        tokio::join!(ask, insist).1
    }

    /// What this leaves does not run, or belongs to a lost instance. The rep removes both kinds.
    async fn remove(&self) {
        let _ = remove(&self.client, &self.name).await;
    }
}

/// The supervisor always reads, so the writes block only for moments.
async fn copy(mut attached: AttachContainerResults) {
    while let Some(Ok(piece)) = attached.output.next().await {
        let _ = match piece {
            LogOutput::StdErr { message } => io::stderr().write_all(&message),
            other => io::stdout().write_all(other.as_ref()).and_then(|()| io::stdout().flush()),
        };
    }
}
