//! What the broker has to say about a message, kept beside the publisher's own properties.

use super::{Properties, Table};
use serde::{Deserialize, Serialize};

#[derive(Debug, Default, Serialize, Deserialize)]
pub(crate) struct Annotations {
    /// Further keys that the message is routed by: its CC, then its BCC. They come first, to be read alone.
    pub copies: Vec<Vec<u8>>,

    /// A dead letter loses its expiration, or it would expire again in the next queue.
    pub hides_expiration: bool,

    /// Set when the message was given a new key, so that its CC no longer applies.
    pub hides_copies: bool,
    /// The queues that it has died in since a client last handled it. Coming back to one would be an endless loop.
    pub trail: Vec<String>,
    /// The delaying exchange that holds it back, if that is not the one that it was published to.
    pub resumes_at: Option<String>,
    /// Its publisher asks for replies at a place that it may not read.
    pub bars_reply: bool,
    /// These replace the publisher's headers of the same names.
    pub headers: Table<'static>,
}

impl Annotations {
    /// For a message that an operator sends somewhere else.
    pub fn for_new_route(self) -> Annotations {
        Annotations { copies: Vec::new(), trail: Vec::new(), resumes_at: None, ..self }
    }

    pub fn apply(self, properties: &mut Properties<'_>) {
        properties.reply_is_barred = self.bars_reply;
        if self.hides_expiration {
            properties.expiration = None;
        }
        if self.hides_copies {
            properties.headers.remove("CC");
        }
        properties.headers.remove("BCC");
        properties.headers.0.retain(|(name, _)| self.headers.get(name).is_none());
        properties.headers.0.extend(self.headers.0);
    }
}
