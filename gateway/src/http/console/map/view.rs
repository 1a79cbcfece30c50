//! The part of the map that is shown: what matches, all that flows to it or from it, and of that the busiest few.

use super::graph::{Graph, Kind, Node, Way};
use crate::http::json::text;
use crate::http::resources::connections::name_of as connection_name;
use serde::{Deserialize, Serialize};
use std::cmp::Reverse;
use std::collections::BTreeMap;
use trivium_core::Millis;
use trivium_mqtt::address::client_id_of;

/// Of each kind. The rest are folded into one.
const MAX_SHOWN: usize = 10;

#[derive(Default, Deserialize)]
#[serde(default)]
pub struct Interest {
    /// Part of a name or of a binding's key.
    search: String,
    /// `queue:NAME`, `exchange:NAME` or `connection:NAME`.
    focus: String,
}

#[derive(Serialize)]
pub struct View {
    time: Millis,
    nodes: Vec<ShownNode>,
    edges: Vec<ShownEdge>,
}

#[derive(Serialize)]
struct ShownNode {
    id: String,
    kind: Kind,
    name: String,
    label: String,
    detail: String,
    count: u64,
    ready: u64,
    is_match: bool,
    folded: usize,
}

#[derive(Serialize)]
struct ShownEdge {
    from: String,
    to: String,
    kind: Way,
    key: String,
    bindings: usize,
    count: Option<u64>,
}

/// A node's kind and id. The rest of a kind has none.
type Place = (Kind, Option<u64>);

fn id_of((kind, id): Place) -> String {
    let kind = match kind {
        Kind::Publisher => "publisher",
        Kind::Exchange => "exchange",
        Kind::Queue => "queue",
        Kind::Consumer => "consumer",
    };
    id.map_or_else(|| format!("{kind}-rest"), |id| format!("{kind}-{id}"))
}

fn name_of(node: &Node<'_>) -> String {
    node.connection.map_or_else(|| node.label.into(), connection_name)
}

impl Interest {
    /// For each node, whether it is what was asked for. `None` if nothing was.
    fn matches(&self, graph: &Graph<'_>) -> Option<Vec<bool>> {
        if !self.focus.is_empty() {
            let (page, name) = self.focus.split_once(':').unwrap_or_default();
            let is_it = |node: &Node<'_>| match node.kind {
                Kind::Queue => page == "queue" && node.label == name,
                Kind::Exchange => page == "exchange" && node.label == name,
                Kind::Publisher | Kind::Consumer => page == "connection" && name_of(node) == name,
            };
            return Some(graph.nodes.iter().map(is_it).collect());
        }
        let wanted = Some(self.search.to_lowercase()).filter(|wanted| !wanted.is_empty())?;
        let has = |text: &str| text.to_lowercase().contains(&wanted);
        let is_it =
            |node: &Node<'_>| has(node.label) || node.connection.is_some_and(|client| has(&connection_name(client)));
        let mut matches: Vec<bool> = graph.nodes.iter().map(is_it).collect();
        graph.edges.iter().for_each(|edge| matches[edge.to] |= has(&String::from_utf8_lossy(edge.key)));
        Some(matches)
    }
}

/// The nodes that can be reached from `starts` by steps, each from one node to another.
fn reach(starts: &[bool], steps: impl Iterator<Item = (usize, usize)>) -> Vec<bool> {
    let mut steps: Vec<_> = steps.collect();
    steps.sort_unstable();
    let mut reached = starts.to_vec();
    let mut pending: Vec<usize> = (0..starts.len()).filter(|node| starts[*node]).collect();
    while let Some(node) = pending.pop() {
        let own = steps[steps.partition_point(|(from, _)| *from < node)..].iter().take_while(|(from, _)| *from == node);
        pending.extend(own.map(|(_, to)| *to).filter(|to| !std::mem::replace(&mut reached[*to], true)));
    }
    reached
}

fn relevant(graph: &Graph<'_>, matches: Option<&[bool]>) -> Vec<bool> {
    let steps = graph.edges.iter().map(|edge| (edge.from, edge.to));
    let Some(matches) = matches else {
        // Most of the built-in exchanges are never used.
        let is_unused = |node: &Node<'_>| {
            node.kind == Kind::Exchange && (node.label.is_empty() || node.count == 0 && node.label.starts_with("amq."))
        };
        let mut relevant: Vec<bool> = graph.nodes.iter().map(|node| !is_unused(node)).collect();
        steps.flat_map(<[usize; 2]>::from).for_each(|node| relevant[node] = true);
        return relevant;
    };
    let upstream = reach(matches, steps.clone().map(|(from, to)| (to, from)));
    reach(matches, steps).into_iter().zip(upstream).map(|(down, up)| down || up).collect()
}

/// Where each relevant node is shown. Queues are chosen first, and then what adjoins the chosen.
fn places(graph: &Graph<'_>, relevant: &[bool], is_match: impl Fn(usize) -> bool) -> Vec<Option<Place>> {
    let mut places: Vec<Option<Place>> = vec![None; graph.nodes.len()];
    let mut adjoins = vec![false; graph.nodes.len()];
    for kind in [Kind::Queue, Kind::Exchange, Kind::Publisher, Kind::Consumer] {
        let mut rivals: Vec<usize> =
            (0..places.len()).filter(|at| relevant[*at] && graph.nodes[*at].kind == kind).collect();
        // By order of magnitude, so that the choice doesn't change with every message.
        rivals.sort_by_cached_key(|at| {
            let Node { count, ready, id, .. } = graph.nodes[*at];
            (Reverse((is_match(*at), adjoins[*at], count.max(ready).checked_ilog10())), id)
        });
        let shown = if rivals.len() > MAX_SHOWN { MAX_SHOWN - 1 } else { MAX_SHOWN };
        for (rank, at) in rivals.into_iter().enumerate() {
            places[at] = Some((kind, (rank < shown).then_some(graph.nodes[at].id)));
        }
        for edge in &graph.edges {
            adjoins[edge.to] |= matches!(places[edge.from], Some((_, Some(_))));
            adjoins[edge.from] |= matches!(places[edge.to], Some((_, Some(_))));
        }
    }
    places
}

impl View {
    pub fn of(graph: &Graph<'_>, interest: &Interest, time: Millis) -> View {
        let matches = interest.matches(graph);
        let is_match = |at: usize| matches.as_ref().is_some_and(|matches| matches[at]);
        let places = places(graph, &relevant(graph, matches.as_deref()), is_match);

        let mut nodes = BTreeMap::new();
        for (at, node) in graph.nodes.iter().enumerate() {
            let Some(place @ (kind, own_id)) = places[at] else { continue };
            let shown = nodes.entry(place).or_insert_with(|| {
                let (name, detail) = own_id.map(|_| (name_of(node), node.detail.into())).unwrap_or_default();
                let label = match node.connection.filter(|_| own_id.is_some()) {
                    Some(client) if node.label.is_empty() => client.address.to_string(),
                    Some(_) => node.label.into(),
                    None => client_id_of(&name).filter(|_| kind == Kind::Queue).unwrap_or(&name).into(),
                };
                ShownNode {
                    id: id_of(place),
                    kind,
                    name,
                    label,
                    detail,
                    count: 0,
                    ready: 0,
                    is_match: false,
                    folded: 0,
                }
            });
            shown.count += node.count;
            shown.ready += node.ready;
            shown.is_match |= is_match(at);
            shown.folded += usize::from(own_id.is_none());
        }

        let mut edges = BTreeMap::new();
        for edge in &graph.edges {
            let Some((from, to)) = places[edge.from].zip(places[edge.to]).filter(|(from, to)| from != to) else {
                continue;
            };
            let shown = edges.entry((from, to, edge.way)).or_insert_with(|| ShownEdge {
                from: id_of(from),
                to: id_of(to),
                kind: edge.way,
                key: text(edge.key),
                bindings: 0,
                count: Some(0),
            });
            shown.bindings += usize::from(edge.way == Way::Binding);
            shown.count = shown.count.zip(edge.count).map(|(sum, count)| sum + count);
        }
        View { time, nodes: nodes.into_values().collect(), edges: edges.into_values().collect() }
    }
}
