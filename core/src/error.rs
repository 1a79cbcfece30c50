//! Why the core refused an operation. The texts are RabbitMQ's, since some of its clients read them.

use serde::{Deserialize, Serialize};
use std::fmt;

pub type Result<T, E = Error> = std::result::Result<T, E>;

/// A queue or an exchange, as errors name it.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Resource {
    pub kind: &'static str,
    pub name: String,
    pub vhost: String,
}

impl Resource {
    pub(crate) fn new(kind: &'static str, name: &str, vhost: &str) -> Box<Resource> {
        Box::new(Resource { kind, name: name.into(), vhost: vhost.into() })
    }
}

impl fmt::Display for Resource {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(out, "{} '{}' in vhost '{}'", self.kind, self.name, self.vhost)
    }
}

#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum Error {
    #[error("no {0}")]
    NotFound(Box<Resource>),
    #[error("inequivalent arg '{argument}' for {resource}: received {received} but current is {current}")]
    Inequivalent { resource: Box<Resource>, argument: &'static str, received: String, current: String },
    #[error("invalid arg '{argument}' for {resource}: {why}")]
    InvalidArgument { resource: Box<Resource>, argument: &'static str, why: String },
    #[error("invalid header '{header}': {why}")]
    InvalidHeader { header: &'static str, why: &'static str },
    #[error("unknown exchange type '{0}'")]
    UnknownExchangeType(String),
    #[error("{0} not empty")]
    NotEmpty(Box<Resource>),
    #[error("{0} in use")]
    InUse(Box<Resource>),
    #[error("unknown delivery tag {0}")]
    UnknownDelivery(u64),
    #[error("message size {size} is larger than configured max size {limit}")]
    MessageTooLarge { size: u64, limit: usize },
    #[error("the open transactions of a connection may hold at most {0} bytes")]
    TransactionTooLarge(usize),
    #[error("user_id property set to '{claimed}' but authenticated user was '{user}'")]
    WrongUserId { claimed: String, user: String },
    #[error(
        "cannot obtain exclusive access to locked {0}. It could be originally declared on another connection or the \
         exclusive property value does not match that of the original declaration."
    )]
    Locked(Box<Resource>),
    #[error("{} name '{}' contains reserved prefix 'amq.*'", .0.kind, .0.name)]
    ReservedName(Box<Resource>),
    #[error("operation not permitted on the default exchange")]
    DefaultExchange,
    #[error("deletion of system {0} not allowed")]
    SystemExchange(Box<Resource>),
    #[error("cannot publish to internal {0}")]
    InternalExchange(Box<Resource>),
    #[error("{0} in exclusive use")]
    InExclusiveUse(Box<Resource>),
    #[error("login refused for user '{user}': {why}")]
    LoginRefused { user: String, why: Box<str> },
    #[error("{0}")]
    AccessRefused(Box<str>),
    #[error("access to vhost '{vhost}' refused for user '{user}'")]
    VhostRefused { vhost: String, user: String },
    #[error("{kind} limit ({limit}) is reached for {holder} '{name}'")]
    LimitReached { kind: &'static str, limit: u32, holder: &'static str, name: Box<str> },
    /// An operator's request that can't be carried out.
    #[error("{0}")]
    Invalid(String),
    #[error("the log can't be read: {0}")]
    Unreadable(String),
    #[error("vhost {0} not found")]
    UnknownVhost(String),
    #[error("the broker is {0}, and this connection has used up its reserve")]
    Exhausted(Shortage),
    #[error("the broker is out of memory, and takes on nothing new until some is freed")]
    OutOfMemory,
    #[error("this node can't reach a majority of the cluster, or of the nodes that hold a queue")]
    NoMajority,
}

/// The classes of error for which protocols have codes.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum ErrorKind {
    NotFound,
    PreconditionFailed,
    Locked,
    AccessRefused,
    LoginRefused,
    VhostRefused,
    Exhausted,
}

impl Error {
    pub fn kind(&self) -> ErrorKind {
        use Error::*;
        match self {
            NotFound(_) => ErrorKind::NotFound,
            Inequivalent { .. }
            | InvalidArgument { .. }
            | InvalidHeader { .. }
            | UnknownExchangeType(_)
            | NotEmpty(_)
            | InUse(_)
            | UnknownDelivery(_)
            | MessageTooLarge { .. }
            | TransactionTooLarge(_)
            | Invalid(_)
            | LimitReached { kind: "queue", .. }
            | WrongUserId { .. } => ErrorKind::PreconditionFailed,
            Locked(_) => ErrorKind::Locked,
            AccessRefused(_) | ReservedName(_) | DefaultExchange | SystemExchange(_) | InternalExchange(_)
            | InExclusiveUse(_) => ErrorKind::AccessRefused,
            LoginRefused { .. } => ErrorKind::LoginRefused,
            UnknownVhost(_) | VhostRefused { .. } | LimitReached { .. } => ErrorKind::VhostRefused,
            Exhausted(_) | OutOfMemory | NoMajority | Unreadable(_) => ErrorKind::Exhausted,
        }
    }
}

/// What the broker has run short of.
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error, Serialize, Deserialize)]
pub enum Shortage {
    #[error("low on memory")]
    Memory,
    #[error("low on disk")]
    Disk,
}
