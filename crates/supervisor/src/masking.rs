//! Replacing secrets' values in output, however the output is cut into writes.

use std::collections::BTreeSet;
use std::ops::Range;
use std::sync::Arc;

use aho_corasick::{AhoCorasick, AhoCorasickKind};

const MASK: &[u8] = b"***";
/// A shorter line of a longer value, such as `},`, would be found all over ordinary output.
const MIN_LINE_BYTES: usize = 4;
/// Output that ends this far into a value was probably cut off in the middle of it.
const MIN_FRAGMENT_BYTES: usize = 8;

/// Masks output that is complete, such as a check's.
pub fn mask(output: &[u8], values: impl IntoIterator<Item = impl AsRef<[u8]>>) -> Vec<u8> {
    let Some(mut masker) = Masker::new(values) else { return output.to_vec() };
    [masker.push(output), masker.finish()].concat()
}

struct Patterns {
    sorted: Vec<Vec<u8>>,
    longest: usize,
    finder: AhoCorasick,
}

/// Masks one stream. It holds back only an end of the output that is the beginning of a value, and
/// for as long as it takes: a buffer that was flushed in mid-value may be continued hours later.
#[derive(Clone)]
pub struct Masker {
    patterns: Arc<Patterns>,
    held: Vec<u8>,
    /// How many of those bytes the last mask already stands for.
    covered: usize,
}

impl Masker {
    /// `None` if there is nothing to mask.
    pub fn new(values: impl IntoIterator<Item = impl AsRef<[u8]>>) -> Option<Self> {
        let all: BTreeSet<_> = values.into_iter().flat_map(|it| patterns_of(it.as_ref())).collect();
        let longest = all.iter().map(Vec::len).max()?;
        // The default, a DFA, would take a kilobyte for each byte of a value.
        let finder = AhoCorasick::builder().kind(Some(AhoCorasickKind::ContiguousNFA)).build(&all);
        let finder = finder.expect("an instance's secrets are far below the automaton's limits");
        let patterns = Arc::new(Patterns { sorted: all.into_iter().collect(), longest, finder });
        Some(Self { patterns, held: Vec::new(), covered: 0 })
    }

    /// Returns what may be shown now.
    pub fn push(&mut self, output: &[u8]) -> Vec<u8> {
        self.held.extend_from_slice(output);
        self.release(self.patterns.unfinished_from(&self.held))
    }

    /// Returns the rest, at the end of the stream.
    pub fn finish(&mut self) -> Vec<u8> {
        match self.held.len() {
            MIN_FRAGMENT_BYTES.. if self.covered > 0 => Vec::new(),
            MIN_FRAGMENT_BYTES.. => MASK.to_vec(),
            all => self.release(all),
        }
    }

    /// Lets go of the bytes before `end`, in which no unfinished value begins.
    fn release(&mut self, end: usize) -> Vec<u8> {
        let (mut shown, mut done) = (Vec::with_capacity(end), self.covered);
        for found in self.patterns.find(&self.held, end) {
            if found.start >= done {
                shown.extend_from_slice(&self.held[done..found.start]);
                shown.extend_from_slice(MASK);
            }
            done = done.max(found.end);
        }
        shown.extend_from_slice(&self.held[done.min(end)..end]);
        self.covered = done.saturating_sub(end);
        self.held.drain(..end);
        shown
    }
}

impl Patterns {
    /// What the values that begin before `end` cover, in order. Overlapping ones are joined.
    fn find(&self, text: &[u8], end: usize) -> Vec<Range<usize>> {
        let mut spans: Vec<Range<usize>> = Vec::new();
        // They come in the order of their ends.
        for found in self.finder.find_overlapping_iter(text).filter(|it| it.start() < end) {
            let mut span = found.range();
            while let Some(last) = spans.pop_if(|last| last.end > span.start) {
                span.start = span.start.min(last.start);
            }
            spans.push(span);
        }
        spans
    }

    /// Where the longest end of `text` begins that more output could make into a value.
    fn unfinished_from(&self, text: &[u8]) -> usize {
        let is_beginning = |tail: &[u8]| {
            let next = self.sorted.partition_point(|pattern| pattern.as_slice() <= tail);
            self.sorted.get(next).is_some_and(|pattern| pattern.starts_with(tail))
        };
        let mut starts = text.len().saturating_sub(self.longest)..text.len();
        starts.find(|&start| is_beginning(&text[start..])).unwrap_or(text.len())
    }
}

/// Text is found line by line, since programs indent, prefix and quote what they print.
fn patterns_of(value: &[u8]) -> Vec<Vec<u8>> {
    let Ok(text) = str::from_utf8(value) else { return vec![value.to_vec()] };
    let text = text.trim_start_matches('\u{feff}').trim();
    let (mut parts, short): (Vec<_>, Vec<_>) =
        text.lines().map(str::trim).partition(|line| line.len() >= MIN_LINE_BYTES);
    if !text.is_empty()
        && (parts.is_empty() || short.iter().any(|line| line.contains(char::is_alphanumeric)))
    {
        parts.push(text);
    }
    let in_json = |part: &str| {
        let quoted = serde_json::Value::from(part).to_string();
        quoted.as_bytes()[1..quoted.len() - 1].to_vec()
    };
    parts.into_iter().flat_map(|part| [part.as_bytes().to_vec(), in_json(part)]).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Checks that every size of write gives the same result.
    fn masked(output: &[u8], values: &[&[u8]]) -> String {
        let whole = mask(output, values);
        for size in 1..output.len() {
            let mut masker = Masker::new(values).unwrap();
            let mut shown: Vec<u8> = output.chunks(size).flat_map(|it| masker.push(it)).collect();
            shown.extend(masker.finish());
            assert_eq!(shown, whole, "in writes of {size}");
        }
        String::from_utf8(whole).unwrap()
    }

    #[test]
    fn values_are_masked_wherever_writes_end() {
        assert_eq!(masked(b"a hunter2, hunter2hunter2 hunt", &[b"hunter2"]), "a ***, ****** hunt");
        assert_eq!(masked(b"pin=42\n", &[b"42\n"]), "pin=***\n");
        assert_eq!(masked(b"<\xff\n\x00a> a\n", &[b"\xff\n\x00a"]), "<***> a\n");
        assert_eq!(masked(br#"{"pw":"a\"b\\c"}"#, &[br#"a"b\c"#]), r#"{"pw":"***"}"#);
    }

    #[test]
    fn no_part_of_overlapping_values_is_left() {
        assert_eq!(masked(b"<abcdefgh>", &[b"abcde", b"defgh"]), "<***>");
        assert_eq!(masked(b"<abcdefgh> <abcd", &[b"bc", b"abcdefgh"]), "<***> <a***d");
        assert_eq!(masked(b"<ababab> abab", &[b"abab"]), "<***> ***");
    }

    #[test]
    fn each_telling_line_of_a_value_is_masked_by_itself() {
        let file: &[u8] = b"{\r\n  \"key\": \"MIIEvQ\"\r\n}\r\n";
        assert_eq!(masked(b"> {\n> \"key\": \"MIIEvQ\"\n> }\n", &[file]), "> {\n> ***\n> }\n");
        assert_eq!(masked(b"bob\npw1\nbob!", &[b"bob\npw1"]), "***\nbob!");
    }

    #[test]
    fn output_that_is_cut_off_inside_a_value_shows_none_of_it() {
        assert_eq!(masked(b"key: correct-horse", &[b"correct-horse-battery"]), "key: ***");
    }

    #[test]
    fn only_the_beginning_of_a_value_is_held_back() {
        let mut masker = Masker::new(["hunter2", "first line\nsecond line"]).unwrap();
        assert_eq!(masker.push(b"ready> "), b"ready> ");
        assert_eq!(masker.push(b"first line\n"), b"***\n");
        assert_eq!(masker.push(b"to hunt"), b"to ");
        assert_eq!(masker.push(b"\n"), b"hunt\n");
    }

    #[test]
    fn a_blank_value_masks_nothing() {
        assert!(Masker::new([" \n"]).is_none());
    }
}
