//! Bytes to frames and back.

pub mod client;
pub mod destination;
pub mod escape;
mod frame;
mod framer;
mod parse;
mod scan;
#[cfg(test)]
mod tests;
mod write;

pub use destination::{BadDestination, Destination};
pub use frame::{Command, Frame, Header, Version, Vocabulary};
pub use framer::{Framer, line_ends};
pub use parse::{Malformed, Rules, excerpt, number};
pub use write::{HeaderWriter, end_frame};
