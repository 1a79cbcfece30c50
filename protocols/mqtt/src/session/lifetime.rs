//! How a session starts, resumes and ends.

use super::connection::Connection;
use super::handshake::Request;
use super::publish::TOPIC_ALIAS_MAXIMUM;
use super::record::{Record, Step};
use super::{End, Turn};
use crate::Common;
use crate::codec::{AckKind, Fault, Reason, Version, Welcome};
use std::sync::Arc;
use std::task::Waker;
use trivium_core::{
    AckMode, Action, Client, Completion, DeleteIf, ErrorKind, QueueRole, QueueSpec, SubscribeOptions, SubscriptionId,
};

pub fn session_queue(client_id: &str) -> String {
    format!("mqtt-subscription-{client_id}qos1")
}

/// The reverse of [`session_queue`].
pub fn client_id_of(queue: &str) -> Option<&str> {
    queue.strip_prefix("mqtt-subscription-")?.strip_suffix("qos1")
}

/// A session expiry interval as a queue's.
pub fn queue_expiry(seconds: u32) -> Option<u64> {
    (seconds != u32::MAX).then_some(u64::from(seconds) * 1000)
}

impl Connection {
    pub fn open(
        common: Arc<Common>,
        client: Client,
        waker: Waker,
        mut request: Request,
        turn: &mut Turn<'_>,
    ) -> Result<Connection, End> {
        common.statistics.count_arrival();
        client.set_version(match request.encoder.version {
            Version::V31 => [3, 1, 0],
            Version::V311 => [3, 1, 1],
            Version::V5 => [5, 0, 0],
        });
        let mut connection = Connection {
            common,
            channel: client.open_channel(waker),
            client,
            client_id: std::mem::take(&mut request.client_id),
            encoder: request.encoder,
            queue: None,
            is_stored: false,
            expiry: 0,
            window: request.window,
            last_id: 0,
            is_bridge: request.is_bridge,
            is_welcomed: false,
            was_paused: false,
            will: None,
            inbox: None,
            outbox: None,
            interests: None,
            answers: None,
        };
        // A refused connection leaves a stored session as it is.
        connection.start_session(&request, turn).inspect_err(|_| connection.is_stored = false)?;
        connection.will = request.will;
        Ok(connection)
    }

    fn start_session(&mut self, request: &Request, turn: &mut Turn<'_>) -> Result<(), Fault> {
        if let Some(will) = &request.will {
            self.channel.check_publish(&will.draft()?)?;
        }
        let name = session_queue(&self.client_id);
        let has_session = match self.channel.inspect_queue(&name) {
            Err(error) if error.kind() == ErrorKind::AccessRefused => return Err(error.into()),
            found => found.is_ok(),
        };
        let session_present = has_session && !request.clean_start;
        // A device that only publishes may lack the permissions for a queue. Its session ends with its connection.
        let may_keep = || [Action::Configure, Action::Read].iter().all(|to| self.client.may_use_queue(*to, &name));
        let expiry = match self.capped(request.session_expiry) {
            1.. if !session_present && !may_keep() => 0,
            expiry => expiry,
        };
        let welcome = Welcome {
            session_present,
            assigned_client_id: request.is_id_assigned.then_some(&self.client_id),
            session_expiry: (expiry != request.session_expiry).then_some(expiry),
            topic_alias_maximum: TOPIC_ALIAS_MAXIMUM,
            max_packet_size: self.common.max_packet_size as u32,
        };
        let mut packets = Vec::new();
        if !self.encoder.welcome(&mut packets, &welcome) {
            return Err(Reason::PACKET_TOO_LARGE.because("the maximum packet size leaves no room for a CONNACK"));
        }

        let mut completion = self.settle_last_will(request.took_over && !session_present)?;
        if has_session && request.clean_start {
            completion = completion.max(self.discard_session()?);
        }
        self.expiry = expiry;
        self.is_stored = session_present || self.is_persistent();
        if self.is_stored {
            completion = completion.max(self.open_queue()?);
            if session_present || expiry != u32::MAX {
                completion = completion.max(self.channel.set_queue_expiry(&name, queue_expiry(expiry))?);
            }
        }
        if let Some(queue) = self.queue.filter(|_| session_present) {
            completion = completion.max(self.restore_interests(turn.now)?);
            self.restore_records(queue, &mut packets)?;
        }
        completion = completion.max(self.channel.flush());
        self.answer(packets, completion, turn);
        // An answer takes its turn only once it is flushed.
        let _ = self.channel.flush();
        Ok(())
    }

    fn capped(&self, expiry: u32) -> u32 {
        let cap = self.common.broker.settings().max_session_expiry;
        cap.map_or(expiry, |cap| cap.as_secs().min(expiry.into()) as u32)
    }

    /// Makes the session's queue if need be, and consumes from it.
    pub fn open_queue(&mut self) -> Result<Completion, Fault> {
        if self.queue.is_some() {
            return Ok(Completion::DONE);
        }
        let (name, durable) = (session_queue(&self.client_id), self.is_stored);
        let spec = QueueSpec { name, durable, exclusive: !durable, role: QueueRole::Session, ..QueueSpec::default() };
        let queue = self.channel.ensure_queue(spec)?;
        self.queue = Some(self.consume(&queue.name)?);
        Ok(queue.completion)
    }

    pub fn consume(&mut self, queue: &str) -> trivium_core::Result<SubscriptionId> {
        let (prefetch, name) = (self.window.into(), self.client_id.to_string());
        self.channel.subscribe(queue, SubscribeOptions { ack: AckMode::ByQos, prefetch, name, ..Default::default() })
    }

    /// Takes up the exchanges that the last connection left open, and appends the PUBRELs that it still owes.
    fn restore_records(&mut self, queue: SubscriptionId, packets: &mut Vec<u8>) -> Result<(), Fault> {
        let state = self.channel.state(queue)?;
        let mut released = Vec::new();
        for (id, record) in state.iter().filter_map(|(key, value)| Record::read(key, value)) {
            let Record::Outgoing { step, sequence, share } = record else {
                self.inbox.get_or_insert_default().received.insert(id);
                continue;
            };
            let source = if share.is_empty() { Some(queue) } else { self.share_named(share) };
            let flights = &mut self.outbox.get_or_insert_default().flights;
            match source.filter(|_| step != Step::Released) {
                Some(source) => flights.expect(id, source, sequence, step),
                None => released.push((sequence, id)),
            }
        }
        released.sort_unstable();
        for (sequence, id) in released {
            // Written again, because the last connection's record may not be on disk yet.
            self.release(id, sequence);
            self.encoder.ack(packets, AckKind::Pubrel.success(id));
        }
        Ok(())
    }

    pub fn on_disconnect(&mut self, reason: Reason, session_expiry: Option<u32>) -> Result<(), Fault> {
        if let Some(expiry) = session_expiry.map(|expiry| self.capped(expiry)).filter(|expiry| *expiry != self.expiry) {
            if !self.is_persistent() {
                return Err(Fault::protocol("a session that was to end with its connection can't be given an expiry"));
            }
            self.expiry = expiry;
            // There is no answer that could wait for these.
            let _ = self.channel.set_queue_expiry(&session_queue(&self.client_id), queue_expiry(expiry))?;
            self.renew_memberships()?;
        }
        self.will.take_if(|_| reason == Reason::SUCCESS);
        Ok(())
    }

    /// Deletes the stored session that a clean start replaces.
    fn discard_session(&mut self) -> Result<Completion, Fault> {
        self.leave_stored_shares()?;
        self.delete_queue()
    }

    fn delete_queue(&mut self) -> Result<Completion, Fault> {
        Ok(self.channel.delete_queue(&session_queue(&self.client_id), DeleteIf::default())?.1)
    }

    fn end_session(&mut self) -> Result<(), Fault> {
        if !self.is_persistent() {
            self.leave_shares()?;
            if self.is_stored {
                let _ = self.delete_queue()?;
            }
        }
        Ok(())
    }
}

/// This runs before the client gives up its id, so a connection that takes over finds the will sent.
impl Drop for Connection {
    fn drop(&mut self) {
        self.common.statistics.count_departure();
        for fault in [self.end_session(), self.publish_will()].into_iter().filter_map(Result::err) {
            tracing::warn!(client_id = ?self.client_id, cause = ?fault.cause(), "an MQTT clean-up failed");
        }
        let _ = self.channel.flush();
    }
}
