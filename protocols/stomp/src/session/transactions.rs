//! BEGIN, COMMIT and ABORT.

use super::answers::{Answer, ReceiptId};
use super::link::Link;
use super::refusal::{Refusal, Result};
use crate::codec::{Frame, excerpt};
use foldhash::HashMap;
use trivium_core::{Completion, Outcome, Transaction};

/// A larger table would double in steps that the memory limit can't foresee.
const MAX_OPEN: usize = 65_535;

#[derive(Default)]
pub struct Open {
    pub work: Transaction,
    /// Those of its SENDs. A receipt says that a message is safe, so they wait for the commit.
    pub receipts: Vec<ReceiptId>,
}

#[derive(Default)]
pub struct Transactions(HashMap<Box<[u8]>, Open>);

impl Transactions {
    pub fn is_open(&self, name: &[u8]) -> bool {
        self.0.contains_key(name)
    }

    pub fn find(&mut self, name: &[u8]) -> Result<&mut Open> {
        self.0.get_mut(name).ok_or_else(|| not_open(name))
    }

    fn close(&mut self, frame: &Frame<'_>) -> Result<Open> {
        let name = name(frame)?;
        self.0.remove(name).ok_or_else(|| not_open(name))
    }
}

impl Link {
    pub fn begin(&mut self, frame: &Frame<'_>) -> Result<()> {
        let name = name(frame)?;
        if self.transactions.is_open(name) {
            let detail = format!("the transaction '{}' is open already", excerpt(name));
            return Err(Refusal::fatal("Bad transaction", detail));
        }
        if self.transactions.0.len() == MAX_OPEN {
            return Err(Refusal::fatal("Bad transaction", format_args!("at most {MAX_OPEN} may be open")));
        }
        let mut open = Open::default();
        self.channel.charge(&mut open.work, name.len() + size_of::<Open>())?;
        self.transactions.0.insert(name.into(), open);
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
