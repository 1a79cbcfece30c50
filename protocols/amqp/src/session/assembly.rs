//! Puts a publish together from its frames.

use super::exception::{Code, Result};
use crate::codec::{ContentHeader, Frame, FrameKind, Publish};
use std::collections::BTreeMap;
use trivium_core::{Client, OwnBody};

/// The bytes that a connection's unfinished publishes may hold together, unless one message may be larger.
const MAX_UNFINISHED: usize = 256 * 1024 * 1024;
/// Once a body's announced size is at most this many times what has arrived, it gets all its room, and moves no more.
const TRUSTED_FACTOR: u64 = 16;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Content<'a> {
    pub properties: &'a [u8],
    pub body: &'a [u8],
    pub own_body: Option<&'a OwnBody>,
}

/// What follows a `basic.publish` in the input.
#[derive(Debug, PartialEq, Eq)]
pub enum Lookahead<'a> {
    /// All of its content, and then this much more input.
    Whole(Content<'a>, &'a [u8]),
    /// The start of content that may still turn out whole. It is best left in the input.
    Incomplete,
    /// Anything else: a body in several frames, other channels' frames in between, or an error.
    Scattered,
}

/// Looks at nothing but the framing, so asking again for each byte of a slow client costs little.
#[inline(always)]
pub fn look_ahead(input: &[u8], channel: u16, frame_max: u32) -> Lookahead<'_> {
    let next = |input, kind| match Frame::parse(input, frame_max) {
        Ok(Some((frame, rest))) if frame.kind == kind && frame.channel == channel => Ok((frame.payload, rest)),
        Ok(None) => Err(Lookahead::Incomplete),
        _ => Err(Lookahead::Scattered),
    };
    let whole = || {
        let (payload, rest) = next(input, FrameKind::Header)?;
        let ContentHeader { body_size, properties } = ContentHeader::parse(payload).or(Err(Lookahead::Scattered))?;
        let (body, rest) = match body_size {
            0 => (&[][..], rest),
            size if size <= frame_max.into() => next(rest, FrameKind::Body)?,
            _ => return Err(Lookahead::Scattered),
        };
        if body.len() as u64 != body_size {
            return Err(Lookahead::Scattered);
        }
        Ok(Lookahead::Whole(Content { properties, body, own_body: None }, rest))
    };
    whole().unwrap_or_else(|other| other)
}

/// The scattered publishes of a connection, by channel.
#[derive(Default)]
pub struct Assemblies {
    unfinished: BTreeMap<u16, Assembly>,
    bytes: usize,
}

#[derive(Default)]
pub struct Assembly {
    /// The arguments of the method.
    arguments: Vec<u8>,
    properties: Vec<u8>,
    /// Known once the header is there.
    body_size: Option<u64>,
    body: Vec<u8>,
}

impl Assembly {
    pub fn finish(self, publish: impl FnOnce(Publish<'_>, Content<'_>) -> Result) -> Result {
        let body = OwnBody::new(self.body);
        publish(
            Publish::parse(&self.arguments)?,
            Content { properties: &self.properties, body: &body, own_body: Some(&body) },
        )
    }
}

impl Assemblies {
    #[inline]
    pub fn awaits_content(&self, channel: u16) -> bool {
        !self.unfinished.is_empty() && self.unfinished.contains_key(&channel)
    }

    pub fn begin(&mut self, channel: u16, arguments: &[u8]) {
        self.unfinished.insert(channel, Assembly { arguments: arguments.to_vec(), ..Assembly::default() });
    }

    /// Adds a header or a body frame, and gives the publish if that completes it.
    pub fn add(&mut self, frame: Frame<'_>, client: &Client) -> Result<Option<Assembly>> {
        let unexpected = |text| Err(Code::UnexpectedFrame.because(text));
        let Some(assembly) = self.unfinished.get_mut(&frame.channel) else {
            return unexpected("expected method frame, got non method frame instead");
        };
        match (frame.kind, assembly.body_size) {
            (FrameKind::Header, None) => {
                let header = ContentHeader::parse(frame.payload)?;
                client.check_size(header.body_size)?;
                (assembly.body_size, assembly.properties) = (Some(header.body_size), header.properties.to_vec());
                self.bytes += header.properties.len();
            }
            (FrameKind::Body, Some(size)) if (assembly.body.len() + frame.payload.len()) as u64 > size => {
                return Err(Code::FrameError.because(format_args!("body is longer than the {size} bytes announced")));
            }
            (FrameKind::Body, Some(size)) => {
                let arrived = assembly.body.len() + frame.payload.len();
                if size <= arrived as u64 * TRUSTED_FACTOR {
                    assembly.body.reserve_exact(size as usize - assembly.body.len());
                }
                assembly.body.extend_from_slice(frame.payload);
                self.bytes += frame.payload.len();
            }
            (_, None) => return unexpected("expected content header, got content body instead"),
            (_, Some(_)) => return unexpected("expected content body, got content header instead"),
        }
        if assembly.body_size == Some(assembly.body.len() as u64) {
            return Ok(self.remove(frame.channel));
        }
        let limit = MAX_UNFINISHED.max(client.broker().settings().max_message_size.saturating_mul(2));
        if self.bytes > limit {
            return Err(Code::ResourceError.because(format_args!("unfinished publishes hold over {limit} bytes")));
        }
        client.broker().admit_unfinished(self.bytes)?;
        Ok(None)
    }

    pub fn remove(&mut self, channel: u16) -> Option<Assembly> {
        let assembly = self.unfinished.remove(&channel)?;
        self.bytes -= assembly.properties.len() + assembly.body.len();
        Some(assembly)
    }
}
