//! Whether an artifact is an archive, and of which kind.

use std::fs::File;
use std::io::{Read, Seek};

use anyhow::{Result, bail};
use bidwell_api::Artifact;
use flate2::read::MultiGzDecoder;

const ARCHIVE_ENDINGS: [&str; 9] =
    [".tar", ".tar.gz", ".tgz", ".zip", ".tar.xz", ".txz", ".tar.bz2", ".tbz2", ".tar.zst"];
const TAR_BLOCK_BYTES: u64 = 512;

pub enum Format {
    Plain,
    Tar,
    TarGz,
    Zip,
}

impl Format {
    /// A name's ending comes first, since a `.jar` or a `.whl` is a zip that is wanted whole. The
    /// content decides for a name such as `download` or `v1.2`.
    pub fn of(artifact: &Artifact, download: &mut File) -> Result<Self> {
        let name = artifact.file_name().to_ascii_lowercase();
        let is_named_so = ARCHIVE_ENDINGS.iter().any(|ending| name.ends_with(ending));
        let must_unpack = artifact.unpack.unwrap_or(is_named_so || artifact.strip > 0);
        let has_ending = name.rsplit_once('.').is_some_and(|(_, ending)| {
            ending.starts_with(char::is_alphabetic) && ending.chars().all(char::is_alphanumeric)
        });
        if !must_unpack && (has_ending || artifact.unpack.is_some()) {
            return Ok(Self::Plain);
        }
        let start = first_block(&*download);
        download.rewind()?;
        let inflated = first_block(MultiGzDecoder::new(&*download));
        download.rewind()?;
        Ok(match start.as_slice() {
            start if is_tar(start) => Self::Tar,
            _ if is_tar(&inflated) => Self::TarGz,
            [b'P', b'K', 3, 4, ..] => Self::Zip,
            _ if must_unpack => {
                bail!("it is not a tar, tar.gz or zip archive; `unpack = false` keeps it as it is")
            }
            _ => Self::Plain,
        })
    }
}

/// Short if it cannot be read, and then no archive.
fn first_block(source: impl Read) -> Vec<u8> {
    let mut block = Vec::new();
    let _ = source.take(TAR_BLOCK_BYTES).read_to_end(&mut block);
    block
}

/// The library checks the header's checksum, which even the oldest format has.
fn is_tar(block: &[u8]) -> bool {
    let mut archive = tar::Archive::new(block);
    archive.entries().is_ok_and(|entries| entries.raw(true).next().is_some_and(|it| it.is_ok()))
}
