//! The client's acks for deliveries, and how packet ids become free again.

use super::connection::Connection;
use super::flights::{Flight, Stage};
use super::record::{Direction, Record, Step};
use crate::codec::{Ack, AckKind, Fault};
use trivium_core::{Settlement, SubscriptionId, Tags};

impl Connection {
    /// Handles PUBACK, PUBREC and PUBCOMP. One for a packet that this connection has not sent is no error, since it
    /// may be meant for the last connection.
    #[inline]
    pub fn on_ack(&mut self, Ack { kind, id, reason }: Ack) -> Result<(), Fault> {
        let Some(Flight { stage, tag, sequence, .. }) =
            self.outbox.as_mut().and_then(|outbox| outbox.flights.get_mut(id).copied())
        else {
            if kind == AckKind::Pubrec && !reason.is_failure() {
                self.answer_step(AckKind::Pubrel, id);
            }
            return Ok(());
        };
        match (stage, kind) {
            (Stage::AwaitsPuback, AckKind::Puback) | (Stage::AwaitsPubrec, AckKind::Pubrec) => {
                let settlement = if reason.is_failure() { Settlement::Reject } else { Settlement::Ack };
                self.channel.settle(Tags::One(tag), settlement)?;
            }
            (Stage::AwaitsPubcomp, AckKind::Pubrec | AckKind::Pubcomp) => {}
            (Stage::Reserved, _) => return Ok(()),
            _ => return Err(Fault::protocol("the ack does not fit the QoS or the step of its message")),
        }
        if kind == AckKind::Pubrec && !reason.is_failure() {
            self.release(id, sequence);
            self.answer_step(AckKind::Pubrel, id);
        } else {
            self.land(id);
        }
        Ok(())
    }

    /// Notes that all that is left of a QoS 2 exchange is PUBREL and PUBCOMP.
    pub fn release(&mut self, id: u16, sequence: u64) {
        self.record(id, Record::Outgoing { step: Step::Released, sequence, share: &[] });
        self.outbox().flights.set(id, Flight { stage: Stage::AwaitsPubcomp, tag: 0, sequence, is_recorded: true });
    }

    /// Frees a packet id.
    #[inline]
    pub fn land(&mut self, id: u16) {
        if self.outbox.as_mut().and_then(|outbox| outbox.flights.remove(id)).is_some_and(|flight| flight.is_recorded) {
            self.erase_record(Direction::Out, id);
        }
    }

    /// Frees the ids of a source's messages before `sequence` that will not come again. The client may hold the id of
    /// a QoS 2 message, and would take the next one with that id for a copy, so it gets a PUBREL.
    pub fn give_up_expected(&mut self, source: SubscriptionId, sequence: u64) {
        while let Some((id, step, sequence)) = self.outbox().flights.take_overtaken(source, sequence) {
            if step == Step::SentExactlyOnce {
                self.release(id, sequence);
                self.answer_step(AckKind::Pubrel, id);
            } else {
                self.land(id);
            }
        }
    }
}
