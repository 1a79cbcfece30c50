//! Mosquitto's ACL file. Any line that can't be read stops the import, since it may be one that denies.

use super::lines;
use anyhow::{Context, Result, anyhow, bail, ensure};
use std::collections::BTreeMap;
use trivium_mqtt::codec::topic::check_filter;

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Access {
    Read,
    Write,
    ReadWrite,
    Deny,
}

pub struct Rule {
    pub access: Access,
    pub filter: String,
}

#[derive(Default)]
pub struct Acl {
    /// The `topic` lines, by user. Those before the first `user` line are for clients without a login.
    topics: BTreeMap<Option<String>, Vec<Rule>>,
    /// The `pattern` lines, which hold for everyone.
    pub patterns: Vec<Rule>,
}

impl Acl {
    pub fn parse(text: &str) -> Result<Acl> {
        let (mut acl, mut user) = (Acl::default(), None);
        for (number, line) in lines(text) {
            acl.add(line, &mut user).with_context(|| format!("line {number}"))?;
        }
        Ok(acl)
    }

    fn add(&mut self, line: &str, user: &mut Option<String>) -> Result<()> {
        let (keyword, rest) = split_word(line);
        match &*keyword.to_lowercase() {
            "user" => {
                ensure!(!rest.is_empty(), "the user has no name");
                *user = Some(rest.into());
            }
            "topic" => self.topics.entry(user.clone()).or_default().push(Rule::parse(rest)?),
            "pattern" => self.patterns.push(Rule::parse(rest)?),
            _ => bail!("a line starts with user, topic, pattern or #"),
        }
        Ok(())
    }

    pub fn users(&self) -> impl Iterator<Item = &str> {
        self.topics.keys().flatten().map(String::as_str)
    }

    pub fn has_anonymous_rules(&self) -> bool {
        self.topics.contains_key(&None)
    }

    pub fn topics_of(&self, user: Option<&str>) -> &[Rule] {
        self.topics.get(&user.map(Into::into)).map_or(&[], Vec::as_slice)
    }
}

impl Rule {
    fn parse(text: &str) -> Result<Rule> {
        let (access, filter) = match split_word(text) {
            (filter, "") => (Access::ReadWrite, filter),
            (word, filter) => match &*word.to_lowercase() {
                "read" => (Access::Read, filter),
                "write" => (Access::Write, filter),
                "readwrite" => (Access::ReadWrite, filter),
                "deny" => (Access::Deny, filter),
                _ => bail!("'{word}' is not read, write, readwrite or deny, one of which a topic with a space needs"),
            },
        };
        check_filter(filter).map_err(|fault| anyhow!("'{filter}': {}", fault.cause()))?;
        Ok(Rule { access, filter: filter.into() })
    }
}

fn split_word(text: &str) -> (&str, &str) {
    text.split_once([' ', '\t']).map_or((text, ""), |(word, rest)| (word, rest.trim_ascii_start()))
}
