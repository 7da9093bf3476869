//! The user's terminal, while a command on a cell has it.

use std::io::{self, stdin, stdout};

use bidwell_api::exec::{Terminal, Window};
use rustix::termios::{OptionalActions, Termios, tcgetattr, tcgetwinsize, tcsetattr};

/// Passes every key on as it is, Ctrl-C included, until it is dropped.
pub struct RawMode(Termios);

impl RawMode {
    pub fn enter() -> io::Result<Self> {
        let usual = tcgetattr(stdin())?;
        let mut raw = usual.clone();
        raw.make_raw();
        tcsetattr(stdin(), OptionalActions::Now, &raw)?;
        Ok(Self(usual))
    }
}

impl Drop for RawMode {
    fn drop(&mut self) {
        let _ = tcsetattr(stdin(), OptionalActions::Now, &self.0);
    }
}

pub fn describe() -> io::Result<Terminal> {
    let kind = std::env::var("TERM").unwrap_or_else(|_| "xterm".into());
    Ok(Terminal { kind, window: window()? })
}

pub fn window() -> io::Result<Window> {
    let size = tcgetwinsize(stdout())?;
    Ok(Window { rows: size.ws_row, columns: size.ws_col })
}
