//! The durable definitions, and the records in which the log and the checkpoint say what changed.

use crate::access::Binder;
use crate::cluster::{Identity, Seat};
use crate::encoding;
use crate::queue::{Change, Entry};
use crate::replica::{GroupId, GroupRecord};
use crate::store::{Log, Position};
use crate::{Binding, ExchangeSpec, Policy, QueueSpec, UserSpec, VhostSpec};
use parking_lot::Mutex;
use serde::{Deserialize, Serialize};
use std::borrow::Cow;
use std::collections::BTreeMap;

/// Names a vhost, exchange, queue, binding or client. Ids count up; in a cluster, from a random start for each run.
pub(crate) type Id = u64;

/// The order of the variants is part of the storage format, here and in [`Record`].
#[derive(Debug, Serialize, Deserialize)]
pub(crate) enum Definition {
    /// Signs reply addresses.
    Secret([u8; 16]),
    Vhost(VhostSpec),
    User(UserSpec),
    Policy {
        vhost: Id,
        policy: Policy,
    },
    Exchange {
        vhost: Id,
        spec: ExchangeSpec,
    },
    Queue {
        vhost: Id,
        spec: QueueSpec,
        creator: Option<String>,
    },
    Binding {
        vhost: Id,
        binding: Binding,
        binder: Option<Binder>,
    },
    /// A node of the cluster, under its own id.
    Member(Seat),
}

impl Definition {
    /// Whatever a definition refers to has a lower rank.
    pub fn rank(&self) -> u8 {
        match self {
            Definition::Secret(_) | Definition::Member(_) | Definition::User(_) | Definition::Vhost(_) => 0,
            Definition::Policy { .. } | Definition::Exchange { .. } | Definition::Queue { .. } => 1,
            Definition::Binding { .. } => 2,
        }
    }
}

#[derive(Debug, Serialize, Deserialize)]
pub(crate) enum Record<'a> {
    Catalog(Cow<'a, [Edit]>),
    Queue(Id, Vec<Change>),
    Retained {
        vhost: Id,
        key: &'a [u8],
        entry: Option<Entry>,
    },
    /// From here on the node is in a cluster, and all else that it stores is in its groups.
    Identity(Identity),
    Group(GroupId, GroupRecord<'a>),
}

/// A definition's key, or that of a piece of the state that an adapter keeps with it.
type Key = (Id, Option<Vec<u8>>);

#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct Edit {
    key: Key,
    value: Option<Vec<u8>>,
}

impl Edit {
    pub fn define(id: Id, definition: &Definition) -> Edit {
        Edit { key: (id, None), value: Some(encoding::to_bytes(definition)) }
    }

    /// Removes its state too.
    pub fn remove(id: Id) -> Edit {
        Edit { key: (id, None), value: None }
    }

    pub fn state(id: Id, key: &[u8], value: Option<&[u8]>) -> Edit {
        Edit { key: (id, Some(key.to_vec())), value: value.map(<[u8]>::to_vec) }
    }

    pub fn id(&self) -> Id {
        self.key.0
    }

    pub fn is_removal(&self) -> bool {
        self.value.is_none()
    }

    pub fn definition(&self) -> Option<Definition> {
        postcard::from_bytes(self.value.as_ref()?).ok()
    }
}

#[derive(Default)]
pub(crate) struct Catalog {
    entries: Mutex<BTreeMap<Key, Vec<u8>>>,
}

impl Catalog {
    /// Applies the edits as one record, and returns the position up to which the log must be synced for them.
    pub fn write(&self, edits: Vec<Edit>, log: &Log) -> Position {
        let record = encoding::to_bytes(&Record::Catalog(edits.as_slice().into()));
        let mut entries = self.entries.lock();
        edits.into_iter().for_each(|edit| apply(&mut entries, edit));
        let mut appender = log.append();
        appender.change(&record);
        appender.end()
    }

    pub fn replay(&self, edit: Edit) {
        apply(&mut self.entries.lock(), edit);
    }

    /// Everything, and the position from which the log is not in it.
    pub fn snapshot(&self, log: &Log) -> (Position, Vec<Edit>) {
        let entries = self.entries.lock();
        (log.end(), entries.iter().map(|(key, value)| Edit { key: key.clone(), value: Some(value.clone()) }).collect())
    }

    pub fn definitions(&self) -> postcard::Result<Vec<(Id, Definition)>> {
        let entries = self.entries.lock();
        let definitions = entries.iter().filter(|((_, state), _)| state.is_none());
        definitions.map(|((id, _), value)| Ok((*id, postcard::from_bytes(value)?))).collect()
    }

    pub fn is_empty(&self) -> bool {
        self.entries.lock().is_empty()
    }

    pub fn definition(&self, id: Id) -> Option<Definition> {
        postcard::from_bytes(self.entries.lock().get(&(id, None))?).ok()
    }

    /// The edits that make it hold `wanted` and no more, in an order in which they can be enacted.
    pub fn edits_towards(&self, wanted: impl Iterator<Item = Edit>) -> Vec<Edit> {
        let mut unwanted = self.entries.lock().clone();
        let mut changed: Vec<_> = wanted.filter(|edit| unwanted.remove(&edit.key) != edit.value).collect();
        changed.sort_by_cached_key(|edit| edit.definition().map(|definition| definition.rank()));
        unwanted.into_keys().map(|(id, _)| Edit::remove(id)).chain(changed).collect()
    }

    pub fn state_of(&self, id: Id) -> Vec<(Vec<u8>, Vec<u8>)> {
        let entries = self.entries.lock();
        entries
            .range((id, None)..(id + 1, None))
            .filter_map(|((_, key), value)| Some((key.clone()?, value.clone())))
            .collect()
    }
}

fn apply(entries: &mut BTreeMap<Key, Vec<u8>>, Edit { key, value }: Edit) {
    match (&key, value) {
        ((id, None), None) => entries.extract_if((*id, None)..(id + 1, None), |_, _| true).for_each(drop),
        (_, None) => drop(entries.remove(&key)),
        ((id, Some(_)), _) if !entries.contains_key(&(*id, None)) => {}
        (_, Some(value)) => drop(entries.insert(key, value)),
    }
}
