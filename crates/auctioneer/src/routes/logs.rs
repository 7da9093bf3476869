//! Reading many instances' output in one call, with one call to each of their cells.

use std::collections::BTreeMap;

use bidwell_api::{LogRead, LogReads, LogReplies, LogReply};
use bidwell_control::auctioneer::Address;
use bidwell_daemon::http::{Failure, Json, Query};
use futures::StreamExt;

use super::{NoQuery, User};

const MAX_CELLS_AT_ONCE: usize = 256;

/// A stream that cannot be read is refused by itself, so one bad cell spoils nothing else.
pub async fn read(
    user: User,
    _: Query<NoQuery>,
    Json(reads): Json<LogReads>,
) -> Result<Json<LogReplies>, Failure> {
    let limit = Some(reads.share()?);
    let mut replies: BTreeMap<usize, LogReply> = BTreeMap::new();
    let mut by_cell: BTreeMap<_, (Address, Vec<(usize, LogRead)>)> = BTreeMap::new();
    user.read(|auctioneer| {
        for (place, read) in reads.items.into_iter().enumerate() {
            let located = auctioneer.locate_for(user.rights(), read.id);
            match located.and_then(|at| auctioneer.check_heard(&at.cell).map(|()| at)) {
                Ok(at) => {
                    let asked = by_cell.entry(at.cell.clone());
                    asked.or_insert_with(|| (at.clone(), Vec::new())).1.push((place, read));
                }
                Err(problem) => drop(replies.insert(place, LogReply::Refused(problem))),
            }
        }
    });
    let reps = &user.app.engine.reps;
    let calls = futures::stream::iter(by_cell.into_values()).map(|(at, asked)| async move {
        let (places, items): (Vec<_>, _) = asked.into_iter().unzip();
        places.into_iter().zip(reps.read_logs(&at, LogReads { items, limit }).await)
    });
    let answers: Vec<_> = calls.buffer_unordered(MAX_CELLS_AT_ONCE).collect().await;
    replies.extend(answers.into_iter().flatten());
    Ok(Json(LogReplies { items: replies.into_values().collect() }))
}
