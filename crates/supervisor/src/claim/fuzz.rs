//! A claim may be cut short by a crash, or damaged by the disk.

use bidwell_fuzzing::{damaged, fuzz};

use super::History;

const STORED: &str = include_str!("../../tests/stored/claim-v1");

#[test]
fn a_damaged_claim_never_passes_for_one_whose_program_did_not_run() {
    fuzz(5000, damaged(&[STORED]), |bytes| {
        let Ok(history) = History::parse(&bytes) else { return };
        let (understood, rest) = bytes.split_at(history.length);
        assert_eq!(history.damaged, rest.iter().any(|&byte| byte != b' '));
        assert!(!history.untouched(), "{history:?}");
        // What a resumed claim appends must begin a line, and lose nothing before it.
        assert!(understood.is_empty() || understood.ends_with(b"\n"));
        let again = History::parse(understood).unwrap();
        assert_eq!(format!("{again:?}"), format!("{:?}", History { damaged: false, ..history }));
    });
}

#[test]
fn a_claim_cut_anywhere_keeps_its_whole_lines() {
    for end in 0..=STORED.len() {
        let written = &STORED[..end];
        let history = History::parse(format!("{written}    ").as_bytes()).unwrap();
        let kept = [
            history.header.is_some(),
            history.supervisor.is_some(),
            history.started.is_some(),
            history.stopping,
            history.ended.is_some(),
        ];
        let lines = written.matches('\n').count();
        assert_eq!(kept, std::array::from_fn(|line| line < lines), "cut at {end}");
    }
}
