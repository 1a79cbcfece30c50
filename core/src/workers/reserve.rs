//! Space that the broker holds, even while it is stopped, to give up when the disk is full. It can then still start,
//! and acks, a checkpoint and compaction have room to free more.

use crate::store::{Disk, Space};

const NAME: &str = "reserve";
const SIZE: u64 = 16 << 20;

pub(super) struct Reserve {
    size: u64,
    is_held: bool,
    /// The disk has been full, and has not had room for the reserve since.
    is_spent: bool,
}

/// What is free, and below how much of that publishers and then workers must stop.
#[derive(Debug, PartialEq, Eq)]
pub(super) struct Room {
    pub free: u64,
    pub limit: u64,
    pub workers_limit: u64,
}

impl Reserve {
    pub fn find(disk: &dyn Disk, space: Space) -> Reserve {
        let size = SIZE.min(space.total / 8);
        let is_held = disk.list().is_ok_and(|files| files.iter().any(|(name, length)| name == NAME && *length > 0));
        Reserve { size, is_held, is_spent: false }
    }

    /// What no client may take.
    pub fn least_free(&self) -> u64 {
        self.size / 2
    }

    /// Gives it up or takes it. A write that `is_failing` may have met a quota, which the free space does not show.
    pub fn tend(&mut self, disk: &dyn Disk, mut free: u64, limit: u64, is_failing: bool) -> Room {
        self.is_spent |= free < self.least_free();
        if self.is_held && (is_failing || self.is_spent) {
            // Nothing depends on it.
            disk.remove(NAME).ok();
            (self.is_held, free) = (false, free.saturating_add(self.size));
        } else if !self.is_held && !is_failing && free.saturating_sub(limit) > 2 * self.size {
            (self.is_held, self.is_spent) = (true, false);
            if let Err(error) = disk.create(NAME).and_then(|file| file.allocate(self.size)) {
                tracing::debug!(%error, "no disk space is held in reserve");
            }
        }
        match self.is_spent {
            // What was given up is for those who drain the queues, however the limit is set.
            true => Room { free, limit: limit.max(2 * self.size), workers_limit: self.least_free() },
            false => Room { free, limit, workers_limit: limit / 2 },
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::store::Directory;

    const MIB: u64 = 1 << 20;

    #[test]
    fn it_outlasts_a_stop_and_goes_to_workers_when_the_disk_is_full() {
        for (limit, limit_when_spent) in [(64, 64), (0, 32)] {
            let folder = tempfile::tempdir().unwrap();
            let (disk, space) = (Directory::lock(folder.path()).unwrap(), Space { free: 0, total: 1000 * MIB });
            let tend = |reserve: &mut Reserve, free| {
                let Room { free, limit, workers_limit } = reserve.tend(&disk, free * MIB, limit * MIB, false);
                ([free, limit, workers_limit].map(|bytes| bytes / MIB), disk.list().unwrap().len())
            };
            assert_eq!(tend(&mut Reserve::find(&disk, space), 500), ([500, limit, limit / 2], 1));

            let mut restarted = Reserve::find(&disk, space);
            assert_eq!(tend(&mut restarted, 0), ([16, limit_when_spent, 8], 0));
            assert_eq!(tend(&mut restarted, 20), ([20, limit_when_spent, 8], 0));
            assert_eq!(tend(&mut restarted, 500), ([500, limit, limit / 2], 1));
        }
    }
}
