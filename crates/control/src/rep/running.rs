//! An instance's life, from its run to its end.

use bidwell_api::calls::Run;
use bidwell_api::reports::{Holding, Phase};
use bidwell_api::{InstanceId, Launch, Outcome, Ports};
use bidwell_core::Timestamp;

use super::book::Entry;
use super::ports::name_ports;
use super::{Effect, Rep, Runtime, Start, simulated};

impl Rep {
    /// Spends a reservation.
    pub(super) fn start(&mut self, run: Run, now: Timestamp) {
        let Run { id, launch, attempt, secrets, variables, used_volumes, .. } = run;
        let Some(entry) = self.book.get(id) else { return };
        let ports = match launch.check_given(&secrets).and_then(|()| self.permit(entry, &launch)) {
            Ok(ports) => ports,
            Err(cause) => return self.book.finish(id, Some(Outcome::NotStarted(cause)), now),
        };
        if self.runtime == Runtime::Simulated {
            self.book.set_deadline(id, simulated::ending(&launch, now));
            self.book.change(id, |Entry { holding, .. }| {
                (holding.state, holding.ports) = (Phase::Running, ports);
                holding.started_at = Some(now);
            });
        } else {
            self.book.set_deadline(id, None);
            let check = self.plan_checks(id, &launch);
            self.book.change(id, |Entry { holding, has_process, .. }| {
                (holding.state, holding.ports, *has_process) = (Phase::Starting, ports, true);
                let holding = Holding { check, ..holding.clone() };
                let start = Start { holding, launch, attempt, secrets, variables, used_volumes };
                self.effects.push(Effect::Start(Box::new(start)));
            });
        }
    }

    /// The launch's ports, or why this cell will not run it.
    fn permit(&self, entry: &Entry, launch: &Launch) -> Result<Ports, String> {
        if let Some(container) = &launch.container {
            // Its `user` is one of the image's, not of the host's.
            self.permit_container(container)?;
        } else if let (Runtime::Processes { users: Some(users) }, Some(user)) =
            (&self.runtime, &launch.user)
            && !users.contains(&user.user)
        {
            return Err(format!(
                "user: this cell's rep was not started with `--allow-user {user}`"
            ));
        }
        name_ports(launch, &entry.holding.shape, &entry.ports)
    }

    pub(super) fn stop(&mut self, id: InstanceId, now: Timestamp) {
        match self.book.phase(id) {
            Some(Phase::Reserved) => self.book.finish(id, None, now),
            Some(Phase::Starting | Phase::Running) if self.runtime == Runtime::Simulated => {
                self.book.finish(id, Some(Outcome::Stopped(None)), now);
            }
            Some(Phase::Starting | Phase::Running) => {
                self.book.change(id, |entry| entry.holding.state = Phase::Stopping);
                self.effects.push(Effect::Stop(id));
            }
            Some(Phase::Stopping | Phase::Ended | Phase::Void) | None => {}
        }
    }

    pub fn on_started(&mut self, id: InstanceId, pid: u32, at: Timestamp) {
        if let Some(phase @ (Phase::Starting | Phase::Stopping)) = self.book.phase(id) {
            self.book.change(id, |Entry { holding, .. }| {
                holding.state = if phase == Phase::Starting { Phase::Running } else { phase };
                (holding.pid, holding.started_at) = (Some(pid), Some(at));
            });
            self.ask_for_probe(id);
        }
    }

    /// The instance's last process is gone.
    pub fn on_ended(&mut self, id: InstanceId, outcome: Outcome, at: Timestamp) {
        let outcome = self.end_checks(id, outcome);
        self.book.finish(id, Some(outcome), at);
    }
}
