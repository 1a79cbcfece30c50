//! Rebuilds the broker from its checkpoint and the log's tail.

use super::snapshot::{Item, Summary};
use super::{Shared, restore};
use crate::catalog::{Catalog, Definition, Edit, Id, Record};
use crate::clock::Clock;
use crate::cluster::{Cluster, Identity, Joining, Seat, Standing};
use crate::node::Node;
use crate::pressure::Pressure;
use crate::queue::Replay;
use crate::replica::Groups;
use crate::store::{
    self, Directory, Disk, FIRST_POSITION, Location, Log, OpenError, Position, Reader, Segments, checkpoint,
};
use crate::vhost::Retained;
use crate::{Broker, Format, Settings, encoding, random_id};
use foldhash::HashMap;
use std::io;
use std::path::Path;
use std::sync::Arc;

const UNDECODABLE: OpenError = OpenError::Unreadable("it holds a record that this release can't decode");

/// A data directory that has been locked and read, and not changed.
pub struct DataDirectory {
    disk: Arc<dyn Disk>,
    segments: Arc<Segments>,
    parts: Parts,
    end: Position,
    stopped_cleanly: bool,
}

/// Everything that the records say, before it is put together.
#[derive(Default)]
struct Parts {
    catalog: Catalog,
    queues: HashMap<Id, Replay>,
    retained: HashMap<Id, Retained>,
    next_id: Id,
    identity: Option<Identity>,
    groups: Groups,
}

/// What a record is about: the catalog, a queue, a vhost's retained messages, or a group.
fn subject(record: &Record<'_>) -> Id {
    match *record {
        Record::Catalog(_) | Record::Identity(_) => 0,
        Record::Queue(id, _) | Record::Retained { vhost: id, .. } => id,
        Record::Group(group, _) => Id::MAX - Id::from(group),
    }
}

impl Parts {
    /// `at` is where the record lies in the log.
    fn apply(&mut self, record: Record<'_>, at: Location, reader: &mut Reader<'_>) -> io::Result<()> {
        match record {
            Record::Catalog(edits) => {
                for edit in edits.into_owned() {
                    self.next_id = self.next_id.max(edit.id() + 1);
                    self.catalog.replay(edit);
                }
            }
            Record::Queue(id, changes) => {
                self.next_id = self.next_id.max(id + 1);
                let replay = self.queues.entry(id).or_default();
                changes.into_iter().try_for_each(|change| replay.apply(change, &mut |page| reader.page(page)))?;
            }
            Record::Retained { vhost, key, entry } => self.retained.entry(vhost).or_default().set(key, entry),
            Record::Identity(identity) => *self = Parts { identity: Some(identity), ..Parts::default() },
            Record::Group(group, record) => {
                let damaged = || io::Error::other(OpenError::DamagedMember);
                self.groups.apply(group, record, at, &mut |page| reader.page(page)?.ok_or_else(damaged).map(Some))?;
            }
        }
        Ok(())
    }

    /// Returns the summary, and for each subject the position from which the log is not in the checkpoint.
    fn apply_checkpoint(
        &mut self,
        mut items: &[u8],
        reader: &mut Reader<'_>,
    ) -> Result<(Summary, HashMap<Id, Position>), OpenError> {
        let mut known_up_to = HashMap::default();
        loop {
            let item;
            (item, items) = postcard::take_from_bytes(items).map_err(|_| UNDECODABLE)?;
            match item {
                Item::Record(as_of, record) => {
                    known_up_to.insert(subject(&record), as_of);
                    self.apply(record, Location { position: 0, size: 0 }, reader)?;
                }
                Item::Summary(summary) => return Ok((summary, known_up_to)),
            }
        }
    }

    /// Appends what makes a new member of it, and returns the cluster as that sees it.
    fn join(
        &mut self,
        joining: Joining<'_>,
        stopped_cleanly: bool,
        log: &Log,
        clock: Clock,
    ) -> Result<Cluster, OpenError> {
        let Joining { identity, founding, block } = joining;
        if self.identity.is_none() {
            log.append().change(&encoding::to_bytes(&Record::Identity(identity)));
            if let Some((members, first_entry)) = founding {
                for (node, address) in members {
                    self.catalog.replay(Edit::define(node, &Definition::Member(Seat { address, is_former: false })));
                }
                let (queues, retained) = (std::mem::take(&mut self.queues), std::mem::take(&mut self.retained));
                let groups = Groups::found(&self.catalog, queues, retained, stopped_cleanly, first_entry);
                self.groups = groups.map_err(|_| UNDECODABLE)?;
                self.groups.write(log, clock.now());
            }
        }
        (self.catalog, self.next_id) = (Catalog::default(), random_id());
        Ok(Cluster::new(identity, std::mem::take(&mut self.groups).finish(&self.catalog)?, block))
    }
}

impl DataDirectory {
    /// Makes it if need be.
    pub fn read(path: &Path) -> Result<DataDirectory, OpenError> {
        DataDirectory::read_disk(Arc::new(Directory::lock(path)?))
    }

    pub(super) fn read_disk(disk: Arc<dyn Disk>) -> Result<DataDirectory, OpenError> {
        let segments = Arc::new(Segments::find(disk.clone())?);
        let (mut parts, mut reader) = (Parts::default(), Reader::new(&segments));
        let (summary, known_up_to) = match checkpoint::read(&*disk)? {
            Some(items) => parts.apply_checkpoint(&items, &mut reader)?,
            None if segments.begins_after(FIRST_POSITION) => {
                return Err(OpenError::Unreadable("its checkpoint is missing"));
            }
            None => (Summary::EMPTY, HashMap::default()),
        };
        let tail = store::scan(&segments, summary.replay_from, summary.synced)?;
        for (position, change) in tail.changes {
            let record = postcard::from_bytes(&change).map_err(|_| UNDECODABLE)?;
            if known_up_to.get(&subject(&record)).is_none_or(|known| position >= *known) {
                parts.apply(record, Location { position, size: Location::size_for(change.len()) }, &mut reader)?;
            }
        }
        // What it has forgotten may be a vote, or an entry that it vouched for.
        if parts.identity.is_some() && tail.is_damaged {
            return Err(OpenError::DamagedMember);
        }
        parts.next_id = parts.next_id.max(summary.next_id);
        // Each run begins a segment, so one past a final checkpoint means that the broker has run since.
        let stopped_cleanly = summary.is_final && segments.last_start().is_none_or(|start| start < summary.synced);
        Ok(DataDirectory { disk, segments, parts, end: tail.end, stopped_cleanly })
    }

    pub fn standing(&self) -> Standing {
        match self.parts.identity {
            Some(identity) => Standing::Member(identity),
            None if self.parts.catalog.is_empty() => Standing::Empty,
            None => Standing::SingleNode,
        }
    }

    /// Starts the broker. In a cluster, a single node's data must be the founder's.
    pub fn open(
        self,
        settings: Settings,
        formats: Vec<Format>,
        joining: Option<Joining<'_>>,
    ) -> Result<Broker, OpenError> {
        Ok(Broker::start(self.assemble(settings, [formats, vec![Format::NEUTRAL]].concat(), joining)?)?)
    }

    /// What it appends reaches the disk in the log's first batch.
    pub(super) fn assemble(
        self,
        settings: Settings,
        formats: Vec<Format>,
        joining: Option<Joining<'_>>,
    ) -> Result<Shared, OpenError> {
        let standing = self.standing();
        let DataDirectory { disk, segments, mut parts, end, stopped_cleanly } = self;
        let (log, clock) = (Arc::new(Log::new(end)), Clock::start());
        let decides = joining.as_ref().is_none_or(|joining| joining.founding.is_some());
        match standing {
            Standing::Member(_) if joining.is_none() => return Err(OpenError::Clustered),
            Standing::SingleNode if !decides => return Err(OpenError::Unreadable("it holds a single node's data")),
            Standing::Empty if decides => {
                let definitions = (parts.next_id..).zip(restore::furnishings(&settings));
                let edits: Vec<_> = definitions.map(|(id, definition)| Edit::define(id, &definition)).collect();
                parts.next_id += edits.len() as Id;
                parts.catalog.write(edits, &log);
            }
            Standing::SingleNode | Standing::Member(_) if settings.first_user.is_some() => tracing::info!(
                "the default user and password count only at the first start, so the stored users stay as they are"
            ),
            _ => {}
        }
        let is_clean = stopped_cleanly || standing == Standing::Empty;
        let cluster = joining.map(|joining| parts.join(joining, is_clean, &log, clock).map(Box::new)).transpose()?;

        let Parts { catalog, mut queues, mut retained, next_id, .. } = parts;
        let definitions = catalog.definitions().map_err(|_| UNDECODABLE)?;
        let node = Arc::new(Node {
            pressure: Pressure::new(settings.memory_limit),
            settings,
            formats,
            clock,
            log,
            segments: segments.clone(),
            catalog,
            accounts: Default::default(),
            connections: Default::default(),
            gauge: Default::default(),
            agenda: Default::default(),
            remainder: Default::default(),
            loads: Default::default(),
            untidiness: Default::default(),
            holds: Default::default(),
            cluster,
            secret: crate::random_bytes().into(),
            desk: Default::default(),
            next_id: next_id.into(),
            is_stopping: false.into(),
            shed_earlier: 0.into(),
        });
        let shared = Shared { node: node.clone(), disk, vhosts: Default::default() };
        let mut reader = Reader::new(&segments);
        let state_of = |id| {
            let Some(mut replay) = queues.remove(&id) else { return Ok(None) };
            if !stopped_cleanly {
                replay.assume_delivered();
            }
            replay.finish(clock.now(), &mut |page| reader.page(page)).map(Some)
        };
        let retained_of = |id| retained.remove(&id).map_or_else(|| node.retained_of(id), Arc::new);
        restore::restore(&shared, definitions, retained_of, state_of)?;
        Ok(shared)
    }
}
