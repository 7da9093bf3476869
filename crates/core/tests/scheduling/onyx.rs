//! The percentage allocator: Onyx's cases, its mended faults, and a model that goes worker by worker.

use std::cmp::Reverse;

use bidwell_core::{Claim, SizeCause, allot};
use proptest::collection::vec;
use proptest::prelude::*;
use proptest::test_runner::RngSeed;
use serde_json::Value;

const ANY: u64 = u64::MAX;

fn claim(percent: u64, min: u64, max: u64, pools: &[usize]) -> Claim {
    Claim { percent: percent.to_string().parse().unwrap(), min, max, pools: pools.to_vec() }
}

fn sizes(pools: &[u64], claims: &[Claim]) -> Vec<u64> {
    allot(pools, claims).iter().map(|it| it.workers).collect()
}

#[test]
fn onyxs_cases_pass() {
    let fixture: Value = serde_json::from_str(include_str!("../fixtures/shares.json")).unwrap();
    let cases = fixture["cases"].as_array().unwrap();
    assert_eq!(cases.len(), 7);
    for case in cases {
        let jobs = case["input"]["jobs"].as_array().unwrap();
        let claims = jobs.iter().map(|job| {
            let number = |field: &str, default| job[field].as_u64().unwrap_or(default);
            claim(number("percent", 0), number("min", 0), number("max", ANY), &[0])
        });
        let expected = jobs
            .iter()
            .map(|job| case["expect"]["workers"][job["name"].as_str().unwrap()].as_u64().unwrap());
        let sizes = sizes(&[case["input"]["workers"].as_u64().unwrap()], &Vec::from_iter(claims));
        assert_eq!(sizes, Vec::from_iter(expected), "{}", case["name"]);
    }
}

#[test]
fn spares_are_shared_by_the_running_tally() {
    let claims = [claim(60, 0, 2, &[0]), claim(20, 0, ANY, &[0]), claim(20, 0, ANY, &[0])];
    assert_eq!(sizes(&[20], &claims), [2, 9, 9]);
}

#[test]
fn spares_pass_over_a_job_that_could_not_start_or_use_them() {
    let claims = [claim(60, 0, 4, &[0]), claim(20, 7, ANY, &[0]), claim(20, 0, ANY, &[1])];
    let causes = allot(&[8, 2], &claims).into_iter().map(|it| (it.workers, it.cause));
    let expected = [(4, SizeCause::Maximum), (0, SizeCause::BelowMinimum), (2, SizeCause::Share)];
    assert_eq!(Vec::from_iter(causes), expected);
}

#[test]
fn a_qualified_worker_counts_once_and_goes_to_the_job_that_has_no_other() {
    assert_eq!(sizes(&[4, 6], &[claim(50, 0, ANY, &[0]), claim(50, 0, ANY, &[0])]), [4, 0]);
    assert_eq!(sizes(&[5, 5], &[claim(50, 0, ANY, &[0, 1]), claim(50, 0, ANY, &[0])]), [5, 5]);
}

#[test]
fn the_most_workers_there_can_be_take_no_time() {
    let claims = [claim(50, 0, 1, &[0]), claim(25, 0, ANY, &[0]), claim(25, 0, ANY, &[0])];
    assert_eq!(sizes(&[u64::MAX], &claims), [1, u64::MAX / 2, u64::MAX / 2]);
}

/// Hall's condition: no set of pools is asked for more than it has.
fn can_be_seated(pools: &[u64], claims: &[Claim], held: &[u64]) -> bool {
    (0..1 << pools.len()).all(|set: u32| {
        let has = |pool: &usize| set >> pool & 1 == 1;
        let confined = claims.iter().zip(held).filter(|(claim, _)| claim.pools.iter().all(has));
        confined.map(|(_, held)| held).sum::<u64>()
            <= (0..pools.len()).filter(has).map(|pool| pools[pool]).sum()
    })
}

fn one_by_one(pools: &[u64], claims: &[Claim]) -> Vec<u64> {
    let percent = |job: usize| claims[job].percent.thousandths() / 1000;
    let exact = |job: usize| pools.iter().sum::<u64>() * percent(job);
    let mut order: Vec<_> = (0..claims.len()).collect();
    order.sort_by_key(|&job| (Reverse(percent(job)), job));
    while order.iter().map(|&job| percent(job)).sum::<u64>() > 100 {
        order.pop();
    }
    let mut by_remainder: Vec<_> = order.iter().copied().rev().collect();
    by_remainder.sort_by_key(|&job| Reverse(exact(job) % 100));
    by_remainder.truncate(order.iter().map(|&job| exact(job) % 100).sum::<u64>() as usize / 100);

    let fits = |held: &[u64], job: usize, more: u64| {
        let mut held = held.to_vec();
        held[job] += more;
        held[job] <= claims[job].max && can_be_seated(pools, claims, &held)
    };
    let (mut held, mut spares) = (vec![0; claims.len()], 0);
    for &job in &order {
        let mut offer = exact(job) / 100 + u64::from(by_remainder.contains(&job));
        while held[job] < offer && fits(&held, job, 1) {
            held[job] += 1;
        }
        let qualified = claims[job].pools.iter().map(|&pool| pools[pool]).sum();
        offer = if held[job] < claims[job].max { held[job] } else { offer.min(qualified) };
        held[job] *= u64::from(held[job] >= claims[job].min);
        spares += offer - held[job];
    }
    loop {
        let missing = |job: usize| claims[job].min.saturating_sub(held[job]);
        let can_use =
            |&job: &usize| missing(job).max(1) <= spares && fits(&held, job, missing(job).max(1));
        let key = |&job: &usize| (missing(job), held[job] as i64 * 100 - exact(job) as i64, job);
        let Some(job) = order.iter().copied().filter(can_use).min_by_key(key) else { return held };
        (held[job], spares) = (held[job] + 1, spares - 1);
    }
}

fn claims(pools: impl Strategy<Value = Vec<usize>>) -> impl Strategy<Value = Vec<Claim>> {
    let parts = (0..=45u64, prop_oneof![Just(0), 0..30u64], prop::option::of(0..12u64), pools);
    let build = |(percent, min, span, pools): (_, u64, Option<u64>, Vec<_>)| {
        claim(percent, min, span.map_or(ANY, |span| min + span), &pools)
    };
    vec(parts.prop_map(build), 0..7)
}

proptest! {
    #![proptest_config(ProptestConfig { cases: 2000, rng_seed: RngSeed::Fixed(3), ..ProptestConfig::default() })]

    #[test]
    fn equal_workers_go_where_they_would_one_by_one(
        workers in 1..200u64,
        claims in claims(Just(vec![0])),
    ) {
        prop_assert_eq!(sizes(&[workers], &claims), one_by_one(&[workers], &claims));
    }

    #[test]
    fn bounds_and_constraints_hold(
        pools in vec(1..40u64, 3),
        claims in claims(prop::sample::subsequence(vec![0, 1, 2], 0..=3)),
    ) {
        let held = sizes(&pools, &claims);
        prop_assert!(can_be_seated(&pools, &claims, &held));
        for (claim, held) in claims.iter().zip(&held) {
            prop_assert!(*held == 0 || (claim.min..=claim.max).contains(held));
        }
        prop_assert_eq!(held, one_by_one(&pools, &claims));
    }
}
