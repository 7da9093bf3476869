//! Reads the local files that a job sends. No daemon ever reads a path that a job names.

use std::fs;
use std::io::Read;
use std::os::unix::fs::PermissionsExt;
use std::path::Path;

use anyhow::{Context, Result, ensure};
use bidwell_api::limits::{MAX_FILE_BYTES, MAX_FILES};
use bidwell_api::{Content, File, FileMode, JobSpec, Launch, Problem};

/// A flag's path starts at the current folder, wherever the job file is.
pub fn parse_flag(text: &str) -> Result<(String, File)> {
    let (path, local) = text.split_once('=').map_or((None, text), |(path, to)| (Some(path), to));
    let local = std::path::absolute(local)?;
    let name = local.file_name().and_then(|name| name.to_str());
    let path = path.or(name).context("write PATH=LOCAL")?.to_owned();
    let source = local.to_str().context("the current folder's path is not UTF-8")?;
    Ok((path, File { content: Content::Source(source.into()), mode: None }))
}

/// Replaces each `source` with what it names. Relative ones start at `base`.
pub fn read_sources(spec: &mut JobSpec, base: &Path) -> Result<(), Problem> {
    let is_local = |(_, file): &(String, File)| matches!(file.content, Content::Source(_));
    let (sources, given) = std::mem::take(&mut spec.files).into_iter().partition(is_local);
    spec.files = given;
    let mut bytes = 0;
    for (path, File { content, mode }) in sources {
        let Content::Source(source) = content else { continue };
        let field = format!("files.{}", path.escape_debug());
        let mut waiting = vec![(path, base.join(source))];
        while let Some((path, local)) = waiting.pop() {
            let read = if local.is_dir() {
                list(&local).map(|names| {
                    let inside = |name| (format!("{path}/{name}"), local.join(&name));
                    waiting.extend(names.into_iter().map(inside));
                })
            } else {
                read(&local, mode).and_then(|file| {
                    bytes += file.bytes().len();
                    let earlier = spec.files.insert(path, file);
                    ensure!(earlier.is_none(), "another entry has the same path");
                    Ok(())
                })
            };
            read.map_err(|error| {
                Problem::invalid(&field, format!("cannot send {local:?}: {error}"))
            })?;
            Launch::allow_file_bytes(bytes)?;
            if spec.files.len() + waiting.len() > MAX_FILES {
                let cause =
                    format!("a job sends at most {MAX_FILES} files; use `artifacts` for more");
                return Err(Problem::invalid(field, cause));
            }
        }
    }
    Ok(())
}

fn list(folder: &Path) -> Result<Vec<String>> {
    let entries = fs::read_dir(folder)?.take(MAX_FILES + 1);
    entries
        .map(|entry| entry?.file_name().into_string().ok().context("a name in it is not UTF-8"))
        .collect()
}

/// A file that can be executed here can be on the cell.
fn read(local: &Path, mode: Option<FileMode>) -> Result<File> {
    let found = local.metadata()?;
    ensure!(found.is_file(), "it is not a regular file");
    let mut bytes = Vec::new();
    fs::File::open(local)?.take(MAX_FILE_BYTES as u64 + 1).read_to_end(&mut bytes)?;
    let file = File::new(bytes);
    let needs_mode =
        found.permissions().mode() & 0o100 != 0 && file.permissions() == FileMode::DATA;
    Ok(File { mode: mode.or(needs_mode.then_some(FileMode::PROGRAM)), ..file })
}
