//! What a persistent session keeps with its queue, beside its bindings and messages. These bytes are stored on disk.
//!
//! | Key | Value |
//! |---|---|
//! | `i`, packet id | Nothing. The client's QoS 2 message was taken, and its PUBREL has not come. |
//! | `o`, packet id | A step, the message's sequence, and the filter if it is from a shared subscription. |

use super::connection::Connection;
use trivium_core::SubscriptionId;

const RECEIVED: u8 = b'i';
const OUTGOING: u8 = b'o';

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Record<'a> {
    Received,
    Outgoing { step: Step, sequence: u64, share: &'a [u8] },
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Step {
    SentAtLeastOnce = 1,
    SentExactlyOnce = 2,
    Released = 3,
}

#[derive(Clone, Copy)]
pub enum Direction {
    In,
    Out,
}

fn key(direction: Direction, id: u16) -> [u8; 3] {
    let [high, low] = id.to_be_bytes();
    [if matches!(direction, Direction::In) { RECEIVED } else { OUTGOING }, high, low]
}

impl<'a> Record<'a> {
    pub fn read(key: &[u8], value: &'a [u8]) -> Option<(u16, Record<'a>)> {
        let &[kind, high, low] = key else { return None };
        let id = u16::from_be_bytes([high, low]);
        if kind == RECEIVED {
            return Some((id, Record::Received));
        }
        let (&number, rest) = value.split_first().filter(|_| kind == OUTGOING)?;
        let steps = [Step::SentAtLeastOnce, Step::SentExactlyOnce, Step::Released];
        let step = steps.into_iter().find(|step| *step as u8 == number)?;
        let (sequence, share) = rest.split_first_chunk()?;
        Some((id, Record::Outgoing { step, sequence: u64::from_be_bytes(*sequence), share }))
    }
}

impl Connection {
    #[inline]
    pub fn is_persistent(&self) -> bool {
        self.expiry > 0
    }

    #[inline]
    fn recording_queue(&self) -> Option<SubscriptionId> {
        self.queue.filter(|_| self.is_persistent())
    }

    /// Stages a record, if the session is persistent.
    pub fn record(&mut self, id: u16, record: Record<'_>) {
        let Some(queue) = self.recording_queue() else { return };
        match record {
            Record::Received => self.channel.set_state(queue, &key(Direction::In, id), Some(&[])),
            Record::Outgoing { step, sequence, share } => {
                let mut head = [step as u8; 9];
                head[1..].copy_from_slice(&sequence.to_be_bytes());
                let value = if share.is_empty() { &head[..] } else { &[&head, share].concat() };
                self.channel.set_state(queue, &key(Direction::Out, id), Some(value));
            }
        }
    }

    #[inline]
    pub fn erase_record(&mut self, direction: Direction, id: u16) {
        if let Some(queue) = self.recording_queue() {
            self.channel.set_state(queue, &key(direction, id), None);
        }
    }
}
