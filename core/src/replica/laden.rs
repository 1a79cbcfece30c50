//! A value with the messages that its entries refer to, each of them once, as it travels between nodes.

use crate::Message;
use crate::queue::Entry;
use foldhash::HashMap;
use serde::{Deserialize, Serialize};

pub(crate) trait HasEntries {
    fn for_each_entry(&mut self, visit: &mut impl FnMut(&mut Entry));
}

impl HasEntries for Entry {
    fn for_each_entry(&mut self, visit: &mut impl FnMut(&mut Entry)) {
        visit(self);
    }
}

impl<T: HasEntries> HasEntries for Vec<T> {
    fn for_each_entry(&mut self, visit: &mut impl FnMut(&mut Entry)) {
        self.iter_mut().for_each(|item| item.for_each_entry(visit));
    }
}

#[derive(Debug, Serialize, Deserialize)]
pub(crate) struct Laden<T> {
    pub messages: Vec<Message>,
    /// The position of each of its entries counts in `messages`, from 1. It is zero for one that has no message.
    pub value: T,
}

impl<T: HasEntries> Laden<T> {
    pub fn pack(mut value: T) -> Laden<T> {
        let (mut messages, mut numbers) = (Vec::new(), HashMap::default());
        value.for_each_entry(&mut |entry| {
            entry.position = entry.message.take().map_or(0, |message| {
                let next = messages.len() as u64 + 1;
                let number = if message.is_shared() { *numbers.entry(message.address()).or_insert(next) } else { next };
                messages.extend((number == next).then_some(message));
                number
            });
        });
        Laden { messages, value }
    }

    pub fn unpack(self) -> T {
        let Laden { messages, mut value } = self;
        value.for_each_entry(&mut |entry| {
            entry.message = message_of(entry, &messages);
            entry.position = 0;
        });
        value
    }
}

impl<T: HasEntries + Clone> Laden<T> {
    /// A copy whose entries also say where their messages are in this node's log, which must have them.
    pub fn stored(&self) -> T {
        let mut value = self.value.clone();
        value.for_each_entry(&mut |entry| {
            entry.message = message_of(entry, &self.messages);
            entry.position = entry.message.as_ref().map_or(0, Message::stored_at);
        });
        value
    }
}

#[inline]
fn message_of(entry: &Entry, messages: &[Message]) -> Option<Message> {
    messages.get(usize::try_from(entry.position.checked_sub(1)?).ok()?).cloned()
}
