//! The stage between a run and its claim, in which all that the instance needs is put in place.
//!
//! Nothing is claimed yet, so a rep that dies here leaves no trace, and the lot is placed again.

use std::collections::HashMap;
use std::path::PathBuf;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use bidwell_api::calls::{Prefetch, Prefetched};
use bidwell_api::{InstanceId, Launch};
use bidwell_control::rep::Start;
use bidwell_supervisor::Supplied;
use tokio::sync::mpsc::UnboundedSender;
use tokio::sync::oneshot;

use crate::container::{Containers, Ready};
use crate::environment::Variables;
use crate::processes::News;
use crate::supplies::{Owner, Supplies};

/// What the stage adds to a start.
#[derive(Debug, Default)]
pub struct Extras {
    /// Set like Bidwell's own, so `${NAME}` in the command is replaced: never a secret.
    pub variables: Variables,
    /// Only a container has these. The operator's `--allow-mount` does not apply to them.
    pub binds: Vec<Bind>,
    pub container: Option<Ready>,
    pub supplied: Option<Box<Supplied>>,
}

/// A file or folder of the host, shown inside a container.
#[derive(Clone, Debug)]
pub struct Bind {
    pub source: PathBuf,
    pub path: String,
    pub writable: bool,
}

/// An instance on its way through the stage.
pub struct Order {
    pub start: Start,
    /// Bidwell's own.
    pub variables: Variables,
    /// The supervisor makes it, after this stage.
    pub work_dir: PathBuf,
}

/// An error names the field and the cause.
pub type Prepared = Result<Extras, String>;

pub struct Preparing {
    pub containers: Arc<Containers>,
    pub news: UnboundedSender<News>,
    pub supplies: Supplies,
    /// Dropping a sender cancels its instance's stage.
    pending: Mutex<HashMap<InstanceId, oneshot::Sender<()>>>,
}

impl Preparing {
    pub fn new(
        containers: Arc<Containers>,
        supplies: Supplies,
        news: UnboundedSender<News>,
    ) -> Self {
        Self { containers, supplies, news, pending: Mutex::default() }
    }

    pub fn is_needed(launch: &Launch) -> bool {
        launch.container.is_some() || launch.has_supplies()
    }

    /// The steps. A stop drops this future wherever it waits. It runs on the rep's one thread, so
    /// work on the disk belongs in `spawn_blocking`.
    async fn prepare(&self, order: &Order) -> Prepared {
        let (id, launch) = (order.start.holding.id, &order.start.launch);
        let mut extras = Extras::default();
        let Some(container) = &launch.container else {
            self.supply(order, Owner::of_process(launch).await?, &mut extras).await?;
            return Ok(extras);
        };
        let image = self.containers.fetch(container, &order.start.secrets).await?;
        let _ = self.news.send(News::Pulled(id, image.clone()));
        let mut starts_in_work_dir = false;
        if launch.has_supplies() {
            let setting = self.containers.setting(id, &image, launch).await?;
            self.supply(order, setting.user, &mut extras).await?;
            starts_in_work_dir = setting.starts_in_work_dir;
        }
        let ready = extras.container.insert(self.containers.admit(container, image).await?);
        ready.starts_in_work_dir = starts_in_work_dir;
        Ok(extras)
    }

    /// Only the downloads, so that a later start is quick and is not undone by a bad name.
    pub async fn prefetch(&self, Prefetch { launch, secrets }: &Prefetch) -> Prefetched {
        let fetch = async {
            self.supplies.prefetch(launch).await?;
            let Some(container) = &launch.container else { return Ok(None) };
            self.containers.fetch(container, secrets).await.map(Some)
        };
        fetch.await.map_or_else(Prefetched::Failed, |image| Prefetched::Done { image })
    }

    async fn supply(&self, order: &Order, user: Owner, extras: &mut Extras) -> Result<(), String> {
        let (supplied, binds) = self.supplies.supply(order, user).await?;
        extras.supplied = Some(Box::new(supplied));
        extras.binds.extend(binds);
        Ok(())
    }

    /// Leads to exactly one [`News::Prepared`].
    pub fn begin(self: &Arc<Self>, order: Order) {
        let (cancel, cancelled) = oneshot::channel();
        self.pending().insert(order.start.holding.id, cancel);
        let stage = self.clone();
        tokio::spawn(async move {
            let prepared = tokio::select! {
                prepared = stage.prepare(&order) => prepared,
                _ = cancelled => Err("stopped".into()),
            };
            let _ = stage.news.send(News::Prepared(Box::new((order, prepared))));
        });
    }

    /// Takes an instance out of the stage, cancelling what is left of it. Says whether it was there.
    pub fn take(&self, id: InstanceId) -> bool {
        self.pending().remove(&id).is_some()
    }

    fn pending(&self) -> MutexGuard<'_, HashMap<InstanceId, oneshot::Sender<()>>> {
        self.pending.lock().unwrap_or_else(PoisonError::into_inner)
    }
}
