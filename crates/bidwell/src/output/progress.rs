//! How far a wait has come: a bar on a terminal, and an occasional line anywhere else.

use std::time::{Duration, Instant};

use bidwell_api::JobStatus;
use indicatif::{ProgressBar, ProgressFinish, ProgressStyle};

use super::{note, views};

const LINE_INTERVAL: Duration = Duration::from_secs(2);

pub struct Progress {
    bar: ProgressBar,
    last_line: (Instant, String),
}

impl Progress {
    pub fn new() -> Self {
        let style = ProgressStyle::with_template("{bar:24.green/dim} {elapsed:>3} {wide_msg}");
        let bar = ProgressBar::no_length()
            .with_style(style.expect("the template is valid"))
            .with_finish(ProgressFinish::AndClear);
        Self { bar, last_line: (Instant::now(), String::new()) }
    }

    pub fn update(&mut self, done: u32, status: &JobStatus) {
        self.show(done, status.count, views::condition(status));
    }

    pub fn show(&mut self, done: u32, total: u32, condition: String) {
        let (at, shown) = &self.last_line;
        if !self.bar.is_hidden() {
            self.bar.set_length(total.into());
            self.bar.set_position(done.into());
            self.bar.set_message(condition);
        } else if at.elapsed() >= LINE_INTERVAL && condition != *shown {
            note(console::strip_ansi_codes(&condition));
            self.last_line = (Instant::now(), condition);
        }
    }

    pub fn note(&self, messages: Vec<String>) {
        messages.iter().for_each(|message| self.bar.suspend(|| note(message)));
    }
}
