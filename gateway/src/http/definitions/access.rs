//! Users, vhosts, permissions and limits as JSON.

use super::password::HashText;
use crate::http::json::{self, Tags};
use serde::{Deserialize, Deserializer, Serialize};
use std::collections::BTreeMap;
use trivium_core::{Limits, PasswordHash, Permission, TopicPermission, UserSpec, VhostSpec};

/// By name. A value below zero lifts a limit.
#[derive(Clone, Default, Serialize)]
pub struct LimitValues(pub BTreeMap<String, i64>);

impl<'de> Deserialize<'de> for LimitValues {
    fn deserialize<D: Deserializer<'de>>(input: D) -> Result<LimitValues, D::Error> {
        #[derive(Deserialize)]
        struct Loose(#[serde(deserialize_with = "json::loose")] i64);

        let values: BTreeMap<String, Loose> = json::object(input)?;
        Ok(LimitValues(values.into_iter().map(|(name, Loose(value))| (name, value)).collect()))
    }
}

fn by_name(limits: &mut Limits) -> [(&'static str, &mut Option<u32>); 3] {
    let Limits { connections, channels, queues } = limits;
    [("max-connections", connections), ("max-channels", channels), ("max-queues", queues)]
}

impl LimitValues {
    pub fn of(mut limits: Limits) -> LimitValues {
        let set = by_name(&mut limits).into_iter().filter_map(|(name, limit)| Some((name.into(), (*limit)?.into())));
        LimitValues(set.collect())
    }

    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    pub fn apply(&self, limits: &mut Limits) -> Result<(), String> {
        for (name, value) in &self.0 {
            let known = by_name(limits).into_iter().find(|(known, _)| known == name);
            let (_, limit) = known.ok_or_else(|| format!("there is no limit '{name}'"))?;
            *limit = (*value >= 0).then(|| u32::try_from(*value).unwrap_or(u32::MAX));
        }
        Ok(())
    }

    /// Takes one out.
    pub fn split_off(&mut self, name: &str) -> LimitValues {
        LimitValues(self.0.remove_entry(name).into_iter().collect())
    }
}

/// What is left out stays as it is.
#[derive(Default, Deserialize, Serialize)]
#[serde(default)]
pub struct UserItem {
    pub name: String,
    #[serde(skip_serializing)]
    pub password: Option<String>,
    #[serde(flatten)]
    pub hash: HashText,
    pub tags: Option<Tags>,
    pub limits: LimitValues,
    /// These two hold what RabbitMQ would refuse, where it does not look.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub trivium_password: Option<HashText>,
    #[serde(skip_serializing_if = "LimitValues::is_empty")]
    pub trivium_limits: LimitValues,
}

impl UserItem {
    pub fn of(user: &UserSpec) -> UserItem {
        UserItem {
            name: user.name.clone(),
            hash: HashText::of(user.password.as_ref()),
            tags: Some(Tags(user.tags.clone())),
            limits: LimitValues::of(user.limits),
            ..UserItem::default()
        }
    }

    /// A password that is given in the clear, and still has to be hashed.
    pub fn clear_password(&self) -> Option<&[u8]> {
        self.password.as_deref().filter(|password| !password.is_empty()).map(str::as_bytes)
    }

    /// `fresh` is the hash of a clear or generated password.
    pub fn apply(&self, fresh: Option<PasswordHash>, user: &mut UserSpec) -> Result<(), String> {
        let given = self.hash.read()?.map(Ok).or_else(|| self.trivium_password.as_ref()?.read().transpose());
        let given = given.transpose()?;
        if fresh.is_some() && given.is_some() {
            return Err("give a password or a password_hash, not both".into());
        }
        if fresh.is_some() || given.is_some() || self.password.is_some() || self.hash.password_hash.is_some() {
            user.password = fresh.or(given);
        }
        if let Some(Tags(tags)) = &self.tags {
            user.tags.clone_from(tags);
        }
        [&self.limits, &self.trivium_limits].iter().try_for_each(|limits| limits.apply(&mut user.limits))
    }
}

#[derive(Clone, Default, Deserialize, Serialize)]
#[serde(default)]
pub struct Metadata {
    description: Option<String>,
    tags: Option<Tags>,
    #[serde(alias = "defaultqueuetype")]
    default_queue_type: Option<String>,
    #[serde(deserialize_with = "json::loose")]
    protected_from_deletion: bool,
}

/// RabbitMQ has the metadata twice, and takes either. What is left out stays as it is.
#[derive(Default, Deserialize, Serialize)]
#[serde(default)]
pub struct VhostItem {
    pub name: String,
    #[serde(flatten)]
    direct: Metadata,
    #[serde(deserialize_with = "json::object")]
    metadata: Metadata,
    #[serde(deserialize_with = "json::loose")]
    tracing: bool,
    #[serde(skip_serializing)]
    limits: LimitValues,
    /// What RabbitMQ would refuse, where it does not look.
    #[serde(skip_serializing_if = "LimitValues::is_empty")]
    pub trivium_limits: LimitValues,
}

impl VhostItem {
    pub fn of(spec: &VhostSpec) -> VhostItem {
        let metadata = Metadata {
            description: Some(spec.description.clone()),
            tags: Some(Tags(spec.tags.clone())),
            default_queue_type: Some(super::topology::queue_type(spec.defaults_to_quorum).into()),
            protected_from_deletion: false,
        };
        VhostItem { name: spec.name.clone(), direct: metadata.clone(), metadata, ..VhostItem::default() }
    }

    pub fn apply(&self, spec: &mut VhostSpec) -> Result<(), String> {
        if self.tracing {
            return Err("tracing is not supported".into());
        }
        for metadata in [&self.metadata, &self.direct] {
            let Metadata { description, tags, default_queue_type, protected_from_deletion } = metadata.clone();
            if protected_from_deletion {
                return Err("protection from deletion is not supported".into());
            }
            spec.defaults_to_quorum = match default_queue_type.as_deref() {
                None | Some("" | "undefined") => spec.defaults_to_quorum,
                Some("classic") => false,
                Some("quorum") => true,
                Some(other) => return Err(format!("queues of type '{other}' are not supported")),
            };
            spec.description = description.unwrap_or(std::mem::take(&mut spec.description));
            spec.tags = tags.map_or(std::mem::take(&mut spec.tags), |tags| tags.0);
        }
        [&self.limits, &self.trivium_limits].iter().try_for_each(|limits| limits.apply(&mut spec.limits))
    }
}

/// A user's permissions in a vhost.
#[derive(Deserialize, Serialize)]
pub struct Grant {
    #[serde(default)]
    pub user: String,
    #[serde(default)]
    pub vhost: String,
    #[serde(flatten)]
    pub patterns: Permission,
}

impl Grant {
    pub fn all_of(user: &UserSpec) -> impl Iterator<Item = Grant> {
        let all = user.permissions.clone().into_iter();
        all.map(|(vhost, patterns)| Grant { user: user.name.clone(), vhost, patterns })
    }
}

/// A user's permissions on a topic exchange.
#[derive(Deserialize, Serialize)]
pub struct TopicGrant {
    #[serde(default)]
    pub user: String,
    #[serde(default)]
    pub vhost: String,
    pub exchange: String,
    #[serde(flatten)]
    pub patterns: TopicPermission,
}

impl TopicGrant {
    pub fn all_of(user: &UserSpec) -> impl Iterator<Item = TopicGrant> {
        let all = user.topic_permissions.clone().into_iter();
        all.map(|((vhost, exchange), patterns)| TopicGrant { user: user.name.clone(), vhost, exchange, patterns })
    }
}
