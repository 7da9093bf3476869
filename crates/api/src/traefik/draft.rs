//! Gathering the tags of one router, service or middleware into a tree.

use std::collections::BTreeMap;

use serde_json::{Value, json};

/// A definition while it is read, and the position of the tag that set each option.
pub struct Draft {
    pub value: Value,
    pub first: usize,
    positions: BTreeMap<String, usize>,
}

impl Draft {
    pub fn new(first: usize) -> Self {
        Self { value: json!({}), first, positions: BTreeMap::new() }
    }

    pub fn position(&self, pointer: &str) -> usize {
        self.positions.get(pointer).copied().unwrap_or(self.first)
    }

    pub fn set(&mut self, path: &[String], value: Value, position: usize) -> Result<(), String> {
        let contradiction = || "contradicts an earlier tag".to_owned();
        let (last, parents) = path.split_last().expect("an option has a name");
        let mut table = self.value.as_object_mut().ok_or_else(contradiction)?;
        for word in parents {
            let child = table.entry(word).or_insert_with(|| json!({}));
            table = child.as_object_mut().ok_or_else(contradiction)?;
        }
        let kept = table.entry(last).or_insert_with(|| value.clone());
        self.positions.insert(format!("/{}", path.join("/")), position);
        let agrees = *kept == value || (kept.is_object() && value.is_object());
        agrees.then_some(()).ok_or_else(contradiction)
    }

    /// Once all tags are read.
    pub fn settle(&mut self) {
        self.value = settled(self.value.take()).unwrap_or_else(|| json!({}));
    }
}

/// Drops what is switched off and any table that this empties, and turns positions into lists.
fn settled(value: Value) -> Option<Value> {
    match value {
        Value::Null => None,
        Value::Object(table) if !table.is_empty() => {
            let kept = table.into_iter().filter_map(|(key, value)| Some((key, settled(value)?)));
            let kept: BTreeMap<_, _> = kept.collect();
            Some(match kept.keys().next()?.starts_with('[') {
                true => kept.into_values().collect(),
                false => kept.into_iter().collect(),
            })
        }
        other => Some(other),
    }
}
