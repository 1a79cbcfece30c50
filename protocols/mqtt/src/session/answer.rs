//! Answers leave in the order of their requests, each once its work is safe. The channel's confirms keep that order.

use super::Turn;
use super::connection::Connection;
use crate::codec::{Ack, AckKind, Fault, Reason};
use trivium_core::{Completion, Outcome};

/// The token of whatever is first in `Connection::answers`. No ack has it.
const ENCODED: u64 = 0;

#[inline]
pub fn token(kind: AckKind, id: u16) -> u64 {
    (kind as u64) << 16 | u64::from(id)
}

#[inline]
fn ack_of(token: u64) -> Option<Ack> {
    let kinds = [AckKind::Puback, AckKind::Pubrec, AckKind::Pubrel, AckKind::Pubcomp];
    kinds.into_iter().find(|kind| *kind as u64 == token >> 16).map(|kind| kind.success(token as u16))
}

impl Connection {
    /// Sends encoded packets in their turn, and not before `completion`.
    pub fn answer(&mut self, packets: Vec<u8>, completion: Completion, turn: &mut Turn<'_>) {
        if !self.channel.has_pending_confirms() && self.channel.is_complete(completion) {
            self.send_encoded(&packets, turn);
        } else {
            self.answers.get_or_insert_default().push_back(packets);
            self.channel.confirm_after(ENCODED, completion);
        }
    }

    /// Sends a step of QoS 2 in its turn. For a persistent session, that is after the step's record is on disk.
    pub fn answer_step(&mut self, kind: AckKind, id: u16) {
        if self.is_persistent() {
            self.channel.confirm_when_stored(token(kind, id));
        } else {
            self.channel.confirm_after(token(kind, id), Completion::DONE);
        }
    }

    fn send_encoded(&mut self, packets: &[u8], turn: &mut Turn<'_>) {
        turn.packet().extend_from_slice(packets);
        // The first answer is always the CONNACK.
        self.is_welcomed = true;
    }

    pub fn send_answers(&mut self, turn: &mut Turn<'_>) -> Result<(), Fault> {
        while let Some((token, outcome)) = self.channel.next_confirm() {
            match (ack_of(token), outcome) {
                (Some(ack), Outcome::Refused) => self.send_refusal(ack, turn)?,
                (Some(ack @ Ack { kind: AckKind::Puback, .. }), Outcome::Unroutable) => {
                    self.encoder.ack(turn.packet(), Ack { reason: Reason::NO_MATCHING_SUBSCRIBERS, ..ack });
                }
                (Some(ack), _) => self.encoder.ack(turn.packet(), ack),
                (None, _) => {
                    let packets = self.answers.as_mut().and_then(|answers| answers.pop_front());
                    self.answers.take_if(|answers| answers.is_empty());
                    self.send_encoded(&packets.unwrap_or_default(), turn);
                }
            }
        }
        Ok(())
    }

    #[cold]
    fn send_refusal(&mut self, ack: Ack, turn: &mut Turn<'_>) -> Result<(), Fault> {
        if ack.kind == AckKind::Pubrec {
            self.forget_received(ack.id);
            let _ = self.channel.flush();
        }
        let fault = Reason::IMPLEMENTATION_SPECIFIC.because("a full queue refused the message");
        if !self.encoder.has_properties() {
            return Err(fault);
        }
        self.encoder.failed_ack(turn.packet(), ack, &fault);
        Ok(())
    }
}
