//! A group's log, as openraft asks for it.

use super::{Entry, LogId, Store, Types, blocking, decode, encode, synced, to_entry, to_log_id, to_stamp, to_stored};
use openraft::storage::{IOFlushed, RaftLogStorage};
use openraft::type_config::alias::VoteOf;
use openraft::{LogState, RaftLogReader};
use parking_lot::Mutex;
use std::fmt::Debug;
use std::io;
use std::ops::{Bound, Range, RangeBounds};
use std::sync::Arc;
use std::task::{Wake, Waker};

/// The most that is read at once, for a member or for the state machine.
const PORTION: u64 = 4 << 20;

impl Store {
    async fn read(&self, indexes: Range<u64>, max_bytes: u64) -> io::Result<Vec<Entry>> {
        let Store { member, group } = self.clone();
        let entries = match member.cached(group, indexes.clone(), max_bytes) {
            Some(entries) => entries,
            None => blocking(move || member.read(group, indexes, max_bytes)).await?,
        };
        entries.into_iter().map(to_entry).collect()
    }
}

fn indexes(range: impl RangeBounds<u64>) -> Range<u64> {
    let start = match range.start_bound() {
        Bound::Included(first) => *first,
        Bound::Excluded(before) => before + 1,
        Bound::Unbounded => 0,
    };
    let end = match range.end_bound() {
        Bound::Included(last) => last + 1,
        Bound::Excluded(end) => *end,
        Bound::Unbounded => u64::MAX,
    };
    start..end
}

impl RaftLogReader<Types> for Store {
    async fn try_get_log_entries<R: RangeBounds<u64> + Clone + Debug + Send>(
        &mut self,
        range: R,
    ) -> io::Result<Vec<Entry>> {
        self.read(indexes(range), u64::MAX).await
    }

    async fn limited_get_log_entries(&mut self, start: u64, end: u64) -> io::Result<Vec<Entry>> {
        self.read(start..end, PORTION).await
    }

    /// A node that has been away applies a long stretch at once, which must not be in memory together.
    async fn entries_stream<R>(&mut self, range: R) -> impl futures_util::Stream<Item = io::Result<Entry>> + Send
    where
        R: RangeBounds<u64> + Clone + Debug + Send,
    {
        use futures_util::{TryStreamExt, stream};
        let portions = stream::try_unfold((self.clone(), indexes(range)), async |(store, indexes)| {
            let entries = store.read(indexes.clone(), PORTION).await?;
            let rest = entries.last().map(|last| last.log_id.index + 1..indexes.end);
            io::Result::Ok(rest.map(|rest| (stream::iter(entries.into_iter().map(Ok)), (store, rest))))
        });
        portions.try_flatten()
    }

    async fn read_vote(&mut self) -> io::Result<Option<VoteOf<Types>>> {
        self.member.vote(self.group).as_deref().map(decode).transpose()
    }
}

struct Flushed(Mutex<Option<IOFlushed<Types>>>);

impl Wake for Flushed {
    fn wake(self: Arc<Self>) {
        self.0.lock().take().into_iter().for_each(|callback| callback.io_completed(Ok(())));
    }
}

impl RaftLogStorage<Types> for Store {
    type LogReader = Store;

    async fn get_log_state(&mut self) -> io::Result<LogState<Types>> {
        let (purged, last) = self.member.extent(self.group);
        Ok(LogState { last_purged_log_id: purged.map(to_log_id), last_log_id: last.map(to_log_id) })
    }

    async fn get_log_reader(&mut self) -> Store {
        self.clone()
    }

    async fn save_vote(&mut self, vote: &VoteOf<Types>) -> io::Result<()> {
        synced(&self.member, self.member.save_vote(self.group, encode(vote))).await;
        Ok(())
    }

    async fn save_committed(&mut self, committed: Option<LogId>) -> io::Result<()> {
        self.member.save_committed(self.group, committed.map(to_stamp));
        Ok(())
    }

    async fn read_committed(&mut self) -> io::Result<Option<LogId>> {
        Ok(self.member.committed(self.group).map(to_log_id))
    }

    async fn append<I: IntoIterator<Item = Entry> + Send>(
        &mut self,
        entries: I,
        callback: IOFlushed<Types>,
    ) -> io::Result<()> {
        let position = self.member.append(self.group, entries.into_iter().map(to_stored));
        let waker = Waker::from(Arc::new(Flushed(Some(callback).into())));
        if self.member.is_synced(position, &waker) {
            waker.wake();
        }
        Ok(())
    }

    async fn truncate_after(&mut self, last: Option<LogId>) -> io::Result<()> {
        self.member.cut_from(self.group, last.map_or(0, |last| last.index + 1));
        Ok(())
    }

    async fn purge(&mut self, up_to: LogId) -> io::Result<()> {
        self.member.purge(self.group, to_stamp(up_to));
        Ok(())
    }
}
