//! BEGIN, COMMIT and ABORT.

use super::answers::{Answer, ReceiptId};
use super::link::Link;
use super::refusal::{Refusal, Result};
use crate::codec::{Frame, excerpt};
use foldhash::HashMap;
use trivium_core::{Completion, Error, Outcome, Settings, Transaction};

#[derive(Default)]
pub struct Open {
    pub work: Transaction,
    /// Those of its SENDs. A receipt says that a message is safe, so they wait for the commit.
    pub receipts: Vec<ReceiptId>,
    size: usize,
}

#[derive(Default)]
pub struct Transactions {
    open: HashMap<Box<[u8]>, Open>,
    /// The bytes that they hold together, which are limited so that opening more of them gains nothing.
    size: usize,
}

impl Transactions {
    pub fn is_open(&self, name: &[u8]) -> bool {
        self.open.contains_key(name)
    }

    /// The transaction that `frame` is about to join.
    pub fn extend(&mut self, name: &[u8], frame: &Frame<'_>, settings: &Settings) -> Result<&mut Open> {
        let open = self.open.get_mut(name).ok_or_else(|| not_open(name))?;
        let size = frame.size.max(size_of::<Open>());
        open.size += size;
        self.size += size;
        if self.size > settings.max_transaction_size {
            return Err(Error::TransactionTooLarge(settings.max_transaction_size).into());
        }
        Ok(open)
    }

    fn close(&mut self, frame: &Frame<'_>) -> Result<Open> {
        let name = name(frame)?;
        let open = self.open.remove(name).ok_or_else(|| not_open(name))?;
        self.size -= open.size;
        Ok(open)
    }
}

impl Link {
    pub fn begin(&mut self, frame: &Frame<'_>) -> Result<()> {
        let name = name(frame)?;
        if self.transactions.is_open(name) {
            let detail = format!("the transaction '{}' is open already", excerpt(name));
            return Err(Refusal::fatal("Bad transaction", detail));
        }
        self.transactions.open.insert(name.into(), Open::default());
        self.transactions.extend(name, frame, self.client.broker().settings())?;
        self.receipt_after(frame, Completion::DONE);
        Ok(())
    }

    pub fn commit(&mut self, frame: &Frame<'_>) -> Result<()> {
        let open = self.transactions.close(frame)?;
        let (outcome, completion) = self.channel.commit(open.work, |_, _| {});
        if outcome == Outcome::Refused {
            return Err(Refusal::queue_full());
        }
        for id in open.receipts {
            self.answer_after(Answer::Receipt(id), completion);
        }
        self.receipt_after(frame, completion);
        Ok(())
    }

    pub fn abort(&mut self, frame: &Frame<'_>) -> Result<()> {
        let open = self.transactions.close(frame)?;
        self.channel.roll_back(open.work);
        self.receipt_after(frame, Completion::DONE);
        Ok(())
    }
}

fn name<'a>(frame: &Frame<'a>) -> Result<&'a [u8]> {
    frame.raw("transaction").ok_or_else(|| Refusal::missing_header("Missing transaction", "transaction"))
}

fn not_open(name: &[u8]) -> Refusal {
    Refusal::mild("Bad transaction", format_args!("there is no open transaction '{}'", excerpt(name)))
}
