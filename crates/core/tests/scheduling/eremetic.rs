//! Eremetic's offer matching, which is `first-fit`.

use std::collections::BTreeMap;

use bidwell_core::{
    Amount, Bytes, Cell, Policy, Resources, Shape, Span, Timestamp, Window, explain,
};
use serde::Deserialize;

use crate::support::{NOW, cell, place, set_attribute, shape};

#[derive(Deserialize)]
struct Fixture {
    cases: Vec<Case>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Case {
    name: String,
    task: Task,
    offers: Vec<Offer>,
    expect: Expect,
}

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
struct Task {
    cpu: Amount,
    memory: Bytes,
    constraints: BTreeMap<String, String>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Offer {
    name: String,
    cpu: Amount,
    memory: Bytes,
    attributes: BTreeMap<String, String>,
    maintenance: Option<Maintenance>,
}

#[derive(Clone, Copy, Deserialize)]
#[serde(deny_unknown_fields)]
struct Maintenance {
    start_s: i64,
    duration_s: Option<u64>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Expect {
    r#match: Option<String>,
    left: Option<usize>,
}

impl Offer {
    fn cell(&self) -> Cell {
        let total = Resources { cpu: self.cpu, memory: self.memory, slots: 1, ..<_>::default() };
        let mut cell = cell(&self.name, "z0", total);
        self.attributes.iter().for_each(|(key, value)| set_attribute(&mut cell, key, value));
        cell.profile.maintenance.extend(self.maintenance.map(|window| Window {
            start: Timestamp(NOW.0.saturating_add_signed(window.start_s * 1000)),
            duration: window.duration_s.map(Span::seconds),
        }));
        cell
    }
}

impl Task {
    fn shape(&self) -> Shape {
        let rules = self.constraints.iter().map(|(key, value)| format!("{key} == {value}"));
        Shape {
            policy: Policy::FirstFit,
            constraints: rules.map(|rule| rule.parse().unwrap()).collect(),
            ..shape("task", Resources { cpu: self.cpu, memory: self.memory, ..<_>::default() })
        }
    }
}

#[test]
fn a_task_takes_the_same_offer_or_is_told_why_not() {
    let Fixture { cases } = serde_json::from_str(include_str!("../fixtures/offers.json")).unwrap();
    assert_eq!(cases.len(), 16);
    for Case { name, task, offers, expect } in cases {
        let (mut cells, shape) = (offers.iter().map(Offer::cell).collect::<Vec<_>>(), task.shape());
        let why = explain(&shape, cells.iter().map(|cell| (cell, 0)), NOW);
        let taken = place(&mut cells, &shape, [0]).first().map(|award| &offers[award.cell].name);
        assert_eq!(taken, expect.r#match.as_ref(), "{name}");
        assert_eq!(why.is_some(), taken.is_none(), "{name}");
        let unused = cells.iter().filter(|cell| cell.ledger.used().slots == 0).count();
        assert!(expect.left.is_none_or(|left| left == unused), "{name}: {unused} left");
    }
}
