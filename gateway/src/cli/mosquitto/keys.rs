//! An ACL's rules as regular expressions for routing keys.

use super::acl::{Access, Acl, Rule};
use trivium_core::TopicPermission;
use trivium_mqtt::codec::topic::swapped;

const NOTHING: &str = r"[^\s\S]";

/// What a user, or a client without a login, may write and read.
pub fn of_user(acl: &Acl, user: Option<&str>) -> (String, String) {
    let own: Vec<_> = acl.topics_of(user).iter().map(|rule| (rule.access, expression(&rule.filter))).collect();
    let applies = |rule: &&Rule| user.is_some() || !rule.filter.contains("%u");
    let fill = |filter| expression(filter).replace("%u", "{username}").replace("%c", "{client_id}");
    let common: Vec<_> = acl.patterns.iter().filter(applies).map(|rule| (rule.access, fill(&rule.filter))).collect();
    // Mosquitto tries a user's own rules before the patterns, and within each the denials first.
    let keys = |wanted| {
        allowed(&own, wanted, allowed(&common, wanted, None)).map_or(NOTHING.into(), |keys| format!("(?s)^{keys}$"))
    };
    (keys(Access::Write), TopicPermission::ANY_FILTER.to_owned() + &keys(Access::Read))
}

/// The keys that these rules grant, or that `otherwise` does, less those that they deny.
fn allowed(rules: &[(Access, String)], wanted: Access, otherwise: Option<String>) -> Option<String> {
    let with = |kinds: [Access; 2]| rules.iter().filter(move |rule| kinds.contains(&rule.0)).map(|rule| &*rule.1);
    let granted: Vec<_> = with([wanted, Access::ReadWrite]).chain(otherwise.as_deref()).collect();
    let denied: String = with([Access::Deny; 2]).map(|keys| format!("(?!{keys}$)")).collect();
    (!granted.is_empty()).then(|| format!("{denied}(?:{})", granted.join("|")))
}

/// The keys of the topics that a filter matches. A wildcard at the start passes over those that start with `$`.
fn expression(filter: &str) -> String {
    let (levels, tail) = match filter.strip_suffix("/#") {
        _ if filter == "#" => return r"(?:[^$].*)".into(),
        Some(levels) => (levels, r"(?:\..*)?"),
        None => (filter, ""),
    };
    let level = |(index, level)| match level {
        "+" if index == 0 => r"(?:[^.$][^.]*)?".into(),
        "+" => "[^.]*".into(),
        text => fancy_regex::escape(&String::from_utf8_lossy(&swapped(text))).into_owned(),
    };
    levels.split('/').enumerate().map(level).collect::<Vec<_>>().join(r"\.") + tail
}
