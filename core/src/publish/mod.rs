//! The way of a message from a publisher to its queues.

mod batch;
mod dead_letter;
mod destinations;
mod directives;
mod footprint;
mod forward;
mod remainder;
mod walk;

pub(crate) use batch::{Batch, Routed, Sender};
pub use destinations::bytes_handed_over;
pub(crate) use directives::{Prepared, prepare};
pub(crate) use footprint::needs_disk;
pub(crate) use forward::{Progress, forward, is_full};
pub(crate) use remainder::Remainder;
pub(crate) use walk::explain;
