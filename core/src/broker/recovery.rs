//! Rebuilds the broker from its checkpoint and the log's tail. It only reads.

use super::snapshot::{Item, Summary};
use super::{Shared, restore};
use crate::catalog::{Catalog, Definition, Id, Record};
use crate::clock::{Clock, Millis};
use crate::node::Node;
use crate::pressure::Pressure;
use crate::queue::Replay;
use crate::store::{self, Disk, FIRST_POSITION, Log, OpenError, Position, Reader, Segments, checkpoint};
use crate::vhost::Retained;
use crate::{Format, Settings, random_bytes};
use foldhash::HashMap;
use std::io;
use std::sync::Arc;

const UNDECODABLE: OpenError = OpenError::Unreadable("it holds a record that this release can't decode");

/// Everything that the records say, before it is put together.
struct Parts<'a> {
    reader: Reader<'a>,
    now: Millis,
    catalog: Catalog,
    queues: HashMap<Id, Replay>,
    retained: HashMap<Id, Retained>,
    highest_id: Id,
}

/// What a record is about: the catalog, a queue, or a vhost's retained messages.
fn subject(record: &Record<'_>) -> Id {
    match *record {
        Record::Catalog(_) => 0,
        Record::Queue(id, _) | Record::Retained { vhost: id, .. } => id,
    }
}

impl Parts<'_> {
    fn apply(&mut self, record: Record<'_>) -> io::Result<()> {
        match record {
            Record::Catalog(edits) => {
                for edit in edits.into_owned() {
                    self.highest_id = self.highest_id.max(edit.id());
                    self.catalog.replay(edit);
                }
            }
            Record::Queue(id, changes) => {
                self.highest_id = self.highest_id.max(id);
                let replay = self.queues.entry(id).or_insert_with(|| Replay::new(self.now));
                changes.into_iter().try_for_each(|change| replay.apply(change, &mut |page| self.reader.page(page)))?;
            }
            Record::Retained { vhost, key, entry } => self.retained.entry(vhost).or_default().replay(key, entry),
        }
        Ok(())
    }

    /// Returns the summary, and for each subject the position from which the log is not in the checkpoint.
    fn apply_checkpoint(&mut self, mut items: &[u8]) -> Result<(Summary, HashMap<Id, Position>), OpenError> {
        let mut known_up_to = HashMap::default();
        loop {
            let item;
            (item, items) = postcard::take_from_bytes(items).map_err(|_| UNDECODABLE)?;
            match item {
                Item::Record(as_of, record) => {
                    known_up_to.insert(subject(&record), as_of);
                    self.apply(record)?;
                }
                Item::Summary(summary) => return Ok((summary, known_up_to)),
            }
        }
    }
}

pub(super) fn recover(disk: Arc<dyn Disk>, settings: Settings, formats: Vec<Format>) -> Result<Shared, OpenError> {
    let segments = Arc::new(Segments::find(disk.clone())?);
    let clock = Clock::start();
    let (catalog, queues, retained) = Default::default();
    let mut parts =
        Parts { reader: Reader::new(&segments), now: clock.now(), catalog, queues, retained, highest_id: 0 };
    let (summary, known_up_to) = match checkpoint::read(&*disk)? {
        Some(items) => parts.apply_checkpoint(&items)?,
        None if segments.begins_after(FIRST_POSITION) => {
            return Err(OpenError::Unreadable("its checkpoint is missing"));
        }
        None => (Summary::EMPTY, HashMap::default()),
    };
    let tail = store::scan(&segments, summary.replay_from, summary.synced)?;
    for (position, change) in tail.changes {
        let record = postcard::from_bytes(&change).map_err(|_| UNDECODABLE)?;
        if known_up_to.get(&subject(&record)).is_none_or(|known| position >= *known) {
            parts.apply(record)?;
        }
    }
    // Each run begins a segment, so one past a final checkpoint means that the broker has run since.
    let stopped_cleanly = summary.is_final && segments.last_start().is_none_or(|start| start < summary.synced);

    let Parts { mut reader, catalog, mut queues, mut retained, highest_id, .. } = parts;
    let definitions = catalog.definitions().map_err(|_| UNDECODABLE)?;
    let secret = definitions
        .iter()
        .find_map(|(_, found)| if let Definition::Secret(secret) = found { Some(*secret) } else { None });
    let node = Arc::new(Node {
        pressure: Pressure::new(settings.memory_limit),
        settings,
        formats,
        clock,
        log: Arc::new(Log::new(tail.end)),
        segments: segments.clone(),
        catalog,
        accounts: Default::default(),
        connections: Default::default(),
        gauge: Default::default(),
        agenda: Default::default(),
        loads: Default::default(),
        untidiness: Default::default(),
        secret: secret.unwrap_or_else(random_bytes),
        next_id: summary.next_id.max(highest_id + 1).into(),
        is_stopping: false.into(),
        shed_earlier: 0.into(),
    });

    let shared = Shared { node, disk, vhosts: Default::default(), administration: Default::default() };
    let states =
        |id| queues.remove(&id).map(|replay| replay.finish(stopped_cleanly, &mut |page| reader.page(page))).transpose();
    restore::restore(&shared, definitions, |id| retained.remove(&id).unwrap_or_default(), states)?;
    if secret.is_none() {
        restore::furnish(&shared)?;
    } else if shared.node.settings.first_user.is_some() {
        tracing::info!(
            "the default user and password count only at the first start, so the stored users stay as they are"
        );
    }
    Ok(shared)
}
