//! The network between a cluster's nodes, as TCP proxies that can stop what one node sends to another.
//!
//! A cut is silent, as a pulled cable is: nothing is closed, and what was sent arrives once the cut has healed.

use parking_lot::Mutex;
use std::collections::BTreeSet;
use std::io;
use std::net::{IpAddr, SocketAddr};
use std::sync::Arc;
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::tcp::{ReadHalf, WriteHalf};
use tokio::net::{TcpListener, TcpStream};
use tokio::runtime::{Builder, Runtime};
use tokio::sync::watch;

const MAX_RECORDED: usize = 16 << 20;

/// From one node to another, each known by its IP address.
pub type Direction = (IpAddr, IpAddr);

pub struct Proxy {
    /// Its own, since a test's thread blocks while it waits for a process.
    runtime: Option<Runtime>,
    wires: Arc<Wires>,
}

#[derive(Default)]
struct Wires {
    cut: watch::Sender<BTreeSet<Direction>>,
    recorded: Mutex<Vec<u8>>,
}

impl Proxy {
    pub fn new() -> Proxy {
        let runtime = Builder::new_multi_thread().worker_threads(1).enable_io().build().unwrap();
        Proxy { runtime: Some(runtime), wires: Arc::default() }
    }

    /// Returns an address that leads to `node`.
    pub fn front(&self, node: SocketAddr) -> SocketAddr {
        let listener = std::net::TcpListener::bind((node.ip(), 0)).unwrap();
        listener.set_nonblocking(true).unwrap();
        let (address, wires) = (listener.local_addr().unwrap(), self.wires.clone());
        self.runtime.as_ref().unwrap().spawn(async move {
            let listener = TcpListener::from_std(listener).unwrap();
            while let Ok((socket, caller)) = listener.accept().await {
                tokio::spawn(wires.clone().join(socket, caller.ip(), node));
            }
        });
        address
    }

    pub fn cut(&self, direction: Direction) {
        self.wires.cut.send_modify(|cut| _ = cut.insert(direction));
    }

    pub fn heal(&self) {
        self.wires.cut.send_modify(BTreeSet::clear);
    }

    /// The first megabytes that have passed.
    pub fn recorded(&self) -> Vec<u8> {
        self.wires.recorded.lock().clone()
    }
}

impl Drop for Proxy {
    fn drop(&mut self) {
        self.runtime.take().unwrap().shutdown_background();
    }
}

impl Wires {
    async fn open(&self, direction: Direction) {
        _ = self.cut.subscribe().wait_for(|cut| !cut.contains(&direction)).await;
    }

    async fn join(self: Arc<Self>, mut near: TcpStream, caller: IpAddr, node: SocketAddr) -> io::Result<()> {
        let (out, back) = ((caller, node.ip()), (node.ip(), caller));
        // TCP's handshake needs both directions.
        self.open(out).await;
        self.open(back).await;
        let mut far = TcpStream::connect(node).await?;
        near.set_nodelay(true).and(far.set_nodelay(true))?;
        let (near, far) = (near.split(), far.split());
        _ = tokio::join!(self.pass(near.0, far.1, out), self.pass(far.0, near.1, back));
        Ok(())
    }

    async fn pass(&self, mut from: ReadHalf<'_>, mut to: WriteHalf<'_>, direction: Direction) -> io::Result<()> {
        let mut buffer = vec![0; 64 << 10];
        loop {
            let length = from.read(&mut buffer).await.unwrap_or(0);
            self.open(direction).await;
            if length == 0 {
                return to.shutdown().await;
            }
            self.record(&buffer[..length]);
            to.write_all(&buffer[..length]).await?;
        }
    }

    fn record(&self, bytes: &[u8]) {
        let mut recorded = self.recorded.lock();
        if recorded.len() < MAX_RECORDED {
            recorded.extend_from_slice(bytes);
        }
    }
}
