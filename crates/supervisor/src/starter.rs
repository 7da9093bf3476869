//! Claims an attempt and hands it to the launcher, replacing a launcher that has died.

use std::os::fd::OwnedFd;
use std::path::PathBuf;
use std::{fs, io};

use crate::cgroup::CellGroup;
use crate::claim::{Claim, Header};
use crate::folders::Folders;
use crate::launcher::Launcher;
use crate::supervisor::Order;
use crate::{Config, Start, program};

pub struct Starter {
    pub config: Config,
    pub folders: Folders,
    pub work_root: PathBuf,
    pub boot: String,
    pub launcher: Launcher,
    pub cgroups: Option<CellGroup>,
}

impl Starter {
    /// Returns a pipe that closes when the start has settled. After an error, nothing is claimed or running.
    pub fn launch(&mut self, start: &Start, cancelled: bool) -> io::Result<OwnedFd> {
        let path = self.folders.claim(start.id);
        let work = self.work_root.join(start.id.to_string());
        let cgroup = start.limits.and(self.cgroups.as_ref()).map(|cell| cell.instance(start.id));
        let claim = Claim::create(
            &path,
            &Header::new(start, work.clone(), self.boot.clone(), cgroup.clone()),
        )?;
        let order = Order {
            start: Start { label: String::new(), ..start.clone() },
            cancelled,
            account: program::account(start.user.as_deref(), &self.config.default_user),
            folders: self.folders.clone(),
            work,
            cgroup,
            log_limit: self.config.log_limit,
        };
        self.send(&claim, &order).inspect_err(|_| drop(fs::remove_file(&path)))
    }

    fn send(&mut self, claim: &Claim, order: &Order) -> io::Result<OwnedFd> {
        match self.launcher.launch(claim, order) {
            Err(error)
                if matches!(
                    error.kind(),
                    io::ErrorKind::BrokenPipe | io::ErrorKind::ConnectionReset
                ) =>
            {
                tracing::warn!("the launcher died; starting another");
                self.launcher = Launcher::start(self.cgroups.as_ref())?;
                self.launcher.launch(claim, order)
            }
            sent => sent,
        }
    }
}
