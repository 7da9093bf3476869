//! The runtime with real processes. This binary is also the launcher, and a rep that tests can kill.

mod cell;
mod crashes;
mod isolation;
mod rep;
mod running;
mod storage;

use libtest_mimic::{Arguments, Trial};

macro_rules! trials {
    ($($test:ident),* $(,)?) => {
        vec![$(libtest_mimic::Trial::test(stringify!($test), || {
            $test();
            Ok(())
        })),*]
    };
}
pub(crate) use trials;

fn main() -> std::process::ExitCode {
    bidwell_supervisor::run_if_helper();
    rep::run_if_asked();
    let root = rustix::process::geteuid().is_root();
    let as_root = isolation::as_root().into_iter().map(|trial| trial.with_ignored_flag(!root));
    let all = [running::all(), crashes::all(), isolation::all(), storage::all()];
    let trials: Vec<Trial> = all.into_iter().flatten().chain(as_root).collect();
    libtest_mimic::run(&Arguments::from_args(), trials).exit_code()
}
