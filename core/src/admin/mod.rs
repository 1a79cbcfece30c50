//! What an operator sees and changes across the broker. Who may call what is for the caller to decide, by the
//! user's tags. Queues, exchanges, bindings and messages are changed through an ordinary [`Client`](crate::Client).

mod counts;
mod definitions;
mod users;
mod vhosts;
mod views;

pub use counts::{Meter, Reading, Turnover};
pub use definitions::{Definitions, VhostDefinitions};
pub use views::*;
