//! A frame: its type, channel and size, a payload, and an end marker.

use super::Malformed;
use super::primitives::Put;

pub const PROTOCOL_HEADER: &[u8; 8] = b"AMQP\x00\x00\x09\x01";
pub const HEARTBEAT: &[u8] = &[FrameKind::Heartbeat as u8, 0, 0, 0, 0, 0, 0, END];
/// The bytes of a frame that are not its payload.
pub(super) const OVERHEAD: usize = 8;
pub(super) const END: u8 = 0xCE;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum FrameKind {
    Method = 1,
    Header = 2,
    Body = 3,
    Heartbeat = 8,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Frame<'a> {
    pub kind: FrameKind,
    pub channel: u16,
    pub payload: &'a [u8],
}

impl<'a> Frame<'a> {
    /// Splits the first frame off `input`, or gives `None` until all of it is there.
    ///
    /// Some clients forget that `frame_max` counts the overhead, so like RabbitMQ this holds only the payload to it.
    #[inline]
    pub fn parse(input: &'a [u8], frame_max: u32) -> Result<Option<(Frame<'a>, &'a [u8])>, Malformed> {
        let Some((&[kind, high, low, size @ ..], rest)) = input.split_first_chunk::<7>() else { return Ok(None) };
        let kind = match kind {
            1 => FrameKind::Method,
            2 => FrameKind::Header,
            3 => FrameKind::Body,
            8 => FrameKind::Heartbeat,
            other => return Err(Malformed::FrameType(other)),
        };
        let size = u32::from_be_bytes(size);
        if size > frame_max {
            return Err(Malformed::FrameTooLarge { size, limit: frame_max });
        }
        match rest.split_at_checked(size as usize) {
            Some((payload, [END, rest @ ..])) => {
                Ok(Some((Frame { kind, channel: u16::from_be_bytes([high, low]), payload }, rest)))
            }
            Some((_, [other, ..])) => Err(Malformed::FrameEnd(*other)),
            _ => Ok(None),
        }
    }
}

#[inline]
pub(super) fn start(kind: FrameKind, channel: u16, size: usize) -> [u8; 7] {
    let ([high, low], [a, b, c, d]) = (channel.to_be_bytes(), (size as u32).to_be_bytes());
    [kind as u8, high, low, a, b, c, d]
}

#[inline(always)]
pub(super) fn write(out: &mut Vec<u8>, kind: FrameKind, channel: u16, payload: impl FnOnce(&mut Vec<u8>)) {
    let at = out.len();
    out.put(start(kind, channel, 0));
    payload(out);
    out.push(END);
    let size = (out.len() - at - OVERHEAD) as u32;
    out[at + 3..at + 7].copy_from_slice(&size.to_be_bytes());
}
