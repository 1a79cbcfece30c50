//! The bytes that wait to be written to one connection.

use crate::Message;
use std::collections::VecDeque;
use std::iter;
use std::ops::Range;

/// Past this, sessions stop adding deliveries.
const FULL: usize = 256 * 1024;
/// From this size on, sharing a body is cheaper than copying it.
const SHARE_FROM: usize = 8 * 1024;

/// Encoded frames, with large bodies spliced in by reference for a vectored write.
#[derive(Debug, Default)]
pub struct Output {
    buffer: Vec<u8>,
    written: usize,
    splices: VecDeque<Splice>,
    spliced_bytes: usize,
    /// Where each frame ends in `buffer`, for transports that send frames apart.
    frame_ends: Option<Vec<usize>>,
}

#[derive(Debug)]
struct Splice {
    at: usize,
    message: Message,
    range: Range<usize>,
}

impl Splice {
    fn bytes(&self) -> &[u8] {
        &self.message.body()[self.range.clone()]
    }
}

impl Output {
    /// An output that is emptied through [`Output::move_frames`].
    pub fn framed() -> Output {
        Output { frame_ends: Some(Vec::new()), ..Output::default() }
    }

    /// Whether frames are sent apart, as over WebSocket.
    pub fn is_framed(&self) -> bool {
        self.frame_ends.is_some()
    }

    /// The buffer to append to.
    #[inline]
    pub fn buffer(&mut self) -> &mut Vec<u8> {
        &mut self.buffer
    }

    /// Appends `range` of the message's body.
    #[inline]
    pub fn body(&mut self, message: &Message, range: Range<usize>) {
        // Even in small frames, a large body is not copied for each subscriber.
        if range.len() < SHARE_FROM && message.body().len() < FULL {
            self.buffer.extend_from_slice(&message.body()[range]);
        } else {
            self.spliced_bytes += range.len();
            self.splices.push_back(Splice { at: self.buffer.len(), message: message.clone(), range });
        }
    }

    /// Marks the end of a frame, for protocols whose WebSocket clients expect one in each message.
    #[inline]
    pub fn end_frame(&mut self) {
        if let Some(ends) = &mut self.frame_ends {
            ends.push(self.buffer.len());
        }
    }

    #[inline]
    pub fn len(&self) -> usize {
        self.buffer.len() - self.written + self.spliced_bytes
    }

    #[inline]
    pub fn is_empty(&self) -> bool {
        self.len() == 0
    }

    #[inline]
    pub fn is_full(&self) -> bool {
        self.len() >= FULL
    }

    /// What is still to be written, in order.
    pub fn slices(&self) -> impl Iterator<Item = &[u8]> {
        let mut from = self.written;
        let tail = self.splices.back().map_or(from, |splice| splice.at);
        let spliced = self.splices.iter().flat_map(move |splice| {
            let before = &self.buffer[from..splice.at];
            from = splice.at;
            [before, splice.bytes()]
        });
        spliced.chain([&self.buffer[tail..]]).filter(|slice| !slice.is_empty())
    }

    /// Forgets the first `count` bytes, which have been written.
    pub fn advance(&mut self, mut count: usize) {
        while let Some(splice) = self.splices.front_mut() {
            let before = count.min(splice.at - self.written);
            let inside = (count - before).min(splice.range.len());
            self.written += before;
            self.spliced_bytes -= inside;
            splice.range.start += inside;
            count -= before + inside;
            if !splice.range.is_empty() {
                break;
            }
            self.splices.pop_front();
        }
        self.written += count;
        // Moving the rest down only when it is the smaller part keeps this linear.
        if self.written >= self.buffer.len() - self.written {
            self.buffer.drain(..self.written);
            self.splices.iter_mut().for_each(|splice| splice.at -= self.written);
            self.written = 0;
        }
    }

    /// Moves each frame to `to`, behind the header that is written for its length and whether it is text. Large bodies
    /// stay shared. Bytes after the last marked end count as one frame, and only a framed output has any text.
    pub fn move_frames(&mut self, to: &mut Output, mut write_header: impl FnMut(&mut Vec<u8>, usize, bool)) {
        let (mut start, is_framed) = (0, self.is_framed());
        to.buffer.reserve(self.buffer.len() + self.buffer.len() / 8);
        for end in self.frame_ends.iter_mut().flat_map(|ends| ends.drain(..)).chain([self.buffer.len()]) {
            let own = &self.buffer[start..end];
            if own.is_empty() {
                continue;
            }
            let count = self.splices.iter().take_while(|splice| splice.at <= end).count();
            let mut parts = self.splices.range(..count).map(Splice::bytes).chain(iter::once(own));
            let length = parts.clone().map(<[u8]>::len).sum();
            write_header(&mut to.buffer, length, is_framed && parts.all(|part| str::from_utf8(part).is_ok()));
            for splice in self.splices.drain(..count) {
                to.splices.push_back(Splice { at: to.buffer.len() + splice.at - start, ..splice });
            }
            to.buffer.extend_from_slice(own);
            start = end;
        }
        to.spliced_bytes += std::mem::take(&mut self.spliced_bytes);
        self.buffer.clear();
    }
}
