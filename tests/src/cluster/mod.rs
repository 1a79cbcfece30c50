//! Several nodes as one broker, in good times and bad.

mod links;
