//! The two ways in which a publisher learns that its messages are safe: confirms and transactions.

use super::Channel;
use crate::codec::{Envelope, Reply};
use crate::session::connection::Link;
use crate::session::exception::{Code, Result};
use crate::translate::Remarks;
use trivium_core::session::Output;
use trivium_core::{Outcome, Transaction};

pub enum Mode {
    Plain,
    Confirming { published: u64 },
    Transactional(Box<OpenTransaction>),
}

#[derive(Default)]
pub struct OpenTransaction {
    pub transaction: Transaction,
    /// For each of its publishes, whether it is to be returned if no queue takes it.
    pub mandatory: Vec<bool>,
}

/// Publishes in a row that one frame answers.
struct Run {
    last: u64,
    multiple: bool,
    refused: bool,
}

impl Channel {
    pub(super) fn select_confirms(&mut self, no_wait: bool, output: &mut Output) -> Result {
        match self.mode {
            Mode::Plain => self.mode = Mode::Confirming { published: 0 },
            Mode::Confirming { .. } => {}
            Mode::Transactional(_) => {
                return Err(Code::PreconditionFailed.because("cannot switch from tx to confirm mode"));
            }
        }
        self.core.describe(|facts| facts.confirms = true);
        self.answer(Reply::SelectConfirmsOk, no_wait, output)
    }

    pub fn send_confirms(&mut self, output: &mut Output) {
        let mut write = |Run { last: tag, multiple, refused }| {
            let reply = if refused { Reply::Nack { tag, multiple } } else { Reply::Ack { tag, multiple } };
            reply.write(output.buffer(), self.number);
        };
        let mut run: Option<Run> = None;
        while let Some((last, outcome)) = self.core.next_confirm() {
            let refused = outcome == Outcome::Refused;
            if let Some(ended) = run.take_if(|run| run.refused != refused) {
                write(ended);
            }
            run = Some(Run { last, multiple: run.is_some(), refused });
        }
        if let Some(ended) = run {
            write(ended);
        }
    }

    pub(super) fn select_transactions(&mut self, output: &mut Output) -> Result {
        match self.mode {
            Mode::Plain => self.mode = Mode::Transactional(Box::default()),
            Mode::Transactional(_) => {}
            Mode::Confirming { .. } => {
                return Err(Code::PreconditionFailed.because("cannot switch from confirm to tx mode"));
            }
        }
        self.core.describe(|facts| facts.transactional = true);
        self.answer(Reply::SelectTransactionsOk, false, output)
    }

    pub(super) fn commit(&mut self, link: &Link, output: &mut Output) -> Result {
        let OpenTransaction { transaction, mandatory } = self.take_transaction()?;
        let encoder = link.encoder(self.number);
        let (outcome, completion) = self.core.commit(transaction, |index, message| {
            if mandatory.get(index) == Some(&true) {
                encoder.write(&Envelope::NoRoute, message, Remarks::default(), output);
            }
        });
        if outcome == Outcome::Refused {
            return Err(Code::PreconditionFailed.because("partial tx completion: a full queue refused a message"));
        }
        self.answer_after(completion, Reply::CommitOk, false, output)
    }

    pub(super) fn roll_back(&mut self, output: &mut Output) -> Result {
        let open = self.take_transaction()?;
        self.core.roll_back(open.transaction);
        self.answer(Reply::RollbackOk, false, output)
    }

    /// Leaves the next transaction open.
    fn take_transaction(&mut self) -> Result<OpenTransaction> {
        match &mut self.mode {
            Mode::Transactional(open) => Ok(std::mem::take(open)),
            _ => Err(Code::PreconditionFailed.because("channel is not transactional")),
        }
    }
}
