//! Room that is kept for a waiting job, because it has aged or has preempted others.
//!
//! A claim is on no ledger. Each auction adds to a cell the claims that bind its job, so a claim can
//! give way to one job and not to another. Claims are made anew after a restart of the auctioneer.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use bidwell_api::{InstanceId, Revision, Victim};
use bidwell_core::{
    Cell, CellName, JobName, Resources, Shape, Tier, Timestamp, ends_in_time, seniority,
};

use super::Auctioneer;
use super::job::Job;
use super::queue::{Class, Place};
use super::teams::Account;

/// Room for one lot.
#[derive(Debug)]
pub struct Spot {
    /// Absent if the lot waits only for its team's quota.
    pub cell: Option<CellName>,
    pub free_at: Option<Timestamp>,
    /// The spot stays until the award is reserved, since that may yet be withdrawn.
    pub won: Option<InstanceId>,
}

#[derive(Debug)]
pub struct Claim {
    pub class: Class,
    pub place: Place,
    pub revision: Revision,
    pub shape: Arc<Shape>,
    pub since: Timestamp,
    pub spots: Vec<Spot>,
    /// Absent from a claim by age.
    pub victims: Option<Vec<Victim>>,
}

impl Claim {
    fn is_of(&self, who: &Contender) -> bool {
        self.place.2 == who.place.2 || (who.is_line && self.class == *who.class)
    }

    pub fn cells(&self) -> BTreeSet<&CellName> {
        self.spots.iter().filter_map(|spot| spot.cell.as_ref()).collect()
    }
}

#[derive(Debug, Default)]
pub struct Claims {
    pub by_job: BTreeMap<JobName, Claim>,
    pub by_cell: BTreeMap<CellName, BTreeSet<JobName>>,
}

/// A job, or a line from one of its jobs on, as claims see it.
pub struct Contender {
    class: Arc<Class>,
    place: Place,
    since: Timestamp,
    is_line: bool,
    /// Where a service returns to the room that it had.
    own_cells: BTreeSet<CellName>,
}

impl Auctioneer {
    /// Absent, at no cost, while there are no claims.
    pub(super) fn contender(&self, job: &Job) -> Option<Contender> {
        (!self.claims.by_job.is_empty()).then(|| {
            let class = Arc::new(self.queue.class_of(job));
            let since = self.queue.lines.get(&class).map_or(self.now, |line| line.since);
            let own_cells = job.holds.values().cloned().collect();
            Contender { class, place: Place::of(job), since, is_line: false, own_cells }
        })
    }

    pub(super) fn line_as_contender(&self, class: &Arc<Class>, place: &Place) -> Option<Contender> {
        let line = (!self.claims.by_job.is_empty()).then(|| self.queue.lines.get(class))??;
        let (class, place, own_cells) = (class.clone(), place.clone(), BTreeSet::new());
        Some(Contender { class, place, since: line.since, is_line: true, own_cells })
    }

    /// The cell with the room that is kept from the contender, if there is any.
    pub(super) fn with_claims(&self, who: Option<&Contender>, cell: &Cell) -> Option<Cell> {
        let mut claimed = None;
        for claim in self.claims_against(who?, &cell.profile.name) {
            claimed.get_or_insert_with(|| cell.clone()).ledger.add(&claim.shape);
        }
        claimed
    }

    /// The same for those of `cells` where it matters, by position.
    pub(super) fn claimed_among(
        &self,
        who: Option<&Contender>,
        cells: &[&Cell],
    ) -> Vec<(usize, Cell)> {
        let Some(Contender { class, .. }) = who else { return Vec::new() };
        let roomy = cells.iter().enumerate().filter(|(_, cell)| class.fits(cell));
        roomy
            .filter_map(|(position, cell)| Some((position, self.with_claims(who, cell)?)))
            .collect()
    }

    /// Yields a claim once for each of its spots.
    pub(super) fn claims_against<'a>(
        &'a self,
        who: &'a Contender,
        cell: &'a CellName,
    ) -> impl Iterator<Item = &'a Claim> {
        let jobs = self.claims.by_cell.get(cell).filter(|_| !who.own_cells.contains(cell));
        let claims = jobs.into_iter().flatten().map(|job| &self.claims.by_job[job]);
        claims.filter(|claim| self.binds(claim, who)).flat_map(move |claim| {
            let here = self.open_spots(claim).filter(move |it| it.cell.as_ref() == Some(cell));
            here.filter(|it| !ends_in_time(who.class.runtime, it.free_at, self.now))
                .map(move |_| claim)
        })
    }

    /// The same for the claims on its team's quota.
    pub(super) fn claims_on_quota<'a>(
        &'a self,
        who: &'a Contender,
    ) -> impl Iterator<Item = &'a Claim> {
        let team = self.claims.by_job.values().filter(|it| it.class.account == who.class.account);
        // Two claims must not each keep the quota from the other.
        let own = team.clone().filter(|claim| claim.is_of(who));
        let rank = own.map(|claim| claim.victims.is_some()).max();
        let claims = team.filter(move |claim| {
            Some(claim.victims.is_some()) > rank
                && who.own_cells.is_empty()
                && self.binds(claim, who)
        });
        claims.flat_map(|claim| self.open_spots(claim).map(move |_| claim))
    }

    /// How many more lots a team's quota allows, beside `used` and what others have claimed of it.
    pub(super) fn quota_room(
        &self,
        account: &Account,
        lot: &Resources,
        used: &Resources,
        who: Option<&Contender>,
    ) -> u32 {
        let quota = &self.teams.get(account).quota;
        if quota.limits().next().is_none() {
            return u32::MAX;
        }
        let mut used = used.clone();
        let claims = who.into_iter().flat_map(|who| self.claims_on_quota(who));
        claims.for_each(|claim| used.add(&claim.shape.resources));
        quota.room(lot, &used)
    }

    pub(super) fn open_spots<'a>(&'a self, claim: &'a Claim) -> impl Iterator<Item = &'a Spot> {
        claim
            .spots
            .iter()
            .filter(|spot| spot.won.is_none_or(|id| !self.instances.contains_key(&id)))
    }

    fn binds(&self, claim: &Claim, who: &Contender) -> bool {
        let (own, other) = (&claim.class, &*who.class);
        if claim.is_of(who) {
            return false;
        }
        let (is_teammate, is_outranked) =
            (own.account == other.account, other.priority > own.priority);
        if claim.victims.is_some() {
            return !(is_teammate && is_outranked);
        }
        // Room is not held only to be taken away again.
        let would_be_preempted = is_outranked
            && self.jobs.get(&claim.place.2).is_some_and(|job| job.record.spec.is_preemptible());
        if is_teammate {
            let ageing = self.settings.ageing;
            let is_senior = seniority(other.priority, who.since, ageing)
                <= seniority(own.priority, claim.since, ageing);
            // Among equals only its size can keep a lot waiting, so order stands where size is no cause.
            let together = |place: &Place| self.jobs.get(&place.2).map_or(1, Job::together);
            let is_no_smaller = !is_outranked
                && together(&who.place) >= together(&claim.place)
                && claim.shape.resources.fits(1, &Resources::default(), &other.resources);
            return who.place > claim.place || !(is_senior || is_no_smaller || would_be_preempted);
        }
        let standing = self.standing(&own.account, &claim.shape.resources);
        let runs_nothing = self.accounts.tab(&own.account).used.slots == 0;
        !(would_be_preempted && standing.tier != Tier::Owed)
            && (runs_nothing || standing <= self.standing(&other.account, &other.resources))
    }

    pub(super) fn stake_claim(
        &mut self,
        name: &JobName,
        shape: Arc<Shape>,
        spots: Vec<Spot>,
        victims: Option<Vec<Victim>>,
    ) {
        let job = &self.jobs[name];
        let since = self.queue.line_of(name).map_or(self.now, |line| line.since);
        let (class, place, revision) =
            (self.queue.class_of(job), Place::of(job), job.record.revision);
        self.give_up_claim(name);
        self.keep_claim(Claim { class, place, revision, shape, since, spots, victims });
    }

    pub(super) fn keep_claim(&mut self, claim: Claim) {
        let name = claim.place.2.clone();
        for cell in claim.cells() {
            self.claims.by_cell.entry(cell.clone()).or_default().insert(name.clone());
        }
        self.claims.by_job.insert(name, claim);
    }

    /// Offers its room to all others again.
    pub(super) fn give_up_claim(&mut self, name: &JobName) -> Option<Claim> {
        let claim = self.claims.by_job.remove(name)?;
        for cell in claim.cells() {
            let jobs = self.claims.by_cell.get_mut(cell);
            if jobs.is_some_and(|jobs| jobs.remove(name) && jobs.is_empty()) {
                self.claims.by_cell.remove(cell);
            }
            self.queue.improve(cell);
        }
        self.queue.relieve(&claim.class.account);
        Some(claim)
    }

    /// A lot has won a cell, so its job needs one spot fewer: the one there, or else its worst.
    pub(super) fn fill_spot(&mut self, name: &JobName, cell: &CellName, id: InstanceId) {
        let Some(claim) = self.claims.by_job.get_mut(name) else { return };
        let spots = claim.spots.iter_mut();
        let open = spots.filter(|it| it.won.is_none_or(|id| !self.instances.contains_key(&id)));
        if let Some(spot) = open.max_by_key(|spot| spot.cell.as_ref() == Some(cell)) {
            spot.won = Some(id);
            spot.cell.iter().for_each(|cell| self.queue.improve(cell));
        }
    }
}
