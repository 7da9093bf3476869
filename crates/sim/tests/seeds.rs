use bidwell_sim::{Tally, run};

/// About 15 s without optimisation.
const QUICK_SEEDS: u64 = 800;

/// A fault that the seeds no longer reach would pass unnoticed.
const MUST_HAPPEN: [&str; 23] = [
    "auctioneer crashed",
    "auctioneer paused",
    "backup restored",
    "call from an earlier auctioneer",
    "callback failed",
    "cell removed",
    "clock leapt",
    "clock set wrong",
    "crash in mid-commit",
    "disk full",
    "failed write landed",
    "full partition",
    "host rebooted",
    "host wiped",
    "message late",
    "message lost",
    "message repeated",
    "one-way partition",
    "program failed",
    "program failed to start",
    "rep crashed between effects",
    "rep paused",
    "rep stopped cleanly",
];

#[test]
fn the_quick_set_meets_every_fault_and_breaks_no_rule() {
    let mut tally = Tally::new();
    for seed in 0..QUICK_SEEDS {
        let run = run(seed, false);
        if let Some(failure) = run.failure {
            panic!("{failure}\nreplay: cargo run -p bidwell-sim -- {seed} --trace");
        }
        tally.extend(run.tally);
    }
    for fault in MUST_HAPPEN {
        assert!(tally.contains_key(fault), "no seed had `{fault}`");
    }
}

#[test]
fn a_seed_replays_exactly_with_or_without_a_trace() {
    for seed in 0..20 {
        let traced = run(seed, true);
        assert!(traced == run(seed, true), "seed {seed} took another course");
        assert_eq!(traced.tally, run(seed, false).tally, "the trace changed seed {seed}");
        assert!(traced.trace != run(seed + 1, true).trace);
    }
}
