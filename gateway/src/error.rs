//! Why the broker could not start, or could not stop cleanly.

use std::io;
use std::net::SocketAddr;
use std::path::{Path, PathBuf};

#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error("cannot read {}: {source}", path.display())]
    Unreadable { path: PathBuf, source: io::Error },
    #[error("cannot use {}: {why}", path.display())]
    Unusable { path: PathBuf, why: String },
    #[error("{key} is set, and needs {missing} too")]
    Incomplete { key: String, missing: &'static str },
    #[error("{0}")]
    Definitions(String),
    #[error("TLS is turned on or off only at a restart")]
    TlsNeedsRestart,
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
    Cluster(#[from] trivium_cluster::Error),
    #[error("this node was removed from its cluster. To add it again, move its data directory away first")]
    Removed,
    #[error("cannot set up the process: {0}")]
    SetUp(io::Error),
    #[error("cannot write the last data to disk: {0}")]
    Close(io::Error),
}

impl Error {
    pub(crate) fn unusable(path: &Path, why: impl ToString) -> Error {
        Error::Unusable { path: path.into(), why: why.to_string() }
    }

    pub(crate) fn needs(key: &str, missing: &'static str) -> Error {
        Error::Incomplete { key: key.replace('-', "_"), missing }
    }
}
