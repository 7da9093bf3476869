//! Aligned columns.

use std::fmt;
use std::io::Write;

use console::style;
use tabwriter::TabWriter;

/// Cells may be coloured. Others' text must pass through [`one_line`](super::text::one_line) first.
#[derive(Default)]
pub struct Table(Vec<String>);

impl Table {
    pub fn new<'a>(headings: impl IntoIterator<Item = &'a str>) -> Self {
        let mut table = Self::default();
        table.row(headings.into_iter().map(|heading| style(heading).bold().to_string()));
        table
    }

    pub fn row(&mut self, cells: impl IntoIterator<Item = String>) {
        self.0.push(cells.into_iter().collect::<Vec<_>>().join("\t"));
    }
}

impl fmt::Display for Table {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        let mut writer = TabWriter::new(Vec::new()).ansi(true);
        writer.write_all(self.0.join("\n").as_bytes()).map_err(|_| fmt::Error)?;
        let aligned = writer.into_inner().map_err(|_| fmt::Error)?;
        String::from_utf8_lossy(&aligned).lines().try_for_each(|l| writeln!(f, "{}", l.trim_end()))
    }
}
