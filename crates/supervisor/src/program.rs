//! Turns a start into the exact program, environment and user to execute.

use std::collections::BTreeMap;
use std::ffi::{CString, OsStr};
use std::io;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use rustix::io::Errno;
use rustix::process::{Gid, Uid, getegid, geteuid};

use crate::Start;
use crate::sys::{self, Account, AccountKey, Exec, Step};

const DEFAULT_PATH: &str = "/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin";
/// Also marks the instance's processes, should they outlive their supervisor and the launcher.
pub const WORK_VARIABLE: &str = "BIDWELL_WORK_DIR";
/// How much of a user's text an error repeats.
const QUOTED_CHARS: usize = 200;

fn quote(text: &str) -> String {
    let mut quoted: String = text.escape_debug().take(QUOTED_CHARS + 1).collect();
    if quoted.chars().count() > QUOTED_CHARS {
        quoted.pop();
        quoted.push('…');
    }
    format!("`{quoted}`")
}

/// Who the work runs as, or why it cannot run.
pub fn account(asked: Option<&str>, default: &str) -> Result<Account, String> {
    let failed = |error| format!("user: cannot read the list of users: {error}");
    let uid = geteuid();
    if uid.is_root() {
        let name = asked.unwrap_or(default);
        let unknown = || format!("user: {} does not exist on this cell", quote(name));
        let key = CString::new(name).map_err(|_| unknown())?;
        return sys::find_account(AccountKey::Name(&key)).map_err(failed)?.ok_or_else(unknown);
    }
    let listed = sys::find_account(AccountKey::Uid(uid.as_raw())).map_err(failed)?;
    let name = listed.map_or_else(|| uid.as_raw().to_string(), |account| account.name);
    match asked {
        Some(other) if other != name => Err(format!(
            "user: the rep is not root, so it runs work only as {}, not {}",
            quote(&name),
            quote(other)
        )),
        _ => Ok(Account { name, uid: uid.as_raw(), gid: getegid().as_raw() }),
    }
}

pub fn prepare(start: &Start, account: &Account, work: &Path) -> Result<Exec, String> {
    let text = |field: &str, text: &str| {
        CString::new(text).map_err(|_| format!("{field}: {} contains a NUL character", quote(text)))
    };
    let program =
        start.command.first().filter(|name| !name.is_empty()).ok_or("command: names no program")?;
    let work = work.to_string_lossy();
    let mut env = BTreeMap::from([
        ("PATH", DEFAULT_PATH),
        ("HOME", &work),
        ("USER", &account.name),
        ("LANG", "C.UTF-8"),
    ]);
    for (name, value) in &start.env {
        if name.is_empty() || name.contains(['=', '\0']) {
            return Err(format!("env: {} cannot be a variable's name", quote(name)));
        }
        // The value may be a secret, so the error leaves it out.
        if value.contains('\0') {
            return Err(format!("env: the value of {} contains a NUL character", quote(name)));
        }
        env.insert(name, value);
    }
    env.insert(WORK_VARIABLE, &work);
    let paths = match program.contains('/') {
        true => vec![program.into()],
        false => env["PATH"].split(':').map(|folder| Path::new(folder).join(program)).collect(),
    };
    Ok(Exec {
        args: start.command.iter().map(|arg| text("command", arg)).collect::<Result<_, _>>()?,
        paths: paths
            .iter()
            .map(|path| text("command", &path.to_string_lossy()))
            .collect::<Result<_, _>>()?,
        env: env
            .iter()
            .map(|(name, value)| text("env", &format!("{name}={value}")))
            .collect::<Result<_, _>>()?,
        has_terminal: false,
        folder: text("work_dir", &work)?,
        user: geteuid().is_root().then(|| (Uid::from_raw(account.uid), Gid::from_raw(account.gid))),
    })
}

pub fn explain(exec: &Exec, account: &Account, (step, errno): (Step, Errno)) -> String {
    let program = quote(&exec.args[0].to_string_lossy());
    let user = quote(&account.name);
    let cause = io::Error::from(errno);
    let path = |text: &CString| PathBuf::from(OsStr::from_bytes(text.as_bytes()));
    let exists = exec.paths.iter().any(|file| path(&exec.folder).join(path(file)).exists());
    let searched = !exec.args[0].as_bytes().contains(&b'/');
    match (step, errno) {
        (Step::Process, _) => format!("cell: cannot make a process: {cause}"),
        (Step::User, _) => format!("user: cannot become {user}: {cause}"),
        (Step::Folder, _) => format!(
            "work_dir: {user} cannot enter {}: {cause}",
            quote(&exec.folder.to_string_lossy())
        ),
        // A folder in `PATH` that the user cannot enter gives `ACCESS` for any name.
        (Step::Program, Errno::NOENT | Errno::ACCESS) if searched && !exists => {
            format!("command: {program} was not found in PATH")
        }
        (Step::Program, Errno::NOENT) if exists => format!(
            "command: the interpreter or loader of {program} was not found; check a script's `#!` line and its line endings"
        ),
        (Step::Program, Errno::NOENT) => format!("command: {program} was not found"),
        (Step::Program, Errno::ACCESS) => {
            format!("command: {user} has no permission to execute {program}")
        }
        (Step::Program, Errno::NOEXEC) => format!(
            "command: {program} is neither a program for this cell nor a script that begins with `#!`"
        ),
        (Step::Program, _) => format!("command: cannot execute {program}: {cause}"),
    }
}
