//! Keeping a task's item out of the text of a shell's script, where it could run as a command.
//!
//! The shell is left to replace `${BIDWELL_ITEM}` itself, from its environment.

use bidwell_api::ITEM_VARIABLE;

use crate::environment::{Variables, expand};

const SHELLS: [&str; 7] = ["sh", "ash", "bash", "dash", "ksh", "mksh", "zsh"];

/// `before` is what comes ahead of the command, such as an entrypoint.
pub fn expand_command(before: &[String], command: &[String], variables: &Variables) -> Vec<String> {
    let has_item = variables.contains_key(ITEM_VARIABLE);
    let script = has_item.then(|| script_position(before.iter().chain(command))).flatten();
    let words = command.iter().zip(before.len()..);
    let expanded = words.map(|(word, position)| match script {
        Some(script) if script == position => {
            let (items, others) = (variables.clone().into_iter())
                .partition(|(name, _)| name.starts_with(ITEM_VARIABLE));
            expand(&out_of_single_quotes(word, &items), &others)
        }
        _ => expand(word, variables),
    });
    expanded.collect()
}

/// That of the first word after a shell's options, if `-c` is among them.
fn script_position<'a>(words: impl Iterator<Item = &'a String>) -> Option<usize> {
    let is_shell = |word: &str| word.rsplit('/').next().is_some_and(|name| SHELLS.contains(&name));
    let mut words = words.enumerate().skip_while(|(_, word)| !is_shell(word)).skip(1);
    let mut has_script = false;
    while let Some((position, word)) = words.next() {
        if !word.starts_with(['-', '+']) {
            return has_script.then_some(position);
        } else if !word.starts_with("--") {
            has_script |= word.contains('c');
            // As in `-euo pipefail`.
            if word.ends_with(['o', 'O']) {
                words.next();
            }
        }
    }
    None
}

/// A shell replaces nothing inside single quotes, so those are closed around each of `items`.
fn out_of_single_quotes(script: &str, items: &Variables) -> String {
    let quoted: Variables =
        items.keys().map(|name| (name.clone(), format!("'\"${{{name}}}\"'"))).collect();
    let (mut result, mut rest, mut in_double_quotes) = (String::new(), script, false);
    while let Some(first) = rest.chars().next() {
        let after = &rest[first.len_utf8()..];
        let begins_word = result.chars().next_back().is_none_or(char::is_whitespace);
        let through = |end: char| after.find(end).map_or(after.len(), |at| at + 1);
        let more = match first {
            '\\' => after.chars().next().map_or(0, char::len_utf8),
            '\'' if !in_double_quotes => through('\''),
            '#' if !in_double_quotes && begins_word => through('\n'),
            _ => 0,
        };
        in_double_quotes ^= first == '"';
        let piece;
        (piece, rest) = rest.split_at(first.len_utf8() + more);
        match first {
            '\'' => result += &expand(piece, &quoted),
            _ => result += piece,
        }
    }
    result
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_item_enters_every_word_but_a_script() {
        let variables = [("BIDWELL_ITEM", "; x"), ("BIDWELL_INDEX", "7")];
        let variables = variables.map(|(name, value)| (name.into(), value.into())).into();
        for (command, expected) in [
            ("gzip|-c|${BIDWELL_ITEM}", "gzip|-c|; x"),
            ("sh|run.sh|${BIDWELL_ITEM}", "sh|run.sh|; x"),
            (
                "sh|-c|${BIDWELL_INDEX} ${BIDWELL_ITEM}|${BIDWELL_ITEM}",
                "sh|-c|7 ${BIDWELL_ITEM}|; x",
            ),
            (
                "env|/bin/bash|-euo|pipefail|-c|${BIDWELL_ITEM}",
                "env|/bin/bash|-euo|pipefail|-c|${BIDWELL_ITEM}",
            ),
            ("sh|-ec|# it's\n\"'${BIDWELL_ITEM}\" \\'", "sh|-ec|# it's\n\"'${BIDWELL_ITEM}\" \\'"),
            ("sh|-c|'a${BIDWELL_ITEM}'", "sh|-c|'a'\"${BIDWELL_ITEM}\"''"),
        ] {
            let command: Vec<_> = command.split('|').map(String::from).collect();
            assert_eq!(expand_command(&[], &command, &variables).join("|"), expected);
        }
    }
}
