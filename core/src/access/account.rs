//! Users, as they are stored and as they are in use.

use super::pool::Pool;
use super::{PasswordHash, Rights, TokenVerifier};
use crate::catalog::Id;
use crate::{Error, Result};
use dashmap::DashMap;
use parking_lot::{Mutex, RwLock, RwLockReadGuard};
use serde::{Deserialize, Serialize};
use std::collections::BTreeMap;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicU32, AtomicU64, Ordering::Relaxed};

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct UserSpec {
    pub name: String,
    /// Without one, the user logs in only by certificate or as a listener's anonymous user.
    pub password: Option<PasswordHash>,
    pub tags: Vec<String>,
    /// By vhost.
    pub permissions: BTreeMap<String, Permission>,
    /// By vhost and exchange. Without one, every key on that exchange is allowed.
    pub topic_permissions: BTreeMap<(String, String), TopicPermission>,
    pub limits: Limits,
}

/// Regular expressions for the names of queues and exchanges.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Permission {
    pub configure: String,
    pub write: String,
    pub read: String,
}

/// Regular expressions for routing keys.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct TopicPermission {
    pub write: String,
    pub read: String,
}

impl TopicPermission {
    /// A comment. A `read` that starts with it grants every MQTT filter, and limits only the messages that arrive.
    pub const ANY_FILTER: &str = "(?#any filter)";
}

impl Permission {
    pub fn everything() -> Permission {
        Permission { configure: ".*".into(), write: ".*".into(), read: ".*".into() }
    }
}

/// The most that a user, or a vhost, may have at once.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Limits {
    pub connections: Option<u32>,
    pub channels: Option<u32>,
    pub queues: Option<u32>,
}

pub(crate) struct Account {
    /// `None` for the bearer of a token, or a user that is gone.
    pub id: Option<Id>,
    pub name: Arc<str>,
    pub spec: RwLock<UserSpec>,
    rights: RwLock<Rights>,
    /// Whether `rights` has topic rules. Routing asks for each binding.
    limits_keys: AtomicBool,
    /// Counts the changes to `rights`, so that what was worked out from them can be kept until the next.
    revision: AtomicU32,
    /// A keyed digest of the last password that a slow hash accepted. It stays in memory.
    pub(super) last_login: Mutex<Option<[u8; 32]>>,
    pub usage: Usage,
}

/// Counts what [`Limits`] limit.
#[derive(Default)]
pub(crate) struct Usage {
    now: [AtomicU32; 3],
    ever: [AtomicU64; 3],
}

#[derive(Clone, Copy)]
pub(crate) enum Counted {
    Connections,
    Channels,
    Queues,
}

impl Usage {
    pub fn of(&self, what: Counted) -> u32 {
        self.now[what as usize].load(Relaxed)
    }

    /// How many there have been since the broker started.
    pub fn ever(&self, what: Counted) -> u64 {
        self.ever[what as usize].load(Relaxed)
    }

    pub fn add(&self, what: Counted) {
        self.ever[what as usize].fetch_add(1, Relaxed);
        self.now[what as usize].fetch_add(1, Relaxed);
    }

    pub fn remove(&self, what: Counted) {
        self.now[what as usize].fetch_sub(1, Relaxed);
    }

    /// Refuses one more. `holder` is "user" or "vhost".
    pub fn check(&self, what: Counted, limits: Limits, holder: &'static str, name: &str) -> Result<()> {
        let (kind, limit) = match what {
            Counted::Connections => ("connection", limits.connections),
            Counted::Channels => ("channel", limits.channels),
            Counted::Queues => ("queue", limits.queues),
        };
        match limit.filter(|limit| self.of(what) >= *limit) {
            Some(limit) => Err(Error::LimitReached { kind, limit, holder, name: name.into() }),
            None => Ok(()),
        }
    }
}

impl Account {
    fn new(id: Option<Id>, spec: UserSpec, rights: Rights) -> Arc<Account> {
        let (name, limits_keys) = (spec.name.as_str().into(), rights.limit_keys().into());
        let (last_login, usage) = Default::default();
        Arc::new(Account {
            id,
            name,
            spec: spec.into(),
            rights: rights.into(),
            limits_keys,
            revision: 1.into(),
            last_login,
            usage,
        })
    }

    pub fn unlisted(name: &str, rights: Rights) -> Arc<Account> {
        Account::new(None, UserSpec { name: name.into(), ..UserSpec::default() }, rights)
    }

    #[inline]
    pub fn rights(&self) -> RwLockReadGuard<'_, Rights> {
        self.rights.read()
    }

    #[inline]
    pub fn limits_keys(&self) -> bool {
        self.limits_keys.load(Relaxed)
    }

    #[inline]
    pub fn revision(&self) -> u32 {
        self.revision.load(Relaxed)
    }

    fn set_rights(&self, rights: Rights) {
        let mut current = self.rights.write();
        self.limits_keys.store(rights.limit_keys(), Relaxed);
        *current = rights;
        self.revision.fetch_add(1, Relaxed);
    }

    /// For a token that renews this one.
    pub fn take_rights_of(&self, other: &Account) {
        let rights = std::mem::take(&mut *other.rights.write());
        self.set_rights(rights);
    }

    pub fn check_limit(&self, what: Counted) -> Result<()> {
        self.usage.check(what, self.spec.read().limits, "user", &self.name)
    }
}

#[derive(Default)]
pub(crate) struct Accounts {
    by_name: DashMap<Arc<str>, Arc<Account>>,
    pub(super) pool: Pool,
    /// Apart, since a token may wait for its keys to be fetched, and guessed passwords should not delay one.
    pub(super) token_pool: Pool,
    /// Held from the check of a limit until the newcomer is counted.
    pub admission: Mutex<()>,
    pub verifier: RwLock<Option<Arc<dyn TokenVerifier>>>,
}

impl Accounts {
    pub fn find(&self, name: &str) -> Option<Arc<Account>> {
        self.by_name.get(name).map(|found| found.clone())
    }

    pub fn all(&self) -> Vec<Arc<Account>> {
        self.by_name.iter().map(|found| found.clone()).collect()
    }

    /// Adds a user under `new_id`, or changes the one of that name in place, so that its connections follow.
    pub fn put(&self, new_id: Id, spec: UserSpec, rights: Rights) -> Arc<Account> {
        let Some(account) = self.find(&spec.name) else {
            let account = Account::new(Some(new_id), spec, rights);
            self.by_name.insert(account.name.clone(), account.clone());
            return account;
        };
        account.set_rights(rights);
        *account.spec.write() = spec;
        account
    }

    pub fn remove(&self, name: &str) -> Option<Arc<Account>> {
        self.by_name.remove(name).map(|(_, account)| account)
    }
}
