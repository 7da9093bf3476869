//! A rep.
