//! Output that could not be copied, and telling the user of it.

use std::collections::HashMap;

use bidwell_api::{InstanceStatus, Problem, State};
use bidwell_core::CellName;

use crate::output::note;
use crate::output::text::plural;

/// Cells that get a line of their own when their output cannot be read.
const MAX_NAMED_CELLS: usize = 3;

#[derive(Default)]
pub struct Gaps {
    dropped_bytes: u64,
    /// Those that failed, and whether the cause was that they did not answer.
    unread_cells: HashMap<CellName, bool>,
    /// Some instance's last output could not be read.
    pub has_unread: bool,
    /// A pipe or a file lacks some output.
    has_spoilt: bool,
}

impl Gaps {
    pub(super) fn note_dropped(&mut self, bytes: u64, is_needed: bool) {
        if bytes > 0 && self.dropped_bytes == 0 {
            note("(output is missing here: the cell's log has dropped it)");
        }
        self.dropped_bytes += bytes;
        self.has_spoilt |= bytes > 0 && is_needed;
    }

    pub(super) fn note_read(&mut self, cell: &CellName) {
        if !self.has_unread && self.unread_cells.get(cell) == Some(&true) {
            if self.unread_cells.len() <= MAX_NAMED_CELLS {
                note(format_args!("{cell} answers again."));
            }
            self.unread_cells.remove(cell);
        }
    }

    /// Unless the read `is_last`, a later one may make up for it.
    pub(super) fn note_unread(
        &mut self,
        of: &InstanceStatus,
        error: &Problem,
        is_last: bool,
        is_needed: bool,
    ) {
        self.has_unread |= is_last;
        // A lost attempt is reported as such, and a retry makes its output anew.
        self.has_spoilt |= is_last && is_needed && of.state != State::Lost;
        let is_news = self.unread_cells.insert(of.cell.clone(), error.status == 502).is_none();
        if is_news && self.unread_cells.len() <= MAX_NAMED_CELLS {
            match error.status {
                502 => note(format_args!(
                    "Output on {} cannot be read: the cell does not answer.",
                    of.cell
                )),
                _ => note(format_args!("Output on {} cannot be read: {error}", of.cell)),
            }
        }
    }

    /// Sums up what is missing, and returns whether a pipe or a file lacks any of it.
    pub fn report(&self) -> bool {
        if let others @ 1.. = self.unread_cells.len().saturating_sub(MAX_NAMED_CELLS) {
            note(format_args!("Nor can that on {}.", plural(others, "more cell")));
        }
        if self.dropped_bytes > 0 {
            note(format_args!(
                "The output is incomplete: it lacks {}. A cell keeps only the newest of each \
                 stream (its rep's --log-limit); have the program write large results to a file.",
                plural(self.dropped_bytes, "byte")
            ));
        }
        self.has_spoilt
    }
}
