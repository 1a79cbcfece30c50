//! The broker as a whole: opening it, closing it, and letting clients in.

mod enact;
mod recovery;
mod restore;
mod snapshot;

#[cfg(test)]
mod simulation;

pub use recovery::DataDirectory;
pub(crate) use snapshot::Snapshot;

use crate::access::{Credentials, Login, User};
use crate::catalog::Id;
use crate::cluster::Steward;
use crate::node::Node;

use crate::queue::{Queue, State};
use crate::session::Peer;
use crate::store::{Disk, OpenError};
use crate::vhost::Vhost;
use crate::workers::{Keeper, Loader, Scribe, Tidier};
use crate::{Client, Completion, Error, Format, Hold, Result, Settings, Shortage};
use dashmap::DashMap;
use parking_lot::Mutex;
use std::io;
use std::path::Path;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::task::Waker;
use std::thread::{self, JoinHandle};

const SEGMENT_SIZE: u64 = 16 << 20;

/// The broker. Clones share it.
#[derive(Clone)]
pub struct Broker(Arc<Running>);

struct Running {
    shared: Arc<Shared>,
    threads: Mutex<Option<Threads>>,
}

struct Threads {
    stop: Arc<AtomicBool>,
    scribe: JoinHandle<Scribe>,
    others: Vec<JoinHandle<()>>,
}

/// All that the broker's own threads can reach.
pub(crate) struct Shared {
    pub node: Arc<Node>,
    pub disk: Arc<dyn Disk>,
    pub vhosts: DashMap<String, Arc<Vhost>>,
}

impl Shared {
    pub fn vhosts(&self) -> Vec<Arc<Vhost>> {
        self.vhosts.iter().map(|vhost| vhost.clone()).collect()
    }

    pub fn vhost(&self, name: &str) -> Result<Arc<Vhost>> {
        self.vhosts.get(name).map(|found| found.clone()).ok_or_else(|| Error::UnknownVhost(name.into()))
    }

    pub fn vhost_by_id(&self, id: Id) -> Option<Arc<Vhost>> {
        self.vhosts.iter().find(|vhost| vhost.id == id).map(|vhost| vhost.clone())
    }

    /// Held for changes to users and vhosts, which are made from what this node knows of them.
    pub fn administer(&self) -> Result<Hold> {
        let hold = self.node.hold(0, "users and vhosts")?;
        self.node.cluster.iter().try_for_each(|cluster| cluster.catch_up(&self.node))?;
        Ok(hold)
    }

    pub fn queues(&self) -> Vec<Arc<Queue>> {
        self.vhosts().iter().flat_map(|vhost| vhost.queues()).collect()
    }

    /// Sets recovered queues going: their timers, their outboxes, and what they should not keep in memory.
    fn resume(&self) {
        for queue in self.queues().into_iter().filter(|queue| queue.runs_here()) {
            // Such a subscription ended with its connection.
            if queue.spec.role.is_subscriber() && queue.spec.auto_delete {
                queue.run(State::delete);
            }
            queue.tick(self.node.clock.now());
        }
        self.queues().iter().for_each(|queue| queue.vhost.reap(queue));
        self.node.untidiness.note_garbage();
    }

    fn write_final_checkpoint(&self, scribe: &mut Scribe) -> io::Result<()> {
        let snapshot = Snapshot::take(self);
        // The first may only repeat a batch that had failed.
        scribe.commit()?;
        scribe.commit()?;
        snapshot.save(self, self.node.connections.is_empty()).map(drop)
    }
}

impl Drop for Shared {
    fn drop(&mut self) {
        self.node.cluster.iter().for_each(|cluster| cluster.dissolve(&self.node));
        self.vhosts().iter().for_each(|vhost| vhost.dissolve());
        self.node.agenda.clear();
        self.node.loads.clear();
    }
}

impl Broker {
    /// Recovers what `directory` holds (making it if need be) and starts the broker's own threads.
    pub fn open(directory: &Path, settings: Settings, formats: Vec<Format>) -> Result<Broker, OpenError> {
        DataDirectory::read(directory)?.open(settings, formats, None)
    }

    fn start(shared: Shared) -> io::Result<Broker> {
        let shared = Arc::new(shared);
        shared.node.desk.broker.get_or_init(|| Arc::downgrade(&shared));
        let mut scribe = Scribe::start(shared.node.clone(), shared.disk.clone(), SEGMENT_SIZE)?;
        shared.resume();
        let stop = Arc::new(AtomicBool::new(false));
        let spawn = |name: &str, work: fn(&Shared, &AtomicBool)| {
            let (shared, stop) = (shared.clone(), stop.clone());
            thread::Builder::new().name(name.into()).spawn(move || work(&shared, &stop))
        };
        let mut others = vec![
            spawn("trivium-load", |shared, stop| Loader::run(&shared.node, stop))?,
            spawn("trivium-keep", |shared, stop| Keeper::new(shared).run(stop))?,
            spawn("trivium-tidy", |shared, stop| Tidier::new(shared).run(stop))?,
        ];
        if shared.node.cluster.is_some() {
            others.push(spawn("trivium-peer", |shared, _| Steward::run(shared))?);
        }
        let scribe_stop = stop.clone();
        let scribe = thread::Builder::new().name("trivium-log".into()).spawn(move || {
            scribe.run(&scribe_stop);
            scribe
        })?;
        Ok(Broker(Arc::new(Running { shared, threads: Mutex::new(Some(Threads { stop, scribe, others })) })))
    }

    #[cfg(test)]
    fn without_threads(shared: Arc<Shared>) -> Broker {
        Broker(Arc::new(Running { shared, threads: None.into() }))
    }

    /// Call before closing connections for a stop. Their going then counts against no message's delivery limit,
    /// and ends no work queue.
    pub fn begin_stop(&self) {
        self.shared().node.is_stopping.store(true, Ordering::Relaxed);
    }

    /// Syncs, writes a last checkpoint and stops the threads. Blocks. Call after all sessions are dropped.
    pub fn close(&self) -> io::Result<()> {
        self.0.close()
    }

    pub(crate) fn shared(&self) -> &Shared {
        &self.0.shared
    }

    pub fn settings(&self) -> &Settings {
        &self.shared().node.settings
    }

    pub fn shortage(&self) -> Option<Shortage> {
        self.shared().node.shortage()
    }

    /// Returns whether it is safe on disk. If not, `waker` is woken when it is.
    pub fn is_complete(&self, completion: Completion, waker: &Waker) -> bool {
        self.shared().node.log.sync_to(completion.0, waker)
    }

    /// The broker's time.
    pub fn now(&self) -> crate::Millis {
        self.shared().node.clock.now()
    }

    /// The free and the total bytes of the data directory's disk.
    pub fn disk_space(&self) -> io::Result<(u64, u64)> {
        self.shared().disk.space().map(|space| (space.free, space.total))
    }

    /// A client that gives no credentials is the user of its certificate, its listener's anonymous user, or guest.
    pub fn login(&self, credentials: Option<Credentials<'_>>, peer: &Peer) -> Login {
        self.shared().node.accounts.login(credentials, peer)
    }

    /// `waker` is woken for evictions, claims and changes of pressure.
    pub fn connect(&self, user: User, vhost: &str, waker: Waker) -> Result<Client> {
        Client::connect(self.clone(), user, self.shared().vhost(vhost)?, waker)
    }
}

impl Running {
    fn close(&self) -> io::Result<()> {
        let Some(Threads { stop, scribe, others }) = self.threads.lock().take() else { return Ok(()) };
        let node = &self.shared.node;
        stop.store(true, Ordering::Relaxed);
        node.cluster.iter().for_each(|cluster| cluster.stop());
        [&node.log.bell, &node.loads.bell, &node.agenda.bell, &node.untidiness.bell]
            .iter()
            .for_each(|bell| bell.ring());
        let failed = |_| io::Error::other("one of the broker's threads has panicked");
        others.into_iter().try_for_each(JoinHandle::join).map_err(failed)?;
        self.shared.write_final_checkpoint(&mut scribe.join().map_err(failed)?)
    }
}

impl Drop for Running {
    fn drop(&mut self) {
        if let Err(error) = self.close() {
            tracing::error!(%error, "the last checkpoint was not written");
        }
    }
}
