//! The whole map. It borrows from the core's views, since most of it is never shown.

use foldhash::{HashMap, HashSet};
use serde::Serialize;
use trivium_core::{BindingView, ConnectionView, Destination, ExchangeView, QueueRole, QueueView, Value};

pub struct Parts {
    pub exchanges: Vec<ExchangeView>,
    pub queues: Vec<QueueView>,
    pub bindings: Vec<BindingView>,
    pub connections: Vec<ConnectionView>,
}

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Kind {
    Publisher,
    Exchange,
    Queue,
    Consumer,
}

pub struct Node<'a> {
    pub kind: Kind,
    /// Of its exchange, queue or connection.
    pub id: u64,
    /// Empty for a client that gave itself no name.
    pub label: &'a str,
    /// A client's protocol, an exchange's type, or a queue's role.
    pub detail: &'a str,
    pub connection: Option<&'a ConnectionView>,
    /// Messages that it has published, or else got.
    pub count: u64,
    pub ready: u64,
}

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[serde(rename_all = "kebab-case")]
pub enum Way {
    Publish,
    Binding,
    Alternate,
    DeadLetter,
    Consume,
}

pub struct Edge<'a> {
    /// Places among the nodes.
    pub from: usize,
    pub to: usize,
    pub way: Way,
    pub key: &'a [u8],
    /// Messages that went this way, if any counter tells.
    pub count: Option<u64>,
}

#[derive(Default)]
pub struct Graph<'a> {
    pub nodes: Vec<Node<'a>>,
    pub edges: Vec<Edge<'a>>,
    exchanges: HashMap<&'a str, usize>,
    queues: HashMap<&'a str, usize>,
}

impl<'a> Graph<'a> {
    pub fn of(parts: &'a Parts) -> Graph<'a> {
        let mut graph = Graph::default();
        for ExchangeView { id, spec, received, .. } in &parts.exchanges {
            let node = graph.add(Node::new(Kind::Exchange, *id, &spec.name, &spec.kind, *received));
            graph.exchanges.insert(&spec.name, node);
        }
        for QueueView { id, spec, counters, ready, .. } in &parts.queues {
            let role = match spec.role {
                QueueRole::Plain => "queue",
                QueueRole::Subscription => "subscription",
                QueueRole::Session => "MQTT session",
                QueueRole::Delay => continue,
            };
            let node =
                graph.add(Node { ready: *ready, ..Node::new(Kind::Queue, *id, &spec.name, role, counters.received) });
            graph.queues.insert(&spec.name, node);
        }
        graph.add_bindings(parts);
        graph.add_fallbacks(parts);
        graph.add_default_bindings(parts);
        graph.add_publishers(parts);
        graph.add_consumers(parts);
        graph
    }

    fn add(&mut self, node: Node<'a>) -> usize {
        self.nodes.push(node);
        self.nodes.len() - 1
    }

    /// An end is missing if it went while the parts were read, or if an argument names what isn't there.
    fn join(&mut self, from: Option<usize>, to: Option<usize>, way: Way, key: &'a [u8], count: Option<u64>) {
        self.edges.extend(from.zip(to).map(|(from, to)| Edge { from, to, way, key, count }));
    }

    fn exchange(&self, name: &str) -> Option<usize> {
        self.exchanges.get(name).copied()
    }

    fn queue(&self, name: &str) -> Option<usize> {
        self.queues.get(name).copied()
    }

    fn add_bindings(&mut self, parts: &'a Parts) {
        for BindingView { binding, carried, .. } in &parts.bindings {
            let to = match &binding.destination {
                Destination::Queue(name) => self.queue(name),
                Destination::Exchange(name) => self.exchange(name),
            };
            self.join(self.exchange(&binding.source), to, Way::Binding, &binding.key, Some(*carried));
        }
    }

    fn add_fallbacks(&mut self, parts: &'a Parts) {
        for exchange in &parts.exchanges {
            let to = exchange.alternate.as_ref().and_then(|name| self.exchange(name));
            self.join(self.exchange(&exchange.spec.name), to, Way::Alternate, b"", None);
        }
        for queue in &parts.queues {
            let setting = |argument: &str| {
                let of_policy = || queue.policy.as_ref()?.definition.get(argument.strip_prefix("x-")?);
                queue.spec.arguments.get(argument).or_else(of_policy).and_then(Value::as_str)
            };
            let to = match (setting("x-dead-letter-exchange"), setting("x-dead-letter-routing-key")) {
                (None, _) => continue,
                (Some(""), Some(key)) => self.queue(key),
                (Some(exchange), _) => self.exchange(exchange),
            };
            self.join(self.queue(&queue.spec.name), to, Way::DeadLetter, b"", None);
        }
    }

    /// The default exchange leads to every queue. It is drawn to those that got messages and have no other way in.
    fn add_default_bindings(&mut self, parts: &'a Parts) {
        let reached: HashSet<usize> = self.edges.iter().map(|edge| edge.to).collect();
        for queue in parts.queues.iter().filter(|queue| queue.counters.received > 0) {
            let to = self.queue(&queue.spec.name).filter(|node| !reached.contains(node));
            self.join(self.exchange(""), to, Way::Binding, b"", Some(queue.counters.received));
        }
    }

    fn add_publishers(&mut self, parts: &'a Parts) {
        let mut exchanges = HashMap::default();
        for ExchangeView { id, aliases, spec, .. } in &parts.exchanges {
            exchanges.extend(aliases.iter().chain([id]).filter_map(|id| Some((*id, self.exchange(&spec.name)?))));
        }
        for connection in parts.connections.iter().filter(|connection| !connection.exchanges.is_empty()) {
            let published = connection.traffic.published;
            let from = self.add(Node::client(Kind::Publisher, connection, published));
            let count = (connection.exchanges.len() == 1).then_some(published);
            for exchange in &connection.exchanges {
                self.join(Some(from), exchanges.get(exchange).copied(), Way::Publish, b"", count);
            }
        }
    }

    fn add_consumers(&mut self, parts: &'a Parts) {
        let mut sources: HashMap<u64, Vec<&QueueView>> = HashMap::default();
        for queue in &parts.queues {
            queue.consumers.iter().for_each(|consumer| sources.entry(consumer.connection).or_default().push(queue));
        }
        for connection in &parts.connections {
            let Some(mut queues) = sources.remove(&connection.id) else { continue };
            queues.dedup_by_key(|queue| queue.id);
            let to = self.add(Node::client(Kind::Consumer, connection, connection.traffic.delivered));
            for queue in &queues {
                let count = match (queues.len(), queue.consumers.len()) {
                    (1, _) => Some(connection.traffic.delivered),
                    (_, 1) => Some(queue.counters.delivered),
                    _ => None,
                };
                self.join(self.queue(&queue.spec.name), Some(to), Way::Consume, b"", count);
            }
        }
    }
}

impl<'a> Node<'a> {
    fn new(kind: Kind, id: u64, label: &'a str, detail: &'a str, count: u64) -> Node<'a> {
        Node { kind, id, label, detail, connection: None, count, ready: 0 }
    }

    fn client(kind: Kind, connection: &'a ConnectionView, count: u64) -> Node<'a> {
        let given = || connection.client_properties.get("connection_name").and_then(Value::as_str);
        let label = connection.client_id.as_deref().or_else(given).unwrap_or_default();
        Node {
            connection: Some(connection),
            ..Node::new(kind, connection.id, label, &connection.entrance.protocol, count)
        }
    }
}
