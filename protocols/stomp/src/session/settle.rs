//! ACK and NACK.

use super::answers::{Answer, ReceiptId};
use super::link::Link;
use super::refusal::{Refusal, Result, flag};
use super::subscriptions::Acks;
use crate::codec::{Command, Frame, excerpt};
use trivium_core::{Error, Settlement, Tags};

impl Link {
    #[inline]
    pub fn settle(&mut self, frame: &Frame<'_>) -> Result<()> {
        // Before 1.2 the header is `message-id`. Its value is the same, so either does in any version.
        let resolve = |name| self.subscriptions.resolve(frame.raw(name)?);
        let tags = match resolve("id").or_else(|| resolve("message-id")) {
            Some((Acks::Individual, number)) => Tags::One(number),
            Some((Acks::Cumulative, number)) => Tags::UpToInSubscription(number),
            Some((Acks::Auto, _)) | None => return Err(not_awaited(frame)),
        };
        let settlement = match frame.command {
            Command::Ack => Settlement::Ack,
            _ if flag("requeue", frame.raw("requeue"))? == Some(false) => Settlement::Reject,
            _ => Settlement::Requeue,
        };
        let settled = match frame.raw("transaction") {
            None => self.channel.settle(tags, settlement),
            Some(name) => {
                let open = self.transactions.find(name)?;
                self.channel.settle_in(&mut open.work, tags, settlement)
            }
        };
        settled.map_err(|error| match error {
            Error::UnknownDelivery(_) => not_awaited(frame),
            other => other.into(),
        })?;
        if let Some(id) = frame.raw("receipt") {
            let token = self.answers.new_token();
            self.channel.confirm_when_stored(token);
            self.answers.attach(token, Answer::Receipt(ReceiptId::from_slice(id)));
        }
        Ok(())
    }
}

fn not_awaited(frame: &Frame<'_>) -> Refusal {
    let Some(id) = frame.raw("id").or(frame.raw("message-id")) else {
        return Refusal::missing_header("Missing header", "id");
    };
    Refusal::mild("Invalid header", format_args!("no message '{}' waits for an acknowledgement", excerpt(id)))
}
