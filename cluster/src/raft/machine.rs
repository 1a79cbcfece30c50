//! A group's state machine, as openraft asks for it.

use super::{LogId, Store, Types, blocking, decode, encode, synced, to_meta, to_stored};
use futures_util::{Stream, StreamExt};
use openraft::RaftSnapshotBuilder;
use openraft::storage::{EntryResponder, RaftStateMachine};
use openraft::type_config::alias::{SnapshotMetaOf, SnapshotOf, StoredMembershipOf};
use std::io;
use tokio::sync::oneshot;
use trivium_core::replica::Incoming;

/// The most entries that are applied without a pause for the node's other work.
const PORTION: usize = 8;

pub enum Snapshot {
    /// The state of this store, as it will be when it is read. Nothing is copied before then.
    Of(Store),
    Received(Box<Incoming>),
}

impl Store {
    async fn meta(&self) -> io::Result<SnapshotMetaOf<Types>> {
        let Store { member, group } = self.clone();
        blocking(move || to_meta(member.applied(group))).await
    }

    fn copy_from(&self, source: &Store) -> io::Result<Incoming> {
        let (mut outgoing, mut incoming) =
            (source.member.send_snapshot(source.group), self.member.receive_snapshot(self.group));
        // Encoding drops what says where a message lies in the source's log.
        while !incoming.take(decode(&encode(&outgoing.next_chunk()?))?)? {}
        Ok(incoming)
    }
}

impl RaftSnapshotBuilder<Types> for Store {
    type SnapshotData = Snapshot;

    async fn build_snapshot(&mut self) -> io::Result<SnapshotOf<Types, Snapshot>> {
        Ok(openraft::Snapshot { meta: self.meta().await?, snapshot: Snapshot::Of(self.clone()) })
    }
}

impl RaftStateMachine<Types> for Store {
    type SnapshotData = Snapshot;
    type SnapshotBuilder = Store;

    async fn applied_state(&mut self) -> io::Result<(Option<LogId>, StoredMembershipOf<Types>)> {
        self.meta().await.map(|meta| (meta.last_log_id, meta.last_membership))
    }

    async fn apply<S>(&mut self, entries: S) -> io::Result<()>
    where
        S: Stream<Item = io::Result<EntryResponder<Types>>> + Unpin + Send,
    {
        let mut portions = entries.ready_chunks(PORTION);
        while let Some(portion) = portions.next().await {
            let (entries, responders): (Vec<_>, Vec<_>) = portion.into_iter().collect::<io::Result<_>>()?;
            let (sender, applied) = oneshot::channel();
            self.member
                .apply(self.group, entries.into_iter().map(to_stored).collect(), |outcome| _ = sender.send(outcome));
            applied.await.map_err(io::Error::other)??;
            responders.into_iter().flatten().for_each(|responder| responder.send(()));
        }
        Ok(())
    }

    async fn get_snapshot_builder(&mut self) -> Store {
        self.clone()
    }

    async fn install_snapshot(&mut self, _: &SnapshotMetaOf<Types>, snapshot: Snapshot) -> io::Result<()> {
        let store = self.clone();
        let incoming = match snapshot {
            Snapshot::Of(source) => blocking(move || store.copy_from(&source)).await?,
            Snapshot::Received(incoming) => *incoming,
        };
        let (sender, installed) = oneshot::channel();
        self.member.install(incoming, |position| _ = sender.send(position));
        synced(&self.member, installed.await.map_err(io::Error::other)?).await;
        Ok(())
    }

    async fn get_current_snapshot(&mut self) -> io::Result<Option<SnapshotOf<Types, Snapshot>>> {
        Ok(Some(self.build_snapshot().await?).filter(|snapshot| snapshot.meta.last_log_id.is_some()))
    }
}
