use bidwell_api::reports::Readiness;
use bidwell_api::{Health, Outcome};

use super::*;

const REFUSED: &str = "refused";

/// One instance with the default times: every 2s, 2 failures, and 20s more until its restart.
struct Checked {
    bench: Bench,
    stored: Holding,
    probe: Option<Probe>,
    is_told_to_stop: bool,
}

impl Checked {
    fn started() -> Self {
        let mut bench = Bench::joined(Runtime::Processes { users: None });
        let reserved = bench.call(lot(0)).unwrap();
        let mut run = run(reserved, Kind::Service, "server");
        let health = Health { command: vec!["check".into()], ..Health::default() };
        Arc::make_mut(&mut run.launch).health = Some(Box::new(health));
        bench.call(run).unwrap();
        let [Effect::Start(start)] = &bench.rep.effects()[..] else { panic!("it does not start") };
        bench.rep.on_started(id(0), 7, bench.now);
        let stored =
            Holding { state: Phase::Running, started_at: Some(bench.now), ..start.holding.clone() };
        let mut checked = Self { bench, stored, probe: None, is_told_to_stop: false };
        checked.take_effects();
        checked
    }

    fn ready() -> Self {
        let mut checked = Self::started();
        checked.answer(Finding::Passed, Span(0));
        checked
    }

    fn restart_rep(&mut self, after: Span) {
        self.bench.now = self.bench.now + after;
        self.bench.rep = Bench::new(Runtime::Processes { users: None }).rep;
        self.bench.rep.adopt(self.stored.clone());
        self.take_effects();
    }

    fn take_effects(&mut self) {
        for effect in self.bench.rep.effects() {
            match effect {
                Effect::Probe(probe) => self.probe = Some(probe),
                Effect::Stop(_) => self.is_told_to_stop = true,
                _ => {}
            }
        }
    }

    fn answer(&mut self, finding: Finding, took: Span) -> Readiness {
        self.bench.now = self.bench.now + self.probe.take().expect("a probe is due").after + took;
        self.bench.rep.on_probed(id(0), finding, took, self.bench.now);
        self.take_effects();
        self.holding().readiness
    }

    fn fail(&mut self) -> Readiness {
        self.answer(Finding::Failed(REFUSED.into()), Span(0))
    }

    /// Fails until it is stopped, and says how long that took, to the second.
    fn fail_to_the_end(&mut self) -> Span {
        let began = self.bench.now;
        while !self.is_told_to_stop {
            self.fail();
        }
        assert_eq!(self.probe, None);
        (self.bench.now - began).rounded()
    }

    fn holding(&self) -> Holding {
        self.bench.rep.book.get(id(0)).unwrap().holding.clone()
    }

    fn end(&mut self) -> Option<Outcome> {
        self.bench.rep.on_ended(id(0), Outcome::Stopped(Some(0)), self.bench.now);
        self.holding().outcome
    }
}

#[test]
fn only_failures_in_a_row_unroute_and_one_pass_mends() {
    let mut checked = Checked::started();
    assert!(matches!(checked.holding().readiness, Readiness::NotReady(_)));
    checked.fail();
    assert_eq!(checked.probe.as_ref().unwrap().after, Span(10));
    for _ in 0..3 {
        assert_eq!(checked.answer(Finding::Passed, Span(0)), Readiness::Ready);
        assert_eq!(checked.fail(), Readiness::Ready);
    }
    assert_eq!(checked.fail(), Readiness::NotReady(REFUSED.into()));
    assert_eq!(checked.answer(Finding::Passed, Span(0)), Readiness::Ready);
    assert_eq!(checked.holding().check, None, "reports do not carry the check");
}

#[test]
fn an_instance_that_keeps_failing_is_stopped_as_unhealthy() {
    let mut checked = Checked::ready();
    assert_eq!(checked.fail_to_the_end(), Span::seconds(24));
    assert_eq!(checked.end(), Some(Outcome::Unhealthy(REFUSED.into())));
}

#[test]
fn an_instance_that_never_passes_has_its_whole_grace_and_few_reports() {
    let mut checked = Checked::started();
    let (began, before) = (checked.bench.now, checked.bench.rep.cursor().sequence);
    for attempt in 0..1000 {
        if !checked.is_told_to_stop {
            checked.answer(Finding::Failed(format!("try {attempt}")), Span(0));
        }
    }
    assert!((Span::seconds(300)..=Span::seconds(302)).contains(&(checked.bench.now - began)));
    assert!(checked.bench.rep.cursor().sequence - before < 12);
    assert!(
        matches!(checked.end(), Some(Outcome::Unhealthy(cause)) if cause.contains("within 5m"))
    );
}

#[test]
fn neither_a_stall_nor_the_cells_own_trouble_counts_against_an_instance() {
    let mut checked = Checked::ready();
    for _ in 0..50 {
        checked.answer(Finding::Failed(REFUSED.into()), Span::seconds(60));
        assert_eq!(checked.answer(Finding::Inconclusive(String::new()), Span(0)), Readiness::Ready);
    }
    checked.fail();
    checked.fail();
    checked.bench.now = checked.bench.now + Span::hours(1);
    assert_eq!(checked.fail_to_the_end(), Span::seconds(20));
}

#[test]
fn a_restarted_rep_has_no_verdict_at_first_and_keeps_what_is_left_of_the_grace() {
    for (age, left) in [(100, 200), (1000, 22)] {
        let mut checked = Checked::started();
        checked.restart_rep(Span::seconds(age));
        assert_eq!(checked.holding().readiness, Readiness::Unknown);
        assert_eq!(checked.fail(), Readiness::Unknown);
        assert_eq!(checked.fail_to_the_end(), Span::seconds(left));
    }
}

#[test]
fn an_instance_that_is_stopped_on_request_is_probed_no_more() {
    let mut checked = Checked::ready();
    checked.bench.rep.stop(id(0), checked.bench.now);
    checked.fail();
    assert_eq!(checked.probe, None);
    assert_eq!(checked.end(), Some(Outcome::Stopped(Some(0))));
}
