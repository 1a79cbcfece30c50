//! The files that hold the log. Each covers the positions from its own start to the start of the next.

use super::disk::File;
use super::{Disk, OpenError, Position, header};
use parking_lot::Mutex;
use std::collections::{BTreeMap, VecDeque};
use std::io;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

const MAX_OPEN_FILES: usize = 48;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) struct Segment {
    pub start: Position,
    pub salt: u64,
    /// Holds only the extents that were still in use.
    pub is_compacted: bool,
}

impl Segment {
    pub fn name(self) -> String {
        format!("{:016x}-{:016x}.{}", self.start, self.salt, if self.is_compacted { "kept" } else { "log" })
    }

    fn from_name(name: &str) -> Option<Segment> {
        let (start, rest) = name.split_once('-')?;
        let (salt, extension) = rest.split_once('.')?;
        let (start, salt) = (u64::from_str_radix(start, 16).ok()?, u64::from_str_radix(salt, 16).ok()?);
        Some(Segment { start, salt, is_compacted: extension == "kept" }).filter(|segment| segment.name() == name)
    }
}

/// A stretch of the log, and where it lies in its file.
#[derive(Clone, Copy)]
pub(super) struct Extent {
    pub position: Position,
    pub length: u64,
    pub offset: u64,
}

pub(super) struct OpenSegment {
    pub segment: Segment,
    pub file: Box<dyn File>,
    pub extents: Vec<Extent>,
}

pub(crate) struct Segments {
    pub(super) disk: Arc<dyn Disk>,
    /// By start, with the size of the file.
    files: Mutex<BTreeMap<Position, (Segment, u64)>>,
    /// Locked before `files`.
    recently_opened: Mutex<VecDeque<Arc<OpenSegment>>>,
    wants_roll: AtomicBool,
}

impl Segments {
    /// Lists the segments, changing nothing.
    pub fn find(disk: Arc<dyn Disk>) -> Result<Segments, OpenError> {
        let mut files = BTreeMap::new();
        let mut listing = disk.list()?;
        // A crash in a compaction can leave both forms. The whole one sorts last and wins, so it is compacted again.
        listing.sort();
        for (name, size) in listing {
            if let Some(segment) = Segment::from_name(&name) {
                let mut start = [0; header::SIZE];
                disk.open(&name)?.read_at(&mut start, 0)?;
                header::check_version(&name, &start)?;
                files.insert(segment.start, (segment, size));
            }
        }
        Ok(Segments { disk, files: Mutex::new(files), recently_opened: Mutex::default(), wants_roll: false.into() })
    }

    /// Whether anything from `position` on has been collected.
    pub fn begins_after(&self, position: Position) -> bool {
        let files = self.files.lock();
        files.first_key_value().is_some_and(|(start, _)| *start > position)
            || files.values().any(|file| file.0.is_compacted)
    }

    pub fn last_start(&self) -> Option<Position> {
        self.files.lock().last_key_value().map(|(start, _)| *start)
    }

    pub(super) fn all(&self) -> Vec<(Segment, u64)> {
        self.files.lock().values().copied().collect()
    }

    /// The segment that covers `position`, and where the next one takes over.
    fn covering(&self, position: Position) -> Option<(Segment, Position)> {
        let files = self.files.lock();
        let (_, (segment, _)) = files.range(..=position).next_back()?;
        Some((*segment, files.range(position + 1..).next().map_or(Position::MAX, |(start, _)| *start)))
    }

    /// Makes the segment that starts at `start`. One that is there already holds nothing that was synced.
    pub(super) fn begin(&self, start: Position) -> io::Result<(Segment, Box<dyn File>)> {
        let fresh = Segment { start, salt: u128::from_le_bytes(crate::random_bytes()) as u64, is_compacted: false };
        // Listed before it exists, so that a retry after a failure comes to the same name.
        let segment = self.files.lock().entry(start).or_insert((fresh, 0)).0;
        let file = self.disk.create(&segment.name())?;
        file.write_at(&header::header(), 0)?;
        file.sync()?;
        self.disk.sync()?;
        self.wants_roll.store(false, Ordering::Relaxed);
        Ok((segment, file))
    }

    /// Asks the writer for a new segment, since the one that it writes to can't be collected.
    pub fn request_roll(&self) {
        self.wants_roll.store(true, Ordering::Relaxed);
    }

    pub fn wants_roll(&self) -> bool {
        self.wants_roll.load(Ordering::Relaxed)
    }

    pub(super) fn grew(&self, start: Position, size: u64) {
        self.files.lock().entry(start).and_modify(|file| file.1 = size);
    }

    /// Deletes a segment, in favour of its compacted form if there is one.
    pub(super) fn retire(&self, segment: Segment, compacted_size: Option<u64>) -> io::Result<()> {
        let compacted = Segment { is_compacted: true, ..segment };
        match compacted_size {
            Some(size) => self.files.lock().insert(segment.start, (compacted, size)),
            None => self.files.lock().remove(&segment.start),
        };
        self.recently_opened.lock().retain(|open| open.segment.start != segment.start);
        let whole = Segment { is_compacted: false, ..segment };
        for file in [Some(whole), compacted_size.is_none().then_some(compacted)].into_iter().flatten() {
            match self.disk.remove(&file.name()) {
                Err(error) if error.kind() != io::ErrorKind::NotFound => return Err(error),
                _ => {}
            }
        }
        Ok(())
    }

    /// Opens the segment that covers `position`, and says where the next one takes over.
    pub(super) fn open(&self, position: Position) -> io::Result<Option<(Arc<OpenSegment>, Position)>> {
        // Held from the look-up on, so that the file is not deleted in between, nor kept open once it is.
        let mut recent = self.recently_opened.lock();
        let Some((segment, limit)) = self.covering(position) else { return Ok(None) };
        if let Some(open) = recent.iter().find(|open| open.segment == segment) {
            return Ok(Some((open.clone(), limit)));
        }
        let file = self.disk.open(&segment.name())?;
        let extents = match segment.is_compacted {
            true => super::compaction::read_extents(&*file)?.unwrap_or_else(|| {
                self.report_damage(position);
                Vec::new()
            }),
            false => vec![Extent { position: segment.start, length: u64::MAX / 2, offset: header::SIZE as u64 }],
        };
        let open = Arc::new(OpenSegment { segment, file, extents });
        recent.truncate(MAX_OPEN_FILES - 1);
        recent.push_front(open.clone());
        Ok(Some((open, limit)))
    }

    /// Reports damage, and gives the file a second name under which it outlives collection.
    pub(super) fn report_damage(&self, position: Position) {
        let Some((segment, _)) = self.covering(position) else { return };
        let (file, kept_as) = (segment.name(), format!("{}.damaged", segment.name()));
        let failure = self.disk.link(&file, &kept_as).err().filter(|e| e.kind() != io::ErrorKind::AlreadyExists);
        tracing::error!(file, position, kept_as, ?failure, "a record is damaged; those around it are still served");
    }
}
