//! A message: a label, properties in the encoding in which they arrived, and a body.

mod annotations;
mod properties;
mod stored;
mod text;
mod value;

pub(crate) use annotations::Annotations;
pub use properties::{Format, FormatId, Properties};
pub use value::{MAX_NESTING, Table, Text, Value};

use crate::clock::Millis;
use serde::{Deserialize, Serialize};
use std::sync::atomic::AtomicU64;
use std::{fmt, iter};
use triomphe::{Arc, HeaderWithLength, ThinArc};

/// How hard the broker tries to hand a message over.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub enum Qos {
    /// May be shed for a subscriber that is far behind.
    AtMostOnce = 0,
    #[default]
    AtLeastOnce = 1,
    ExactlyOnce = 2,
}

impl Qos {
    pub fn from_number(number: u8) -> Option<Qos> {
        [Qos::AtMostOnce, Qos::AtLeastOnce, Qos::ExactlyOnce].get(usize::from(number)).copied()
    }
}

/// What the core needs to know to route and queue a message.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Label<'a> {
    pub exchange: &'a [u8],
    pub key: &'a [u8],
    pub persistent: bool,
    pub qos: Qos,
    /// Keep it as the last value of its topic; with an empty body, forget that value. For the topic exchange only.
    pub retain: bool,
    pub priority: u8,
    /// Milliseconds that it may wait in a queue.
    pub ttl: Option<u64>,
}

/// A message that still borrows from the frame that carried it.
#[derive(Clone, Copy, Debug, Default)]
pub struct Draft<'a> {
    pub label: Label<'a>,
    pub format: FormatId,
    pub properties: &'a [u8],
    pub body: &'a [u8],
    /// The allocation that `body` fills, if it has one to itself. The message then shares it.
    pub own_body: Option<&'a OwnBody>,
    /// Whether [`is_directive`] holds for one of its headers. Only then does the core read them.
    pub has_directives: bool,
    /// Whether the protocol's own field for a reply address is known to be absent, which spares a permission check.
    pub lacks_reply_field: bool,
    /// Milliseconds to hold it back, for protocols that can ask for that outside the headers.
    pub delay: Option<u64>,
}

pub type OwnBody = std::sync::Arc<Vec<u8>>;

/// The shared allocation is cleared before it is filled, which for a body this large costs more than a second one.
const KEPT_APART_FROM: usize = 32 * 1024;

/// RabbitMQ's header for a reply address on the topic exchange.
pub const REPLY_TOPIC_HEADER: &str = "x-reply-to-topic";

/// Whether a header of this name tells the broker what to do with a message.
#[inline]
pub fn is_directive(name: &[u8]) -> bool {
    matches!(name, b"CC" | b"BCC" | b"x-retain" | b"x-opt-delivery-delay" | b"x-opt-delivery-time")
        || name == REPLY_TOPIC_HEADER.as_bytes()
}

/// One immutable allocation, shared by every queue that holds it. A large body lies apart, as does one that was joined.
#[derive(Clone)]
pub struct Message(ThinArc<Head, u8>);

/// The bytes after the head are the exchange, the key, the annotations, the properties and the body.
struct Head {
    own_body: Option<OwnBody>,
    /// Where the log last took a copy, so that many queues share one. Zero before that.
    stored_at: AtomicU64,
    published_at: Millis,
    /// `u64::MAX` for none.
    ttl: u64,
    /// Where each part but the body ends.
    ends: [u32; 4],
    format: FormatId,
    persistent: bool,
    qos: Qos,
    retain: bool,
    priority: u8,
}

impl Message {
    pub fn new(draft: &Draft<'_>, published_at: Millis) -> Message {
        Message::assemble(draft, &[], published_at)
    }

    pub(crate) fn annotated(draft: &Draft<'_>, annotations: &Annotations, published_at: Millis) -> Message {
        Message::assemble(draft, &crate::encoding::to_bytes(annotations), published_at)
    }

    #[inline(always)]
    fn assemble(draft: &Draft<'_>, annotations: &[u8], published_at: Millis) -> Message {
        let Label { exchange, key, persistent, qos, retain, priority, ttl } = draft.label;
        let key_end = exchange.len() + key.len();
        let properties_end = key_end + annotations.len() + draft.properties.len();
        let ends = [exchange.len() as u32, key_end as u32, (key_end + annotations.len()) as u32, properties_end as u32];
        let own_body = draft.own_body.filter(|own| std::ptr::eq(own.as_slice(), draft.body)).cloned();
        let own_body = own_body.or_else(|| (draft.body.len() >= KEPT_APART_FROM).then(|| draft.body.to_vec().into()));
        let body = if own_body.is_some() { &[] } else { draft.body };
        let length = properties_end + body.len();
        let (stored_at, ttl, format) = (AtomicU64::new(0), ttl.unwrap_or(u64::MAX), draft.format);
        let head = Head { own_body, stored_at, published_at, ttl, ends, format, persistent, qos, retain, priority };
        let mut shared = Arc::from_header_and_iter(HeaderWithLength::new(head, length), iter::repeat_n(0, length));
        let mut rest = &mut Arc::get_mut(&mut shared).expect("a new allocation has one owner").slice;
        let mut append = |part: &[u8]| {
            if !part.is_empty() {
                rest.split_off_mut(..part.len()).expect("the parts were measured").copy_from_slice(part);
            }
        };
        append(exchange);
        append(key);
        append(annotations);
        append(draft.properties);
        append(body);
        Message(Arc::into_thin(shared))
    }

    #[inline]
    fn head(&self) -> &Head {
        &self.0.header.header
    }

    #[inline]
    fn part(&self, index: usize) -> &[u8] {
        let ends = &self.head().ends;
        let start = if index == 0 { 0 } else { ends[index - 1] };
        &self.0.slice[start as usize..ends[index] as usize]
    }

    #[inline]
    pub fn label(&self) -> Label<'_> {
        let Head { persistent, qos, retain, priority, .. } = *self.head();
        Label { exchange: self.exchange(), key: self.key(), persistent, qos, retain, priority, ttl: self.ttl() }
    }

    #[inline]
    pub fn exchange(&self) -> &[u8] {
        self.part(0)
    }

    #[inline]
    pub fn key(&self) -> &[u8] {
        self.part(1)
    }

    #[inline]
    pub fn body(&self) -> &[u8] {
        match &self.head().own_body {
            Some(own) => own,
            None => &self.0.slice[self.head().ends[3] as usize..],
        }
    }

    /// What follows the parts that lie behind the head.
    #[inline]
    fn remainder(&self) -> &[u8] {
        self.head().own_body.as_ref().map_or(&[], |own| own)
    }

    #[inline]
    pub fn ttl(&self) -> Option<u64> {
        Some(self.head().ttl).filter(|ttl| *ttl != u64::MAX)
    }

    #[inline]
    pub fn published_at(&self) -> Millis {
        self.head().published_at
    }

    /// The properties as they arrived, if the broker has nothing to add to them. An adapter may pass on its own
    /// format as it is; for anything else it asks [`Client::properties`](crate::Client::properties).
    #[inline]
    pub fn untouched_properties(&self) -> Option<(FormatId, &[u8])> {
        self.part(2).is_empty().then(|| self.original_properties())
    }

    /// The properties as they arrived, whatever the broker has to add to them.
    #[inline]
    pub fn original_properties(&self) -> (FormatId, &[u8]) {
        (self.head().format, self.part(3))
    }

    /// The bytes of all its parts.
    #[inline]
    pub(crate) fn size(&self) -> usize {
        self.0.slice.len() + self.remainder().len()
    }

    /// Whether anything else holds it.
    pub(crate) fn is_shared(&self) -> bool {
        ThinArc::strong_count(&self.0) > 1
    }

    pub(crate) fn as_draft(&self) -> Draft<'_> {
        let (format, properties, own_body) = (self.head().format, self.part(3), self.head().own_body.as_ref());
        Draft { label: self.label(), format, properties, body: self.body(), own_body, ..Draft::default() }
    }

    pub(crate) fn annotations(&self) -> Option<Annotations> {
        Some(self.part(2)).filter(|stored| !stored.is_empty()).and_then(|stored| postcard::from_bytes(stored).ok())
    }

    /// The further keys that it is routed by.
    #[inline]
    pub(crate) fn copies(&self) -> Vec<Vec<u8>> {
        if self.part(2).is_empty() { Vec::new() } else { postcard::from_bytes(self.part(2)).unwrap_or_default() }
    }

    /// The properties in the neutral form, annotations included.
    pub fn properties(&self, formats: &[Format]) -> Properties<'_> {
        let mut properties = self.as_draft().read_properties(formats);
        if let Some(annotations) = self.annotations() {
            annotations.apply(&mut properties);
        }
        properties
    }
}

impl<'a> Draft<'a> {
    pub(crate) fn read_properties(&self, formats: &[Format]) -> Properties<'a> {
        let format = formats.iter().find(|format| format.id == self.format);
        let mut properties = format.map(|format| (format.read)(self.properties)).unwrap_or_default();
        properties.persistent = properties.persistent.or(self.label.persistent.then_some(true));
        properties
    }
}

impl fmt::Debug for Message {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(out, "Message({}, {} bytes)", self.key().escape_ascii(), self.body().len())
    }
}
