//! A user as one connection has it: in a vhost, and perhaps with a client id. All permission checks are here.

use super::pattern::{self, Matcher, Pattern};
use super::rights::{Rights, Rule};
use super::{Account, Accounts, Action, TopicPermission};
use crate::routing::Exchange;
use crate::{Error, Resource, Result};
use parking_lot::Mutex;
use serde::{Deserialize, Serialize};
use std::sync::{Arc, OnceLock};

/// The name by which permissions know the exchange that has none.
pub(crate) const DEFAULT_EXCHANGE: &str = "amq.default";

/// A connection's templates are few. More than this means that its permissions have changed often.
const MAX_FILLED: usize = 32;

pub(crate) struct Principal {
    pub account: Arc<Account>,
    pub vhost: Arc<str>,
    pub client_id: OnceLock<Arc<str>>,
    /// Templates with this connection's names filled in.
    filled: Mutex<Vec<(Arc<str>, Option<Matcher>)>>,
}

/// Who made a durable binding, so that after a restart it still carries only what they may read.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct Binder {
    user: String,
    client_id: Option<String>,
    is_token: bool,
    /// What they could read then, which counts if the user is not stored here.
    keys: Vec<String>,
}

/// A key is allowed if any of these matches it.
#[derive(Default)]
pub(crate) struct Keys(Vec<Matcher>);

impl Keys {
    /// Whether it is plain, without running an expression, that every key with this start is allowed.
    #[inline]
    pub fn include_all_from(&self, start: &[u8]) -> bool {
        self.0.iter().any(|matcher| matches!(matcher, Matcher::Prefix(prefix) if start.starts_with(prefix)))
    }
}

impl Principal {
    pub fn new(account: Arc<Account>, vhost: Arc<str>) -> Principal {
        Principal { account, vhost, client_id: OnceLock::new(), filled: Mutex::default() }
    }

    fn matches(&self, pattern: &Pattern, name: &[u8], is_key: bool) -> bool {
        self.with_matcher(pattern, is_key, |matcher| matcher.matches(name)).unwrap_or(false)
    }

    /// `None` if this connection's names make no valid expression of the pattern.
    fn with_matcher<R>(&self, pattern: &Pattern, is_key: bool, look: impl FnOnce(&Matcher) -> R) -> Option<R> {
        let template = match pattern {
            Pattern::Fixed(matcher) => return Some(look(matcher)),
            Pattern::Template(template) => template,
        };
        let mut filled = self.filled.lock();
        let index = filled.iter().position(|(known, _)| Arc::ptr_eq(known, template)).unwrap_or_else(|| {
            if filled.len() == MAX_FILLED {
                filled.clear();
            }
            let values = [Some(&*self.account.name), self.client_id.get().map(|id| &**id), Some(&*self.vhost)];
            filled.reserve_exact(1);
            filled.push((template.clone(), Matcher::new(&pattern::fill(template, values, is_key)).ok()));
            filled.len() - 1
        });
        filled[index].1.as_ref().map(look)
    }

    fn rules<'a>(
        &'a self,
        rights: &'a Rights,
        action: Action,
        name: &'a str,
        on_keys: bool,
    ) -> impl Iterator<Item = &'a Rule> {
        let is_relevant = move |rule: &&Rule| rule.action == action && rule.keys.is_some() == on_keys;
        rights
            .in_vhost(&self.vhost)
            .filter(is_relevant)
            .filter(|rule| self.matches(&rule.resource, name.as_bytes(), false))
    }

    pub fn may(&self, action: Action, name: &str) -> bool {
        self.rules(&self.account.rights(), action, name, false).next().is_some()
    }

    pub fn check_queue(&self, action: Action, name: &str) -> Result<()> {
        self.check(action, "queue", name)
    }

    pub fn check_exchange(&self, action: Action, name: &str) -> Result<()> {
        self.check(action, "exchange", if name.is_empty() { DEFAULT_EXCHANGE } else { name })
    }

    fn check(&self, action: Action, kind: &'static str, name: &str) -> Result<()> {
        if self.may(action, name) { Ok(()) } else { Err(self.refuse(action, kind, name, None)) }
    }

    fn refuse(&self, action: Action, kind: &'static str, name: &str, topic: Option<&[u8]>) -> Error {
        let resource = Resource::new(kind, name, &self.vhost);
        let topic = topic.map(|key| format!("topic '{}' in ", String::from_utf8_lossy(key))).unwrap_or_default();
        Error::AccessRefused(
            format!("{action} access to {topic}{resource} refused for user '{}'", self.account.name).into(),
        )
    }

    /// Whether some keys on this exchange may be barred.
    #[inline]
    pub fn has_limited_keys(&self, action: Action, exchange: &Exchange) -> bool {
        self.account.limits_keys() && !self.may_use_key(action, exchange, None)
    }

    /// Without a `key`, whether it may use every one.
    #[inline]
    pub fn may_use_key(&self, action: Action, exchange: &Exchange, key: Option<&[u8]>) -> bool {
        !self.account.limits_keys() || !exchange.is_topic() || self.allows_key(action, exchange.name(), key)
    }

    fn allows_key(&self, action: Action, exchange: &str, key: Option<&[u8]>) -> bool {
        let rights = self.account.rights();
        let mut patterns = self.rules(&rights, action, exchange, true).flat_map(|rule| &rule.keys).peekable();
        patterns.peek().is_none()
            || patterns.any(|(pattern, _)| match key {
                Some(key) => self.matches(pattern, key, true),
                None => matches!(pattern, Pattern::Fixed(Matcher::Prefix(prefix)) if prefix.is_empty()),
            })
    }

    /// The keys that it may use on a topic exchange, to check many with no further look-up.
    pub fn keys(&self, action: Action, exchange: &Exchange) -> Keys {
        let rights = self.account.rights();
        let mut patterns = self.rules(&rights, action, exchange.name(), true).flat_map(|rule| &rule.keys).peekable();
        if patterns.peek().is_none() {
            return Keys(vec![Matcher::Prefix(Box::default())]);
        }
        Keys(patterns.filter_map(|(pattern, _)| self.with_matcher(pattern, true, Matcher::clone)).collect())
    }

    pub fn check_key(&self, action: Action, exchange: &Exchange, key: Option<&[u8]>) -> Result<()> {
        match self.may_use_key(action, exchange, key) {
            true => Ok(()),
            false => Err(self.refuse(action, "exchange", exchange.name(), Some(key.unwrap_or(b"#")))),
        }
    }

    pub fn grants_any_filter(&self, exchange: &str) -> bool {
        let rights = self.account.rights();
        let mut patterns = self.rules(&rights, Action::Read, exchange, true).flat_map(|rule| &rule.keys);
        patterns.any(|(_, text)| text.starts_with(TopicPermission::ANY_FILTER))
    }

    pub fn as_binder(&self, exchange: &str) -> Binder {
        let rights = self.account.rights();
        let keys =
            self.rules(&rights, Action::Read, exchange, true).flat_map(|rule| &rule.keys).map(|(_, text)| text.clone());
        let client_id = self.client_id.get().map(|id| id.to_string());
        Binder {
            user: self.account.name.to_string(),
            client_id,
            is_token: self.account.id.is_none(),
            keys: keys.collect(),
        }
    }

    pub fn restore(binder: Binder, vhost: Arc<str>, exchange: &str, accounts: &Accounts) -> Result<Principal> {
        let account = match accounts.find(&binder.user).filter(|_| !binder.is_token) {
            Some(account) => account,
            None => Account::unlisted(&binder.user, Rights::to_read(&vhost, exchange, &binder.keys)?),
        };
        let client_id = binder.client_id.map_or_else(OnceLock::new, |id| Arc::<str>::from(id).into());
        Ok(Principal { client_id, ..Principal::new(account, vhost) })
    }
}
