//! Carries out the probes that the state machine asks for.

mod command;
mod listeners;
mod network;

use std::net::IpAddr;
use std::sync::{Arc, Mutex, PoisonError};
use std::time::Duration;

use bidwell_api::Check;
use bidwell_api::reports::Holding;
use bidwell_control::rep::{Finding, Probe};
use bidwell_core::Span;
use tokio::sync::Notify;
use tokio::time::{Instant, sleep};

use self::network::Network;
use crate::cell::Cell;

/// A time-out runs down in this many steps, and a stall of the rep uses up only one.
const TIMEOUT_STEPS: u32 = 4;

/// Probes that were asked for and not yet begun. An instance has at most one.
#[derive(Default)]
pub struct Probes {
    asked: Mutex<Vec<Probe>>,
    bell: Notify,
}

impl Probes {
    pub fn push(&self, probe: Probe) {
        self.asked.lock().unwrap_or_else(PoisonError::into_inner).push(probe);
        self.bell.notify_one();
    }

    async fn take(&self) -> Vec<Probe> {
        self.bell.notified().await;
        std::mem::take(&mut self.asked.lock().unwrap_or_else(PoisonError::into_inner))
    }
}

/// `listen` is the address of the rep's own listener.
pub async fn serve(cell: Arc<Cell>, listen: IpAddr) {
    let network = Arc::new(Network::new(listen));
    loop {
        for probe in cell.probes.take().await {
            tokio::spawn(carry_out(probe, cell.clone(), network.clone()));
        }
    }
}

async fn carry_out(Probe { id, after, check }: Probe, cell: Arc<Cell>, network: Arc<Network>) {
    sleep(after.into()).await;
    let Some(holding) = cell.step(|rep, _| rep.running(id).cloned()) else { return };
    let mut began = Instant::now();
    // Boxed, so that an instance holds no room for a probe between two of them.
    let finding = Box::pin(probe(&cell, &check, &holding, &network, &mut began)).await;
    if let Finding::Inconclusive(cause) = &finding {
        tracing::warn!(instance = %id, "cannot run a health check, so its last verdict stands: {cause}");
    }
    let took = Span(began.elapsed().as_millis() as u64);
    cell.step(|rep, now| rep.on_probed(id, finding, took, now));
}

async fn probe(
    cell: &Cell,
    check: &Check,
    holding: &Holding,
    network: &Network,
    began: &mut Instant,
) -> Finding {
    let processes = cell.processes.as_ref().expect("a simulated rep asks for no probe");
    match check.health.port.as_ref().and_then(|name| holding.ports.get(name)) {
        Some(port) => network.probe(check, *port, holding.pid).await,
        None => command::probe(processes, &check.health, holding, began).await,
    }
}

/// `None` if the work outlasts `timeout`.
async fn within<T>(timeout: Span, work: impl Future<Output = T>) -> Option<T> {
    let expiry = async {
        for _ in 0..TIMEOUT_STEPS {
            sleep(Duration::from(timeout) / TIMEOUT_STEPS).await;
        }
    };
    tokio::select! {
        biased;
        done = work => Some(done),
        () = expiry => None,
    }
}
