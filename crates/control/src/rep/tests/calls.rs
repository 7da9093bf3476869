use std::collections::BTreeMap;

use bidwell_api::calls::{Release, Stop};
use bidwell_api::{Outcome, Port, Ticket};
use rand::{Rng, SeedableRng};
use rand_pcg::Pcg64Mcg;

use super::*;

const PROCESSES: Runtime = Runtime::Processes { users: None };

#[test]
fn a_ticket_starts_one_process_however_calls_are_repeated() {
    let mut bench = Bench::joined(PROCESSES);
    let reserved = bench.call(lot(0)).unwrap();
    assert_eq!(bench.call(lot(0)).unwrap().ticket, reserved.ticket);
    assert_eq!(bench.call(Reserve { index: 1, ..lot(0) }).unwrap_err(), Refusal::AlreadyUsed);
    let start = run(reserved, Kind::Task, "true");
    assert_eq!(
        bench.phase_after(Run { ticket: Ticket(0), ..start.clone() }),
        Err(Refusal::UnknownTicket)
    );
    for _ in 0..2 {
        assert_eq!(bench.phase_after(start.clone()), Ok(Phase::Starting));
        assert_eq!(bench.phase_after(Release { id: id(0) }), Ok(Phase::Starting));
        assert_eq!(bench.call(lot(0)).unwrap_err(), Refusal::AlreadyUsed);
    }
    assert!(matches!(bench.rep.effects()[..], [Effect::Start(_)]));

    bench.now = bench.now + DEFAULT_RESERVATION_TTL;
    assert_eq!(bench.phase_after(Stop { id: id(0) }), Ok(Phase::Stopping));
    bench.rep.on_started(id(0), 42, bench.now);
    assert_eq!(bench.phase_after(Stop { id: id(0) }), Ok(Phase::Stopping));
    assert_eq!((bench.rep.effects(), bench.free_slots()), (vec![Effect::Stop(id(0))], SLOTS - 1));
    bench.rep.on_ended(id(0), Outcome::Stopped(None), bench.now);
    assert_eq!((bench.phase_after(start), bench.free_slots()), (Ok(Phase::Ended), SLOTS));
}

#[test]
fn a_reservation_that_is_released_stopped_or_expired_never_runs() {
    let mut bench = Bench::joined(PROCESSES);
    let tickets = [0, 1, 2].map(|number| bench.call(lot(number)).unwrap());
    assert_eq!(bench.phase_after(Release { id: id(0) }), Ok(Phase::Void));
    assert_eq!(bench.phase_after(Stop { id: id(1) }), Ok(Phase::Void));
    bench.now = bench.now + DEFAULT_RESERVATION_TTL;
    for (number, reserved) in tickets.into_iter().enumerate() {
        assert_eq!(
            bench.phase_after(run(reserved, Kind::Task, "true")),
            Err(Refusal::UnknownTicket)
        );
        assert_eq!(bench.call(lot(number)).unwrap_err(), Refusal::AlreadyUsed);
    }
    assert_eq!(bench.phase_after(Release { id: id(9) }), Ok(Phase::Void));
    assert_eq!(bench.phase_after(Stop { id: id(9) }), Err(Refusal::NotRunningThatInstance));
    assert_eq!((bench.rep.effects(), bench.free_slots()), (vec![], SLOTS));
}

#[test]
fn a_call_from_another_epoch_or_for_another_life_changes_nothing() {
    let mut bench = Bench::joined(PROCESSES);
    let caller = |epoch, incarnation| {
        Some(Caller { epoch: Epoch(epoch), seen: Cursor { incarnation, sequence: 0 } })
    };
    for (caller, prompts_report) in
        [(caller(4, 1), false), (caller(6, 1), true), (caller(5, 0), true)]
    {
        assert_eq!(bench.send(caller, lot(0)).unwrap_err().status, 409);
        assert_eq!((bench.is_due(), bench.rep.cursor().sequence), (prompts_report, 0));
        bench.exchange(0);
    }
}

#[test]
fn no_port_is_given_to_two_instances_or_taken_from_another_program() {
    let mut bench = Bench::joined(Runtime::Simulated);
    let with_ports = |number, fixed_ports, any_ports| {
        let shape = Arc::new(Shape { fixed_ports, any_ports, ..Shape::clone(&lot(0).shape) });
        Reserve { shape, ..lot(number) }
    };
    let reserved = bench.call(with_ports(0, vec![100], 2)).unwrap();
    assert_eq!(bench.call(with_ports(1, vec![], 1)).unwrap_err(), Refusal::NoFreePort);
    assert_eq!(
        bench.call(with_ports(1, vec![102], 0)).unwrap_err(),
        Refusal::PortTaken { port: 102 }
    );

    let mut start = run(reserved, Kind::Service, "server");
    let named = [("a", Port::Any), ("b", Port::Fixed(100)), ("c", Port::Any)];
    Arc::make_mut(&mut start.launch).ports =
        named.map(|(name, port)| (name.parse().unwrap(), port)).into();
    bench.call(start).unwrap();
    let ports = &bench.rep.overview(bench.now).state.instances[0].ports;
    assert_eq!((ports["b"], BTreeSet::from([ports["a"], ports["c"]])), (100, [102, 103].into()));
    bench.call(Stop { id: id(0) }).unwrap();
    bench.call(with_ports(1, vec![], 3)).unwrap();
}

#[test]
fn a_simulated_task_ends_when_the_real_one_would() {
    for (command, expected_runtime, timeout, after, outcome) in [
        ("true", None, None, 0, Outcome::Exited(0)),
        ("/bin/sleep 1.5", None, None, 1500, Outcome::Exited(0)),
        ("sleep 2m", None, None, 120_000, Outcome::Exited(0)),
        ("sleep 9", Some(Span(40)), Some(Span(50)), 40, Outcome::Exited(0)),
        ("sleep infinity", None, Some(Span(50)), 50, Outcome::TimedOut),
    ] {
        let mut bench = Bench::joined(Runtime::Simulated);
        let mut start = run(bench.call(lot(0)).unwrap(), Kind::Task, command);
        let launch = Arc::make_mut(&mut start.launch);
        (launch.expected_runtime, launch.timeout) = (expected_runtime, timeout);
        assert_eq!(bench.phase_after(start), Ok(Phase::Running));
        let result = bench.rep.overview(bench.now + Span::hours(1)).results.remove(0);
        assert_eq!(
            (result.ended_at, result.outcome),
            (Some(bench.now + Span(after)), Some(outcome))
        );
    }
}

/// Any mix of calls, lost answers and passing time keeps the cell within its slots, starts nothing
/// twice, and leaves the auctioneer with the rep's own view.
#[test]
fn a_mirror_built_from_updates_matches_the_rep() {
    for seed in 0..200 {
        let mut random = Pcg64Mcg::seed_from_u64(seed);
        let mut bench = Bench::joined(PROCESSES);
        let (mut mirror, mut tickets, mut started) =
            (BTreeMap::new(), BTreeMap::new(), BTreeSet::new());
        for step in 0..=300_usize {
            let number = step / 10 + random.random_range(0..4);
            let caller = Some(bench.caller());
            let (is_last, choice) = (step == 300, random.random_range(0..8));
            let is_lost = !is_last && random.random_ratio(1, 4);
            let update = match (if is_last { 7 } else { choice }, tickets.get(&number)) {
                (0 | 1, _) => {
                    let reply = bench.send(caller, lot(number)).unwrap();
                    // As an auctioneer does, run only under the first ticket of an id.
                    if let Ok(reserved) = verdict(reply.clone()) {
                        tickets.entry(number).or_insert(reserved);
                    }
                    reply.update
                }
                (2 | 3, Some(reserved)) => {
                    bench.send(caller, run(reserved.clone(), Kind::Task, "true")).unwrap().update
                }
                (4, _) => bench.send(caller, Release { id: id(number) }).unwrap().update,
                (5, _) => bench.send(caller, Stop { id: id(number) }).unwrap().update,
                (6, _) => {
                    for &id in started.iter().filter(|_| random.random_ratio(1, 2)) {
                        bench.rep.on_ended(id, Outcome::Exited(0), bench.now);
                    }
                    None
                }
                _ if is_lost => {
                    bench.next_report();
                    bench.rep.on_answer(Answer::Silence("lost".into()), bench.now);
                    None
                }
                _ => Some(bench.exchange(bench.seen).update),
            };
            if let Some(update) = update.filter(|_| !is_lost) {
                bench.seen = update.cursor.sequence;
                mirror.extend(update.changes.into_iter().map(|holding| (holding.id, holding)));
            }
            for effect in bench.rep.effects() {
                if let Effect::Start(start) = effect {
                    assert!(started.insert(start.holding.id), "seed {seed}");
                }
            }
            let state = bench.rep.overview(bench.now).state;
            let held = state.reservations.len() + state.instances.len();
            assert_eq!(held as u32 + state.free.slots, SLOTS, "seed {seed}");
        }
        let is_live = |holding: &&Holding| holding.state.holds_resources();
        let own = bench.rep.book.entries().map(|entry| &entry.holding);
        assert!(own.filter(is_live).eq(mirror.values().filter(is_live)), "seed {seed}");
    }
}

#[test]
fn a_rep_that_wakes_from_a_stall_makes_no_stop_bid_until_it_has_caught_up() {
    let mut bench = Bench::joined(PROCESSES);
    let reserved = bench.call(lot(0)).unwrap();
    bench.phase_after(run(reserved, Kind::Service, "true")).unwrap();
    let mut bids_after = |wait| {
        bench.now = bench.now + Span(wait);
        let ask = bidwell_api::calls::AskStopBid { job: "web".parse().unwrap(), index: 0 };
        bench.call(ask).is_ok()
    };
    assert_eq!([1000, 5000, 10, 1000].map(&mut bids_after), [true, false, false, true]);
}
