//! From credentials to a user.

use super::{Account, Accounts, PasswordHash, Pending, Rights, Scope};
use crate::clock::Millis;
use crate::session::Peer;
use crate::{Error, Result};
use std::fmt;
use std::sync::Arc;

pub(crate) const GUEST: &str = "guest";

/// A waiting check holds its password, and outlasts a client that has left.
const MAX_PASSWORD: usize = 1024;
/// Of a refused name. A token that is given as one by mistake does not reach the log whole.
const MAX_QUOTED: usize = 80;

const WRONG: &str = "wrong user name or password";
const BUSY: &str = "too many logins are waiting; try again";
const GUEST_IS_LOCAL: &str = "guest may only connect from this machine, and not through a proxy or from another site's page. \
    Set TRIVIUM_DEFAULT_USER and TRIVIUM_DEFAULT_PASS at the first start to replace guest, or add a user";

pub struct Credentials<'a> {
    pub user: &'a str,
    /// Or a token.
    pub password: &'a [u8],
}

/// A login that may take time to check.
pub type Login = Pending<Result<User>>;

/// Somebody who has logged in.
#[derive(Clone)]
pub struct User {
    pub(crate) account: Arc<Account>,
    pub(crate) peer: Peer,
    pub(crate) expires_at: Option<Millis>,
}

/// What a valid token says.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Token {
    pub user: String,
    pub tags: Vec<String>,
    pub scopes: Vec<Scope>,
    pub expires_at: Option<Millis>,
}

/// Checks tokens that clients give as their password.
pub trait TokenVerifier: Send + Sync {
    /// Whether this has the form of a token. It must be quick.
    fn recognises(&self, password: &[u8]) -> bool;

    /// It may block. An error says why, without quoting the token.
    fn verify(&self, token: &[u8]) -> Result<Token, String>;
}

impl User {
    pub fn name(&self) -> &str {
        &self.account.name
    }

    pub fn tags(&self) -> Vec<String> {
        self.account.rights().tags.clone()
    }

    /// Whether it has permissions in this vhost.
    pub fn may_enter(&self, vhost: &str) -> bool {
        self.account.rights().admit_to(vhost)
    }

    /// Whether a token vouches for it, and not a stored user.
    pub fn has_token(&self) -> bool {
        self.account.id.is_none()
    }
}

impl fmt::Debug for User {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.name().fmt(out)
    }
}

fn refused(user: &str, why: &str) -> Error {
    Error::LoginRefused { user: user.chars().take(MAX_QUOTED).collect(), why: why.into() }
}

impl Accounts {
    pub fn login(&self, credentials: Option<Credentials<'_>>, peer: &Peer) -> Login {
        let ready = |outcome| Pending::new(Some(outcome));
        let admit = |account| User { account, peer: peer.clone(), expires_at: None };
        let repeats_certificate =
            |given: &Credentials<'_>| given.password.is_empty() && peer.certificate_name.as_deref() == Some(given.user);
        let Some(Credentials { user, password }) = credentials.filter(|given| !repeats_certificate(given)) else {
            return ready(self.without_credentials(peer).map(admit));
        };
        let busy = || ready(Err(refused(user, BUSY)));
        if let Some(verifier) = self.verifier.read().clone().filter(|verifier| verifier.recognises(password)) {
            let (name, token, peer) = (user.to_owned(), password.to_vec(), peer.clone());
            let asker = (Some(peer.address.ip()), "".into());
            return self.token_pool.run(asker, move || by_token(&*verifier, &name, &token, peer)).unwrap_or_else(busy);
        }
        if user == GUEST && !peer.is_local {
            return ready(Err(refused(user, GUEST_IS_LOCAL)));
        }
        let Some((account, hash)) =
            self.find(user).and_then(|account| Some((account.clone(), account.spec.read().password.clone()?)))
        else {
            return ready(Err(refused(user, WRONG)));
        };
        let (asker, user) = ((Some(peer.address.ip()), account.name.clone()), admit(account));
        if !hash.is_slow() || *user.account.last_login.lock() == Some(hash.fingerprint(password)) {
            return ready(by_password(user, &hash, password));
        }
        if password.len() > MAX_PASSWORD {
            return ready(Err(refused(user.name(), WRONG)));
        }
        let password = password.to_vec();
        self.pool.run(asker, move || by_password(user, &hash, &password)).unwrap_or_else(busy)
    }

    /// The user that its certificate names, else the listener's anonymous user, else guest.
    fn without_credentials(&self, peer: &Peer) -> Result<Arc<Account>> {
        let find = |name: &str| self.find(name).ok_or_else(|| refused(name, "there is no such user"));
        let name = match (peer.certificate_name.as_deref(), peer.entrance.anonymous_user.read().as_deref()) {
            (Some(name), _) => name,
            (None, Some(name)) => return find(name),
            (None, None) if self.find(GUEST).is_some() => GUEST,
            (None, None) => return Err(refused("", "a user name and a password are required")),
        };
        if name == GUEST && !peer.is_local { Err(refused(GUEST, GUEST_IS_LOCAL)) } else { find(name) }
    }

    pub fn hash_password(&self, password: &[u8]) -> Result<Pending<PasswordHash>> {
        if password.len() > MAX_PASSWORD {
            return Err(Error::Invalid(format!("a password may have at most {MAX_PASSWORD} bytes")));
        }
        let password = password.to_vec();
        let hash = self.pool.run((None, "".into()), move || PasswordHash::slow(&password));
        hash.ok_or_else(|| Error::Invalid("too many passwords are being checked".into()))
    }
}

fn by_password(user: User, hash: &PasswordHash, password: &[u8]) -> Result<User> {
    // Looked at again here, since a fleet that shares a password has queued up behind its first login.
    let fingerprint = hash.is_slow().then(|| hash.fingerprint(password));
    let is_known = fingerprint.is_some() && *user.account.last_login.lock() == fingerprint;
    if !is_known && !hash.accepts(password) {
        return Err(refused(user.name(), WRONG));
    }
    *user.account.last_login.lock() = fingerprint;
    Ok(user)
}

fn by_token(verifier: &dyn TokenVerifier, name: &str, token: &[u8], peer: Peer) -> Result<User> {
    let Token { user, tags, scopes, expires_at } = verifier.verify(token).map_err(|why| refused(name, &why))?;
    let rights = Rights::of_token(tags, &scopes).map_err(|why| refused(name, &why.to_string()))?;
    Ok(User { account: Account::unlisted(&user, rights), peer, expires_at })
}
