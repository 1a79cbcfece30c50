//! One open channel: its requests, and the answers that it owes.

mod consume;
mod consumers;
mod direct_reply;
mod modes;
mod publish;
mod topology;

use super::connection::Link;
use super::exception::{Code, Result};
use crate::codec::{ChannelRequest, MethodId, Reply};
use consumers::Consumers;
use direct_reply::DirectReply;
use modes::Mode;
use std::time::Instant;
use trivium_core::session::{Flushed, Output};
use trivium_core::{AckMode, Completion, DeleteIf};

pub struct Channel {
    number: u16,
    core: trivium_core::Channel,
    mode: Mode,
    consumers: Consumers,
    direct_reply: Option<DirectReply>,
    /// What an empty queue name stands for.
    last_queue: Option<String>,
    owed: Option<Owed>,
}

/// An answer that waits for the disk. Publishes, acks, deliveries and other channels go on meanwhile.
enum Owed {
    Reply { frame: Vec<u8>, after: Completion },
    Get { queue: String, ack: AckMode },
}

impl Channel {
    pub fn new(number: u16, core: trivium_core::Channel) -> Channel {
        let (mode, consumers) = (Mode::Plain, Consumers::default());
        Channel { number, core, mode, consumers, direct_reply: None, last_queue: None, owed: None }
    }

    pub fn number(&self) -> u16 {
        self.number
    }

    pub fn flush(&mut self) {
        // Only confirms wait for what this writes, and the core keeps track of those.
        let _ = self.core.flush();
    }

    pub fn flush_until(&mut self, until: Instant) -> Flushed {
        self.core.flush_until(until)
    }

    pub fn handle(&mut self, request: ChannelRequest<'_>, link: &Link, output: &mut Output) -> Result {
        use ChannelRequest::*;
        match request {
            Open | Close | CloseOk => Err(Code::ChannelError.because("second 'channel.open' seen")),
            Flow { active: true } => self.answer(Reply::FlowOk, false, output),
            Flow { active: false } => Err(Code::NotImplemented.because("active=false")),
            Access => self.answer(Reply::AccessOk, false, output),
            DeclareExchange(declare) => self.declare_exchange(declare, output),
            DeleteExchange { name, if_unused, no_wait } => {
                let completion = self.core.delete_exchange(name, if_unused)?;
                self.answer_after(completion, Reply::DeleteExchangeOk, no_wait, output)
            }
            BindExchange(bind) => self.bind(topology::to_exchange(bind), Reply::BindExchangeOk, output),
            UnbindExchange(bind) => self.unbind(topology::to_exchange(bind), Reply::UnbindExchangeOk, output),
            DeclareQueue(declare) => self.declare_queue(declare, output),
            BindQueue(bind) => self.bind(self.to_queue(bind)?, Reply::BindQueueOk, output),
            UnbindQueue(bind) => self.unbind(self.to_queue(bind)?, Reply::UnbindQueueOk, output),
            PurgeQueue { name, no_wait } => {
                let (messages, completion) = self.core.purge_queue(&self.queue_name(name)?)?;
                self.answer_after(completion, Reply::PurgeQueueOk { messages }, no_wait, output)
            }
            DeleteQueue { name, if_unused, if_empty, no_wait } => {
                let only = DeleteIf { unused: if_unused, empty: if_empty };
                let (messages, completion) = self.core.delete_queue(&self.queue_name(name)?, only)?;
                self.answer_after(completion, Reply::DeleteQueueOk { messages }, no_wait, output)
            }
            Qos { prefetch_size: 0, prefetch_count, global } => self.set_prefetch(prefetch_count, global, output),
            Qos { prefetch_size, .. } => {
                Err(Code::NotImplemented.because(format_args!("prefetch_size!=0 ({prefetch_size})")))
            }
            Consume(consume) => self.consume(consume, output),
            Cancel { tag, no_wait } => self.cancel(tag, no_wait, output),
            CancelOk => Ok(()),
            Get { queue, no_ack } => self.get(self.queue_name(queue)?, consume::ack_mode(no_ack), link, output),
            Recover { requeue: true, no_wait } => self.recover(no_wait, output),
            Recover { requeue: false, .. } => Err(Code::NotImplemented.because("requeue=false")),
            SelectConfirms { no_wait } => self.select_confirms(no_wait, output),
            SelectTransactions => self.select_transactions(output),
            Commit => self.commit(link, output),
            Rollback => self.roll_back(output),
        }
    }

    #[inline]
    pub fn owes_answer(&self) -> bool {
        self.owed.is_some()
    }

    pub fn send_owed_answer(&mut self, link: &Link, output: &mut Output) -> Result {
        match self.owed.take() {
            Some(Owed::Reply { frame, after }) if self.core.is_complete(after) => output.buffer().extend(frame),
            Some(Owed::Get { queue, ack }) => {
                self.get(queue, ack, link, output).map_err(|exception| exception.caused_by(MethodId::GET))?;
            }
            still_owed => self.owed = still_owed,
        }
        Ok(())
    }

    fn answer(&mut self, reply: Reply<'_>, no_wait: bool, output: &mut Output) -> Result {
        self.answer_after(Completion::DONE, reply, no_wait, output)
    }

    fn answer_after(&mut self, after: Completion, reply: Reply<'_>, no_wait: bool, output: &mut Output) -> Result {
        if no_wait {
            return Ok(());
        }
        if self.core.is_complete(after) {
            reply.write(output.buffer(), self.number);
        } else {
            let mut frame = Vec::new();
            reply.write(&mut frame, self.number);
            self.owed = Some(Owed::Reply { frame, after });
        }
        Ok(())
    }
}
