//! Trivium's cluster: how nodes find and trust each other, and the Raft groups that they share.
//!
//! What is replicated, and what one broker on many nodes means, is the core's. This crate carries its frames, stores
//! Raft's state in its log, and tells it which groups to run. docs/cluster.md has the whole picture.

mod forming;
mod leading;
mod link;
mod mesh;
mod placement;
mod raft;
mod roster;
mod status;
mod upkeep;

pub use status::{GroupStatus, NodeStatus, Status};

use link::{Endpoint, Hello};
use mesh::Mesh;
use std::io;
use std::net::TcpListener;
use std::path::Path;
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;
use tokio::runtime::{Builder, Runtime};
use tokio::time::{sleep, timeout};
use trivium_core::cluster::Joining;
use trivium_core::{Broker, DataDirectory, OpenError};

/// How often the state of the groups and the links is looked at.
const TICK: Duration = Duration::from_millis(100);
/// How long to leave a node alone that has refused this one.
const AFTER_REFUSAL: Duration = Duration::from_secs(2);
/// How long a stopping node tries to hand its groups over.
const FAREWELL: Duration = Duration::from_secs(3);

pub struct Options {
    pub listener: TcpListener,
    /// The addresses of the first members, or of the members that a new node is to join, and its own.
    pub peers: Vec<String>,
    pub secret: Vec<u8>,
}

#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error("cluster_peers must name this node, once: {0}")]
    NotListedOnce(String),
    #[error(
        "a new cluster can take over the data of one node only, but {0} hold data: move all but one of their data \
         directories away"
    )]
    SeveralHoldData(String),
    #[error(
        "this node holds a single node's data, and {0} is in a cluster already: move its data directory away to join"
    )]
    HoldsOtherData(String),
    #[error("this node has left the cluster, since {0}. Move its data directory away, and it will fetch a new copy")]
    Damaged(String),
    #[error("Raft has stopped: {0}")]
    Raft(String),
    /// An operator's request that can't be carried out.
    #[error("{0}")]
    Refused(String),
    #[error(transparent)]
    Core(#[from] trivium_core::Error),
    #[error(transparent)]
    Open(#[from] OpenError),
    #[error(transparent)]
    Io(#[from] io::Error),
}

/// The cluster's own thread. Clients' connections block while they wait for it, so it shares none with them.
pub struct Host(Runtime);

impl Host {
    pub fn new() -> io::Result<Host> {
        Builder::new_multi_thread().worker_threads(1).thread_name("trivium-link").enable_all().build().map(Host)
    }

    /// Waits until the node at `path` has a place in a cluster, and has `open` start its broker there.
    pub async fn join(
        &self,
        options: Options,
        path: &Path,
        open: impl FnOnce(DataDirectory, Joining<'_>) -> Result<Broker, OpenError> + Send + 'static,
    ) -> Result<(Broker, Cluster), Error> {
        let (directory, path) = (DataDirectory::read(path)?, path.to_owned());
        let joined = self.0.spawn(async move {
            let Options { listener, mut peers, secret } = options;
            peers.sort();
            let endpoint = Endpoint::new(listener, &secret)?;
            let broker = forming::take_place(&endpoint, &peers, directory, &path, open).await?;
            let mesh = Mesh::start(endpoint, peers, broker.member().expect("it was opened in a cluster")).await?;
            Ok((broker, Cluster(mesh)))
        });
        joined.await.map_err(io::Error::other)?
    }
}

/// A running node's view of its cluster. Clones share it.
#[derive(Clone)]
pub struct Cluster(Arc<Mesh>);

impl Cluster {
    /// Waits until it has caught up, or, unless it `needs_majority`, has found that it can't reach one.
    pub async fn ready(&self, needs_majority: bool) {
        while !self.0.member.is_ready() || needs_majority && self.0.member.is_cut_off() {
            sleep(TICK / 5).await;
        }
    }

    /// Waits until it has been removed from the cluster, or has to leave it.
    pub async fn ended(&self) -> Result<(), Error> {
        loop {
            if let Some(why) = self.0.member.failure() {
                return Err(Error::Damaged(why.into()));
            } else if let Some(why) = self.0.raft_failure() {
                return Err(Error::Raft(why));
            } else if self.0.has_left.load(Relaxed) {
                return Ok(());
            }
            sleep(TICK).await;
        }
    }

    /// Hands the groups that it leads to other nodes. Call once its clients are gone.
    pub async fn hand_over(&self) {
        self.0.is_stopping.store(true, Relaxed);
        let handed_over = async {
            while self.0.reigns.load(Relaxed) > 0 {
                sleep(TICK / 10).await;
            }
        };
        _ = timeout(FAREWELL, handed_over).await;
    }

    pub fn status(&self) -> Status {
        self.0.status()
    }

    /// Admits the node that waits at `address`. It then catches up by itself.
    pub async fn add(&self, address: String) -> Result<(), Error> {
        let mesh = self.0.clone();
        self.0.runtime.spawn(async move { mesh.add(address).await }).await.map_err(io::Error::other)?
    }

    /// Removes the node of this address or id, and waits until no group needs it.
    pub async fn remove(&self, node: String) -> Result<(), Error> {
        let mesh = self.0.clone();
        self.0.runtime.spawn(async move { mesh.remove(&node).await }).await.map_err(io::Error::other)?
    }
}

impl Hello {
    /// As logs and operators name it.
    fn name(&self) -> String {
        status::name_of(self.node)
    }
}
