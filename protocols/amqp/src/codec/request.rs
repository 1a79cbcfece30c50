//! The methods that a client sends, apart from those that come with every message.

use super::method::{ACCESS, BASIC, CHANNEL, CONFIRM, CONNECTION, EXCHANGE, QUEUE, TX};
use super::primitives::{Parsed, bits, long, long_string, name, octet, refuse, short, short_string, whole};
use super::table::sized_table as table;
use super::{Malformed, MethodId};
use nom::Parser;
use trivium_core::Table;

/// A method on channel 0.
#[derive(Debug, PartialEq)]
pub enum ConnectionRequest<'a> {
    StartOk { properties: Table<'a>, mechanism: &'a [u8], response: &'a [u8] },
    TuneOk(Tuning),
    Open { vhost: &'a str },
    Close,
    CloseOk,
    UpdateSecret { secret: &'a [u8] },
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Tuning {
    pub channel_max: u16,
    pub frame_max: u32,
    /// Seconds, or zero for none.
    pub heartbeat: u16,
}

impl<'a> ConnectionRequest<'a> {
    pub fn parse(id: MethodId, input: &'a [u8]) -> Result<ConnectionRequest<'a>, Malformed> {
        use ConnectionRequest::*;
        whole(match (id.0, id.1) {
            (CONNECTION, 11) => (table, short_string, long_string, short_string)
                .map(|(properties, mechanism, response, _locale)| StartOk { properties, mechanism, response })
                .parse(input),
            (CONNECTION, 31) => (short, long, short)
                .map(|(channel_max, frame_max, heartbeat)| TuneOk(Tuning { channel_max, frame_max, heartbeat }))
                .parse(input),
            (CONNECTION, 40) => (name, short_string, octet).map(|(vhost, ..)| Open { vhost }).parse(input),
            (CONNECTION, 50) => close.map(|()| Close).parse(input),
            (CONNECTION, 51) => Ok((input, CloseOk)),
            (CONNECTION, 70) => {
                (long_string, short_string).map(|(secret, _reason)| UpdateSecret { secret }).parse(input)
            }
            _ => refuse(Malformed::Method(id)),
        })
    }
}

/// A method on any other channel.
#[derive(Debug, PartialEq)]
pub enum ChannelRequest<'a> {
    Open,
    Flow { active: bool },
    Close,
    CloseOk,
    Access,
    DeclareExchange(DeclareExchange<'a>),
    DeleteExchange { name: &'a str, if_unused: bool, no_wait: bool },
    BindExchange(Bind<'a>),
    UnbindExchange(Bind<'a>),
    DeclareQueue(DeclareQueue<'a>),
    BindQueue(Bind<'a>),
    UnbindQueue(Bind<'a>),
    PurgeQueue { name: &'a str, no_wait: bool },
    DeleteQueue { name: &'a str, if_unused: bool, if_empty: bool, no_wait: bool },
    Qos { prefetch_size: u32, prefetch_count: u16, global: bool },
    Consume(Consume<'a>),
    Cancel { tag: &'a [u8], no_wait: bool },
    CancelOk,
    Get { queue: &'a str, no_ack: bool },
    Recover { requeue: bool, no_wait: bool },
    SelectConfirms { no_wait: bool },
    SelectTransactions,
    Commit,
    Rollback,
}

#[derive(Debug, PartialEq)]
pub struct DeclareExchange<'a> {
    pub name: &'a str,
    pub kind: &'a str,
    pub passive: bool,
    pub durable: bool,
    pub auto_delete: bool,
    pub internal: bool,
    pub no_wait: bool,
    pub arguments: Table<'a>,
}

#[derive(Debug, PartialEq)]
pub struct DeclareQueue<'a> {
    pub name: &'a str,
    pub passive: bool,
    pub durable: bool,
    pub exclusive: bool,
    pub auto_delete: bool,
    pub no_wait: bool,
    pub arguments: Table<'a>,
}

#[derive(Debug, PartialEq)]
pub struct Bind<'a> {
    pub destination: &'a str,
    pub source: &'a str,
    pub key: &'a [u8],
    pub no_wait: bool,
    pub arguments: Table<'a>,
}

#[derive(Debug, PartialEq)]
pub struct Consume<'a> {
    pub queue: &'a str,
    pub tag: &'a [u8],
    pub no_ack: bool,
    pub exclusive: bool,
    pub no_wait: bool,
    pub arguments: Table<'a>,
}

impl<'a> ChannelRequest<'a> {
    pub fn parse(id: MethodId, input: &'a [u8]) -> Result<ChannelRequest<'a>, Malformed> {
        use ChannelRequest::*;
        whole(match (id.0, id.1) {
            (CHANNEL, 10) => short_string.map(|_| Open).parse(input),
            (CHANNEL, 20) => bits.map(|[active]| Flow { active }).parse(input),
            (CHANNEL, 40) => close.map(|()| Close).parse(input),
            (CHANNEL, 41) => Ok((input, CloseOk)),
            (ACCESS, 10) => (short_string, octet).map(|_| Access).parse(input),
            (EXCHANGE, 10) => declare_exchange.map(DeclareExchange).parse(input),
            (EXCHANGE, 20) => (subject, bits)
                .map(|(name, [if_unused, no_wait])| DeleteExchange { name, if_unused, no_wait })
                .parse(input),
            (EXCHANGE, 30) => bind(input, bits).map(|(rest, bind)| (rest, BindExchange(bind))),
            (EXCHANGE, 40) => bind(input, bits).map(|(rest, bind)| (rest, UnbindExchange(bind))),
            (QUEUE, 10) => declare_queue.map(DeclareQueue).parse(input),
            (QUEUE, 20) => bind(input, bits).map(|(rest, bind)| (rest, BindQueue(bind))),
            (QUEUE, 30) => (subject, bits).map(|(name, [no_wait])| PurgeQueue { name, no_wait }).parse(input),
            (QUEUE, 40) => (subject, bits)
                .map(|(name, [if_unused, if_empty, no_wait])| DeleteQueue { name, if_unused, if_empty, no_wait })
                .parse(input),
            // The one method of its kind that has no flag for no-wait.
            (QUEUE, 50) => bind(input, |rest| Ok((rest, [false]))).map(|(rest, bind)| (rest, UnbindQueue(bind))),
            (BASIC, 10) => (long, short, bits)
                .map(|(prefetch_size, prefetch_count, [global])| Qos { prefetch_size, prefetch_count, global })
                .parse(input),
            (BASIC, 20) => consume.map(Consume).parse(input),
            (BASIC, 30) => (short_string, bits).map(|(tag, [no_wait])| Cancel { tag, no_wait }).parse(input),
            (BASIC, 31) => short_string.map(|_| CancelOk).parse(input),
            (BASIC, 70) => (subject, bits).map(|(queue, [no_ack])| Get { queue, no_ack }).parse(input),
            (BASIC, 100) => bits.map(|[requeue]| Recover { requeue, no_wait: true }).parse(input),
            (BASIC, 110) => bits.map(|[requeue]| Recover { requeue, no_wait: false }).parse(input),
            (CONFIRM, 10) => bits.map(|[no_wait]| SelectConfirms { no_wait }).parse(input),
            (TX, 10) => Ok((input, SelectTransactions)),
            (TX, 20) => Ok((input, Commit)),
            (TX, 30) => Ok((input, Rollback)),
            _ => refuse(Malformed::Method(id)),
        })
    }
}

/// The name that most methods start with, behind an unused ticket.
fn subject(input: &[u8]) -> Parsed<'_, &str> {
    (short, name).map(|(_, name)| name).parse(input)
}

fn close(input: &[u8]) -> Parsed<'_, ()> {
    (short, short_string, short, short).map(drop).parse(input)
}

fn declare_exchange(input: &[u8]) -> Parsed<'_, DeclareExchange<'_>> {
    let (rest, (name, kind, [passive, durable, auto_delete, internal, no_wait], arguments)) =
        (subject, name, bits, table).parse(input)?;
    Ok((rest, DeclareExchange { name, kind, passive, durable, auto_delete, internal, no_wait, arguments }))
}

fn declare_queue(input: &[u8]) -> Parsed<'_, DeclareQueue<'_>> {
    let (rest, (name, [passive, durable, exclusive, auto_delete, no_wait], arguments)) =
        (subject, bits, table).parse(input)?;
    Ok((rest, DeclareQueue { name, passive, durable, exclusive, auto_delete, no_wait, arguments }))
}

fn bind<'a>(input: &'a [u8], no_wait: fn(&'a [u8]) -> Parsed<'a, [bool; 1]>) -> Parsed<'a, Bind<'a>> {
    let (rest, (destination, source, key, [no_wait], arguments)) =
        (subject, name, short_string, no_wait, table).parse(input)?;
    Ok((rest, Bind { destination, source, key, no_wait, arguments }))
}

fn consume(input: &[u8]) -> Parsed<'_, Consume<'_>> {
    let (rest, (queue, tag, [_no_local, no_ack, exclusive, no_wait], arguments)) =
        (subject, short_string, bits, table).parse(input)?;
    Ok((rest, Consume { queue, tag, no_ack, exclusive, no_wait, arguments }))
}
