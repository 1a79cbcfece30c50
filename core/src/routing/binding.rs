//! What a binding says.

use crate::{Qos, Table};
use serde::{Deserialize, Serialize};

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Binding {
    /// The exchange that messages come from.
    pub source: String,
    pub destination: Destination,
    /// On a topic exchange, a pattern of levels split at `.`, where `*` is one level and `#` is any number.
    pub key: Vec<u8>,
    /// With `x-retained` set to true, a new binding starts with the retained messages that it matches.
    pub arguments: Table<'static>,
    pub filter: Option<Filter>,
}

#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub enum Destination {
    Queue(String),
    Exchange(String),
}

/// The options of a subscriber's topic filter. In a binding that has them `+` stands for one level, `*` is plain
/// text, and a leading wildcard skips keys that start with `$`. Binding again replaces the options.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Filter {
    /// The most that a delivery gets. Of several filters that match, the highest counts.
    pub qos: Qos,
    /// Skips what is published on a channel that consumes from the queue.
    pub no_local: bool,
    /// Marks a delivery as retained if it was published so.
    pub retain_as_published: bool,
    /// The subscriber's own number for this filter, or zero. The core only keeps it.
    pub id: u32,
}
