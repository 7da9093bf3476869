//! A round: award on the mirror, ask the winners to bid, and have them reserve.

use std::collections::{BTreeMap, BTreeSet};

use bidwell_core::{CellName, Span, Timestamp, check};

use super::awarding::Awards;
use super::member::{Held, Member};
use super::{Auctioneer, CallId, Instance, Timer};

/// A cell's answer stands as its bid for this long: its ledger changes only by calls and by exits,
/// which it reports at once.
const STANDING_BID: Span = Span(250);
/// A step ends when no awaited cell has answered for this long, so a slow cell delays only its lots.
const QUIET: Span = Span(10);
/// How much longer such a cell keeps its lots. It loses them sooner if nearly all others have
/// answered, and one of those can take them without skewing a job's spread for good.
const PATIENCE: Span = Span::seconds(1);
const STRAGGLER_PATIENCE: Span = Span(20);
/// After a restart, the longest wait for cells to report, so that the first does not win all.
const WARM_UP: Span = Span(1500);
/// A round of this many lots marks a burst of submissions.
const BURST_LOTS: usize = 32;
/// A visit to a cell costs as much as ten lots, so in a burst the next round waits until the last
/// one's calls are over and submissions have then paused, but no longer than the second span.
const BURST_PAUSE: Span = Span(5);
const MAX_LINGER: Span = Span(150);

/// A call, as far as a round cares.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Asked {
    Bids,
    Reserve,
    Run,
    Other,
}

#[derive(Debug)]
enum Step {
    Bidding { awards: Awards, invited: usize, is_stale: bool },
    Reserving,
}

#[derive(Debug)]
struct Round {
    step: Step,
    awaited: BTreeSet<CellName>,
    quiet_at: Timestamp,
}

#[derive(Debug, Default)]
pub struct Rounds {
    open: Option<Round>,
    warm_at: Option<Timestamp>,
    opened_at: Timestamp,
    /// Set by a large round: when it last made progress.
    burst_at: Option<Timestamp>,
}

impl Rounds {
    pub fn new(now: Timestamp) -> Self {
        Self { warm_at: Some(now + WARM_UP), ..Self::default() }
    }

    /// A cell has answered a call, or has failed to.
    pub fn note_answer(&mut self, cell: &CellName, sent: Asked, is_surprise: bool, now: Timestamp) {
        if let Some(at) = self.burst_at.as_mut().filter(|_| sent != Asked::Other) {
            *at = now;
        }
        let Some(round) = &mut self.open else { return };
        let is_awaited_step = match &mut round.step {
            Step::Bidding { is_stale, .. } => {
                *is_stale |= sent == Asked::Bids && is_surprise;
                sent == Asked::Bids
            }
            Step::Reserving => sent == Asked::Reserve,
        };
        if is_awaited_step {
            round.awaited.remove(cell);
        }
        if sent != Asked::Other {
            round.quiet_at = now + QUIET;
        }
    }
}

impl Auctioneer {
    pub(super) fn round_due_at(&self) -> Option<Timestamp> {
        match &self.rounds.open {
            Some(round) if round.awaited.is_empty() => Some(self.now),
            Some(round) => Some(round.quiet_at),
            // A failing store could not record the awards.
            None if !self.queue.has_work() || self.journal.is_failing() => None,
            None => Some(self.rounds.warm_at.unwrap_or_else(|| self.burst_ends_at())),
        }
    }

    fn burst_ends_at(&self) -> Timestamp {
        let Some(round_at) = self.rounds.burst_at else { return self.now };
        let change_at = if self.changes.any_staged() { self.now } else { self.changes.last_at };
        if change_at < self.rounds.opened_at {
            return self.now;
        }
        (change_at.max(round_at) + BURST_PAUSE).min(round_at + MAX_LINGER)
    }

    pub(super) fn run_round(&mut self) {
        if self.rounds.warm_at.is_some_and(|at| {
            at <= self.now || self.cells.iter().all(|member| member.synced || member.away)
        }) {
            self.rounds.warm_at = None;
        }
        let mut has_opened = false;
        while self.round_due_at().is_some_and(|at| at <= self.now) {
            match self.rounds.open.take() {
                // One round an advance, so that other events get their turn.
                None if has_opened => return,
                None => {
                    has_opened = true;
                    self.open_bidding();
                }
                Some(Round {
                    step: Step::Bidding { awards, invited, is_stale }, awaited, ..
                }) => {
                    self.time_stragglers(&awaited, invited);
                    self.close_bidding(awards, is_stale);
                }
                Some(Round { step: Step::Reserving, .. }) => {}
            }
        }
    }

    fn open_bidding(&mut self) {
        let mut awards = self.award_lots();
        self.review_touched();
        if awards.lots == 0 {
            return;
        }
        let mut awaited = BTreeSet::new();
        for (name, invitation) in &mut awards.invitations {
            if self.cells.get(name).is_some_and(|cell| self.now - cell.answered_at > STANDING_BID) {
                let asks = std::mem::take(&mut invitation.asks);
                self.lanes.owe(&mut self.cells, name, |owed| owed.bids = asks);
                awaited.insert(name.clone());
            }
        }
        let (lots, invited) = (awards.lots, awards.invitations.len());
        tracing::debug!(lots, invited, asked = awaited.len(), "opened a round");
        self.rounds.opened_at = self.now;
        self.rounds.burst_at = (lots >= BURST_LOTS).then_some(self.now);
        let step = Step::Bidding { awards, invited, is_stale: false };
        self.rounds.open = Some(Round { step, awaited, quiet_at: self.now + QUIET });
    }

    fn time_stragglers(&mut self, silent: &BTreeSet<CellName>, invited: usize) {
        let are_few = invited >= 10 && silent.len() * 5 <= invited;
        let mut substitutes = BTreeMap::new();
        for member in silent.iter().filter_map(|name| self.cells.get(name)) {
            let Some((call, _)) = &member.in_flight else { continue };
            let is_won = |id| self.instances.get(id).is_some_and(Instance::never_ran);
            let mut lots = member.held.iter().filter(|(id, _)| is_won(id));
            let is_replaceable = are_few
                && lots.all(|(_, Held { shape, .. })| {
                    let domain = shape.domain(&member.cell.profile);
                    *substitutes.entry((&shape.job, domain)).or_insert_with(|| {
                        self.cells.iter().any(|other| {
                            shape.domain(&other.cell.profile) == domain
                                && other.is_bidding()
                                && !silent.contains(&other.address.cell)
                                && check(&other.cell, shape, self.now).is_ok()
                        })
                    })
                });
            let until = self.now + if is_replaceable { STRAGGLER_PATIENCE } else { PATIENCE };
            self.timers.insert((until, Timer::Patience(member.address.cell.clone(), *call)));
        }
    }

    pub(super) fn lose_patience(&mut self, name: CellName, call: CallId, due: Timestamp) {
        let is_awaited =
            |member: &&mut Member| member.in_flight.as_ref().is_some_and(|(id, _)| *id == call);
        let Some(member) = self.cells.get_mut(&name).filter(is_awaited) else { return };
        if self.now - due > QUIET {
            // The auctioneer is late itself, and the answer may be waiting to be read.
            self.timers.insert((self.now + QUIET, Timer::Patience(name, call)));
        } else {
            tracing::debug!(cell = %name, "is slow to bid; its lots go elsewhere");
            member.unreachable = true;
            self.take_back_lots(&name);
        }
    }

    fn close_bidding(&mut self, mut awards: Awards, is_stale: bool) {
        if is_stale {
            // The bids differ from the mirror's, so the lots are awarded again on the real ones.
            let lots = awards.invitations.into_values().flat_map(|invitation| invitation.lots);
            lots.for_each(|id| self.withdraw(id));
            self.review_touched();
            awards = self.award_lots();
        }
        let mut awaited = BTreeSet::new();
        for (name, invitation) in awards.invitations {
            if !self.cells.get(&name).is_some_and(|member| member.is_bidding()) {
                invitation.lots.into_iter().for_each(|id| self.withdraw(id));
            } else if !invitation.lots.is_empty() {
                self.lanes.owe(&mut self.cells, &name, |owed| owed.reserve.extend(invitation.lots));
                awaited.insert(name);
            }
        }
        self.review_touched();
        self.rounds.open =
            Some(Round { step: Step::Reserving, awaited, quiet_at: self.now + QUIET });
    }
}
