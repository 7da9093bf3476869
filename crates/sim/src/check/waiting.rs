//! Each waiting lot has a reason, the one that a dry run gives, and none waits although it fits.

use bidwell_api::JobStatus;

use super::placement::fits;
use super::{Rule, Verdict, ensure, serving};
use crate::world::World;

pub struct Waiting;

impl Rule for Waiting {
    fn inspect(&mut self, job: &JobStatus, _: &World) -> Verdict {
        for lots in &job.unplaced {
            let is_explained =
                lots.count > 0 && !lots.reason.is_empty() && !lots.message.is_empty();
            ensure!(is_explained, "{} waits with {lots:?}", job.name);
        }
        Ok(())
    }

    fn at_rest(&self, jobs: &[JobStatus], world: &World) -> Verdict {
        for JobStatus { name, spec, counts, unplaced, updating, .. } in jobs {
            let explained: u32 = unplaced.iter().map(|lots| lots.count).sum();
            let expected = counts.pending..=counts.pending + updating;
            ensure!(expected.contains(&explained), "{name} explains {explained} of {expected:?}");
            let (held, others): (Vec<_>, Vec<_>) =
                unplaced.iter().partition(|lots| lots.reason == "newer_work");
            let newer = world.alive().filter(|it| it.slot().0 == name && it.era < world.store.era);
            let held: u32 = held.iter().map(|lots| lots.count).sum();
            ensure!(held as usize <= newer.count(), "{name} waits for work that is gone");
            // The rule for batch work looks into these.
            let is_gated = |reason: &str| matches!(reason, "after" | "max_parallel");
            let Some(lots) = others.first().filter(|it| !is_gated(&it.reason)) else { continue };
            if lots.reason == "quota" {
                let is_true =
                    !super::teams::quota_allows(spec, world) || spec.gang || world.store.era > 0;
                ensure!(is_true, "{name} is within its quota, yet {}", lots.message);
                continue;
            }
            if lots.reason == "disruption_budget" || (spec.gang && held > 0) {
                continue;
            }
            ensure!(lots.refusal.is_some(), "{name} waits with `{}`", lots.reason);
            let host = (0..world.hosts.len()).find(|&host| fits(spec, host, world));
            ensure!(host.is_none() || spec.gang, "{name} fits on {host:?}, yet {}", lots.message);
            let dry_run = serving(world).and_then(|it| it.dry_run(spec.clone()).ok());
            let planned = dry_run.iter().flat_map(|run| &run.unplaced).map(|it| &it.reason).next();
            // A dry run takes an update to its end, where the old copies are gone.
            let agrees = planned == Some(&lots.reason) || *updating > 0;
            ensure!(agrees, "{name} waits with `{}`, and a dry run says {planned:?}", lots.reason);
        }
        Ok(())
    }
}
