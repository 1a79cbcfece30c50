//! Messages that cross from one protocol to another.

mod any_message;
mod devices;
mod directions;
mod documented;
pub mod party;
pub mod replies;
mod shared_features;
mod topics;
