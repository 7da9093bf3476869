//! Why lots wait. A job's status and a dry run both get their answer here.

use std::collections::BTreeMap;

use bidwell_api::Unplaced;
use bidwell_core::{Cell, check, explain};

use super::Auctioneer;
use super::job::Job;

fn plain(count: u32, reason: &str, message: String) -> Unplaced {
    Unplaced {
        count,
        reason: reason.to_owned(),
        message,
        nearest_cell: None,
        refusal: None,
        refusals: BTreeMap::new(),
        never_fits: false,
    }
}

fn why_held_back(job: &Job) -> Option<Unplaced> {
    let message = format!(
        "index {} already runs, from a change that the restored store lacks; it is among the \
         cells' strays",
        job.held_back.first()?
    );
    Some(plain(job.held_back.len() as u32, "newer_work", message))
}

impl Auctioneer {
    pub(super) fn unplaced(&self, job: &Job) -> Vec<Unplaced> {
        let waiting = (!job.waiting.is_empty()).then(|| {
            let cells = self.bidders(job, self.cells.iter());
            self.why_unplaced(
                job,
                job.waiting.len() as u32,
                cells.into_iter().map(|cell| (cell, 0)),
            )
        });
        waiting.into_iter().chain(self.why_backing_off(job)).chain(why_held_back(job)).collect()
    }

    /// `bidders` pairs each cell with the lots that it has won beyond its ledger.
    pub(super) fn why_unplaced<'a>(
        &self,
        job: &'a Job,
        count: u32,
        bidders: impl ExactSizeIterator<Item = (&'a Cell, u32)>,
    ) -> Unplaced {
        let has_bidders = bidders.len() > 0;
        let explanation = explain(&job.shape, bidders, self.now);
        let has_room = |cell: &Cell| check(cell, &job.shape, self.now).is_ok();
        let shunned = job.shunned.iter().find(|(name, _)| {
            self.cells.get(name).is_some_and(|member| member.is_bidding() && has_room(&member.cell))
        });
        match (explanation, shunned) {
            (None, _) if has_bidders => {
                plain(count, "queued", "a cell has room, and the auction is under way".into())
            }
            (_, Some((cell, shun))) => Unplaced {
                nearest_cell: Some(cell.clone()),
                refusal: Some(shun.refusal.clone()),
                ..plain(
                    count,
                    shun.refusal.reason(),
                    format!("the nearest cell, {cell}, {}", shun.refusal),
                )
            },
            (Some(explanation), None) => {
                let refusals = explanation.refusals.iter();
                Unplaced {
                    refusals: refusals
                        .map(|(reason, cells)| (reason.to_string(), *cells))
                        .collect(),
                    never_fits: explanation.never_fits,
                    nearest_cell: Some(explanation.nearest.clone()),
                    refusal: Some(explanation.refusal.clone()),
                    ..plain(count, explanation.refusal.reason(), explanation.to_string())
                }
            }
            (None, None) => plain(
                count,
                "no_cells",
                match self.cells.by_name.len() {
                    0 => "no cell has joined the cluster".into(),
                    cells => format!("no cell is ready, of the {cells} that have joined"),
                },
            ),
        }
    }

    fn why_backing_off(&self, job: &Job) -> Option<Unplaced> {
        let (&index, &at) = job.backing_off.iter().min_by_key(|(_, at)| **at)?;
        let cause = self.with_index(job, index, |slot| slot.last_attempt()?.reason())?;
        let message =
            format!("index {index} starts again in {}; its last attempt {cause}", at - self.now);
        Some(plain(job.backing_off.len() as u32, "back_off", message))
    }
}
