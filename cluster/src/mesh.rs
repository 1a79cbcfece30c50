//! A member's links to the other members, and the Raft groups that run over them.

use crate::link::{self, Endpoint, Hello, Kind, Outbox, Refusal, Stream};
use crate::raft::{self, Answer, Call, Raft, Transfers};
use crate::status::{Report, name_of};
use crate::{AFTER_REFUSAL, Error, TICK};
use futures_util::StreamExt;
use futures_util::stream::FuturesUnordered;
use parking_lot::{Mutex, RwLock};
use serde::{Deserialize, Serialize};
use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::future::ready;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicU64, AtomicUsize, Ordering::Relaxed};

use tokio::runtime::Handle;
use tokio::sync::{mpsc, oneshot};
use tokio::task::AbortHandle;
use tokio::time::sleep;
use trivium_core::cluster::{Link, Member, NodeId, Seat};
use trivium_core::replica::{GROUPS, GroupId};

pub struct Mesh {
    pub member: Member,
    pub me: NodeId,
    pub runtime: Handle,
    pub endpoint: Arc<Endpoint>,
    peers: Vec<String>,
    /// By group.
    pub rafts: RwLock<Vec<Raft>>,
    pub connections: Mutex<BTreeMap<NodeId, Connection>>,
    last_call: AtomicU64,
    pub transfers: Transfers,
    /// How many groups it runs or is handing over.
    pub reigns: AtomicUsize,
    pub is_stopping: AtomicBool,
    /// Its disk has stopped answering.
    pub is_stalled: AtomicBool,
    /// Another node says that it has been removed.
    pub is_dismissed: AtomicBool,
    pub has_left: AtomicBool,
}

pub struct Connection {
    run: Option<u64>,
    control: mpsc::UnboundedSender<Vec<u8>>,
    calls: HashMap<u64, oneshot::Sender<Answer>>,
    pub report: Report,
    task: AbortHandle,
}

/// A control frame.
#[derive(Serialize, Deserialize)]
enum Message {
    Call(u64, GroupId, Call),
    Answer(u64, Answer),
    Report(Report),
}

fn encode(message: &Message) -> Vec<u8> {
    postcard::to_stdvec(message).expect("messages have known lengths")
}

impl Mesh {
    pub async fn start(endpoint: Arc<Endpoint>, peers: Vec<String>, member: Member) -> Result<Arc<Mesh>, Error> {
        let (me, runtime) = (member.identity().node, Handle::current());
        let (rafts, connections, last_call, transfers, reigns, is_stopping, is_stalled, is_dismissed, has_left) =
            Default::default();
        let mesh = Arc::new(Mesh {
            member,
            me,
            runtime,
            endpoint,
            peers,
            rafts,
            connections,
            last_call,
            transfers,
            reigns,
            is_stopping,
            is_stalled,
            is_dismissed,
            has_left,
        });
        for group in 0..GROUPS {
            let raft = raft::start(&mesh, group).await?;
            mesh.rafts.write().push(raft);
        }
        for group in 0..GROUPS {
            tokio::spawn(mesh.clone().lead_when_elected(group));
            tokio::spawn(mesh.clone().look_after(group));
        }
        let (greeter, host) = (mesh.clone(), mesh.clone());
        let welcome = move |hello, stream| drop(tokio::spawn(host.clone().welcome(hello, stream)));
        tokio::spawn(mesh.endpoint.clone().answer(move || greeter.hello(), welcome));
        tokio::spawn(mesh.clone().keep_in_touch());
        tokio::spawn(mesh.clone().watch_disk());
        Ok(mesh)
    }

    pub fn raft(&self, group: GroupId) -> Raft {
        self.rafts.read()[usize::from(group)].clone()
    }

    pub fn hello(&self) -> Hello {
        let (cluster, peers) = (Some(self.member.identity().cluster), self.peers.clone());
        let mut runs = BTreeMap::from([(self.me, self.member.run())]);
        runs.extend(self.connections.lock().iter().filter_map(|(node, connection)| Some((*node, connection.run?))));
        Hello { node: self.me, cluster, holds_data: false, peers, roster: self.member.roster(), runs }
    }

    pub fn is_linked(&self, node: NodeId) -> bool {
        node == self.me || self.connections.lock().contains_key(&node)
    }

    /// Sends reports, which also show that the link lives, and keeps a task dialling each address that matters.
    async fn keep_in_touch(self: Arc<Self>) {
        let mut dialling: BTreeMap<String, AbortHandle> = BTreeMap::new();
        loop {
            let report = encode(&Message::Report(self.report()));
            self.connections.lock().values().for_each(|connection| _ = connection.control.send(report.clone()));
            let addresses = self.addresses();
            dialling.extract_if(.., |address, _| !addresses.contains(address)).for_each(|(_, task)| task.abort());
            for address in addresses {
                dialling
                    .entry(address.clone())
                    .or_insert_with(|| tokio::spawn(self.clone().keep_dialling(address)).abort_handle());
            }
            self.transfers.expire();
            self.leave_if_released();
            sleep(2 * TICK).await;
        }
    }

    /// Those of the other members, and of former ones that a group still counts on.
    fn addresses(&self) -> BTreeSet<String> {
        let roster = self.member.roster();

        let needed =
            roster.iter().filter(|(node, seat)| **node != self.me && (!seat.is_former || self.is_in_a_group(**node)));
        needed.map(|(_, seat)| &seat.address).chain(self.unseated_peers(&roster)).cloned().collect()
    }

    fn unseated_peers(&self, roster: &BTreeMap<NodeId, Seat>) -> impl Iterator<Item = &String> {
        self.peers.iter().filter(|address| roster.values().all(|seat| seat.address != **address))
    }

    async fn keep_dialling(self: Arc<Self>, address: String) {
        let (mut found, mut last_refusal) = (None, String::new());
        loop {
            if found.is_none_or(|node| !self.is_linked(node)) {
                match self.endpoint.dial(&address, self.hello()).await {
                    Ok((hello, _)) if hello.cluster.is_none() => self.replace(&address, &hello).await,
                    Ok((hello, stream)) => {
                        found = Some(hello.node);
                        self.meet(self.me < hello.node, hello, stream);
                    }
                    Err(Refusal::Silent(_)) => {}
                    Err(why) => {
                        if std::mem::replace(&mut last_refusal, why.to_string()) != last_refusal {
                            tracing::warn!(peer = address, %why, "can't link to a node");
                        }
                        sleep(AFTER_REFUSAL).await;
                    }
                }
            }
            sleep(TICK).await;
        }
    }

    /// Only a process at an address that this node was given is a member, or a copy of its data could vote in its name.
    async fn welcome(self: Arc<Self>, hello: Hello, stream: Stream) {
        let mut is_kept = hello.node < self.me && hello.cluster.is_some();
        let roster = self.member.roster();
        if let Some(seat) = roster.get(&hello.node).filter(|_| is_kept) {
            let addresses = self.unseated_peers(&roster).chain([&seat.address]);
            let calls: FuturesUnordered<_> =
                addresses.map(|address| self.endpoint.dial(address, self.hello())).collect();
            is_kept = calls.any(|found| ready(found.is_ok_and(|(found, _)| found.run() == hello.run()))).await;
        }
        self.meet(is_kept, hello, stream);
    }

    /// Both nodes dial, to see who is there. Only the call of the one with the lower id `is_kept` as their link.
    fn meet(self: &Arc<Self>, is_kept: bool, hello: Hello, stream: Stream) {
        if hello.roster.get(&self.me).is_some_and(|seat| seat.is_former) {
            self.is_dismissed.store(true, Relaxed);
        }
        if !is_kept || hello.cluster.is_none() {
            return;
        }
        let ((control, control_frames), (core, core_frames)) = (mpsc::unbounded_channel(), mpsc::unbounded_channel());
        let (mesh, node) = (self.clone(), hello.node);
        let address =
            hello.roster.get(&node).cloned().or_else(|| self.member.roster().remove(&node)).map(|seat| seat.address);
        tracing::info!(node = hello.name(), address, "the link to a node is up");
        let task = tokio::spawn(async move {
            let outbox = Outbox { control: control_frames, core: core_frames };
            let why = link::carry(stream, outbox, |kind, frame| mesh.take(node, kind, frame)).await;
            tracing::warn!(node = name_of(node), address, why = %why.kind(), "the link to a node is down");
            mesh.connections.lock().remove(&node);
            mesh.member.link_down(node);
        });
        let connection = Connection {
            run: hello.run(),
            control,
            calls: HashMap::new(),
            report: Report::default(),
            task: task.abort_handle(),
        };
        // All this runs on one thread, so the old link's task is not in the middle of anything.
        self.connections.lock().insert(node, connection).inspect(|old| old.task.abort());
        self.member.link_up(node, Link(Arc::new(move |frame| _ = core.send(frame))));
    }

    fn take(self: &Arc<Self>, from: NodeId, kind: Kind, frame: Vec<u8>) {
        if kind == Kind::Core {
            return self.member.receive(from, frame);
        }
        let mut connections = self.connections.lock();
        let Some(connection) = connections.get_mut(&from) else { return };
        match postcard::from_bytes(&frame) {
            Ok(Message::Call(id, group, call)) if group < GROUPS => {
                let (mesh, control) = (self.clone(), connection.control.clone());
                tokio::spawn(async move {
                    control.send(encode(&Message::Answer(id, raft::serve(&mesh, group, call).await)))
                });
            }
            Ok(Message::Answer(id, answer)) => drop(connection.calls.remove(&id).map(|caller| caller.send(answer))),
            Ok(Message::Report(report)) => connection.report = report,
            _ => tracing::error!(node = name_of(from), "a frame from another node can't be decoded"),
        }
    }

    /// `None` if there is no link, or it breaks.
    pub async fn call(&self, node: NodeId, group: GroupId, call: Call) -> Option<Answer> {
        let (id, (caller, answer)) = (self.last_call.fetch_add(1, Relaxed), oneshot::channel());
        self.connections
            .lock()
            .get_mut(&node)
            .map(|connection| {
                connection.calls.insert(id, caller);
                connection.control.send(encode(&Message::Call(id, group, call)))
            })?
            .ok()?;
        answer.await.ok()
    }
}
