//! Writing an archive from a cell, which is not trusted, below one folder.

use std::fs::{self, Permissions};
use std::io::{self, Cursor, Read};
use std::os::unix::fs::PermissionsExt;
use std::path::{Component, Path, PathBuf};

use anyhow::{Context, Result, ensure};
use bidwell_api::client::Archive;
use tokio::sync::mpsc::{Receiver, channel};

#[derive(Debug, Default)]
pub struct Written {
    pub files: u64,
    pub bytes: u64,
}

struct Chunks {
    present: Cursor<Vec<u8>>,
    next: Receiver<Vec<u8>>,
}

impl Read for Chunks {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        while self.present.position() == self.present.get_ref().len() as u64
            && let Some(chunk) = self.next.blocking_recv()
        {
            self.present = Cursor::new(chunk);
        }
        self.present.read(buffer)
    }
}

pub async fn unpack(mut archive: Archive, folder: &Path, index: u32) -> Result<Written> {
    let (sender, next) = channel(4);
    let (folder, chunks) = (folder.to_owned(), Chunks { present: Cursor::default(), next });
    let writer = tokio::task::spawn_blocking(move || write_all(chunks, &folder, index));
    let received = async move {
        while let Some(chunk) = archive.chunk().await?
            && sender.send(chunk.into()).await.is_ok()
        {}
        anyhow::Ok(())
    };
    received.await.and(writer.await?)
}

fn write_all(source: impl Read, folder: &Path, index: u32) -> Result<Written> {
    let mut written = Written::default();
    for entry in tar::Archive::new(source).entries()? {
        let mut entry = entry?;
        let path = Path::new(&index.to_string()).join(entry.path()?);
        let is_plain = path.components().all(|part| matches!(part, Component::Normal(_)));
        let is_file = entry.header().entry_type().is_file() && path.iter().count() > 1;
        ensure!(is_plain && is_file, "its cell sent {path:?}, which is no file inside the folder");
        let (size, mode) = (entry.size(), 0o666 | (entry.header().mode()? & 0o111));
        write(&mut entry, (size, mode), folder, &path)
            .with_context(|| format!("cannot write {}", folder.join(&path).display()))?;
        (written.files, written.bytes) = (written.files + 1, written.bytes + size);
    }
    Ok(written)
}

/// A file appears whole or not at all, and replaces a link of its name instead of following it.
fn write(source: &mut impl Read, (size, mode): (u64, u32), top: &Path, path: &Path) -> Result<()> {
    let mut folder = PathBuf::from(top);
    for name in path.parent().into_iter().flatten() {
        folder.push(name);
        match folder.symlink_metadata() {
            Ok(found) => ensure!(found.is_dir(), "{} is a file or link", folder.display()),
            Err(_) => fs::create_dir(&folder)?,
        }
    }
    let permissions = Permissions::from_mode(mode);
    let mut file = tempfile::Builder::new().permissions(permissions).tempfile_in(&folder)?;
    ensure!(io::copy(source, &mut file)? == size, "the download was cut short");
    file.persist(top.join(path))?;
    Ok(())
}

#[cfg(test)]
mod tests {
    use super::*;

    fn archive(name: &str, kind: tar::EntryType) -> Vec<u8> {
        let mut header = tar::Header::new_old();
        header.as_old_mut().name[..name.len()].copy_from_slice(name.as_bytes());
        header.set_entry_type(kind);
        header.set_mode(0o644);
        header.set_size(2);
        header.set_cksum();
        let mut builder = tar::Builder::new(Vec::new());
        builder.append(&header, &b"hi"[..]).unwrap();
        builder.into_inner().unwrap()
    }

    #[test]
    fn nothing_is_written_outside_the_folder_or_in_part() {
        let root = tempfile::tempdir().unwrap();
        let (target, outside) = (root.path().join("target"), root.path().join("outside"));
        fs::create_dir_all(target.join("0")).unwrap();
        fs::create_dir(&outside).unwrap();
        std::os::unix::fs::symlink(&outside, target.join("0/link")).unwrap();
        let file = |name: &str| archive(name, tar::EntryType::Regular);
        for bad in [
            file("../../outside/a"),
            file(outside.join("a").to_str().unwrap()),
            file("link/a"),
            archive("a", tar::EntryType::Symlink),
            file("a")[..513].to_vec(),
        ] {
            write_all(&bad[..], &target, 0).unwrap_err();
        }
        assert_eq!(fs::read_dir(&outside).unwrap().count(), 0);
        assert_eq!(fs::read_dir(target.join("0")).unwrap().count(), 1);
        write_all(&file("b/c")[..], &target, 0).unwrap();
        assert_eq!(fs::read(target.join("0/b/c")).unwrap(), b"hi");
    }
}
