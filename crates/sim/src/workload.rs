//! What users ask for. A new field of a job, or a new edit, joins the simulation here.

use std::num::NonZeroU32;
use std::sync::Arc;

use bidwell_api::{Awaited, Dependency, Health, JobSpec, Kind, Launch, Needs, Only, Port, Restart};
use bidwell_control::auctioneer::{Edit, JobChange};
use bidwell_core::{Amount, Bytes, JobName, Policy, Profile, Resources, Span};

use crate::dice::Dice;

/// A constraint, and its meaning written without the scheduler's parser.
type Meaning = (&'static str, fn(&Profile) -> bool);

pub const CONSTRAINTS: [Meaning; 3] = [
    ("disk == ssd", |host| host.attributes.get("disk").is_some_and(|disk| disk == "ssd")),
    ("zone != z0", |host| host.zone.as_str() != "z0"),
    ("name in [c0, c1]", |host| ["c0", "c1"].contains(&host.name.as_str())),
];

struct User {
    job: JobName,
    kind: Kind,
    has_callback: bool,
    last_put: Option<Arc<JobSpec>>,
}

pub struct Workload {
    users: Vec<User>,
    /// Each program's first spec. Its position is its command, so a process shows what was asked of it.
    programs: Vec<Arc<JobSpec>>,
}

fn parse<T: std::str::FromStr<Err: std::fmt::Debug>>(text: &str) -> T {
    text.parse().expect("the workload's own text is valid")
}

pub fn host_profile(number: usize, dice: &mut Dice) -> Profile {
    let total = Resources {
        cpu: Amount(dice.pick(&[2000, 4000])),
        memory: Bytes::mib(dice.pick(&[1024, 4096])),
        slots: dice.pick(&[2, 4, 8]),
        ..Resources::default()
    };
    let (name, zone) = (format!("c{number}"), format!("z{}", number % 2));
    let mut profile = Profile::new(parse(&name), parse(&zone), total);
    profile.attributes.insert(parse("disk"), dice.pick(&["ssd", "hdd"]).into());
    profile
}

impl Workload {
    pub fn new(dice: &mut Dice) -> Self {
        let users = (0..dice.roll(1..=4)).map(|number| User {
            job: parse(&format!("j{number}")),
            kind: dice.pick(&[Kind::Service, Kind::Task]),
            has_callback: dice.percent(60),
            last_put: None,
        });
        Self { users: users.collect(), programs: Vec::new() }
    }

    pub fn jobs(&self) -> impl Iterator<Item = &JobName> {
        self.users.iter().map(|user| &user.job)
    }

    pub fn program(&self, launch: &Launch) -> Arc<JobSpec> {
        self.programs[parse::<usize>(&launch.command[0])].clone()
    }

    pub fn next_change(&mut self, dice: &mut Dice) -> JobChange {
        let who = dice.index(self.users.len());
        let edit = match (self.users[who].last_put.clone(), dice.roll(0..=15)) {
            (None, _) | (_, 0..=2) => Edit::Put(self.new_program(who, dice)),
            (Some(spec), 3) => Edit::Put(spec),
            (Some(spec), 4) => {
                let priority = dice.pick(&[10, 50, 90]);
                let max_parallel = spec.max_parallel.map(|_| dice.pick(&[1, 2, 3]));
                Edit::Put(Arc::new(JobSpec { priority, max_parallel, ..JobSpec::clone(&spec) }))
            }
            (_, 5..=7) => Edit::Scale(dice.roll(0..=5) as u32),
            (_, 8) => Edit::Stop,
            (_, 9..=10) => Edit::Start,
            (_, 11) => Edit::Restart,
            (Some(spec), 12..=14) if spec.kind == Kind::Service => Edit::Put(spec),
            (_, 12..=14) => Edit::RunAgain(dice.pick(&[Only::All, Only::Failed])),
            _ => {
                self.users[who].last_put = None;
                self.users[who].kind = dice.pick(&[Kind::Service, Kind::Task]);
                Edit::Remove
            }
        };
        let name = self.users[who].job.clone();
        JobChange { name, edit, if_match: None, await_auction: dice.percent(10) }
    }

    fn new_program(&mut self, who: usize, dice: &mut Dice) -> Arc<JobSpec> {
        let user = &self.users[who];
        let mut spec = JobSpec {
            name: Some(user.job.clone()),
            kind: user.kind,
            count: dice.roll(1..=4) as u32,
            command: vec![self.programs.len().to_string()],
            resources: Needs {
                cpu: Amount(dice.pick(&[100, 500, 1500])),
                memory: Bytes::mib(dice.pick(&[64, 256, 768])),
                ..Needs::default()
            },
            policy: dice.pick(&[Policy::Spread, Policy::Pack, Policy::Classic, Policy::FirstFit]),
            max_per_cell: NonZeroU32::new(dice.pick(&[0, 0, 0, 0, 1, 2])),
            replace_after: dice.percent(20).then(|| Span::seconds(dice.roll(2..=6))),
            restart: Restart { delay: Span(250), max_delay: Span::seconds(2) },
            ..JobSpec::default()
        };
        spec.constraints.extend(dice.percent(20).then(|| parse(dice.pick(&CONSTRAINTS).0)));
        let other = &self.users[dice.index(self.users.len())].job;
        spec.avoid.extend((*other != user.job && dice.percent(20)).then(|| other.clone()));
        if dice.percent(30) {
            let port = dice.pick(&[Port::Any, Port::Fixed(80), Port::Fixed(81)]);
            spec.ports.insert(parse("http"), port);
        }
        if user.kind == Kind::Service && dice.percent(30) {
            spec.health = Some(Box::new(Health {
                command: vec!["check".into()],
                interval: Span::seconds(1),
                timeout: Span(500),
                restart_after: Span::seconds(2),
                grace: Some(Span::seconds(3)),
                ..Health::default()
            }));
        }
        if user.kind == Kind::Task {
            spec.retries = dice.pick(&[0, 0, 1, 2]);
            spec.callback = user.has_callback.then(|| parse("http://receiver.test/"));
            spec.retain = dice.percent(10).then_some(Span::seconds(3));
            spec.max_parallel = dice.percent(30).then(|| dice.pick(&[1, 2]));
            spec.max_failures = dice.percent(25).then(|| dice.pick(&[0, 1]));
            for other in self.users.iter().filter(|it| it.kind == Kind::Task && it.job != user.job)
            {
                let on = dice.pick(&[Awaited::Success, Awaited::Success, Awaited::End]);
                spec.after
                    .extend(dice.percent(30).then(|| Dependency { job: other.job.clone(), on }));
            }
        }
        let spec = Arc::new(spec);
        self.programs.push(spec.clone());
        self.users[who].last_put = Some(spec.clone());
        spec
    }
}
