//! Exchanges and bindings: which queues a message reaches.

mod binding;
mod trie;

pub use binding::{Binding, Destination, Filter};
pub use trie::{Syntax, TopicTrie};
