//! Who may log in.

use crate::session::Peer;
use crate::{Error, Result};
use std::sync::Arc;
use std::task::{Poll, Waker};

pub(crate) const GUEST: &str = "guest";

pub struct Credentials<'a> {
    pub user: &'a str,
    pub password: &'a [u8],
}

/// A login that may take time to check.
pub struct Login(Result<User>);

#[derive(Clone, Debug)]
pub struct User(Arc<str>);

impl User {
    pub fn name(&self) -> &str {
        &self.0
    }
}

impl Login {
    /// Once this is ready, it must not be called again.
    pub fn poll(&mut self, _waker: &Waker) -> Poll<Result<User>> {
        Poll::Ready(self.0.clone())
    }
}

pub(crate) fn login(credentials: Option<Credentials<'_>>, peer: &Peer) -> Login {
    let Credentials { user, password } = credentials.unwrap_or(Credentials { user: GUEST, password: GUEST.as_bytes() });
    let refused = |why| Err(Error::LoginRefused { user: user.into(), why });
    Login(match (user, password == GUEST.as_bytes(), peer.is_local) {
        (GUEST, true, true) => Ok(User(user.into())),
        (GUEST, true, false) => refused("guest may only connect from this machine"),
        _ => refused("wrong user name or password"),
    })
}
