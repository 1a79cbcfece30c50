//! Receipts and errors, which leave in the order of their frames, each once its work is safe.

use super::link::{Link, Phase};
use super::refusal::{Refusal, Result};
use super::subscribe::Start;
use crate::codec::{Frame, end_frame};
use smallvec::SmallVec;
use std::collections::VecDeque;
use trivium_core::session::Output;
use trivium_core::{Completion, Outcome};

/// As it is on the wire. A UUID fits without an allocation.
pub type ReceiptId = SmallVec<[u8; 40]>;

/// A client is not read while this many bytes of its answers wait, as they do behind one that needs a failing disk.
const MAX_WAITING: usize = 16 << 20;

pub enum Answer {
    Receipt(ReceiptId),
    /// The subscription starts only now, so that its receipt comes before its messages.
    Subscribed(Box<(Start, ReceiptId)>),
    Error(Refusal),
    Close,
}

impl Answer {
    #[inline]
    fn size(&self) -> usize {
        match self {
            Answer::Receipt(id) => id.len(),
            Answer::Error(refusal) => refusal.size(),
            Answer::Subscribed(_) | Answer::Close => 0,
        }
    }
}

/// Answers that wait for the channel to confirm their tokens, which it does in order. A token may have no answer.
#[derive(Default)]
pub struct Answers {
    waiting: VecDeque<(u64, Answer)>,
    size: usize,
    last_token: u64,
}

impl Answers {
    #[inline]
    pub fn new_token(&mut self) -> u64 {
        self.last_token += 1;
        self.last_token
    }

    #[inline]
    pub fn attach(&mut self, token: u64, answer: Answer) {
        self.size += answer.size();
        self.waiting.push_back((token, answer));
    }

    #[inline]
    fn take(&mut self, token: u64) -> Option<Answer> {
        let (_, answer) = self.waiting.pop_front_if(|(awaited, _)| *awaited == token)?;
        self.size -= answer.size();
        Some(answer)
    }
}

impl Link {
    pub fn owes_too_much(&self) -> bool {
        self.answers.size > MAX_WAITING || self.channel.owes_too_many_confirms()
    }

    pub fn answer_after(&mut self, answer: Answer, completion: Completion) {
        let token = self.answers.new_token();
        self.channel.confirm_after(token, completion);
        self.answers.attach(token, answer);
    }

    /// Sends the frame's receipt, if it asks for one.
    pub fn receipt_after(&mut self, frame: &Frame<'_>, completion: Completion) {
        match frame.raw("receipt") {
            Some(id) => self.answer_after(Answer::Receipt(ReceiptId::from_slice(id)), completion),
            None => self.hold_answers(completion),
        }
    }

    /// Makes the answers to later frames wait for `completion`.
    pub fn hold_answers(&mut self, completion: Completion) {
        if completion != Completion::DONE {
            self.channel.confirm_after(self.answers.new_token(), completion);
        }
    }

    /// Writes the answers whose turn has come.
    pub fn answer(&mut self, output: &mut Output) {
        while self.phase != Phase::Closed
            && let Some((token, outcome)) = self.channel.next_confirm()
        {
            if let Some(answer) = self.answers.take(token)
                && let Err(refusal) = self.give(answer, outcome, output)
            {
                refusal.send(self.version, self.address, output);
                if refusal.is_fatal() {
                    self.phase = Phase::Closed;
                }
            }
        }
        if self.answers.waiting.is_empty() {
            self.answers.waiting = VecDeque::new();
        }
    }

    #[inline]
    fn give(&mut self, answer: Answer, outcome: Outcome, output: &mut Output) -> Result<()> {
        match answer {
            Answer::Receipt(id) if outcome == Outcome::Refused => {
                return Err(Refusal::queue_full().with_header("receipt-id", Some(&id)));
            }
            Answer::Receipt(id) => write_receipt(&id, output),
            Answer::Subscribed(subscription) => {
                let (start, id) = *subscription;
                self.phase = Phase::Reading;
                self.start(start).map_err(|refusal| refusal.with_header("receipt-id", Some(&id)))?;
                write_receipt(&id, output);
            }
            Answer::Error(refusal) => return Err(refusal),
            Answer::Close => self.phase = Phase::Closed,
        }
        Ok(())
    }
}

#[inline]
fn write_receipt(id: &[u8], output: &mut Output) {
    let out = output.buffer();
    out.extend_from_slice(b"RECEIPT\nreceipt-id:");
    out.extend_from_slice(id);
    out.extend_from_slice(b"\n\n");
    end_frame(output);
}
