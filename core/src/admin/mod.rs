//! What an operator sees and changes across the broker. Who may call what is for the caller to decide, by the
//! user's tags. Queues, exchanges, bindings and messages are changed through an ordinary [`Client`](crate::Client).
//!
//! Views show the broker's parts as they are right now, each locked only while it is copied. In a cluster they cover
//! every node that is in reach, and block while `survey` asks the others.

mod connections;
mod definitions;
mod errands;
mod exchanges;
mod meters;
mod nodes;
mod queues;
pub(crate) mod survey;
mod users;
mod vhosts;

pub use connections::{ChannelView, ConnectionView, EntranceView};
pub use definitions::{Definitions, VhostDefinitions};
pub(crate) use errands::{Errand, Pick};
pub use exchanges::{BindingView, ExchangeView};
pub use meters::{Rates, Reading, SAMPLING_PERIOD};
pub use nodes::{Machine, NodeView, Turnover};
pub use queues::{ConsumerView, QueueView};
