//! The methods that the broker sends.

use super::frame::{self, FrameKind};
use super::method::{ACCESS, BASIC, CHANNEL, CONFIRM, CONNECTION, EXCHANGE, QUEUE, TX};
use super::primitives::{MAX_SHORT_STRING, Put};
use super::{MethodId, Tuning, table};
use trivium_core::Table;

/// A method without content.
#[derive(Clone, Copy, Debug)]
pub enum Reply<'a> {
    Start { properties: &'a Table<'a>, mechanisms: &'a str },
    Tune(Tuning),
    ConnectionOpenOk,
    ConnectionClose { code: u16, text: &'a str, cause: MethodId },
    ConnectionCloseOk,
    Blocked { reason: &'a str },
    Unblocked,
    UpdateSecretOk,
    ChannelOpenOk,
    FlowOk,
    ChannelClose { code: u16, text: &'a str, cause: MethodId },
    ChannelCloseOk,
    AccessOk,
    DeclareExchangeOk,
    DeleteExchangeOk,
    BindExchangeOk,
    UnbindExchangeOk,
    DeclareQueueOk { name: &'a str, messages: u64, consumers: u32 },
    BindQueueOk,
    PurgeQueueOk { messages: u64 },
    DeleteQueueOk { messages: u64 },
    UnbindQueueOk,
    QosOk,
    ConsumeOk { tag: &'a [u8] },
    Cancel { tag: &'a [u8] },
    CancelOk { tag: &'a [u8] },
    GetEmpty,
    Ack { tag: u64, multiple: bool },
    RecoverOk,
    Nack { tag: u64, multiple: bool },
    SelectConfirmsOk,
    SelectTransactionsOk,
    CommitOk,
    RollbackOk,
}

impl Reply<'_> {
    pub fn write(self, out: &mut Vec<u8>, channel: u16) {
        frame::write(out, FrameKind::Method, channel, |out| {
            out.put(self.id().to_bytes());
            self.write_arguments(out);
        });
    }

    fn id(self) -> MethodId {
        use Reply::*;
        match self {
            Start { .. } => MethodId(CONNECTION, 10),
            Tune(_) => MethodId(CONNECTION, 30),
            ConnectionOpenOk => MethodId(CONNECTION, 41),
            ConnectionClose { .. } => MethodId(CONNECTION, 50),
            ConnectionCloseOk => MethodId(CONNECTION, 51),
            Blocked { .. } => MethodId(CONNECTION, 60),
            Unblocked => MethodId(CONNECTION, 61),
            UpdateSecretOk => MethodId(CONNECTION, 71),
            ChannelOpenOk => MethodId(CHANNEL, 11),
            FlowOk => MethodId(CHANNEL, 21),
            ChannelClose { .. } => MethodId(CHANNEL, 40),
            ChannelCloseOk => MethodId(CHANNEL, 41),
            AccessOk => MethodId(ACCESS, 11),
            DeclareExchangeOk => MethodId(EXCHANGE, 11),
            DeleteExchangeOk => MethodId(EXCHANGE, 21),
            BindExchangeOk => MethodId(EXCHANGE, 31),
            UnbindExchangeOk => MethodId(EXCHANGE, 51),
            DeclareQueueOk { .. } => MethodId(QUEUE, 11),
            BindQueueOk => MethodId(QUEUE, 21),
            PurgeQueueOk { .. } => MethodId(QUEUE, 31),
            DeleteQueueOk { .. } => MethodId(QUEUE, 41),
            UnbindQueueOk => MethodId(QUEUE, 51),
            QosOk => MethodId(BASIC, 11),
            ConsumeOk { .. } => MethodId(BASIC, 21),
            Cancel { .. } => MethodId(BASIC, 30),
            CancelOk { .. } => MethodId(BASIC, 31),
            GetEmpty => MethodId(BASIC, 72),
            Ack { .. } => MethodId::ACK,
            RecoverOk => MethodId(BASIC, 111),
            Nack { .. } => MethodId::NACK,
            SelectConfirmsOk => MethodId(CONFIRM, 11),
            SelectTransactionsOk => MethodId(TX, 11),
            CommitOk => MethodId(TX, 21),
            RollbackOk => MethodId(TX, 31),
        }
    }

    fn write_arguments(self, out: &mut Vec<u8>) {
        use Reply::*;
        match self {
            Start { properties, mechanisms } => {
                out.put([0, 9]);
                table::write(out, properties);
                out.put_long_string(mechanisms);
                out.put_long_string("en_US");
            }
            Tune(Tuning { channel_max, frame_max, heartbeat }) => {
                out.put(channel_max.to_be_bytes());
                out.put(frame_max.to_be_bytes());
                out.put(heartbeat.to_be_bytes());
            }
            ConnectionClose { code, text, cause } | ChannelClose { code, text, cause } => {
                out.put(code.to_be_bytes());
                out.put_short_string(&text[..text.floor_char_boundary(MAX_SHORT_STRING)]);
                out.put(cause.to_bytes());
            }
            ConnectionOpenOk | GetEmpty => out.put_short_string(""),
            ChannelOpenOk => out.put_long_string(""),
            Blocked { reason } => out.put_short_string(reason),
            FlowOk => out.push(true.into()),
            AccessOk => out.put(1u16.to_be_bytes()),
            DeclareQueueOk { name, messages, consumers } => {
                out.put_short_string(name);
                out.put(count(messages));
                out.put(consumers.to_be_bytes());
            }
            PurgeQueueOk { messages } | DeleteQueueOk { messages } => out.put(count(messages)),
            ConsumeOk { tag } | CancelOk { tag } => out.put_short_string(tag),
            Cancel { tag } => {
                let no_wait = true;
                out.put_short_string(tag);
                out.push(no_wait.into());
            }
            Ack { tag, multiple } | Nack { tag, multiple } => out.put(flagged(tag, multiple)),
            _ => {}
        }
    }
}

/// A method that a message follows.
#[derive(Clone, Copy, Debug)]
pub enum Envelope<'a> {
    Deliver {
        consumer: &'a [u8],
        tag: u64,
        redelivered: bool,
    },
    GetOk {
        tag: u64,
        redelivered: bool,
        remaining: u64,
    },
    /// The return of a mandatory message that no queue took.
    NoRoute,
}

impl Envelope<'_> {
    #[inline(always)]
    pub fn write(&self, out: &mut Vec<u8>, channel: u16, exchange: &[u8], key: &[u8]) {
        frame::write(
            out,
            FrameKind::Method,
            channel,
            #[inline(always)]
            |out| {
                match *self {
                    Envelope::Deliver { consumer, tag, redelivered } => {
                        out.put(MethodId(BASIC, 60).to_bytes());
                        out.put_short_string(consumer);
                        out.put(flagged(tag, redelivered));
                    }
                    Envelope::GetOk { tag, redelivered, .. } => {
                        out.put(MethodId(BASIC, 71).to_bytes());
                        out.put(flagged(tag, redelivered));
                    }
                    Envelope::NoRoute => {
                        out.put(MethodId(BASIC, 50).to_bytes());
                        out.put(312u16.to_be_bytes());
                        out.put_short_string("NO_ROUTE");
                    }
                }
                out.put_short_string(exchange);
                out.put_short_string(key);
                if let Envelope::GetOk { remaining, .. } = *self {
                    out.put(count(remaining));
                }
            },
        );
    }
}

fn count(messages: u64) -> [u8; 4] {
    u32::try_from(messages).unwrap_or(u32::MAX).to_be_bytes()
}

#[inline]
fn flagged(tag: u64, flag: bool) -> [u8; 9] {
    let mut bytes = [flag.into(); 9];
    bytes[..8].copy_from_slice(&tag.to_be_bytes());
    bytes
}
