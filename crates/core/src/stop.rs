//! The stop auction, which leaves one copy of an index that has several.

use crate::bid::classic_load;
use crate::{Bid, Cell, JobName};

/// What a cell that holds copies of one index answers.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct StopBid {
    pub bid: Bid,
    pub copies: u32,
}

/// The cell's load, plus its instances of the job over all indexes.
pub fn stop_bid(cell: &Cell, job: &JobName) -> Bid {
    Bid(classic_load(cell, None) + f64::from(cell.ledger.instances_of(job)))
}

/// The position of the cell that keeps one copy: the one that would bid least with no other.
pub fn keeper(bids: impl IntoIterator<Item = StopBid>) -> Option<usize> {
    let holders = bids.into_iter().enumerate().filter(|(_, bid)| bid.copies > 0);
    let alone = |StopBid { bid, copies }: StopBid| Bid(bid.0 - f64::from(copies) + 1.0);
    holders.min_by_key(|&(_, bid)| alone(bid)).map(|(position, _)| position)
}
