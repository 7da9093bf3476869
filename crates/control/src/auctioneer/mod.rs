//! The auctioneer.
