//! Messages that cross from one protocol to another.

mod any_message;
mod devices;
mod directions;
mod documented;
mod party;
mod replies;
mod shared_features;
mod topics;
