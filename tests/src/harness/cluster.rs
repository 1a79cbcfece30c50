//! Several real nodes, which a test knows by their numbers from 0.

use super::launch::LISTENERS;
use super::proxy::Proxy;
use super::{Broker, Launch, PATIENCE};
use crate::clients::http::Http;
use rustix::process::Signal;
use serde_json::Value;
use std::collections::BTreeSet;
use std::fs;
use std::net::{Ipv4Addr, SocketAddr};
use std::sync::LazyLock;
use std::sync::atomic::{AtomicU32, Ordering};
use std::time::{Duration, Instant};
use tokio::sync::{Semaphore, SemaphorePermit};

/// A node's cluster port. Its other ports follow.
const FIRST_PORT: u16 = 23_460;

/// A cluster has two cores to itself, since nodes that are starved of processor time take each other for dead.
static TURNS: LazyLock<Semaphore> =
    LazyLock::new(|| Semaphore::new((std::thread::available_parallelism().unwrap().get() / 2).max(1)));

/// An address for a node's cluster listener, which has to be known before the node starts. All of 127.0.0.0/8 is
/// loopback, so each node gets an IP address of its own, where its ports are surely free.
pub fn node_address() -> SocketAddr {
    static COUNT: AtomicU32 = AtomicU32::new(0);
    let host = (std::process::id() % 4000 + 1) << 12 | (COUNT.fetch_add(1, Ordering::Relaxed) % 4096);
    (Ipv4Addr::from_bits(127 << 24 | host), FIRST_PORT).into()
}

/// A node keeps its addresses across restarts.
pub struct Cluster {
    nodes: Vec<Broker>,
    listeners: Vec<SocketAddr>,
    /// What the nodes dial: the listeners, or their proxies.
    addresses: Vec<String>,
    paused: BTreeSet<usize>,
    proxy: Option<Proxy>,
    _turn: SemaphorePermit<'static>,
}

/// Starting.
impl Cluster {
    /// Returns once it has [settled](Cluster::settle).
    pub async fn start(count: usize) -> Cluster {
        Cluster::plan(count).await.start_with(|_, launch| launch).await
    }

    /// The same, with links that can be [cut](Cluster::cut).
    pub async fn start_proxied(count: usize) -> Cluster {
        Cluster::lay_out(count, Some(Proxy::new())).await.start_with(|_, launch| launch).await
    }

    /// Only chooses the addresses.
    pub async fn plan(count: usize) -> Cluster {
        Cluster::lay_out(count, None).await
    }

    async fn lay_out(count: usize, proxy: Option<Proxy>) -> Cluster {
        let (nodes, listeners, addresses, paused) = Default::default();
        let mut cluster = Cluster { nodes, listeners, addresses, paused, proxy, _turn: TURNS.acquire().await.unwrap() };
        (0..count).for_each(|_| cluster.add_address());
        cluster
    }

    fn add_address(&mut self) {
        let listener = node_address();
        self.addresses.push(self.proxy.as_ref().map_or(listener, |proxy| proxy.front(listener)).to_string());
        self.listeners.push(listener);
    }

    /// Starts the planned nodes, each as `adjust` has it, and waits until they have settled.
    pub async fn start_with(mut self, adjust: impl Fn(usize, Launch) -> Launch) -> Cluster {
        for node in self.nodes.len()..self.addresses.len() {
            self.spawn(|launch| adjust(node, launch));
        }
        self.settle().await;
        self
    }

    /// Starts the next planned node, or else a new one that waits to be added. Returns its number at once.
    pub fn spawn(&mut self, adjust: impl FnOnce(Launch) -> Launch) -> usize {
        let node = self.nodes.len();
        if node == self.addresses.len() {
            self.add_address();
        }
        let listener = self.listeners[node];
        let mut launch = Launch::new().member(&listener.to_string(), &self.addresses);
        for (name, port) in LISTENERS.iter().zip(FIRST_PORT + 1..) {
            launch = launch.env(&format!("TRIVIUM_{name}"), &format!("{}:{port}", listener.ip()));
        }
        self.nodes.push(adjust(launch).spawn());
        node
    }
}

/// Faults.
impl Cluster {
    pub fn kill(&mut self, node: usize) {
        self.paused.remove(&node);
        self.nodes[node].kill();
    }

    pub fn terminate(&mut self, node: usize) {
        self.nodes[node].terminate();
    }

    pub fn pause(&mut self, node: usize) {
        self.paused.insert(node);
        self.nodes[node].signal(Signal::STOP);
    }

    pub fn resume(&mut self, node: usize) {
        self.paused.remove(&node);
        self.nodes[node].signal(Signal::CONT);
    }

    /// Starts it again, after a clean stop if it still runs, and waits until it is ready. To start several at once,
    /// [`Broker::respawn`] each.
    pub async fn restart(&mut self, node: usize) {
        self.nodes[node].respawn();
        self.nodes[node].ready().await;
    }

    /// Kills it, and deletes its data.
    pub fn wipe(&mut self, node: usize) {
        self.kill(node);
        fs::remove_dir_all(self.nodes[node].data_dir()).unwrap();
    }

    /// Stops what `from` sends to `to`, and nothing in the other direction.
    pub fn cut(&self, from: usize, to: usize) {
        self.proxy().cut((self.listeners[from].ip(), self.listeners[to].ip()));
    }

    /// Cuts both directions between this node and every other.
    pub fn isolate(&self, node: usize) {
        for other in (0..self.nodes.len()).filter(|other| *other != node) {
            self.cut(node, other);
            self.cut(other, node);
        }
    }

    pub fn heal(&self) {
        self.proxy().heal();
    }

    /// What the nodes have sent each other.
    pub fn traffic(&self) -> Vec<u8> {
        self.proxy().recorded()
    }

    fn proxy(&self) -> &Proxy {
        self.proxy.as_ref().expect("the cluster was started without proxies")
    }
}

/// Looking at it.
impl Cluster {
    pub fn node(&self, node: usize) -> &Broker {
        &self.nodes[node]
    }

    pub fn node_mut(&mut self, node: usize) -> &mut Broker {
        &mut self.nodes[node]
    }

    /// As `cluster_peers` has it.
    pub fn address(&self, node: usize) -> &str {
        &self.addresses[node]
    }

    /// The cluster as this node sees it.
    pub async fn status(&self, node: usize) -> Value {
        Http::guest(&self.nodes[node]).get("cluster").await
    }

    /// Those that run and are not paused.
    fn awake(&mut self) -> Vec<usize> {
        (0..self.nodes.len()).filter(|node| self.nodes[*node].is_running() && !self.paused.contains(node)).collect()
    }

    /// Waits until the nodes that are awake are ready, have caught up, and agree on leaders that will stay.
    pub async fn settle(&mut self) {
        self.settled_status().await;
    }

    async fn settled_status(&mut self) -> Value {
        let awake = self.awake();
        for node in &awake {
            self.nodes[*node].ready().await;
        }
        let deadline = Instant::now() + 2 * PATIENCE;
        loop {
            match self.survey(&awake).await {
                Ok(status) => return status,
                Err(status) => assert!(Instant::now() < deadline, "the cluster did not settle: {status}"),
            }
            tokio::time::sleep(Duration::from_millis(100)).await;
        }
    }

    /// The error is the first status that shows something amiss.
    async fn survey(&self, awake: &[usize]) -> Result<Value, Value> {
        let mut status = Value::Null;
        for node in awake {
            status = self.status(*node).await;
            let members = status["nodes"].as_array().unwrap();
            let running: Vec<_> = members.iter().filter(|member| member["state"] == "running").collect();
            let is_running = |id: &Value| running.iter().any(|member| member["id"] == *id);
            let is_led_for_good = |group: &Value| {
                let voters = group["voters"].as_array().unwrap();
                let turn = (group["id"].as_u64().unwrap() as usize).checked_rem(voters.len()).map(|at| &voters[at]);
                group["voters"] == group["members"]
                    && is_running(&group["leader"])
                    && turn.is_some_and(|turn| *turn == group["leader"] || !is_running(turn))
            };
            let is_settled = running.len() == awake.len()
                && awake.iter().all(|node| running.iter().any(|member| member["address"] == self.address(*node)))
                && members.iter().all(|member| member["state"] == "running" || member["state"] == "down")
                && status["groups"].as_array().unwrap().iter().all(is_led_for_good);
            if !is_settled {
                return Err(status);
            }
        }
        Ok(status)
    }

    /// By group, once it has settled.
    async fn leaders(&mut self) -> Vec<usize> {
        let status = self.settled_status().await;
        status["groups"].as_array().unwrap().iter().map(|group| self.number_of(&group["leader"], &status)).collect()
    }

    fn number_of(&self, id: &Value, status: &Value) -> usize {
        let member = status["nodes"].as_array().unwrap().iter().find(|member| member["id"] == *id).unwrap();
        self.addresses.iter().position(|address| member["address"] == *address).unwrap()
    }

    pub async fn leader_of_definitions(&mut self) -> usize {
        self.leaders().await[0]
    }

    /// The nodes that hold this durable queue.
    pub async fn members_of(&self, queue: &str) -> BTreeSet<usize> {
        let status = self.status(0).await;
        let members = status["groups"][Cluster::group_of(queue)]["members"].as_array().unwrap();
        members.iter().map(|id| self.number_of(id, &status)).collect()
    }

    /// The node that leads the group of this durable queue.
    pub async fn leader_of(&mut self, queue: &str) -> usize {
        self.leaders().await[Cluster::group_of(queue)]
    }

    /// A name that starts with `stem`, for a durable queue that this node would lead.
    pub async fn queue_led_by(&mut self, node: usize, stem: &str) -> String {
        let (leaders, mut names) = (self.leaders().await, (0..200).map(|number| format!("{stem}-{number}")));
        names.find(|name| leaders[Cluster::group_of(name)] == node).expect("the node leads no group of queues")
    }

    /// This is part of the storage format.
    pub fn group_of(queue: &str) -> usize {
        2 + crc32fast::hash(queue.as_bytes()) as usize % 12
    }
}
