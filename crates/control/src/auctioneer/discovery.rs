//! Where ready instances can be reached.

use std::ops::Bound;

use bidwell_api::{Endpoint, InstanceId, Page, PageQuery, Problem, State};
use bidwell_core::JobName;

use super::Auctioneer;
use super::job::Job;
use super::views::{bad_position, page, parse_position};

impl Auctioneer {
    /// Of one job or of all, by job and index.
    pub fn discover(
        &self,
        only: Option<&JobName>,
        query: &PageQuery,
    ) -> Result<Page<Endpoint>, Problem> {
        let after = query.after.as_deref().map(|text| {
            let (job, position) = text.split_once('~').ok_or_else(bad_position)?;
            parse_position(position).map(|position| (job, position))
        });
        let after = after.transpose()?;
        let names = match only {
            Some(name) => {
                self.job(name)?;
                (Bound::Included(name.as_str()), Bound::Included(name.as_str()))
            }
            None => (Bound::Included(after.map_or("", |(job, _)| job)), Bound::Unbounded),
        };
        let jobs = self.jobs.range::<str, _>(names).filter(|(_, job)| job.counts.running > 0);
        let endpoints = jobs.flat_map(|(name, job)| {
            let last = after.filter(|(job, _)| *job == name.as_str());
            self.endpoints(job, last.map(|(_, position)| position))
        });
        page(endpoints, query.limit, |last| format!("{}~{}_{}", last.job, last.index, last.id))
    }

    fn endpoints(
        &self,
        job: &Job,
        after: Option<(u32, InstanceId)>,
    ) -> impl Iterator<Item = Endpoint> {
        let slots = job.slots.iter().skip(after.map_or(0, |(index, _)| index as usize));
        let ids = slots.filter(|slot| slot.tally.running > 0).flat_map(|slot| &slot.instances);
        ids.map(|id| &self.instances[id])
            .filter(|one| one.state() == State::Running && one.revision >= job.record.created)
            .filter(move |one| Some((one.index, one.id)) > after)
            .map(|one| Endpoint {
                job: one.job.clone(),
                index: one.index,
                id: one.id,
                zone: one.zone.clone(),
                host: self.host(&one.cell),
                ports: one.ports.clone(),
            })
    }
}
