//! The ways in which a client says who it is.

use super::exception::{Code, Exception, Result};
use crate::codec::table;
use std::fmt::Display;
use trivium_core::session::Peer;
use trivium_core::{Broker, Credentials, Login};

pub fn mechanisms(peer: &Peer) -> &'static str {
    if peer.certificate_name.is_some() { "PLAIN AMQPLAIN ANONYMOUS EXTERNAL" } else { "PLAIN AMQPLAIN ANONYMOUS" }
}

#[derive(Clone, Copy, Debug)]
pub enum Mechanism {
    Plain,
    AmqPlain,
    Anonymous,
    External,
}

impl Mechanism {
    pub fn named(name: &[u8]) -> Result<Mechanism> {
        let known = [Mechanism::Plain, Mechanism::AmqPlain, Mechanism::Anonymous, Mechanism::External];
        known.into_iter().find(|mechanism| mechanism.name().as_bytes() == name).ok_or_else(|| {
            Code::CommandInvalid.because(format_args!("unknown authentication mechanism '{}'", name.escape_ascii()))
        })
    }

    fn name(self) -> &'static str {
        match self {
            Mechanism::Plain => "PLAIN",
            Mechanism::AmqPlain => "AMQPLAIN",
            Mechanism::Anonymous => "ANONYMOUS",
            Mechanism::External => "EXTERNAL",
        }
    }

    pub fn log_in(self, response: &[u8], broker: &Broker, peer: &Peer) -> Result<Login> {
        let with = |user: &[u8], password: &[u8]| {
            Some(broker.login(Some(Credentials { user: str::from_utf8(user).ok()?, password }), peer))
        };
        let login = match self {
            Mechanism::Plain => match response.splitn(3, |byte| *byte == 0).collect::<Vec<_>>()[..] {
                [_acting_as, user, password] => with(user, password),
                _ => None,
            },
            Mechanism::AmqPlain => table::parse(response)
                .ok()
                .and_then(|fields| with(fields.get("LOGIN")?.as_bytes()?, fields.get("PASSWORD")?.as_bytes()?)),
            Mechanism::External if peer.certificate_name.is_none() => {
                return Err(self.refusal("the client has no certificate that names a user"));
            }
            Mechanism::Anonymous | Mechanism::External => Some(broker.login(None, peer)),
        };
        login.ok_or_else(|| self.refusal("the response does not hold a user name and a password"))
    }

    pub fn refusal(self, why: impl Display) -> Exception {
        Code::AccessRefused
            .because(format_args!("Login was refused using authentication mechanism {}. Cause: {why}", self.name()))
    }
}
