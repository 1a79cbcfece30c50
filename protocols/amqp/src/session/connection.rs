//! An open connection: hands each frame to its channel, and lets the channels write in turn.

use super::assembly::{Assemblies, Lookahead, look_ahead};
use super::channels::{Channels, Slot};
use super::exception::{Code, Exception, Result};
use super::{Next, Phase};
use crate::codec::{ChannelRequest, ConnectionRequest, Frame, FrameKind, MethodId, Publish, Reply, Settle, Tuning};
use crate::translate::Encoder;
use std::net::SocketAddr;
use std::task::{Poll, Waker};
use std::time::{Duration, Instant};
use trivium_core::session::{Flushed, Output};
use trivium_core::{Client, Login, Shortage, Table, Value};

/// What the handshake settled, for all channels.
pub struct Link {
    pub client: Client,
    pub tuning: Tuning,
    pub capabilities: Capabilities,
    pub peer: SocketAddr,
}

impl Link {
    #[inline]
    pub fn encoder(&self, channel: u16) -> Encoder<'_> {
        Encoder { client: &self.client, channel, frame_max: self.tuning.frame_max }
    }
}

/// The notices that the client understands.
#[derive(Clone, Copy, Debug, Default)]
pub struct Capabilities {
    pub cancel: bool,
    pub blocked: bool,
}

impl Capabilities {
    pub fn of(client_properties: &Table<'_>) -> Capabilities {
        let Some(Value::Table(listed)) = client_properties.get("capabilities") else { return Capabilities::default() };
        let has = |name| listed.get(name).is_some_and(Value::is_true);
        Capabilities { cancel: has("consumer_cancel_notify"), blocked: has("connection.blocked") }
    }
}

pub struct Connection {
    channels: Channels,
    assemblies: Assemblies,
    link: Link,
    /// The next frame is a request to this channel, which still owes the answer to an earlier one.
    stalled_by: Option<u16>,
    /// What the client was last told.
    blocked_by: Option<Shortage>,
    /// A new token that is being checked. What follows it in the input waits for its permissions.
    renewal: Option<Login>,
}

/// Where to go on after a frame, or `None` to leave that frame in the input for later.
type Rest<'a> = Option<&'a [u8]>;

impl Connection {
    pub fn new(link: Link, waker: Waker) -> Connection {
        let (channels, assemblies) = (Channels::new(waker), Assemblies::default());
        Connection { channels, assemblies, link, stalled_by: None, blocked_by: None, renewal: None }
    }

    pub fn heartbeat(&self) -> Option<Duration> {
        Some(Duration::from_secs(self.link.tuning.heartbeat.into())).filter(|period| !period.is_zero())
    }

    pub fn is_paused(&self) -> bool {
        self.stalled_by.is_some() || self.renewal.is_some() || !self.link.client.may_read()
    }

    pub fn receive(&mut self, input: &mut &[u8], output: &mut Output) -> Next {
        let next = self.handle_frames(input, output);
        if let Ok(None) = next {
            self.link.client.broker().admit_unfinished(input.len())?;
        }
        next
    }

    pub fn flush_until(&mut self, until: Instant) -> Flushed {
        self.channels.flush_until(until)
    }

    fn handle_frames(&mut self, input: &mut &[u8], output: &mut Output) -> Next {
        while let Some((frame, rest)) = Frame::parse(input, self.link.tuning.frame_max)? {
            let (id, handled) = match (frame.kind, frame.channel) {
                (FrameKind::Method, 1..) => {
                    let (id, arguments) = MethodId::split(frame.payload)?;
                    (id, self.handle_method(frame.channel, id, arguments, rest, output))
                }
                (FrameKind::Header | FrameKind::Body, 1..) => {
                    (MethodId::PUBLISH, self.handle_content(frame, output).map(|()| Some(rest)))
                }
                (FrameKind::Heartbeat, 1..) => return Err(Code::FrameError.because("heartbeats belong on channel 0")),
                (_, 0) => {
                    *input = rest;
                    match self.handle_channel_zero(frame, output)? {
                        None if self.renewal.is_none() => continue,
                        next => return Ok(next),
                    }
                }
            };
            match handled {
                Ok(Some(rest)) => *input = rest,
                Ok(None) => break,
                Err(exception) => {
                    *input = rest;
                    self.raise(frame.channel, exception.caused_by(id), output)?;
                }
            }
            if self.channels.has_staged_enough(frame.channel) {
                break;
            }
        }
        Ok(None)
    }

    fn handle_channel_zero(&mut self, frame: Frame<'_>, output: &mut Output) -> Next {
        let (id, arguments) = match frame.kind {
            FrameKind::Heartbeat => return Ok(None),
            FrameKind::Method => MethodId::split(frame.payload)?,
            _ => return Err(Code::UnexpectedFrame.because("channel 0 carries no content")),
        };
        match ConnectionRequest::parse(id, arguments).map_err(|error| Exception::from(error).caused_by(id))? {
            ConnectionRequest::Close => {
                self.send_last_confirms(output);
                Reply::ConnectionCloseOk.write(output.buffer(), 0);
                Ok(Some(Phase::Closed))
            }
            ConnectionRequest::UpdateSecret { secret } => {
                self.renewal = self.link.client.login_again(secret);
                if self.renewal.is_none() {
                    Reply::UpdateSecretOk.write(output.buffer(), 0);
                }
                Ok(None)
            }
            _ => Err(Code::CommandInvalid.because("the connection is already open").caused_by(id)),
        }
    }

    #[inline(always)]
    fn handle_method<'a>(
        &mut self,
        number: u16,
        id: MethodId,
        arguments: &[u8],
        rest: &'a [u8],
        output: &mut Output,
    ) -> Result<Rest<'a>> {
        if self.assemblies.awaits_content(number) {
            return Err(Code::UnexpectedFrame.because("expected content, got a method frame instead"));
        }
        match (id, self.channels.get_for_use(number)) {
            (MethodId::PUBLISH, Some(channel)) => match look_ahead(rest, number, self.link.tuning.frame_max) {
                Lookahead::Whole(content, rest) => {
                    channel.publish(Publish::parse(arguments)?, content, &self.link, output)?;
                    return Ok(Some(rest));
                }
                Lookahead::Incomplete => return Ok(None),
                Lookahead::Scattered => self.assemblies.begin(number, arguments),
            },
            (MethodId::PUBLISH, None) => self.drop_frame(number)?,
            (MethodId::ACK | MethodId::NACK | MethodId::REJECT, Some(channel)) => {
                channel.settle(Settle::parse(id, arguments)?)?;
            }
            // A worker's thread often finishes its job just after another has closed the channel.
            (MethodId::ACK | MethodId::NACK | MethodId::REJECT, None) => {}
            (_, Some(channel)) if channel.owes_answer() => {
                self.stalled_by = Some(number);
                return Ok(None);
            }
            _ => self.handle_request(number, id, arguments, output)?,
        }
        Ok(Some(rest))
    }

    #[inline(never)]
    fn handle_request(&mut self, number: u16, id: MethodId, arguments: &[u8], output: &mut Output) -> Result {
        // A request sees all that this connection published before it, on whichever channel.
        self.channels.flush();
        match (ChannelRequest::parse(id, arguments)?, self.channels.slot(number)) {
            (ChannelRequest::Open, Slot::Free) => {
                let most = self.link.tuning.channel_max;
                if number > most {
                    let why = format_args!("channel {number} is above the negotiated channel_max ({most})");
                    return Err(Code::NotAllowed.because(why));
                }
                self.channels.open(number, &self.link.client)?;
                Reply::ChannelOpenOk.write(output.buffer(), number);
            }
            (ChannelRequest::Close, Slot::Open(_) | Slot::Closing) => {
                self.close_channel(number, Slot::Free, output);
                Reply::ChannelCloseOk.write(output.buffer(), number);
            }
            (ChannelRequest::CloseOk, Slot::Closing) => self.close_channel(number, Slot::Free, output),
            // When both sides close at once, the client's answer comes after the channel is gone.
            (ChannelRequest::CloseOk, _) => {}
            (request, _) => match self.channels.get_for_use(number) {
                Some(channel) => channel.handle(request, &self.link, output)?,
                None => self.drop_frame(number)?,
            },
        }
        Ok(())
    }

    #[inline(never)]
    fn handle_content(&mut self, frame: Frame<'_>, output: &mut Output) -> Result {
        let Some(channel) = self.channels.get_for_use(frame.channel) else { return self.drop_frame(frame.channel) };
        if let Some(assembly) = self.assemblies.add(frame, &self.link.client)? {
            assembly.finish(|publish, content| channel.publish(publish, content, &self.link, output))?;
        }
        Ok(())
    }

    /// A frame for a channel that is not open is only in order while the client may not know that yet.
    fn drop_frame(&self, number: u16) -> Result {
        match self.channels.slot(number) {
            Slot::Closing => Ok(()),
            _ => Err(Code::ChannelError.because("expected 'channel.open'")),
        }
    }

    /// Closes the channel, or passes on what has to close the connection.
    #[cold]
    fn raise(&mut self, number: u16, exception: Exception, output: &mut Output) -> Result {
        match self.channels.slot(number) {
            Slot::Open(_) if exception.is_soft() => {
                tracing::info!(peer = %self.link.peer, number, reason = ?exception.text(), "closing an AMQP channel");
                self.close_channel(number, Slot::Closing, output);
                exception.channel_close().write(output.buffer(), number);
                Ok(())
            }
            Slot::Closing if exception.is_soft() => Ok(()),
            _ => Err(exception),
        }
    }

    fn close_channel(&mut self, number: u16, leaving: Slot, output: &mut Output) {
        self.assemblies.remove(number);
        if let Slot::Open(mut channel) = self.channels.replace(number, leaving) {
            channel.flush();
            channel.send_confirms(output);
        }
    }

    pub fn send_last_confirms(&mut self, output: &mut Output) {
        self.channels.flush();
        self.channels.iter_mut().for_each(|channel| channel.send_confirms(output));
    }

    pub fn poll(&mut self, output: &mut Output) -> Result {
        if let Some(eviction) = self.link.client.eviction() {
            return Err(Code::ConnectionForced.because(eviction));
        }
        self.finish_renewal(output)?;
        self.report_blocking(output);
        let mut failures = Vec::new();
        self.channels.for_each_woken(|channel| {
            channel.send_confirms(output);
            if let Err(exception) = channel.send_owed_answer(&self.link, output) {
                failures.push((channel.number(), exception));
            }
        });
        for (number, exception) in failures {
            self.raise(number, exception, output)?;
        }
        while !output.is_full()
            && let Some(number) = self.channels.next_turn()
        {
            let delivered = self.channels.get(number).map_or(Ok(false), |channel| channel.deliver(&self.link, output));
            self.channels.end_turn(matches!(delivered, Ok(true)));
            if let Err(exception) = delivered {
                self.raise(number, exception, output)?;
            }
        }
        self.stalled_by.take_if(|number| !self.channels.get(*number).is_some_and(|channel| channel.owes_answer()));
        Ok(())
    }

    fn finish_renewal(&mut self, output: &mut Output) -> Result {
        if let Some(Poll::Ready(user)) = self.renewal.as_mut().map(|login| login.poll(self.channels.waker())) {
            self.renewal = None;
            user.and_then(|user| self.link.client.renew(user)).map_err(|why| Code::NotAllowed.because(why))?;
            Reply::UpdateSecretOk.write(output.buffer(), 0);
        }
        Ok(())
    }

    fn report_blocking(&mut self, output: &mut Output) {
        if !self.link.capabilities.blocked {
            return;
        }
        let shortage = self.link.client.blocked_by();
        match (std::mem::replace(&mut self.blocked_by, shortage), shortage) {
            (None, Some(shortage)) => Reply::Blocked { reason: &shortage.to_string() }.write(output.buffer(), 0),
            (Some(_), None) => Reply::Unblocked.write(output.buffer(), 0),
            _ => {}
        }
    }
}
