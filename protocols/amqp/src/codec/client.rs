//! The other end of the wire: the methods that a simple client sends, and those that it must understand.

use super::frame::{self, END, FrameKind, OVERHEAD};
use super::method::{BASIC, CHANNEL, CONFIRM, CONNECTION, QUEUE};
use super::primitives::{Put, bits, long, long_long, short, short_string};
use super::{Malformed, MethodId, Tuning, table};
use nom::Parser;
use trivium_core::Table;

/// The deprecated field that most methods start with.
const TICKET: [u8; 2] = [0; 2];
const NO_ARGUMENTS: [u8; 4] = [0; 4];

/// A method that a client sends. Those that set up a queue ask for no answer.
#[derive(Clone, Copy, Debug)]
pub enum Call<'a> {
    StartOk { properties: &'a Table<'a>, user: &'a str, password: &'a str },
    TuneOk(Tuning),
    Open { vhost: &'a str },
    Close,
    OpenChannel,
    SelectConfirms,
    DeclareQueue { name: &'a str, durable: bool, exclusive: bool, auto_delete: bool },
    Bind { queue: &'a str, exchange: &'a str, key: &'a [u8] },
    Qos { prefetch: u16 },
    Consume { queue: &'a str, tag: &'a str, no_ack: bool },
    Publish { exchange: &'a str, key: &'a [u8], mandatory: bool },
    AckUpTo(u64),
}

impl Call<'_> {
    #[inline(always)]
    pub fn write(self, out: &mut Vec<u8>, channel: u16) {
        frame::write(
            out,
            FrameKind::Method,
            channel,
            #[inline(always)]
            |out| self.write_payload(out),
        );
    }

    #[inline(always)]
    fn write_payload(self, out: &mut Vec<u8>) {
        let about = |out: &mut Vec<u8>, id: MethodId, subject: &str| {
            out.put(id.to_bytes());
            out.put(TICKET);
            out.put_short_string(subject);
        };
        let no_wait = true;
        match self {
            Call::StartOk { properties, user, password } => {
                out.put(MethodId(CONNECTION, 11).to_bytes());
                table::write(out, properties);
                out.put_short_string("PLAIN");
                out.put_long_string(format!("\0{user}\0{password}"));
                out.put_short_string("en_US");
            }
            Call::TuneOk(Tuning { channel_max, frame_max, heartbeat }) => {
                out.put(MethodId(CONNECTION, 31).to_bytes());
                out.put(channel_max.to_be_bytes());
                out.put(frame_max.to_be_bytes());
                out.put(heartbeat.to_be_bytes());
            }
            Call::Open { vhost } => {
                out.put(MethodId(CONNECTION, 40).to_bytes());
                out.put_short_string(vhost);
                out.put_short_string("");
                out.push(0);
            }
            Call::Close => {
                out.put(MethodId(CONNECTION, 50).to_bytes());
                out.put(200u16.to_be_bytes());
                out.put_short_string("OK");
                out.put(MethodId::default().to_bytes());
            }
            Call::OpenChannel => {
                out.put(MethodId(CHANNEL, 10).to_bytes());
                out.put_short_string("");
            }
            Call::SelectConfirms => {
                out.put(MethodId(CONFIRM, 10).to_bytes());
                out.push(packed([no_wait]));
            }
            Call::DeclareQueue { name, durable, exclusive, auto_delete } => {
                about(out, MethodId(QUEUE, 10), name);
                out.push(packed([false, durable, exclusive, auto_delete, no_wait]));
                out.put(NO_ARGUMENTS);
            }
            Call::Bind { queue, exchange, key } => {
                about(out, MethodId(QUEUE, 20), queue);
                out.put_short_string(exchange);
                out.put_short_string(key);
                out.push(packed([no_wait]));
                out.put(NO_ARGUMENTS);
            }
            Call::Qos { prefetch } => {
                out.put(MethodId(BASIC, 10).to_bytes());
                out.put(0u32.to_be_bytes());
                out.put(prefetch.to_be_bytes());
                out.push(0);
            }
            Call::Consume { queue, tag, no_ack } => {
                about(out, MethodId(BASIC, 20), queue);
                out.put_short_string(tag);
                out.push(packed([false, no_ack]));
                out.put(NO_ARGUMENTS);
            }
            Call::Publish { exchange, key, mandatory } => {
                about(out, MethodId::PUBLISH, exchange);
                out.put_short_string(key);
                out.push(packed([mandatory]));
            }
            Call::AckUpTo(tag) => {
                out.put(MethodId::ACK.to_bytes());
                out.put(tag.to_be_bytes());
                out.push(packed([true]));
            }
        }
    }
}

/// Flags that share an octet, the lowest first.
#[inline]
fn packed<const N: usize>(flags: [bool; N]) -> u8 {
    flags.iter().rfold(0, |octet, flag| octet << 1 | u8::from(*flag))
}

#[inline]
pub fn write_body(out: &mut Vec<u8>, channel: u16, body: &[u8], frame_max: u32) {
    for piece in body.chunks(frame_max as usize - OVERHEAD) {
        out.put(frame::start(FrameKind::Body, channel, piece.len()));
        out.put(piece);
        out.push(END);
    }
}

/// A method that the broker sends, with the fields that matter to a simple client.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Answer<'a> {
    Start,
    Tune(Tuning),
    OpenOk,
    ChannelOpenOk,
    ConsumeOk,
    Deliver {
        tag: u64,
        key: &'a [u8],
    },
    Return,
    Ack {
        tag: u64,
        multiple: bool,
    },
    Nack,
    Cancel,
    /// Of the connection or of a channel.
    Close {
        text: &'a [u8],
    },
    CloseOk,
    Other,
}

impl<'a> Answer<'a> {
    #[inline]
    pub fn parse(payload: &'a [u8]) -> Result<Answer<'a>, Malformed> {
        let (MethodId(class, method), input) = MethodId::split(payload)?;
        Ok(match (class, method) {
            (BASIC, 60) => {
                let (_, (_consumer, tag, [_redelivered], _exchange, key)) =
                    (short_string, long_long, bits, short_string, short_string).parse(input)?;
                Answer::Deliver { tag, key }
            }
            (BASIC, 80) => (long_long, bits).map(|(tag, [multiple])| Answer::Ack { tag, multiple }).parse(input)?.1,
            (BASIC, 21) => Answer::ConsumeOk,
            (BASIC, 30) => Answer::Cancel,
            (BASIC, 50) => Answer::Return,
            (BASIC, 120) => Answer::Nack,
            (CONNECTION, 10) => Answer::Start,
            (CONNECTION, 30) => {
                let (_, (channel_max, frame_max, heartbeat)) = (short, long, short).parse(input)?;
                Answer::Tune(Tuning { channel_max, frame_max, heartbeat })
            }
            (CONNECTION, 41) => Answer::OpenOk,
            (CONNECTION, 50) | (CHANNEL, 40) => Answer::Close { text: (short, short_string).parse(input)?.1.1 },
            (CONNECTION, 51) => Answer::CloseOk,
            (CHANNEL, 11) => Answer::ChannelOpenOk,
            _ => Answer::Other,
        })
    }
}
