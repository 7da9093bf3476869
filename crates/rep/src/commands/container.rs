//! A command inside a container, through the engine's exec calls.

use std::time::Duration;

use anyhow::{Context, Result, anyhow, bail};
use bidwell_api::exec::{End, Start, Window};
use bidwell_api::{InstanceId, Stream};
use bidwell_supervisor::commands::kill_in_container;
use bollard::Docker;
use bollard::container::LogOutput;
use bollard::exec::{ResizeExecOptions, StartExecOptions, StartExecResults};
use bollard::models::ExecConfig;
use futures::{FutureExt, StreamExt, future};

use super::{Event, Running};
use crate::container::{Engine, name};

/// The engine cannot end a command, so its processes are found by this variable.
const MARK: &str = "BIDWELL_COMMAND";
/// Kills those from inside, for a rep that may not signal them itself.
const KILL_MARKED: &str = r#"for p in /proc/[0-9]*; do
    case $(tr '\0' ' ' <"$p/environ") in *"$0"*) kill -9 "${p#/proc/}";; esac
done 2>/dev/null"#;
/// The output may close a moment before the engine knows the exit code.
const EXIT_POLL: Duration = Duration::from_millis(5);
const MAX_EXIT_POLL: Duration = Duration::from_secs(1);
const READ_BYTES: usize = 32 << 10;

#[derive(Clone)]
pub struct Target {
    docker: Docker,
    container: String,
}

/// A command that is ended if this is dropped before it has ended by itself.
struct Exec {
    target: Target,
    id: String,
    mark: Option<String>,
}

impl Target {
    /// Also returns the container's variables.
    pub async fn find(engine: &Engine, id: InstanceId) -> Result<(Self, Vec<(String, String)>)> {
        let target =
            Self { docker: engine.client().map_err(|cause| anyhow!(cause))?, container: name(id) };
        let found = target.docker.inspect_container(&target.container, None).await?;
        let env = found.config.and_then(|config| config.env).unwrap_or_default();
        let pairs = env.iter().filter_map(|pair| pair.split_once('='));
        Ok((target, pairs.map(|(name, value)| (name.into(), value.into())).collect()))
    }

    pub async fn run(self, Start { command, terminal }: Start) -> Result<Running> {
        let (kind, window) = terminal.map(|terminal| (terminal.kind, terminal.window)).unzip();
        let (mark, tty) = (format!("{MARK}={:032x}", bidwell_daemon::seed()), window.is_some());
        let config = ExecConfig {
            attach_stdin: Some(true),
            attach_stdout: Some(true),
            attach_stderr: Some(true),
            tty: Some(tty),
            console_size: window.map(|window| vec![window.rows.into(), window.columns.into()]),
            env: Some(
                kind.map(|kind| format!("TERM={kind}")).into_iter().chain([mark.clone()]).collect(),
            ),
            cmd: Some(command),
            ..ExecConfig::default()
        };
        let docker = self.docker.clone();
        let id = docker.create_exec(&self.container, config).await?.id;
        let exec = Exec { target: self, id: id.clone(), mark: Some(mark) };
        let options = StartExecOptions { detach: false, tty, output_capacity: Some(READ_BYTES) };
        let StartExecResults::Attached { output, input } =
            docker.start_exec(&id, Some(options)).await?
        else {
            bail!("the engine did not attach to the command");
        };
        let output =
            output.take_while(|piece| future::ready(piece.is_ok())).filter_map(async |piece| {
                Some(match piece.ok()? {
                    LogOutput::StdErr { message } => Event::Output(Stream::Stderr, message),
                    other => Event::Output(Stream::Stdout, other.into_bytes()),
                })
            });
        let end = exec.end().map(|end| Event::Ended(end.unwrap_or_else(End::broken)));
        let resize = move |Window { rows: height, columns: width }| {
            let (docker, id) = (docker.clone(), id.clone());
            async move { drop(docker.resize_exec(&id, ResizeExecOptions { height, width }).await) }
                .boxed()
        };
        // Before version 1.42 of its API, the engine ignores `console_size`.
        if let Some(window) = window {
            resize(window).await;
        }
        Ok(Running {
            input,
            resize: Box::new(resize),
            events: output.chain(end.into_stream()).boxed(),
        })
    }

    async fn kill(self, exec: String, mark: String) -> Result<()> {
        // A start that was given up may still be under way.
        let (mut pause, mut state) = (EXIT_POLL, self.docker.inspect_exec(&exec).await?);
        while pause < MAX_EXIT_POLL && state.pid.unwrap_or(0) == 0 {
            tokio::time::sleep(pause).await;
            (pause, state) = (pause * 2, self.docker.inspect_exec(&exec).await?);
        }
        let first = state.pid.filter(|_| state.running == Some(true)).map(|pid| pid as i32);
        let (container, variable) = (state.container_id.unwrap_or_default(), mark.clone());
        let kill = move || kill_in_container(&container, first, &variable);
        if !tokio::task::spawn_blocking(kill).await?? {
            let cmd = Some(["sh", "-c", KILL_MARKED, &mark].map(String::from).into());
            let config = ExecConfig { cmd, ..ExecConfig::default() };
            let id = self.docker.create_exec(&self.container, config).await?.id;
            let detached = StartExecOptions { detach: true, ..StartExecOptions::default() };
            self.docker.start_exec(&id, Some(detached)).await?;
        }
        Ok(())
    }
}

impl Exec {
    async fn end(mut self) -> Result<End> {
        let mut pause = EXIT_POLL;
        loop {
            let state = self.target.docker.inspect_exec(&self.id).await;
            let state = state.ok().context("the instance has stopped, or its engine has")?;
            if let (Some(false), Some(code)) = (state.running, state.exit_code) {
                self.mark = None;
                return Ok(End { exit_code: code as i32, error: None });
            }
            tokio::time::sleep(pause).await;
            pause = (pause * 2).min(MAX_EXIT_POLL);
        }
    }
}

impl Drop for Exec {
    fn drop(&mut self) {
        let Some(mark) = self.mark.take() else { return };
        let kill = self.target.clone().kill(self.id.clone(), mark);
        tokio::spawn(kill.map(|killed| {
            killed.unwrap_or_else(|error| tracing::debug!("cannot end a command: {error}"));
        }));
    }
}
