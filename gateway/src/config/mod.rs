//! Every option, defined once. Each is a flag, a `TRIVIUM_*` variable and a key in the file, in that order of strength.

mod access;
mod cluster;
mod file;
mod source;
mod values;

pub use access::{Jwt, Tls, Users};
pub use cluster::{Cluster, Membership, node_address};
pub use file::read_text;
pub use source::Source;
pub use values::{Address, CertificateName, ClientCertificate, LogFormat, MemoryLimit, message_size, timeout};

use crate::Error;
use bytesize::ByteSize;
use clap::{Args, Command};
use file::ConfigFile;
use humantime::Duration;
use std::collections::BTreeMap;
use std::ffi::OsString;
use std::net::IpAddr;
use std::num::NonZeroUsize;
use std::path::PathBuf;
use tracing::level_filters::LevelFilter;
use trivium_core::Settings;

#[derive(Args)]
pub struct Options {
    /// A TOML file whose keys are these options, with _ for -
    #[arg(long, value_name = "FILE")]
    pub config: Option<PathBuf>,
    /// Where messages and definitions are kept [default: trivium, in the user's data folder]
    #[arg(long, value_name = "DIR")]
    data_dir: Option<PathBuf>,
    /// The threads that serve connections [default: one for each processor]
    #[arg(long, value_name = "COUNT")]
    pub threads: Option<NonZeroUsize>,
    /// off, error, warn, info, debug or trace
    #[arg(long, value_name = "LEVEL", default_value = "info")]
    pub log_level: LevelFilter,
    /// How log lines are written
    #[arg(long, value_name = "FORMAT", default_value = "text", ignore_case = true)]
    pub log_format: LogFormat,
    #[command(flatten, next_help_heading = "Listeners (an ADDRESS is PORT, HOST:PORT or off)")]
    pub listeners: Listeners,
    #[command(flatten, next_help_heading = "Limits")]
    pub limits: Limits,
    #[command(flatten, next_help_heading = "Cluster")]
    pub cluster: Cluster,
    #[command(flatten, next_help_heading = "Users")]
    pub users: Users,
    #[command(flatten, next_help_heading = "TLS")]
    pub tls: Tls,
    #[command(flatten, next_help_heading = "Tokens (JWT) as passwords")]
    pub jwt: Jwt,
    #[arg(skip)]
    as_written: BTreeMap<String, OsString>,
}

#[derive(Args, Debug)]
pub struct Listeners {
    /// The IP address of the listeners that name only a port
    #[arg(long, value_name = "IP", default_value = "127.0.0.1")]
    pub bind: IpAddr,
    /// AMQP 0-9-1
    #[arg(long, value_name = "ADDRESS", default_value = "5672")]
    pub amqp: Address,
    /// MQTT
    #[arg(long, value_name = "ADDRESS", default_value = "1883")]
    pub mqtt: Address,
    /// STOMP
    #[arg(long, value_name = "ADDRESS", default_value = "61613")]
    pub stomp: Address,
    /// MQTT over WebSocket
    #[arg(long, value_name = "ADDRESS", default_value = "15675")]
    pub web_mqtt: Address,
    /// STOMP over WebSocket
    #[arg(long, value_name = "ADDRESS", default_value = "15674")]
    pub web_stomp: Address,
    /// The HTTP API
    #[arg(long, value_name = "ADDRESS", default_value = "15672")]
    pub http: Address,
    /// AMQP over TLS [default: 5671, with a certificate]
    #[arg(long, value_name = "ADDRESS")]
    pub amqps: Option<Address>,
    /// MQTT over TLS [default: 8883, with a certificate]
    #[arg(long, value_name = "ADDRESS")]
    pub mqtts: Option<Address>,
    /// STOMP over TLS [default: 61614, with a certificate]
    #[arg(long, value_name = "ADDRESS")]
    pub stomps: Option<Address>,
    /// MQTT over WebSocket and TLS [default: 15676, with a certificate]
    #[arg(long, value_name = "ADDRESS")]
    pub web_mqtts: Option<Address>,
    /// STOMP over WebSocket and TLS [default: 15673, with a certificate]
    #[arg(long, value_name = "ADDRESS")]
    pub web_stomps: Option<Address>,
    /// The HTTP API over TLS [default: 15671, with a certificate]
    #[arg(long, value_name = "ADDRESS")]
    pub https: Option<Address>,
}

#[derive(Args, Debug)]
pub struct Limits {
    /// The largest body
    #[arg(long, value_name = "SIZE", value_parser = values::message_size)]
    #[arg(default_value_t = ByteSize(Settings::default().max_message_size as u64))]
    max_message_size: ByteSize,
    /// What the open transactions of one connection may hold
    #[arg(long, value_name = "SIZE", value_parser = values::size)]
    #[arg(default_value_t = ByteSize(Settings::default().max_transaction_size as u64))]
    max_transaction_size: ByteSize,
    /// The backlog at which a subscription that ends with its connection is cut off
    #[arg(long, value_name = "SIZE", value_parser = values::size)]
    #[arg(default_value_t = ByteSize(Settings::default().max_subscription_backlog))]
    max_subscription_backlog: ByteSize,
    /// Publishers wait while the process is larger than this size, or this share of the memory
    #[arg(long, value_name = "SIZE", default_value = "60%")]
    memory_limit: MemoryLimit,
    /// Publishers that need the disk wait while it has less than this free [default: 64 MiB, or a quarter of the disk]
    #[arg(long, value_name = "SIZE", value_parser = values::size)]
    disk_free_limit: Option<ByteSize>,
    /// How long a client has to log in
    #[arg(long, value_name = "DURATION", value_parser = values::timeout)]
    #[arg(default_value_t = Settings::default().handshake_timeout.into())]
    handshake_timeout: Duration,
    /// The longest that an MQTT session outlives its connection [default: as long as its client asks]
    #[arg(long, value_name = "DURATION")]
    max_session_expiry: Option<Duration>,
    /// The least silence allowed to a STOMP client with heart-beats, since browsers slow a hidden tab's timers
    #[arg(long, value_name = "DURATION", default_value_t = Settings::default().web_heartbeat_grace.into())]
    web_heartbeat_grace: Duration,
}

impl Options {
    /// Gives `command` the options as flags and variables.
    pub fn add_to(command: Command) -> Command {
        Options::augment_args(command).mut_args(|option| {
            let variable = format!("TRIVIUM_{}", option.get_id().as_str().to_uppercase());
            option.env(variable).hide_env_values(true)
        })
    }

    /// The keys whose values are not those of `other`.
    pub fn differences<'a>(&'a self, other: &'a Options) -> impl Iterator<Item = &'a str> {
        let removed = other.as_written.keys().filter(|key| !self.as_written.contains_key(*key));
        let keys = self.as_written.keys().chain(removed).map(String::as_str);
        keys.filter(|key| self.as_written.get(*key) != other.as_written.get(*key))
    }

    pub fn data_dir(&self) -> Result<PathBuf, Error> {
        self.data_dir.clone().or_else(|| Some(dirs::data_local_dir()?.join("trivium"))).ok_or(Error::NoDataDir)
    }
}

impl Limits {
    pub fn settings(&self) -> Result<Settings, Error> {
        let in_memory = |size: ByteSize| usize::try_from(size.0).unwrap_or(usize::MAX);
        Ok(Settings {
            max_message_size: in_memory(self.max_message_size),
            max_transaction_size: in_memory(self.max_transaction_size),
            max_subscription_backlog: self.max_subscription_backlog.0,
            memory_limit: self.memory_limit.bytes()?,
            disk_free_limit: self.disk_free_limit.map(|size| size.0),
            handshake_timeout: self.handshake_timeout.into(),
            max_session_expiry: self.max_session_expiry.map(Into::into),
            web_heartbeat_grace: self.web_heartbeat_grace.into(),
            first_user: None,
        })
    }
}
