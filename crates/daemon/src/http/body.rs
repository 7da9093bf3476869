//! Reading a request's body, within limits on its size, its time, and the memory of all bodies.

use std::time::Duration;

use axum::body::Body;
use bidwell_api::Problem;
use bidwell_api::limits::{MAX_BATCH_BYTES, MAX_BODY_BYTES};
use http_body_util::BodyExt;
use tokio::sync::Semaphore;

/// A sender that stalls must not hold its buffer for ever.
const BODY_TIMEOUT: Duration = Duration::from_secs(30);
const MAX_ARRIVING_BODY_BYTES: usize = 64 << 20;
const MAX_ARRIVING_BATCH_BYTES: usize = 128 << 20;
/// This much of each body is always taken, so that no overload refuses a heartbeat or a usual job.
const SMALL_BODY_BYTES: usize = 16 << 10;

/// Users and daemons draw on separate allowances, so that users cannot starve cells' reports.
pub static FROM_USERS: Allowance = Allowance::new(MAX_BODY_BYTES, MAX_ARRIVING_BODY_BYTES);
pub static FROM_DAEMONS: Allowance = Allowance::new(MAX_BATCH_BYTES, MAX_ARRIVING_BATCH_BYTES);

pub fn too_large(limit: usize) -> Problem {
    let detail = format!("the body is larger than the limit of {limit} bytes");
    Problem::new(413, "Content Too Large", detail)
}

pub struct Allowance {
    each: usize,
    /// A permit for each byte.
    together: Semaphore,
}

impl Allowance {
    const fn new(each: usize, together: usize) -> Self {
        Self { each, together: Semaphore::const_new(together) }
    }

    pub async fn read(&self, body: Body) -> Result<Vec<u8>, Problem> {
        self.read_up_to(self.each, body).await
    }

    pub async fn read_up_to(&self, limit: usize, body: Body) -> Result<Vec<u8>, Problem> {
        tokio::time::timeout(BODY_TIMEOUT, self.collect(limit, body)).await.unwrap_or_else(|_| {
            let detail = format!("the body did not arrive within {BODY_TIMEOUT:?}");
            Err(Problem::new(408, "Request Timeout", detail))
        })
    }

    /// Counts bytes as they arrive, so that a length which is only announced reserves nothing.
    async fn collect(&self, limit: usize, mut body: Body) -> Result<Vec<u8>, Problem> {
        let take = |bytes: usize| {
            self.together.try_acquire_many(bytes as u32).map_err(|_| {
                Problem::unavailable("too many large bodies are arriving at once; try again")
            })
        };
        let (mut bytes, mut taken) = (Vec::new(), take(0)?);
        while let Some(frame) = body.frame().await {
            let frame = frame
                .map_err(|error| Problem::bad_request(format!("cannot read the body: {error}")))?;
            let Some(data) = frame.data_ref() else { continue };
            let length = bytes.len() + data.len();
            if length > limit {
                return Err(too_large(limit));
            }
            taken.merge(take(length.saturating_sub(SMALL_BODY_BYTES) - taken.num_permits())?);
            // Copied, since a chunk of one byte would otherwise keep a whole read buffer alive.
            bytes.extend_from_slice(data);
        }
        Ok(bytes)
    }
}
