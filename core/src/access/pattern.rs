//! The regular expressions of permissions and policies. As in RabbitMQ, they match anywhere unless anchored.

use crate::{Error, Result};
use fancy_regex::{Regex, RegexBuilder};
use foldhash::HashMap;
use parking_lot::Mutex;
use std::sync::{Arc, LazyLock, Weak};

pub(super) const VARIABLES: [&str; 3] = ["{username}", "{client_id}", "{vhost}"];
/// Look-arounds need backtracking. A name that takes more steps than this does not match.
const BACKTRACK_LIMIT: usize = 100_000;

/// The usual patterns need no regular expression, which counts when each of a fleet of devices has its own.
#[derive(Clone, Debug)]
pub(crate) enum Matcher {
    Prefix(Box<[u8]>),
    Exact(Box<[u8]>),
    Regex(Arc<Regex>),
}

impl Matcher {
    pub fn new(pattern: &str) -> Result<Matcher> {
        if let Some(plain) = Matcher::plain(pattern) {
            return Ok(plain);
        }
        // Many users have the same patterns.
        static COMPILED: LazyLock<Mutex<HashMap<String, Weak<Regex>>>> = LazyLock::new(Mutex::default);
        if let Some(regex) = COMPILED.lock().get(pattern).and_then(Weak::upgrade) {
            return Ok(Matcher::Regex(regex));
        }
        let regex = RegexBuilder::new(pattern).backtrack_limit(BACKTRACK_LIMIT).build();
        let regex =
            Arc::new(regex.map_err(|why| Error::Invalid(format!("invalid regular expression '{pattern}': {why}")))?);
        let mut compiled = COMPILED.lock();
        if compiled.len() == compiled.capacity() {
            compiled.retain(|_, regex| regex.strong_count() > 0);
        }
        compiled.insert(pattern.into(), Arc::downgrade(&regex));
        Ok(Matcher::Regex(regex))
    }

    fn plain(pattern: &str) -> Option<Matcher> {
        let mut rest = match pattern {
            "" => "$",
            ".*" => pattern,
            _ => pattern.strip_prefix('^')?,
        };
        let mut text = String::new();
        loop {
            let mut characters = rest.chars();
            match (rest, characters.next()) {
                ("$", _) => return Some(Matcher::Exact(text.into_bytes().into())),
                (".*" | ".*$", _) | (_, None) => return Some(Matcher::Prefix(text.into_bytes().into())),
                (_, Some('\\')) => text.push(characters.next().filter(|next| r"\.+*?()|[]{}^$#&-~/".contains(*next))?),
                (_, Some(special)) if ".+*?()|[]{}^$".contains(special) => return None,
                (_, Some(plain)) => text.push(plain),
            }
            rest = characters.as_str();
        }
    }

    #[inline]
    pub fn matches(&self, name: &[u8]) -> bool {
        match self {
            Matcher::Prefix(prefix) => name.starts_with(prefix),
            Matcher::Exact(exact) => **exact == *name,
            Matcher::Regex(regex) => regex.is_match(&String::from_utf8_lossy(name)).unwrap_or(false),
        }
    }
}

/// A pattern that may name its user, client id or vhost.
#[derive(Clone, Debug)]
pub(super) enum Pattern {
    Fixed(Matcher),
    Template(Arc<str>),
}

impl Pattern {
    pub fn new(pattern: &str) -> Result<Pattern> {
        if !VARIABLES.iter().any(|variable| pattern.contains(variable)) {
            return Matcher::new(pattern).map(Pattern::Fixed);
        }
        Matcher::new(&fill(pattern, [Some("x"); 3], false))?;
        Ok(Pattern::Template(pattern.into()))
    }
}

/// A name as part of a key, where `.` and `/` swap as they do in topics.
pub fn as_levels(name: &str) -> String {
    let swap = |character| match character {
        '.' => '/',
        '/' => '.',
        other => other,
    };
    name.chars().map(swap).collect()
}

/// Puts the values of [`VARIABLES`] into a template, as plain text.
pub(super) fn fill(template: &str, values: [Option<&str>; 3], is_key: bool) -> String {
    const MATCHES_NOTHING: &str = r"[^\s\S]";
    let (mut filled, mut rest) = (String::new(), template);
    while let Some(next) = rest.chars().next() {
        match VARIABLES.into_iter().zip(values).find(|(variable, _)| rest.starts_with(variable)) {
            Some((variable, value)) => {
                let value = value.map(|value| if is_key { as_levels(value) } else { value.into() });
                filled += &value.as_deref().map_or(MATCHES_NOTHING.into(), fancy_regex::escape);
                rest = &rest[variable.len()..];
            }
            None => {
                filled.push(next);
                rest = &rest[next.len_utf8()..];
            }
        }
    }
    filled
}

#[cfg(test)]
mod tests {
    use super::*;
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    #[test]
    fn substituted_names_stay_text() {
        let filled = fill(r"^d\.{username}\.{client_id}$", [Some("a.*|{vhost}"), Some("x/y"), Some("v")], true);
        let matcher = Matcher::new(&filled).unwrap();
        assert!(matcher.matches(b"d.a/*|{vhost}.x.y"));
        assert!(!matcher.matches(b"d.a//.x.y"));
        assert!(!Matcher::new(&fill("^{client_id}", [None; 3], true)).unwrap().matches(b"{client_id}"));
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..ProptestConfig::default() })]

        #[test]
        fn a_shortcut_matches_what_the_expression_would(
            pieces in prop::collection::vec(prop::sample::select(vec!["a", "b", r"\.", ".", ".*", "$", "?", "|", r"\d"]), 0..4),
            names in prop::collection::vec("[ab.1]{0,3}", 20),
        ) {
            let pattern = format!("^{}", pieces.concat());
            if let (Some(shortcut), Ok(regex)) = (Matcher::plain(&pattern), Regex::new(&pattern)) {
                for name in names {
                    prop_assert_eq!(shortcut.matches(name.as_bytes()), regex.is_match(&name).unwrap());
                }
            }
        }
    }
}
