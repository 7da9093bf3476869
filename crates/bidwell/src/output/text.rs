//! Small pieces of text for people.

use std::time::SystemTime;

use bidwell_core::{Span, Timestamp};

/// Spells out whatever could move a terminal's cursor, change its state or reverse the text after
/// it. Line ends and tabs stay.
pub fn harmless(text: &str) -> String {
    escape(&text.replace("\r\n", "\n"), &['\n', '\t'])
}

/// As [`harmless`], for a table's cell.
pub fn one_line(text: &str) -> String {
    escape(text, &[])
}

fn escape(text: &str, kept: &[char]) -> String {
    let mut escaped = String::with_capacity(text.len());
    for c in text.chars() {
        let sets_direction = matches!(c, '\u{202a}'..='\u{202e}' | '\u{2066}'..='\u{2069}');
        if (c.is_control() || sets_direction) && !kept.contains(&c) {
            escaped.extend(c.escape_default());
        } else {
            escaped.push(c);
        }
    }
    escaped
}

/// A command as one would type it into a shell.
pub fn shell_words(words: &[String]) -> String {
    let quoted = shlex::Quoter::new().allow_nul(true).join(words.iter().map(String::as_str));
    one_line(&quoted.expect("only NUL cannot be quoted"))
}

pub fn plural(count: impl TryInto<u64>, noun: &str) -> String {
    let count = count.try_into().unwrap_or(u64::MAX);
    format!("{count} {noun}{}", if count == 1 { "" } else { "s" })
}

/// The first few lines, and one for all the others, so that a big cluster's trouble fits a screen.
pub fn first_few(mut lines: Vec<String>, rest: impl FnOnce(usize) -> String) -> Vec<String> {
    const SHOWN: usize = 3;
    if lines.len() > SHOWN + 1 {
        let others = lines.split_off(SHOWN).len();
        lines.push(rest(others));
    }
    lines
}

/// A duration in its largest unit that gives at least two of it.
pub fn roughly(Span(millis): Span) -> String {
    [(86_400_000, "d"), (3_600_000, "h"), (60_000, "m"), (1000, "s")]
        .into_iter()
        .find(|(unit, _)| millis >= 2 * unit)
        .map_or_else(|| format!("{millis}ms"), |(unit, name)| format!("{}{name}", millis / unit))
}

pub fn since(time: Timestamp) -> Span {
    Timestamp::from(SystemTime::now()) - time
}

pub fn ago(time: Timestamp) -> String {
    match since(time) {
        Span(..2000) => "just now".into(),
        span => format!("{} ago", roughly(span)),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn control_characters_are_spelt_out() {
        assert_eq!(
            harmless("a\x1b[2J\u{9b}\rb\r\n\té\u{202e}"),
            "a\\u{1b}[2J\\u{9b}\\rb\n\té\\u{202e}"
        );
        assert_eq!(one_line("a\tb\n"), "a\\tb\\n");
    }
}
