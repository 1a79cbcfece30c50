//! The figures under `$SYS/broker`, with Mosquitto's names. Nothing is published: each subscriber reads them for
//! itself, so they cost only their counters while nobody subscribes.

mod counters;
mod feed;
mod figures;

pub use counters::Traffic;
pub use feed::{Feed, Report};
pub use figures::Statistics;
