//! Reading a secret's value from its user.

use std::fs::File;
use std::io::{self, IsTerminal, Read};
use std::path::Path;

use anyhow::{Context, Result, bail, ensure};
use bidwell_api::Secret;
use bidwell_api::limits::MAX_SECRET_BYTES;
use bidwell_core::Key;
use rustix::event::{PollFd, PollFlags, Timespec, poll};
use rustix::termios::{LocalModes, OptionalActions, tcgetattr, tcsetattr};

/// Linux drops the rest of a line that is typed at a terminal.
const TERMINAL_LINE_BYTES: usize = 4095;
/// Input that follows a line this soon was pasted with it.
const PASTE_PAUSE: Timespec = Timespec { tv_sec: 0, tv_nsec: 100_000_000 };

pub async fn read(name: &Key, file: Option<&Path>, exact: bool) -> Result<Secret> {
    let bytes = match file {
        Some(path) => (File::open(path).and_then(read_bounded))
            .with_context(|| format!("cannot read {}", path.display()))?,
        None if io::stdin().is_terminal() => prompt(name).await?,
        None => read_bounded(io::stdin()).context("cannot read standard input")?,
    };
    let value = Secret::new(single_line(&bytes).filter(|_| !exact).unwrap_or(bytes));
    value.validate()?;
    Ok(value)
}

/// Reads enough to tell that a value is too large, in any encoding.
fn read_bounded(from: impl Read) -> io::Result<Vec<u8>> {
    let mut bytes = Vec::new();
    from.take(4 * MAX_SECRET_BYTES as u64).read_to_end(&mut bytes)?;
    Ok(bytes)
}

/// One line of text, without what `echo`, editors and PowerShell put around it. A random key of
/// raw bytes is all but never such a line, so it keeps a last byte that looks like a line's end.
fn single_line(bytes: &[u8]) -> Option<Vec<u8>> {
    let text = match bytes.strip_prefix(b"\xff\xfe").map(<[u8]>::as_chunks) {
        // Most pairs of bytes are some character in UTF-16, so only ASCII is believed.
        Some((units, [])) => {
            let units: Vec<_> = units.iter().copied().map(u16::from_le_bytes).collect();
            String::from_utf16(&units).ok().filter(|text| text.is_ascii())?
        }
        _ => str::from_utf8(bytes).ok()?.into(),
    };
    let line = text.trim_start_matches('\u{feff}').trim_end_matches(['\r', '\n']);
    (!line.contains(|c: char| c.is_control() && c != '\t')).then(|| line.into())
}

async fn prompt(name: &Key) -> Result<Vec<u8>> {
    let shown = tcgetattr(io::stdin())?;
    let mut hidden = shown.clone();
    hidden.local_modes.remove(LocalModes::ECHO);
    // Ctrl-C must not leave the terminal without its echo.
    let interrupted = bidwell_daemon::shutdown_signal();
    tcsetattr(io::stdin(), OptionalActions::Now, &hidden)?;
    eprint!("Value of {name} (not shown): ");
    let (sender, typed) = tokio::sync::oneshot::channel();
    std::thread::spawn(|| sender.send(read_typed()));
    let typed = tokio::select! {
        typed = typed => typed.ok(),
        () = interrupted => None,
    };
    // This also drops unread input, which the shell would otherwise run.
    tcsetattr(io::stdin(), OptionalActions::Flush, &shown)?;
    eprintln!();
    let Some(typed) = typed else { bail!("interrupted; nothing was stored") };
    typed
}

/// Refuses several pasted lines, so that the first is not taken for the whole.
fn read_typed() -> Result<Vec<u8>> {
    let (terminal, mut line) = (io::stdin(), [0; TERMINAL_LINE_BYTES + 1]);
    let length = rustix::io::read(&terminal, &mut line)?;
    ensure!(length < TERMINAL_LINE_BYTES, "the value is too long for a prompt; use --from-file");
    // Out of line mode, a last line without an ending counts as input too.
    let mut bytewise = tcgetattr(&terminal)?;
    bytewise.local_modes.remove(LocalModes::ICANON);
    tcsetattr(&terminal, OptionalActions::Now, &bytewise)?;
    let (mut rest, mut has_more) = ([0; TERMINAL_LINE_BYTES], false);
    while poll(&mut [PollFd::new(&terminal, PollFlags::IN)], Some(&PASTE_PAUSE))? > 0
        && let more @ 1.. = rustix::io::read(&terminal, &mut rest)?
    {
        has_more |= !rest[..more].trim_ascii().is_empty();
    }
    ensure!(!has_more, "the prompt takes one line; for more, use --from-file or a pipe");
    Ok(line[..length].to_vec())
}
