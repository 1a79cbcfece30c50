//! What the name of a header means.

/// Goes before the name of an application's header that could pass for one of the broker's, or for a property.
pub const APPLICATION_PREFIX: &[u8] = b"x-app-";
pub const PAYLOAD_FORMAT: &str = "x-payload-format-indicator";
pub const REPLY_TOPIC: &str = trivium_core::REPLY_TOPIC_HEADER;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Name {
    Application,
    /// Only the broker may put it on a MESSAGE.
    Reserved,
    Destination,
    ContentLength,
    Persistent,
    Receipt,
    Transaction,
    Retain,
    ContentType,
    ContentEncoding,
    CorrelationId,
    ReplyTo,
    Expiration,
    Priority,
    Timestamp,
    Type,
    UserId,
    AppId,
    MessageId,
    ClusterId,
}

impl Name {
    #[inline]
    pub fn of(name: &[u8]) -> Name {
        match name {
            b"" | b"subscription" | b"message-id" | b"ack" | b"redelivered" | b"retained" => Name::Reserved,
            b"x-delivery-count" | b"x-full-routing-key" => Name::Reserved,
            b"destination" => Name::Destination,
            b"content-length" => Name::ContentLength,
            b"persistent" => Name::Persistent,
            b"receipt" => Name::Receipt,
            b"transaction" => Name::Transaction,
            b"retain" => Name::Retain,
            b"content-type" => Name::ContentType,
            b"content-encoding" => Name::ContentEncoding,
            b"correlation-id" => Name::CorrelationId,
            b"reply-to" => Name::ReplyTo,
            b"expiration" => Name::Expiration,
            b"priority" => Name::Priority,
            b"timestamp" => Name::Timestamp,
            b"type" => Name::Type,
            b"user-id" => Name::UserId,
            b"app-id" => Name::AppId,
            b"amqp-message-id" => Name::MessageId,
            b"amqp-cluster-id" => Name::ClusterId,
            _ => Name::Application,
        }
    }

    /// Whether a subscriber would take a header of this name for more than the application's word.
    #[inline]
    pub fn needs_prefix(self) -> bool {
        !matches!(self, Name::Application | Name::Receipt | Name::Transaction | Name::Retain)
    }
}
