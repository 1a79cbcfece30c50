//! Why the broker could not start, or could not stop cleanly.

use std::io;
use std::net::SocketAddr;
use std::path::PathBuf;

#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error("cannot read {}: {source}", path.display())]
    UnreadableConfig { path: PathBuf, source: io::Error },
    #[error("{}, line {line}: {why}", path.display())]
    BadConfig { path: PathBuf, line: usize, why: String },
    #[error(transparent)]
    BadOption(#[from] clap::Error),
    #[error("this user has no data folder; choose one with --data-dir")]
    NoDataDir,
    #[error("cannot tell how much memory there is: {0}; give --memory-limit a size")]
    UnknownMemory(#[from] sysinfo::Error),
    #[error("cannot listen for {name} on {address}: {source}; choose another address with --{name}, or --{name} off")]
    Listen { name: &'static str, address: SocketAddr, source: io::Error },
    #[error(transparent)]
    Open(#[from] trivium_core::OpenError),
    #[error("cannot set up the process: {0}")]
    SetUp(io::Error),
    #[error("cannot write the last data to disk: {0}")]
    Close(io::Error),
}
