//! An open connection: its state, and the loops that read and write for it.

use super::deliver::Outbox;
use super::publish::Inbox;
use super::subscribe::Interests;
use super::will::Will;
use super::{End, Turn};
use crate::Common;
use crate::codec::{AckKind, Encoder, Fault, Packet, Reason, decode, split_frame};
use std::collections::VecDeque;
use std::mem;
use std::sync::Arc;
use trivium_core::{Channel, Client, Eviction, SubscriptionId};

/// A broker holds millions of these, so what an idle client does not need is boxed and comes and goes.
pub struct Connection {
    pub common: Arc<Common>,
    pub channel: Channel,
    pub client: Client,
    pub client_id: Box<str>,
    pub encoder: Encoder,
    /// The subscription to the session's queue. A session that ends with its connection has none until it needs one.
    pub queue: Option<SubscriptionId>,
    /// Whether that queue is durable.
    pub is_stored: bool,
    /// Seconds that the session outlives the connection. `u32::MAX` is for ever.
    pub expiry: u32,
    /// The most deliveries that may wait for an ack.
    pub window: u16,
    /// The packet id that was given out last.
    pub last_id: u16,
    pub is_bridge: bool,
    /// Whether the CONNACK has gone out.
    pub is_welcomed: bool,
    pub was_paused: bool,
    pub will: Option<Box<Will>>,
    pub inbox: Option<Box<Inbox>>,
    pub outbox: Option<Box<Outbox>>,
    pub interests: Option<Box<Interests>>,
    /// Encoded answers that wait for their turn or for the disk. Deliveries wait behind them.
    #[expect(clippy::box_collection, reason = "a quarter of the size while there are none")]
    pub answers: Option<Box<VecDeque<Vec<u8>>>>,
}

impl Connection {
    pub fn receive(&mut self, rest: &mut &[u8], turn: &mut Turn<'_>) -> Result<(), End> {
        if !self.is_welcomed {
            return Ok(());
        }
        while !self.channel.has_staged_enough()
            && let Some(frame) = split_frame(rest, self.common.max_packet_size)?
        {
            *rest = &rest[frame.size..];
            turn.traffic.packets_received += 1;
            // As with Mosquitto, a ping with a body shows that the stream is out of step, and gets no DISCONNECT.
            let end = |fault| if frame.is_ping_with_body() { End::Silently(fault) } else { End::Because(fault) };
            match decode(frame, self.encoder.version).map_err(end)? {
                Packet::Publish(publish) => self.on_publish(&publish, turn)?,
                Packet::Ack(ack) if ack.kind == AckKind::Pubrel => self.on_release(ack.id),
                Packet::Ack(ack) => self.on_ack(ack)?,
                Packet::Subscribe(subscribe) => self.on_subscribe(&subscribe, turn),
                Packet::Unsubscribe(unsubscribe) => self.on_unsubscribe(&unsubscribe, turn),
                Packet::Ping => self.encoder.pingresp(turn.packet()),
                Packet::Disconnect { reason, session_expiry } => {
                    self.on_disconnect(reason, session_expiry)?;
                    return Err(End::Goodbye);
                }
            }
        }
        Ok(self.common.broker.admit_unfinished(rest.len()).map_err(Fault::from)?)
    }

    pub fn poll(&mut self, turn: &mut Turn<'_>) -> Result<(), Fault> {
        if let Some(eviction) = self.client.eviction() {
            let reason = match eviction {
                Eviction::TakenOver => Reason::TAKEN_OVER,
                Eviction::ByOperator(_) => Reason::ADMINISTRATIVE_ACTION,
                Eviction::NoMajority => Reason::IMPLEMENTATION_SPECIFIC,
            };
            return Err(reason.because(eviction.to_string()));
        }
        self.send_answers(turn)?;
        if self.answers.is_none() {
            self.send_deliveries(turn)?;
            self.send_report(turn);
            // Deliveries that were given up may have left releases to send.
            self.send_answers(turn)?;
        }
        Ok(())
    }

    pub fn is_paused(&self) -> bool {
        !self.is_welcomed || !self.client.may_read() || self.channel.owes_too_many_confirms()
    }

    /// Whether the client went unread at this poll or the last, so that its silence is not its fault.
    pub fn was_held_back(&mut self) -> bool {
        let is_paused = self.is_paused();
        mem::replace(&mut self.was_paused, is_paused) || is_paused
    }

    /// Sends what the client has earned so far, and then the reason. Dropping the connection does the rest.
    pub fn close(&mut self, end: &End, turn: &mut Turn<'_>) -> &Arc<Common> {
        let _ = self.channel.flush();
        let unanswerable = self.send_answers(turn).err();
        let fault =
            if let End::Because(fault) | End::Silently(fault) = end { Some(fault) } else { unanswerable.as_ref() };
        if let Some(fault) = fault {
            let (client_id, cause) = (&self.client_id, fault.cause());
            match fault.reason() {
                Reason::SHUTTING_DOWN => {}
                Reason::TAKEN_OVER | Reason::KEEP_ALIVE_TIMEOUT => {
                    tracing::info!(?client_id, ?cause, "closed an MQTT connection")
                }
                _ => tracing::warn!(?client_id, ?cause, "closed an MQTT connection"),
            }
            if self.is_welcomed && matches!(end, End::Because(_)) {
                self.encoder.disconnect(turn.packet(), fault);
            }
        }
        &self.common
    }
}
