//! Trivium's gateway: all that lies between the operating system and the protocol adapters.
//!
//! `server` starts and stops the broker as `config` says, with the listeners of `protocols`. Each client gets a
//! `transport` for its socket and a session from its protocol's adapter, and `connection` drives the two.

mod cli;
mod config;
mod connection;
mod error;
mod http;
mod protocols;
mod server;
mod tls;
mod tokens;
mod transport;

pub use cli::run;
use error::Error;
