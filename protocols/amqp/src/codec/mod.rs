//! Bytes to frames and back. Parsing borrows from the input, and encoding appends to the output.

pub mod client;
mod content;
mod frame;
mod method;
mod primitives;
mod reply;
mod request;
pub mod table;
#[cfg(test)]
mod tests;

pub use content::{BasicProperties, ContentHeader, Headers, write_body};
pub use frame::{Frame, FrameKind, HEARTBEAT, PROTOCOL_HEADER};
pub use method::{MethodId, Publish, Settle};
pub use primitives::MAX_SHORT_STRING;
pub use reply::{Envelope, Reply};
pub use request::{Bind, ChannelRequest, ConnectionRequest, Consume, DeclareExchange, DeclareQueue, Tuning};

use trivium_core::MAX_NESTING;

/// Why bytes are not AMQP.
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
pub enum Malformed {
    #[error("unknown frame type {0}")]
    FrameType(u8),
    #[error("frame of {size} bytes is larger than the frame_max of {limit}")]
    FrameTooLarge { size: u32, limit: u32 },
    #[error("frame ends with {0:#04x} instead of 0xce")]
    FrameEnd(u8),
    #[error("frame ends in the middle of a field")]
    Truncated,
    #[error("frame has bytes after its last field")]
    Trailing,
    #[error("unexpected method {0}")]
    Method(MethodId),
    #[error("content header is of class {0} instead of 60")]
    ContentClass(u16),
    #[error("content header flags a property that does not exist")]
    PropertyFlags,
    #[error("unknown field type {0:#04x}")]
    FieldType(u8),
    #[error("tables and arrays may nest {MAX_NESTING} deep")]
    TooDeep,
    #[error("queue and exchange names must be UTF-8")]
    Name,
}
