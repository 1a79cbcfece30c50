//! Frames on an open link: a kind (1 byte), a length (4, big-endian), and that many bytes.

use super::Stream;
use std::io;
use std::time::Instant;
use tokio::io::{AsyncRead, AsyncReadExt, AsyncWrite, AsyncWriteExt, BufWriter, split};
use tokio::sync::mpsc::UnboundedReceiver;
use tokio::time::timeout;
use trivium_core::cluster::SILENCE;

const HEADER_SIZE: usize = 5;
/// Small frames are gathered up to this size.
const WRITE_SIZE: usize = 64 << 10;

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Kind {
    /// Raft's calls, and reports. They go first, so that a flood of messages causes no election, but a snapshot
    /// leaves half of the link to the rest.
    Control = 0,
    /// The core's.
    Core = 1,
}

/// What waits to be sent. Each sender keeps within a window of its own.
pub struct Outbox {
    pub control: UnboundedReceiver<Vec<u8>>,
    pub core: UnboundedReceiver<Vec<u8>>,
}

/// Sends and receives until the link breaks or falls silent, and returns why.
pub async fn carry(stream: Stream, outbox: Outbox, take: impl FnMut(Kind, Vec<u8>)) -> io::Error {
    let (reader, writer) = split(stream);
    let ended = tokio::select! {
        ended = read(reader, take) => ended,
        ended = write(writer, outbox) => ended,
    };
    ended.err().unwrap_or(io::ErrorKind::ConnectionAborted.into())
}

async fn read(mut reader: impl AsyncRead + Unpin, mut take: impl FnMut(Kind, Vec<u8>)) -> io::Result<()> {
    let mut heard = Instant::now();
    let mut read_exactly = async |length: usize| {
        let mut bytes = Vec::with_capacity(length);
        while bytes.len() < length {
            let mut rest = (&mut reader).take((length - bytes.len()) as u64);
            if timeout(SILENCE, rest.read_buf(&mut bytes)).await?? == 0 {
                return Err(io::Error::from(io::ErrorKind::UnexpectedEof));
            }
            // If it is this process that was stopped, the other has given the link up, and what it sent is stale.
            let now = Instant::now();
            if now - std::mem::replace(&mut heard, now) > SILENCE {
                return Err(io::ErrorKind::TimedOut.into());
            }
        }
        Ok(bytes)
    };
    loop {
        let header = read_exactly(HEADER_SIZE).await?;
        let kind = if header[0] == Kind::Core as u8 { Kind::Core } else { Kind::Control };
        take(kind, read_exactly(u32::from_be_bytes([header[1], header[2], header[3], header[4]]) as usize).await?);
    }
}

async fn write(writer: impl AsyncWrite + Unpin, mut outbox: Outbox) -> io::Result<()> {
    let mut writer = BufWriter::with_capacity(WRITE_SIZE, writer);
    let mut owed_to_core = 0;
    loop {
        if outbox.core.is_empty() {
            owed_to_core = 0;
        }
        let (kind, frame) = tokio::select! {
            biased;
            Some(frame) = outbox.control.recv(), if owed_to_core < WRITE_SIZE => (Kind::Control, frame),
            Some(frame) = outbox.core.recv() => (Kind::Core, frame),
            else => return Ok(()),
        };
        owed_to_core =
            if kind == Kind::Control { owed_to_core + frame.len() } else { owed_to_core.saturating_sub(frame.len()) };
        writer.write_u8(kind as u8).await?;
        writer.write_u32(frame.len().try_into().map_err(io::Error::other)?).await?;
        writer.write_all(&frame).await?;
        if outbox.control.is_empty() && outbox.core.is_empty() {
            writer.flush().await?;
        }
    }
}
