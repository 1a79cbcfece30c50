//! A connection between two nodes: who may open one, and the frames on it.

mod frames;
mod handshake;
mod tls;

pub use frames::{Kind, Outbox, carry};
pub use handshake::{Endpoint, Hello, Refusal, Stream};
