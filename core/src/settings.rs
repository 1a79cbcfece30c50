//! What an operator can set.

use std::time::Duration;

const MIB: usize = 1024 * 1024;

#[derive(Clone, Debug)]
pub struct Settings {
    /// The largest body, in bytes.
    pub max_message_size: usize,
    /// How long a client has from connecting to being logged in.
    pub handshake_timeout: Duration,
    /// Publishers are held back while the process is larger than this many bytes.
    pub memory_limit: u64,
    /// Publishers whose messages need the disk are held back while it has fewer bytes free than this.
    /// `None` is 64 MiB, or a quarter of a disk that is small.
    pub disk_free_limit: Option<u64>,
    /// The backlog, in bytes, at which a subscription that ends with its connection is cut off.
    pub max_subscription_backlog: u64,
    /// The bytes that the open transactions of one connection may hold.
    pub max_transaction_size: usize,
    /// The longest that a session outlives its connection, whatever the client asked for.
    pub max_session_expiry: Option<Duration>,
    /// The least silence allowed to a STOMP client with heart-beats. A browser slows a hidden tab's timers.
    pub web_heartbeat_grace: Duration,
    /// The administrator that a new data directory starts with, in place of guest.
    pub first_user: Option<FirstUser>,
}

#[derive(Clone)]
pub struct FirstUser {
    pub name: String,
    pub password: String,
}

impl std::fmt::Debug for FirstUser {
    fn fmt(&self, out: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        self.name.fmt(out)
    }
}

impl Settings {
    /// The bytes that must stay free on a disk of this size.
    pub fn free_limit_on(&self, disk_size: u64) -> u64 {
        self.disk_free_limit.unwrap_or((64 * MIB as u64).min(disk_size / 4))
    }
}

impl Default for Settings {
    fn default() -> Settings {
        Settings {
            max_message_size: 16 * MIB,
            handshake_timeout: Duration::from_secs(10),
            memory_limit: u64::MAX,
            disk_free_limit: None,
            max_subscription_backlog: 1024 * MIB as u64,
            max_transaction_size: 256 * MIB,
            max_session_expiry: None,
            first_user: None,
            web_heartbeat_grace: Duration::from_secs(150),
        }
    }
}
