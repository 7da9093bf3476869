//! Fetching an artifact over HTTP, and checking it against its checksum.

use std::fs::File;
use std::io::{self, BufRead, BufReader, Seek};
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use bidwell_api::client::outside_client;
use bidwell_api::{Artifact, Checksum};
use bidwell_core::Bytes;
use reqwest::{Client, StatusCode};
use ring::digest::{self, SHA256, SHA512};
use tokio::io::AsyncWriteExt;

const MAX_DOWNLOAD_BYTES: u64 = 8 << 30;
const MAX_REDIRECTS: usize = 10;
const MAX_TRIES: u32 = 3;
const RETRY_DELAY: Duration = Duration::from_millis(500);
const STALL_TIMEOUT: Duration = Duration::from_secs(30);
const DOWNLOAD_TIMEOUT: Duration = Duration::from_secs(3600);

/// Fills `file`, and flushes it.
pub async fn download(artifact: &Artifact, file: &File) -> Result<()> {
    // Made each time, since the system's root certificates take memory.
    let client = outside_client(MAX_REDIRECTS)
        .user_agent(concat!("bidwell/", env!("CARGO_PKG_VERSION")))
        .read_timeout(STALL_TIMEOUT)
        .timeout(DOWNLOAD_TIMEOUT)
        .build()?;
    let mut tries = 1;
    let found = loop {
        match try_once(&client, artifact, file).await {
            Err(error) if tries < MAX_TRIES && may_pass(&error) => {
                tokio::time::sleep(RETRY_DELAY * tries).await;
                tries += 1;
            }
            // The rest of the URL may be a secret.
            found => {
                break found.map_err(explain).with_context(|| {
                    format!("cannot fetch it from {}", artifact.url.origin().ascii_serialization())
                })?;
            }
        }
    };
    let wanted = &artifact.checksum;
    ensure!(
        found == *wanted,
        "wrong checksum: the download has {found}, and the job gives {wanted}"
    );
    Ok(())
}

#[derive(Debug, thiserror::Error)]
#[error("the server answered {0}")]
struct Answered(StatusCode);

async fn try_once(client: &Client, artifact: &Artifact, mut file: &File) -> Result<Checksum> {
    file.set_len(0)?;
    file.rewind()?;
    let limit = Bytes(MAX_DOWNLOAD_BYTES.min(super::room(file)?));
    let too_large = || format!("it is larger than the {limit} that the cell allows");
    let mut response = client.get(artifact.url.clone()).send().await?;
    ensure!(response.status().is_success(), Answered(response.status()));
    ensure!(response.content_length().unwrap_or(0) <= limit.0, too_large());
    let mut file = tokio::fs::File::from_std(file.try_clone()?);
    let (mut hasher, mut bytes) = (Hasher::like(&artifact.checksum), 0);
    let mut receive = async || {
        while let Some(chunk) = response.chunk().await? {
            bytes += chunk.len() as u64;
            ensure!(bytes <= limit.0, too_large());
            hasher.0.update(&chunk);
            file.write_all(&chunk).await?;
        }
        Ok(())
    };
    let received = receive().await;
    // Also after a failure, or a late write would land in the next try.
    file.flush().await?;
    received?;
    file.sync_all().await?;
    Ok(hasher.finish())
}

/// A stall has used up enough time already.
fn may_pass(error: &anyhow::Error) -> bool {
    match (error.downcast_ref::<reqwest::Error>(), error.downcast_ref()) {
        (Some(error), _) => !(error.is_timeout() || error.is_redirect() || error.is_builder()),
        (_, Some(Answered(status))) => {
            status.is_server_error() || *status == StatusCode::TOO_MANY_REQUESTS
        }
        _ => false,
    }
}

/// Only the root cause: the layers above it repeat the URL.
fn explain(error: anyhow::Error) -> anyhow::Error {
    match error.downcast::<reqwest::Error>() {
        Ok(error) if error.is_timeout() => {
            anyhow::anyhow!("the download stalled, or took too long")
        }
        Ok(error) => anyhow::anyhow!("{}", anyhow::Error::new(error.without_url()).root_cause()),
        Err(other) => other,
    }
}

/// Blocks on the disk.
pub fn has_checksum(file: &File, wanted: &Checksum) -> io::Result<bool> {
    let (mut reader, mut hasher) =
        (BufReader::with_capacity(128 << 10, file), Hasher::like(wanted));
    while !reader.fill_buf()?.is_empty() {
        hasher.0.update(reader.buffer());
        reader.consume(reader.buffer().len());
    }
    Ok(hasher.finish() == *wanted)
}

struct Hasher(digest::Context);

impl Hasher {
    fn like(checksum: &Checksum) -> Self {
        Self(digest::Context::new(match checksum {
            Checksum::Sha256(_) => &SHA256,
            Checksum::Sha512(_) => &SHA512,
        }))
    }

    fn finish(self) -> Checksum {
        Checksum::from_digest(self.0.finish().as_ref()).expect("it is one of the two algorithms")
    }
}
