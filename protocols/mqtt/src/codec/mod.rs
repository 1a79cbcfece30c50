//! Bytes to packets and back, for all three versions. Packets borrow from the input.

pub mod client;
mod connect;
mod decode;
mod encode;
mod primitives;
pub mod properties;
mod reason;
#[cfg(test)]
mod tests;
pub mod topic;

pub use connect::{Connect, Will, decode_connect};
pub use decode::{Ack, AckKind, Packet, Publish, Request, RetainHandling, Subscribe, Unsubscribe, decode, split_frame};
pub use encode::{Encoder, ProblemInformation, PublishHead, Unsendable, Welcome};
pub use properties::Properties;
pub use reason::{Fault, Reason};

/// The largest number that a variable byte integer holds, and so the longest packet body.
pub const MAX_LENGTH: usize = 268_435_455;

/// The most bytes in a string or in binary data.
pub const MAX_FIELD: usize = u16::MAX as usize;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Version {
    V31,
    V311,
    V5,
}
