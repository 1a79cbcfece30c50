//! Permissions, compiled. A stored user's and a token's come to the same form.

use super::UserSpec;
use super::pattern::{Matcher, Pattern};
use crate::Result;
use foldhash::HashMap;
use std::fmt;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Action {
    Configure,
    Write,
    Read,
}

impl fmt::Display for Action {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        out.write_str(match self {
            Action::Configure => "configure",
            Action::Write => "write",
            Action::Read => "read",
        })
    }
}

/// One permission in a token. Each text is a regular expression.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Scope {
    pub action: Action,
    pub vhost: String,
    pub resource: String,
    /// The keys that it allows on the topic exchanges among those resources, if not all.
    pub key: Option<String>,
}

#[derive(Debug)]
pub(super) struct Rule {
    pub action: Action,
    pub resource: Pattern,
    /// With this, the rule is about the keys on an exchange, and with its source text.
    pub keys: Option<(Pattern, String)>,
}

#[derive(Debug, Default)]
pub(crate) struct Rights {
    pub tags: Vec<String>,
    by_vhost: HashMap<String, Vec<Rule>>,
    by_pattern: Vec<(Matcher, Rule)>,
}

impl Rule {
    fn new(action: Action, resource: &str, keys: Option<&str>) -> Result<Rule> {
        let keys = keys.map(|keys| Pattern::new(keys).map(|pattern| (pattern, keys.to_owned()))).transpose()?;
        Ok(Rule { action, resource: Pattern::new(resource)?, keys })
    }

    fn on_exchange(action: Action, exchange: &str, keys: &str) -> Result<Rule> {
        Rule::new(action, &format!("^{}$", fancy_regex::escape(exchange)), Some(keys))
    }
}

impl Rights {
    pub fn of_user(spec: &UserSpec) -> Result<Rights> {
        let mut rights = Rights { tags: spec.tags.clone(), ..Rights::default() };
        for (vhost, permission) in &spec.permissions {
            let patterns = [
                (Action::Configure, &permission.configure),
                (Action::Write, &permission.write),
                (Action::Read, &permission.read),
            ];
            for (action, pattern) in patterns {
                rights.add(vhost, Rule::new(action, pattern, None)?);
            }
        }
        for ((vhost, exchange), permission) in &spec.topic_permissions {
            rights.add(vhost, Rule::on_exchange(Action::Write, exchange, &permission.write)?);
            rights.add(vhost, Rule::on_exchange(Action::Read, exchange, &permission.read)?);
        }
        Ok(rights)
    }

    pub(super) fn of_token(tags: Vec<String>, scopes: &[Scope]) -> Result<Rights> {
        let mut rights = Rights { tags, ..Rights::default() };
        // Without any rule for keys, routing has nothing to check.
        let limits_keys = scopes.iter().any(|scope| scope.key.is_some());
        for Scope { action, vhost, resource, key } in scopes {
            for keys in std::iter::once(None).chain(limits_keys.then_some(key.as_deref().or(Some(".*")))) {
                rights.by_pattern.push((Matcher::new(vhost)?, Rule::new(*action, resource, keys)?));
            }
        }
        Ok(rights)
    }

    /// Only limits the keys that are read from one exchange.
    pub(super) fn to_read(vhost: &str, exchange: &str, keys: &[String]) -> Result<Rights> {
        let mut rights = Rights::default();
        keys.iter()
            .try_for_each(|keys| Rule::on_exchange(Action::Read, exchange, keys).map(|rule| rights.add(vhost, rule)))?;
        Ok(rights)
    }

    fn add(&mut self, vhost: &str, rule: Rule) {
        self.by_vhost.entry(vhost.into()).or_default().push(rule);
    }

    pub(super) fn in_vhost<'a>(&'a self, vhost: &'a str) -> impl Iterator<Item = &'a Rule> {
        let by_pattern = self.by_pattern.iter().filter(|(pattern, _)| pattern.matches(vhost.as_bytes()));
        self.by_vhost.get(vhost).into_iter().flatten().chain(by_pattern.map(|(_, rule)| rule))
    }

    pub fn has_tag(&self, wanted: &str) -> bool {
        self.tags.iter().any(|tag| tag == wanted)
    }

    pub fn admit_to(&self, vhost: &str) -> bool {
        self.in_vhost(vhost).any(|rule| rule.keys.is_none())
    }

    pub(super) fn limit_keys(&self) -> bool {
        self.by_vhost
            .values()
            .flatten()
            .chain(self.by_pattern.iter().map(|(_, rule)| rule))
            .any(|rule| rule.keys.is_some())
    }
}
