//! WebSocket frames, as a server reads and writes them.

use std::mem;

const MAX_HEADER: usize = 14;
const MAX_CONTROL_PAYLOAD: u64 = 125;
const FINAL: u8 = 0x80;
const RESERVED: u8 = 0x70;
const MASKED: u8 = 0x80;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Opcode {
    Continuation = 0,
    Text = 1,
    Binary = 2,
    Close = 8,
    Ping = 9,
    Pong = 10,
}

impl Opcode {
    fn from_bits(bits: u8) -> Option<Opcode> {
        use Opcode::*;
        [Binary, Text, Continuation, Close, Ping, Pong].into_iter().find(|opcode| *opcode as u8 == bits)
    }

    fn is_control(self) -> bool {
        self as u8 >= Opcode::Close as u8
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Ending {
    Normal,
    Violation(&'static str),
}

/// Takes frames in pieces of any size.
#[derive(Default)]
pub struct Decoder {
    /// The start of a header that was cut off.
    header: [u8; MAX_HEADER],
    header_len: usize,
    frame: Option<Frame>,
    expects_continuation: bool,
    control_payload: Vec<u8>,
    /// Only the latest needs an answer, so a client that pings and never reads costs nothing.
    ping: Option<Vec<u8>>,
}

struct Frame {
    opcode: Opcode,
    is_final: bool,
    /// Turned so that it starts at the next byte.
    mask: [u8; 4],
    remaining: u64,
}

impl Decoder {
    /// Replaces the frames in `bytes[start..]` with their data. After an error, that is the data which came before it.
    pub fn decode(&mut self, bytes: &mut Vec<u8>, start: usize) -> Result<(), Ending> {
        let mut end = start;
        let result = self.gather(bytes, &mut end);
        bytes.truncate(end);
        result
    }

    pub fn take_ping(&mut self) -> Option<Vec<u8>> {
        self.ping.take()
    }

    fn gather(&mut self, bytes: &mut [u8], end: &mut usize) -> Result<(), Ending> {
        let mut next = *end;
        while next < bytes.len() {
            if self.frame.is_none() {
                next += self.start_frame(&bytes[next..])?;
            }
            let Some(frame) = &mut self.frame else { break };
            let payload = next..next + frame.remaining.min((bytes.len() - next) as u64) as usize;
            next = payload.end;
            frame.unmask(&mut bytes[payload.clone()]);
            if frame.opcode.is_control() {
                self.control_payload.extend_from_slice(&bytes[payload]);
            } else {
                bytes.copy_within(payload.clone(), *end);
                *end += payload.len();
            }
            match self.frame.take_if(|frame| frame.remaining == 0).map(|frame| frame.opcode) {
                Some(Opcode::Close) => return Err(Ending::Normal),
                Some(Opcode::Ping) => self.ping = Some(mem::take(&mut self.control_payload)),
                Some(Opcode::Pong) => self.control_payload.clear(),
                _ => {}
            }
        }
        Ok(())
    }

    /// Returns how many bytes belong to the header.
    fn start_frame(&mut self, bytes: &[u8]) -> Result<usize, Ending> {
        let known = self.header_len;
        let added = bytes.len().min(MAX_HEADER - known);
        self.header[known..known + added].copy_from_slice(&bytes[..added]);
        let Some((frame, len)) = Frame::parse(&self.header[..known + added]).map_err(Ending::Violation)? else {
            self.header_len += added;
            return Ok(added);
        };
        if !frame.opcode.is_control() {
            if self.expects_continuation != (frame.opcode == Opcode::Continuation) {
                return Err(Ending::Violation("the fragments of a message are out of order"));
            }
            self.expects_continuation = !frame.is_final;
        }
        self.header_len = 0;
        self.frame = Some(frame);
        Ok(len - known)
    }
}

impl Frame {
    /// Returns the frame and the length of its header, if that is all there.
    fn parse(header: &[u8]) -> Result<Option<(Frame, usize)>, &'static str> {
        let [first, second, rest @ ..] = header else { return Ok(None) };
        if first & RESERVED != 0 {
            return Err("a reserved bit is set");
        }
        if second & MASKED == 0 {
            return Err("a frame is not masked");
        }
        let opcode = Opcode::from_bits(first & !FINAL).ok_or("unknown opcode")?;
        let (remaining, mask, len) = match (second & !MASKED, rest) {
            (126, [a, b, mask @ ..]) => (u16::from_be_bytes([*a, *b]).into(), mask, 8),
            (127, _) if let Some((length, mask)) = rest.split_first_chunk() => (u64::from_be_bytes(*length), mask, 14),
            (126.., _) => return Ok(None),
            (length, mask) => (length.into(), mask, 6),
        };
        let is_final = first & FINAL != 0;
        if opcode.is_control() && (!is_final || remaining > MAX_CONTROL_PAYLOAD) {
            return Err("a control frame is fragmented or too long");
        }
        Ok(mask.first_chunk().map(|&mask| (Frame { opcode, is_final, mask, remaining }, len)))
    }

    /// Takes the next piece of the payload.
    fn unmask(&mut self, piece: &mut [u8]) {
        self.remaining -= piece.len() as u64;
        let mask = u32::from_ne_bytes(self.mask);
        let (words, rest) = piece.as_chunks_mut();
        words.iter_mut().for_each(|word| *word = (u32::from_ne_bytes(*word) ^ mask).to_ne_bytes());
        rest.iter_mut().zip(self.mask).for_each(|(byte, mask)| *byte ^= mask);
        self.mask = u32::from_be_bytes(self.mask).rotate_left(8 * rest.len() as u32).to_be_bytes();
    }
}

pub fn write_header(out: &mut Vec<u8>, opcode: Opcode, length: usize) {
    out.push(FINAL | opcode as u8);
    match u16::try_from(length) {
        Ok(0..126) => out.push(length as u8),
        Ok(length) => out.extend([126].into_iter().chain(length.to_be_bytes())),
        Err(_) => out.extend([127].into_iter().chain((length as u64).to_be_bytes())),
    }
}

pub fn write(out: &mut Vec<u8>, opcode: Opcode, payload: &[u8]) {
    write_header(out, opcode, payload.len());
    out.extend_from_slice(payload);
}

pub fn write_close(out: &mut Vec<u8>, ending: Ending) {
    let (code, reason): (u16, _) = match ending {
        Ending::Normal => (1000, ""),
        Ending::Violation(why) => (1002, why),
    };
    write(out, Opcode::Close, &[&code.to_be_bytes(), reason.as_bytes()].concat());
}

#[cfg(test)]
mod tests;
