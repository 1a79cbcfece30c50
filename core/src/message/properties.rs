//! The neutral form through which properties pass from one protocol to another.

use super::{Table, Text};
use serde::{Deserialize, Serialize};

/// Names the protocol whose encoding a message's properties are in. The numbers are stored on disk.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct FormatId(pub u8);

impl FormatId {
    /// For a message that has no properties.
    pub const NONE: FormatId = FormatId(0);
}

/// An adapter's way to read the properties that it published. It checked them then, so reading can't fail.
#[derive(Clone, Copy, Debug)]
pub struct Format {
    pub id: FormatId,
    pub read: for<'a> fn(&'a [u8]) -> Properties<'a>,
}

impl Format {
    /// The neutral form itself, for publishers that have no encoding of their own.
    pub const NEUTRAL: Format =
        Format { id: FormatId(4), read: |bytes| postcard::from_bytes(bytes).unwrap_or_default() };
}

/// Everything that any protocol can say about a message. No length or encoding is promised: each adapter makes
/// what it writes legal for its own clients. The order of the fields is part of the storage format.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Properties<'a> {
    pub content_type: Option<Text<'a>>,
    pub content_encoding: Option<Text<'a>>,
    /// Whether the publisher said that the body is UTF-8.
    pub body_is_text: Option<bool>,
    /// When the properties are silent, the broker fills this in from the label of a persistent message.
    pub persistent: Option<bool>,
    pub priority: Option<u8>,
    pub correlation_id: Option<Text<'a>>,
    /// Where replies go, as a key on the default exchange.
    pub reply_to: Option<Text<'a>>,
    /// Where replies go, as a key on the topic exchange.
    pub reply_topic: Option<Text<'a>>,
    /// The publisher may not read `reply_to` or `reply_topic`, so no address may be generated for them.
    pub reply_is_barred: bool,
    /// Milliseconds.
    pub expiration: Option<u64>,
    pub message_id: Option<Text<'a>>,
    /// Seconds since 1970.
    pub timestamp: Option<u64>,
    /// The application's name for this type of message.
    pub kind: Option<Text<'a>>,
    /// The publisher's user name, checked by the adapter that took it.
    pub user_id: Option<Text<'a>>,
    pub app_id: Option<Text<'a>>,
    pub cluster_id: Option<Text<'a>>,
    pub headers: Table<'a>,
}

impl Properties<'_> {
    /// In [`Format::NEUTRAL`].
    pub fn encode(&self) -> Vec<u8> {
        crate::encoding::to_bytes(self)
    }
}
