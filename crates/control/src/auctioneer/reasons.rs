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

fn why_awaiting_stop(job: &Job) -> Option<Unplaced> {
    let message =
        format!("index {} starts once its earlier attempt has stopped", job.awaiting_stop.first()?);
    Some(plain(job.awaiting_stop.len() as u32, "awaiting_stop", message))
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
            let held = job.holds.iter().filter(|(index, _)| job.waiting.contains(index));
            let lifted: BTreeMap<_, _> = held
                .filter_map(|(_, cell)| {
                    Some((cell, self.cells.get(cell)?.without_holds_of(&job.record.name)))
                })
                .collect();
            let cells = self.bidders(job, self.cells.iter()).into_iter();
            let cells = cells.map(|cell| (lifted.get(&cell.profile.name).unwrap_or(cell), 0));
            self.why_unplaced(job, job.waiting.len() as u32, cells)
        });
        [waiting, self.why_backing_off(job), why_awaiting_stop(job), why_held_back(job)]
            .into_iter()
            .flatten()
            .collect()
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
                if let Some(absent) =
                    explanation.never_fits.then(|| self.why_absent(job, count)).flatten()
                {
                    return absent;
                }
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

    /// For a job that no ready cell could ever hold: a cell that could, and may come back.
    fn why_absent(&self, job: &Job, count: u32) -> Option<Unplaced> {
        let absent =
            self.cells.iter().filter(|member| !member.is_bidding() && !self.is_lost(member));
        let member = absent.into_iter().find(|member| job.shape.suits(&member.cell.profile))?;
        let (cell, state) = (&member.address.cell, member.state(false, self.now));
        let message = format!("no ready cell could hold it; {cell} could, but is {state}");
        Some(Unplaced {
            nearest_cell: Some(cell.clone()),
            ..plain(count, "cell_unavailable", message)
        })
    }

    fn why_backing_off(&self, job: &Job) -> Option<Unplaced> {
        let (&index, &at) = job.backing_off.iter().min_by_key(|(_, at)| **at)?;
        let cause = self.with_index(job, index, |slot| slot.last_attempt()?.reason())?;
        let message = format!(
            "index {index} starts again in {}; its last attempt {cause}",
            (at - self.now).rounded()
        );
        Some(plain(job.backing_off.len() as u32, "back_off", message))
    }
}
