//! How far a wait has come: a bar on a terminal, and an occasional line anywhere else.

use std::time::{Duration, Instant};

use bidwell_api::Counts;
use indicatif::{ProgressBar, ProgressFinish, ProgressStyle};

use super::{note, views};

const LINE_INTERVAL: Duration = Duration::from_secs(2);

pub struct Progress {
    bar: ProgressBar,
    last_line: (Instant, Counts),
}

impl Progress {
    pub fn new() -> Self {
        let style = ProgressStyle::with_template("{bar:24.green/dim} {elapsed:>3} {wide_msg}");
        let bar = ProgressBar::no_length()
            .with_style(style.expect("the template is valid"))
            .with_finish(ProgressFinish::AndClear);
        Self { bar, last_line: (Instant::now(), Counts::default()) }
    }

    pub fn update(&mut self, done: u32, total: u32, counts: Counts) {
        let (at, shown) = self.last_line;
        if !self.bar.is_hidden() {
            self.bar.set_length(total.into());
            self.bar.set_position(done.into());
            self.bar.set_message(views::counts(counts));
        } else if at.elapsed() >= LINE_INTERVAL && counts != shown {
            note(console::strip_ansi_codes(&views::counts(counts)));
            self.last_line = (Instant::now(), counts);
        }
    }

    pub fn note(&self, message: &str) {
        self.bar.suspend(|| note(message));
    }
}
