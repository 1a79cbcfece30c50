//! SEND.

use super::answers::{Answer, ReceiptId};
use super::link::Link;
use super::queues;
use super::refusal::{Refusal, Result, flag};
use crate::codec::destination::REPLY_QUEUE;
use crate::codec::{BadDestination, Destination, Frame, HeaderWriter, number};
use crate::properties::{Envelope, FORMAT_ID, STORED_VERSION};
use trivium_core::{Draft, FormatId, Label, TOPIC_EXCHANGE};

/// What the SENDs of one read share. It goes with the read, so that an idle connection holds none of it.
#[derive(Default)]
pub struct Batch {
    /// Room for the headers of one message.
    stored: Vec<u8>,
    /// The queue that was last found to exist.
    ensured: Vec<u8>,
}

impl Link {
    #[inline]
    pub fn send(&mut self, frame: &Frame<'_>, batch: &mut Batch) -> Result<()> {
        batch.stored.clear();
        let mut envelope = Envelope::default();
        envelope.read(frame, &mut batch.stored);
        let text = envelope.destination.ok_or_else(|| Refusal::missing_header("Missing destination", "destination"))?;
        let text = frame.unescape(text);
        let destination = Destination::parse(&text).map_err(|why| Refusal::bad_destination(&text, why))?;
        let label = match &destination {
            Destination::Queue(key) | Destination::Address(key) => label(b"", key, &envelope)?,
            Destination::Exchange { name, key } => label(name, key, &envelope)?,
            Destination::TempQueue => return Err(Refusal::bad_destination(&text, BadDestination::TempQueue)),
        };
        if let Some(user) = envelope.user_id {
            self.client.check_user_id(&frame.unescape(user))?;
        }
        if let Some(reply_to) = envelope.reply_to {
            self.store_reply_to(frame, reply_to, &mut batch.stored)?;
        }
        let draft = Draft {
            label,
            format: if batch.stored.is_empty() { FormatId::NONE } else { FORMAT_ID },
            properties: &batch.stored,
            body: frame.body,
            own_body: None,
            has_directives: envelope.has_directives,
            lacks_reply_field: envelope.reply_to.is_none(),
            delay: None,
        };

        // The queue nearly always exists, and a plain publish finds that out for nothing. One that is held back or
        // copied does not.
        let mut may_lack_queue = matches!(destination, Destination::Queue(_));
        if may_lack_queue && (envelope.transaction.is_some() || envelope.has_directives) {
            if batch.ensured != label.key {
                self.ensure_queue(frame, label.key)?;
                label.key.clone_into(&mut batch.ensured);
            }
            may_lack_queue = false;
        }
        if let Some(name) = envelope.transaction {
            let open = self.transactions.find(name)?;
            self.channel.publish_in(&mut open.work, &draft)?;
            if let Some(id) = envelope.receipt {
                self.channel.charge(&mut open.work, id.len())?;
                open.receipts.push(ReceiptId::from_slice(id));
            }
            return Ok(());
        }
        loop {
            let token = envelope.receipt.map(|_| self.answers.new_token());
            if self.channel.publish(&draft, token)? || !may_lack_queue {
                if let Some((token, id)) = token.zip(envelope.receipt) {
                    self.answers.attach(token, Answer::Receipt(ReceiptId::from_slice(id)));
                }
                return Ok(());
            }
            self.ensure_queue(frame, label.key)?;
            may_lack_queue = false;
        }
    }

    /// Makes the queue if it is missing. Later receipts wait until that is safe.
    #[cold]
    fn ensure_queue(&mut self, frame: &Frame<'_>, name: &[u8]) -> Result<()> {
        let completion = self.channel.ensure_queue(queues::shared(frame, name)?)?.completion;
        self.hold_answers(completion);
        Ok(())
    }

    /// Adds `reply-to` to the stored headers, as a destination that another connection can send to.
    fn store_reply_to<'a>(&mut self, frame: &Frame<'a>, raw: &'a [u8], stored: &mut Vec<u8>) -> Result<()> {
        let mut stored = HeaderWriter { out: stored, version: STORED_VERSION };
        let text = frame.unescape(raw);
        match Destination::parse(&text) {
            Ok(Destination::TempQueue) => {
                stored.destination("reply-to", REPLY_QUEUE, &[self.temp_queue(raw)?.as_bytes()]);
            }
            Ok(Destination::Queue(_)) if !text.starts_with(b"/") => {
                stored.destination("reply-to", REPLY_QUEUE, &[&text]);
            }
            _ => stored.text("reply-to", &text),
        }
        Ok(())
    }
}

#[inline]
fn label<'a>(exchange: &'a [u8], key: &'a [u8], envelope: &Envelope<'_>) -> Result<Label<'a>> {
    let retain = flag("retain", envelope.retain)? == Some(true);
    if retain && exchange != TOPIC_EXCHANGE.as_bytes() {
        return Err(Refusal::fatal("Invalid header", "retain:true needs a /topic/ destination"));
    }
    let millis = |text| number(text).ok_or_else(|| Refusal::invalid_header("expiration", text, "in milliseconds"));
    Ok(Label {
        exchange,
        key,
        persistent: envelope.persistent.is_some_and(|text| text.eq_ignore_ascii_case(b"true")),
        retain,
        priority: envelope.priority.and_then(number).unwrap_or(0),
        ttl: envelope.expiration.map(millis).transpose()?,
        ..Label::default()
    })
}
