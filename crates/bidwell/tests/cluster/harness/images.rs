//! Images made of BusyBox, a registry on loopback, and a socket that can cut a rep off from the engine.
//!
//! Make these before the cluster, so that they drop after it and its containers.

use std::cell::RefCell;
use std::fs;
use std::net::{Shutdown, TcpListener, TcpStream};
use std::os::unix::fs::symlink;
use std::os::unix::net::{UnixListener, UnixStream};
use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::{Arc, Mutex};
use std::{io, thread};

use bidwell_api::InstanceId;
use serde_json::{Value, json};
use tempfile::TempDir;

use super::{Process, own_address, scratch, text, wait_until, with};

const ENGINE: &str = "/var/run/docker.sock";
pub const REGISTRY_USER: &str = "ci";
pub const REGISTRY_PASSWORD: &str = "open-sesame-7";
/// Runs until it is signalled, which the first process of a container ignores unless it says otherwise.
pub const IDLE_INSIDE: &str = "trap 'exit 0' TERM; sleep 600 & wait";

#[track_caller]
fn run(command: &mut Command) -> String {
    let output = command.output().unwrap_or_else(|error| panic!("{command:?}: {error}"));
    assert!(output.status.success(), "{command:?}: {}", String::from_utf8_lossy(&output.stderr));
    String::from_utf8(output.stdout).unwrap().trim().to_owned()
}

fn client() -> Command {
    let mut client = Command::new("docker");
    client.args(["--host", &format!("unix://{ENGINE}")]);
    client
}

#[track_caller]
pub fn docker(arguments: &[&str]) -> String {
    run(client().args(arguments))
}

/// Whether the engine has the instance's container, in any state.
pub fn has_container(id: InstanceId) -> bool {
    !docker(&["ps", "--all", "--quiet", "--filter", &format!("name=bidwell-{id}")]).is_empty()
}

/// A service that runs a shell script in an image, with `more` laid over its fields.
pub fn container_job(name: &str, image: &str, script: &str, more: Value) -> Value {
    with(json!({"name": name, "image": image, "command": ["sh", "-c", script]}), more)
}

/// Removes what it made when it drops.
pub struct Images {
    made: RefCell<Vec<String>>,
    folder: TempDir,
}

impl Images {
    pub fn new() -> Self {
        Self { made: RefCell::default(), folder: scratch() }
    }

    /// Returns the id of a new image, which has `version` in `/version`, prints that by default, and
    /// knows the user `app` (1234). `changes` are Dockerfile instructions.
    pub fn build(&self, version: &str, changes: &[&str]) -> String {
        let root = self.folder.path().join(format!("image-{}", self.made.borrow().len()));
        ["bin", "etc", "tmp"].iter().for_each(|name| fs::create_dir_all(root.join(name)).unwrap());
        fs::copy("/bin/busybox", root.join("bin/busybox")).expect("busybox-static is installed");
        let applets = run(Command::new("/bin/busybox").arg("--list"));
        for applet in applets.lines().filter(|name| *name != "busybox") {
            symlink("busybox", root.join("bin").join(applet)).unwrap();
        }
        let users = "root:x:0:0::/:/bin/sh\napp:x:1234:1234::/:/bin/sh\n";
        // The last makes the image unlike that of any other test.
        for (file, content) in [("etc/passwd", users), ("version", version), ("own", text(&root))] {
            fs::write(root.join(file), content).unwrap();
        }
        let archive = root.with_extension("tar");
        let pack = ["--owner=0", "--group=0", "--mode=a+rX", "-cf", text(&archive), "."];
        run(Command::new("tar").current_dir(&root).args(pack));
        let changes = [r#"CMD ["cat", "/version"]"#].iter().chain(changes);
        let changes = changes.flat_map(|change| ["--change", change]);
        let printed = run(client().arg("import").args(changes).arg(&archive));
        // Podman says it twice.
        let id = printed.rsplit(' ').next().unwrap().to_owned();
        self.made.borrow_mut().push(id.clone());
        id
    }

    /// Returns the id of a copy with a `STOPSIGNAL`, which an import cannot set.
    pub fn with_stop_signal(&self, id: &str, signal: &str) -> String {
        let container = docker(&["create", "--stop-signal", signal, id]);
        let copy = docker(&["commit", &container]);
        docker(&["rm", &container]);
        self.made.borrow_mut().push(copy.clone());
        copy
    }
}

impl Drop for Images {
    fn drop(&mut self) {
        for id in self.made.take().into_iter().rev() {
            // One that was pushed and never pulled is already gone.
            let _ = client().args(["rmi", "--force", &id]).output();
        }
    }
}

/// The engine speaks plain HTTP to a registry on loopback.
pub struct Registry {
    pub address: String,
    process: Option<Process>,
    folder: TempDir,
}

impl Registry {
    pub fn public() -> Self {
        Self::start(scratch(), json!({}))
    }

    /// For [`REGISTRY_USER`] alone.
    pub fn private() -> Self {
        let folder = scratch();
        let users = folder.path().join("htpasswd");
        run(Command::new("htpasswd").args([
            "-Bbc",
            text(&users),
            REGISTRY_USER,
            REGISTRY_PASSWORD,
        ]));
        let own =
            Self::start(folder, json!({"auth": {"htpasswd": {"realm": "test", "path": users}}}));
        run(own.client().args([
            "login",
            "-u",
            REGISTRY_USER,
            "-p",
            REGISTRY_PASSWORD,
            &own.address,
        ]));
        own
    }

    fn start(folder: TempDir, more: Value) -> Self {
        let address =
            TcpListener::bind((own_address(), 0)).unwrap().local_addr().unwrap().to_string();
        let storage = json!({"filesystem": {"rootdirectory": folder.path().join("images")}});
        let settings = json!({"version": 0.1, "storage": storage, "http": {"addr": address}});
        let file = folder.path().join("registry.yml");
        fs::write(&file, with(settings, more).to_string()).unwrap();
        let mut serve = Command::new("docker-registry");
        serve.arg("serve").arg(file);
        let process = Some(Process::spawn(serve, folder.path().join("registry.log")));
        wait_until(|| TcpStream::connect(&address), Result::is_ok).unwrap();
        Self { address, process, folder }
    }

    /// Moves an image from the engine to here, as `name`. Returns its full name.
    pub fn push(&self, id: &str, name: &str) -> String {
        let name = format!("{}/{name}", self.address);
        docker(&["tag", id, &name]);
        run(self.client().args(["push", &name]));
        docker(&["rmi", "--force", id]);
        name
    }

    pub fn stop(&mut self) {
        self.process = None;
    }

    /// It keeps a login out of the developer's own settings.
    fn client(&self) -> Command {
        let mut client = client();
        client.arg("--config").arg(self.folder.path());
        client
    }
}

/// A socket for `--engine-socket`. Cut, it is an engine that has died and left its containers running.
pub struct EngineRelay {
    pub socket: PathBuf,
    /// `None` while it is cut.
    open: Arc<Mutex<Option<Vec<UnixStream>>>>,
    _folder: TempDir,
}

impl EngineRelay {
    /// It begins cut.
    pub fn new() -> Self {
        let folder = scratch();
        let socket = folder.path().join("engine.sock");
        let own = Self { socket, open: Arc::default(), _folder: folder };
        let (listener, open) = (UnixListener::bind(&own.socket).unwrap(), own.open.clone());
        thread::spawn(move || {
            for caller in listener.incoming().flatten() {
                if let Some(open) = &mut *open.lock().unwrap() {
                    let engine = UnixStream::connect(Path::new(ENGINE)).unwrap();
                    relay(&caller, &engine);
                    relay(&engine, &caller);
                    open.push(caller);
                }
            }
        });
        own
    }

    pub fn mend(&self) {
        self.open.lock().unwrap().get_or_insert_default();
    }

    pub fn cut(&self) {
        for caller in self.open.lock().unwrap().take().into_iter().flatten() {
            let _ = caller.shutdown(Shutdown::Both);
        }
    }
}

fn relay(from: &UnixStream, to: &UnixStream) {
    let (mut from, mut to) = (from.try_clone().unwrap(), to.try_clone().unwrap());
    thread::spawn(move || {
        let _ = io::copy(&mut from, &mut to);
        to.shutdown(Shutdown::Write)
    });
}
