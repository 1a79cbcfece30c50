//! Refusals, which in AMQP close a channel or the connection.

use crate::codec::{Malformed, MethodId, Reply};
use std::fmt::Display;
use trivium_core::{Error, ErrorKind};

pub type Result<T = (), E = Exception> = std::result::Result<T, E>;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Code {
    ContentTooLarge = 311,
    ConnectionForced = 320,
    AccessRefused = 403,
    NotFound = 404,
    ResourceLocked = 405,
    PreconditionFailed = 406,
    FrameError = 501,
    SyntaxError = 502,
    CommandInvalid = 503,
    ChannelError = 504,
    UnexpectedFrame = 505,
    ResourceError = 506,
    NotAllowed = 530,
    NotImplemented = 540,
}

impl Code {
    #[cold]
    pub fn because(self, why: impl Display) -> Exception {
        let text = format!("{} - {why}", self.name());
        Exception(Box::new(Details { code: self, text, cause: MethodId::default() }))
    }

    fn name(self) -> &'static str {
        match self {
            Code::ContentTooLarge => "CONTENT_TOO_LARGE",
            Code::ConnectionForced => "CONNECTION_FORCED",
            Code::AccessRefused => "ACCESS_REFUSED",
            Code::NotFound => "NOT_FOUND",
            Code::ResourceLocked => "RESOURCE_LOCKED",
            Code::PreconditionFailed => "PRECONDITION_FAILED",
            Code::FrameError => "FRAME_ERROR",
            Code::SyntaxError => "SYNTAX_ERROR",
            Code::CommandInvalid => "COMMAND_INVALID",
            Code::ChannelError => "CHANNEL_ERROR",
            Code::UnexpectedFrame => "UNEXPECTED_FRAME",
            Code::ResourceError => "RESOURCE_ERROR",
            Code::NotAllowed => "NOT_ALLOWED",
            Code::NotImplemented => "NOT_IMPLEMENTED",
        }
    }
}

/// Boxed, so that a result on the path of a message fits in a register.
#[derive(Debug)]
pub struct Exception(Box<Details>);

#[derive(Debug)]
struct Details {
    code: Code,
    text: String,
    cause: MethodId,
}

impl Exception {
    pub fn caused_by(mut self, method: MethodId) -> Exception {
        self.0.cause = method;
        self
    }

    pub fn text(&self) -> &str {
        &self.0.text
    }

    /// Whether the connection survives this, if it happens on a channel.
    pub fn is_soft(&self) -> bool {
        use Code::*;
        matches!(self.0.code, ContentTooLarge | AccessRefused | NotFound | ResourceLocked | PreconditionFailed)
    }

    pub fn channel_close(&self) -> Reply<'_> {
        Reply::ChannelClose { code: self.0.code as u16, text: self.text(), cause: self.0.cause }
    }

    pub fn connection_close(&self) -> Reply<'_> {
        Reply::ConnectionClose { code: self.0.code as u16, text: self.text(), cause: self.0.cause }
    }
}

impl From<Error> for Exception {
    #[cold]
    fn from(error: Error) -> Exception {
        let code = match error.kind() {
            ErrorKind::NotFound => Code::NotFound,
            ErrorKind::PreconditionFailed => Code::PreconditionFailed,
            ErrorKind::Locked => Code::ResourceLocked,
            ErrorKind::AccessRefused | ErrorKind::LoginRefused => Code::AccessRefused,
            ErrorKind::VhostRefused => Code::NotAllowed,
            ErrorKind::Exhausted if matches!(error, Error::OutOfMemory | Error::NoMajority) => Code::ResourceError,
            // The specification's code for content that can't be taken now, but may be later.
            ErrorKind::Exhausted => Code::ContentTooLarge,
        };
        code.because(error)
    }
}

impl From<Malformed> for Exception {
    #[cold]
    fn from(malformed: Malformed) -> Exception {
        let code = match malformed {
            Malformed::Method(_) => Code::CommandInvalid,
            Malformed::ContentClass(_) => Code::UnexpectedFrame,
            Malformed::FieldType(_) => Code::SyntaxError,
            Malformed::TooDeep | Malformed::Name => Code::PreconditionFailed,
            _ => Code::FrameError,
        };
        code.because(malformed)
    }
}
