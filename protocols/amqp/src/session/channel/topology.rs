//! Declarations and bindings.

use super::{Channel, direct_reply};
use crate::codec::{Bind, DeclareExchange, DeclareQueue, Reply};
use crate::session::exception::{Code, Result};
use trivium_core::session::Output;
use trivium_core::{Binding, Completion, DIRECT_REPLY_PREFIX, Destination, ExchangeSpec, QueueRole, QueueSpec};

pub struct BindRequest {
    binding: Binding,
    no_wait: bool,
}

impl BindRequest {
    fn new(bind: Bind<'_>, destination: Destination) -> BindRequest {
        let (source, key, arguments) = (bind.source.into(), bind.key.into(), bind.arguments.into_owned());
        BindRequest { binding: Binding { source, destination, key, arguments, filter: None }, no_wait: bind.no_wait }
    }
}

pub fn to_exchange(bind: Bind<'_>) -> BindRequest {
    let destination = Destination::Exchange(bind.destination.into());
    BindRequest::new(bind, destination)
}

impl Channel {
    pub(super) fn declare_exchange(&mut self, declare: DeclareExchange<'_>, output: &mut Output) -> Result {
        let DeclareExchange { name, kind, passive, durable, auto_delete, internal, no_wait, arguments } = declare;
        let completion = if passive {
            self.core.inspect_exchange(name)?;
            Completion::DONE
        } else {
            let (name, kind, arguments) = (name.into(), kind.into(), arguments.into_owned());
            self.core.declare_exchange(ExchangeSpec { name, kind, durable, auto_delete, internal, arguments })?
        };
        self.answer_after(completion, Reply::DeclareExchangeOk, no_wait, output)
    }

    pub(super) fn declare_queue(&mut self, declare: DeclareQueue<'_>, output: &mut Output) -> Result {
        let DeclareQueue { name, passive, durable, exclusive, auto_delete, no_wait, arguments } = declare;
        if name == direct_reply::PSEUDO_QUEUE {
            return self.answer(Reply::DeclareQueueOk { name, messages: 0, consumers: 1 }, no_wait, output);
        }
        // A replier declares a reply address to learn whether the requester is still there.
        let queue = if passive || name.starts_with(DIRECT_REPLY_PREFIX) {
            self.core.inspect_queue(&self.queue_name(name)?)?
        } else {
            let (name, arguments, role) = (name.into(), arguments.into_owned(), QueueRole::Plain);
            self.core.declare_queue(QueueSpec { name, durable, exclusive, auto_delete, arguments, role })?
        };
        let reply = Reply::DeclareQueueOk { name: &queue.name, messages: queue.ready, consumers: queue.consumers };
        self.answer_after(queue.completion, reply, no_wait, output)?;
        self.last_queue = Some(queue.name);
        Ok(())
    }

    /// An empty name stands for the queue that the channel declared last.
    pub(super) fn queue_name(&self, name: &str) -> Result<String> {
        match name {
            "" => self.last_queue.clone().ok_or_else(|| Code::NotFound.because("no previously declared queue")),
            _ => Ok(name.into()),
        }
    }

    /// With neither a queue nor a key, the last queue's name stands for both.
    pub(super) fn to_queue(&self, bind: Bind<'_>) -> Result<BindRequest> {
        let queue = self.queue_name(bind.destination)?;
        let key = if bind.destination.is_empty() && bind.key.is_empty() { queue.as_bytes() } else { bind.key };
        Ok(BindRequest::new(Bind { key, ..bind }, Destination::Queue(queue.clone())))
    }

    pub(super) fn bind(&mut self, request: BindRequest, reply: Reply<'_>, output: &mut Output) -> Result {
        let bound = self.core.bind(request.binding)?;
        self.answer_after(bound.completion, reply, request.no_wait, output)
    }

    pub(super) fn unbind(&mut self, request: BindRequest, reply: Reply<'_>, output: &mut Output) -> Result {
        let (_, completion) = self.core.unbind(&request.binding)?;
        self.answer_after(completion, reply, request.no_wait, output)
    }
}
