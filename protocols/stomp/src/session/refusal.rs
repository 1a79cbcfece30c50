//! ERROR frames. Their `message` headers are RabbitMQ's, since clients match on them.

use crate::codec::{BadDestination, HeaderWriter, Malformed, Version, end_frame, excerpt};
use std::fmt::Display;
use std::net::SocketAddr;
use trivium_core::session::Output;
use trivium_core::{Error, ErrorKind};

pub type Result<T> = std::result::Result<T, Refusal>;

#[derive(Debug)]
pub struct Refusal(Box<Reason>);

#[derive(Debug)]
struct Reason {
    title: &'static str,
    detail: String,
    /// With values as they go on the wire.
    headers: Vec<(&'static str, Vec<u8>)>,
    is_fatal: bool,
    /// The detail quotes a line that was not understood, which may hold a password.
    is_confidential: bool,
}

impl Refusal {
    /// An error that ends the connection.
    #[cold]
    pub fn fatal(title: &'static str, detail: impl Display) -> Refusal {
        Refusal(Box::new(Reason {
            title,
            detail: detail.to_string(),
            headers: Vec::new(),
            is_fatal: true,
            is_confidential: false,
        }))
    }

    /// An error after which RabbitMQ goes on, so that its clients expect to.
    #[cold]
    pub fn mild(title: &'static str, detail: impl Display) -> Refusal {
        let mut refusal = Refusal::fatal(title, detail);
        refusal.0.is_fatal = false;
        refusal
    }

    pub fn missing_header(title: &'static str, name: &str) -> Refusal {
        Refusal::fatal(title, format_args!("the frame must have the header '{name}'"))
    }

    pub fn invalid_header(name: &str, value: &[u8], expected: &str) -> Refusal {
        Refusal::fatal("Invalid header", format_args!("{name} must be {expected}, not '{}'", excerpt(value)))
    }

    pub fn bad_destination(destination: &[u8], why: BadDestination) -> Refusal {
        let title = if why == BadDestination::UnknownForm { "Unknown destination" } else { "Invalid destination" };
        Refusal::mild(title, format_args!("'{}' is not a valid destination: {why}", excerpt(destination)))
    }

    pub fn queue_full() -> Refusal {
        Refusal::fatal("Message refused", "a queue is full, and refuses further messages")
    }

    pub fn with_header(mut self, name: &'static str, raw: Option<&[u8]>) -> Refusal {
        self.0.headers.extend(raw.map(|raw| (name, raw.to_vec())));
        self
    }

    /// The bytes in it that a client chose.
    pub fn size(&self) -> usize {
        self.0.detail.len() + self.0.headers.iter().map(|(_, value)| value.len()).sum::<usize>()
    }

    pub fn make_fatal(&mut self) {
        self.0.is_fatal = true;
    }

    pub fn is_fatal(&self) -> bool {
        self.0.is_fatal
    }

    pub fn send(&self, version: Version, peer: SocketAddr, output: &mut Output) {
        let Reason { title, detail, headers: extra, is_fatal, is_confidential } = &*self.0;
        if *is_confidential {
            tracing::info!(%peer, "closing a STOMP connection: {title}");
        } else if *is_fatal {
            tracing::info!(%peer, ?detail, "closing a STOMP connection: {title}");
        } else {
            tracing::debug!(%peer, ?detail, "refused a STOMP frame: {title}");
        }
        let out = output.buffer();
        out.extend_from_slice(b"ERROR\n");
        let mut headers = HeaderWriter { out, version };
        headers.raw("message", title.as_bytes());
        extra.iter().for_each(|(name, value)| headers.raw(name, value));
        headers.raw("content-type", b"text/plain");
        headers.number("content-length", detail.len());
        out.push(b'\n');
        out.extend_from_slice(detail.as_bytes());
        end_frame(output);
    }
}

impl From<Malformed> for Refusal {
    fn from(fault: Malformed) -> Refusal {
        let title = match fault {
            Malformed::UnknownCommand(_) => "Bad command",
            Malformed::TooManyHeaders | Malformed::HeadTooLarge(_) | Malformed::BodyTooLarge(_) => "Frame too large",
            _ => "Malformed frame",
        };
        let mut refusal = Refusal::fatal(title, &fault);
        refusal.0.is_confidential = matches!(fault, Malformed::UnknownCommand(_) | Malformed::BadHeader(_));
        refusal
    }
}

impl From<Error> for Refusal {
    #[cold]
    fn from(error: Error) -> Refusal {
        let code = match error.kind() {
            ErrorKind::LoginRefused | ErrorKind::VhostRefused => return Refusal::fatal("Bad CONNECT", error),
            ErrorKind::NotFound => "not_found",
            ErrorKind::PreconditionFailed => "precondition_failed",
            ErrorKind::Locked => "resource_locked",
            ErrorKind::AccessRefused => "access_refused",
            ErrorKind::Exhausted => "resource_error",
        };
        Refusal::fatal(code, format_args!("{} - {error}", code.to_ascii_uppercase()))
    }
}

/// The value of a header that is `true` or `false`, if it is there.
#[inline]
pub fn flag(name: &str, value: Option<&[u8]>) -> Result<Option<bool>> {
    match value {
        None => Ok(None),
        Some(text) if text.eq_ignore_ascii_case(b"true") => Ok(Some(true)),
        Some(text) if text.eq_ignore_ascii_case(b"false") => Ok(Some(false)),
        Some(text) => Err(Refusal::invalid_header(name, text, "true or false")),
    }
}
