//! What work inherits, and what it can reach.

use std::fs::{self, Permissions};
use std::os::unix::fs::PermissionsExt;
use std::os::unix::process::CommandExt;
use std::process::Command;

use bidwell_supervisor::{Ending, Runtime, Start};

use crate::cell::{Cell, command, entries, shell, status, until};
use crate::rep::Rep;

const NOBODY: u32 = 65534;

pub fn all() -> Vec<libtest_mimic::Trial> {
    crate::trials![
        work_has_its_own_folder_and_a_clean_environment,
        work_inherits_nothing_from_the_rep
    ]
}

pub fn as_root() -> Vec<libtest_mimic::Trial> {
    crate::trials![
        root_runs_work_as_nobody_and_away_from_the_data,
        root_refuses_a_work_root_that_others_can_write,
        another_user_runs_work_as_itself,
    ]
}

fn work_has_its_own_folder_and_a_clean_environment() {
    let mut cell = Cell::new();
    let start = Start { env: vec![("LANG".into(), "a b=c".into())], ..command(&["env"]) };
    let work = cell.runtime().work_dir(start.id);
    let work = work.display();
    let expected = format!(
        "BIDWELL_WORK_DIR={work}\nHOME={work}\nLANG=a b=c\n\
         PATH=/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin"
    );
    let output = cell.output(start);
    let (before, user) = output.split_once("\nUSER=").unwrap();
    assert_eq!((before, user.lines().count()), (expected.as_str(), 1));

    let start = shell(r#"ls -A; touch "$HOME/file" && stat -c %a . file && pwd"#);
    let work = cell.runtime().work_dir(start.id);
    assert_eq!(cell.output(start), format!("700\n644\n{}\n", work.display()));
}

fn work_inherits_nothing_from_the_rep() {
    let cell = Cell::closed();
    let mut untidy = Command::new("sh");
    let script = r#"trap "" INT HUP TERM; umask 077; exec "$0" 7</dev/null"#;
    untidy.args(["-c", script]).arg(std::env::current_exe().unwrap());
    let mut rep = Rep::spawn(&mut untidy, &cell.config.dir);
    let pid = rep.launch(&command(&["sleep", "100"]));
    for field in ["SigIgn", "SigBlk", "CapEff"] {
        assert_eq!(status(pid, field).unwrap(), "0000000000000000", "{field}");
    }
    assert_eq!(status(pid, "NoNewPrivs").unwrap(), "1");
    assert_eq!(status(pid, "Umask").unwrap(), "0022");
    // The loader has files of its own open at first.
    until("only the standard descriptors", || entries(format!("/proc/{pid}/fd")) == 3);
}

fn root_runs_work_as_nobody_and_away_from_the_data() {
    let mut cell = Cell::new();
    assert_eq!(cell.output(shell("id -un; id -G")), format!("nobody\n{NOBODY}\n"));
    assert_eq!(cell.output(Start { user: Some("root".into()), ..shell("id -u") }), "0\n");

    for made_by_the_operator in [false, true] {
        let mut cell = Cell::closed();
        cell.config.dir = cell.public.path().join("data");
        if made_by_the_operator {
            fs::create_dir(&cell.config.dir).unwrap();
            fs::set_permissions(&cell.config.dir, Permissions::from_mode(0o755)).unwrap();
        }
        cell.open();
        let closed = if made_by_the_operator { cell.folder("") } else { cell.config.dir.clone() };
        let script =
            format!(r#"touch "$HOME/file" && ! cd {} && ! kill -0 $PPID"#, closed.display());
        cell.output(shell(&script));
    }
}

fn root_refuses_a_work_root_that_others_can_write() {
    let mut cell = Cell::closed();
    cell.config.work_dir = Some(cell.public.path().to_owned());
    let error = Runtime::open(cell.config.clone(), |_| {}).err().unwrap();
    assert!(format!("{error:?}").contains("others must not write"), "{error:?}");
}

fn another_user_runs_work_as_itself() {
    let cell = Cell::closed();
    let data = cell.public.path().join("data");
    let mut rep = Rep::forgetful(Command::new("/proc/self/exe").uid(NOBODY).gid(NOBODY), &data);
    rep.start(&shell(
        "mkdir -p a/b/c && touch a/b/c/d && chmod 0 a/b/c a/b a . && [ $USER = nobody ]",
    ));
    assert_eq!(rep.next_ending(), Ending::Exited(0));
    until("read-only folders to be removed", || entries(data.join("work")) == 0);
    rep.start(&Start { user: Some("root".into()), ..shell("") });
    assert!(matches!(rep.next_ending(), Ending::NotStarted(text) if text.contains("not root")));
}
