//! Turns a draft into a message, doing what its headers ask of the broker.

use crate::clock::Millis;
use crate::message::Annotations;
use crate::queue::deadline_after;
use crate::vhost::Vhost;
use crate::{Draft, Error, Label, Message, Result, TOPIC_EXCHANGE, Table, Value};

pub(crate) struct Prepared {
    pub message: Message,
    /// When it is routed, if not at once.
    pub due: Option<Millis>,
}

/// `bars_reply` is for a message that asks for replies on a topic that its publisher may not read.
#[inline(always)]
pub(crate) fn prepare(draft: &Draft<'_>, bars_reply: bool, vhost: &Vhost, now: Millis) -> Result<Prepared> {
    if let Some((exchange, key)) = vhost.resolve_reply(&draft.label) {
        let label = Label { exchange: exchange.as_bytes(), key: &key, ..draft.label };
        // The address takes the place of a permission, so it is good for one message to one place, and no more.
        return follow_directives(Draft { label, ..*draft }, false, bars_reply, vhost, now);
    }
    if bars_reply || draft.has_directives || draft.delay.is_some() || draft.label.retain {
        return follow_directives(*draft, true, bars_reply, vhost, now);
    }
    Ok(Prepared { message: Message::new(draft, now), due: None })
}

/// Unless it `may_spread`, the message is neither retained nor copied to further keys.
fn follow_directives(
    mut draft: Draft<'_>,
    may_spread: bool,
    bars_reply: bool,
    vhost: &Vhost,
    now: Millis,
) -> Result<Prepared> {
    let headers =
        if draft.has_directives { draft.read_properties(&vhost.node.formats).headers } else { Table::default() };
    draft.label.retain = may_spread
        && draft.label.exchange == TOPIC_EXCHANGE.as_bytes()
        && (draft.label.retain || headers.get("x-retain").is_some_and(Value::is_true));

    let until =
        millis(&headers, "x-opt-delivery-time")?.map(|time| vhost.node.clock.at_wall_time(time).saturating_sub(now));
    let delay = until.or(millis(&headers, "x-opt-delivery-delay")?).or(draft.delay).filter(|delay| *delay > 0);
    let due = delay.map(|delay| deadline_after(now, delay));

    let message = if bars_reply || headers.get("CC").is_some() || headers.get("BCC").is_some() {
        let copies = if may_spread { [copies(&headers, "CC")?, copies(&headers, "BCC")?].concat() } else { Vec::new() };
        Message::annotated(&draft, &Annotations { copies, bars_reply, ..Annotations::default() }, due.unwrap_or(now))
    } else {
        Message::new(&draft, due.unwrap_or(now))
    };
    Ok(Prepared { message, due })
}

/// A number or its text. One below zero counts as zero.
pub(super) fn as_millis(value: &Value<'_>) -> Option<u64> {
    let number = match value {
        Value::Timestamp(seconds) => return Some(seconds.saturating_mul(1000)),
        Value::Text(_) | Value::F32(_) | Value::F64(_) => {
            value.to_string().trim().parse::<f64>().ok().filter(|n| n.is_finite())?
        }
        integer => integer.as_integer()? as f64,
    };
    Some(number as u64)
}

fn millis(headers: &Table<'_>, header: &'static str) -> Result<Option<u64>> {
    let read = |value| as_millis(value).ok_or(Error::InvalidHeader { header, why: "expected milliseconds" });
    headers.get(header).map(read).transpose()
}

/// The keys in a CC or BCC header. Protocols that have only text name one.
pub(super) fn copies(headers: &Table<'_>, header: &'static str) -> Result<Vec<Vec<u8>>> {
    match headers.get(header) {
        None | Some(Value::Void) => Ok(Vec::new()),
        Some(Value::Array(keys)) => Ok(keys.iter().filter_map(Value::as_bytes).map(<[u8]>::to_vec).collect()),
        Some(Value::Text(key)) => Ok(vec![key.to_vec()]),
        Some(_) => Err(Error::InvalidHeader { header, why: "expected an array of routing keys" }),
    }
}
