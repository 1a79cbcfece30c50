//! How a node that is in no cluster founds one, or waits to be given a seat in one.

use crate::link::{Endpoint, Hello, Refusal};
use crate::{AFTER_REFUSAL, Error, TICK, placement, raft};
use futures_util::future::join_all;
use std::collections::BTreeMap;
use std::path::Path;
use std::sync::Arc;
use std::time::Duration;
use std::{fs, io};
use tokio::time::sleep;
use trivium_core::cluster::{FirstEntry, Identity, Joining, NodeId, Standing};
use trivium_core::{Broker, DataDirectory, OpenError, random_id};

/// Keeps a new node's id until its log does, since the founder may have seated it already.
const ID_FILE: &str = "joining";
/// A node that gives up stays for this long, so that the others can see why.
const LAST_WORDS: Duration = Duration::from_secs(3);

type Members = BTreeMap<NodeId, String>;

#[derive(Debug, PartialEq)]
enum Step {
    Wait(String),
    Found(Members),
    Join(u64),
}

pub async fn take_place(
    endpoint: &Arc<Endpoint>,
    peers: &[String],
    directory: DataDirectory,
    path: &Path,
    open: impl FnOnce(DataDirectory, Joining<'_>) -> Result<Broker, OpenError>,
) -> Result<Broker, Error> {
    let id_file = path.join(ID_FILE);
    let (identity, founders) = match directory.standing() {
        Standing::Member(identity) => (identity, None),
        standing => {
            let node = fs::read_to_string(&id_file).ok().and_then(|id| id.parse().ok()).unwrap_or_else(random_id);
            fs::write(&id_file, node.to_string())?;
            let (holds_data, peers) = (standing == Standing::SingleNode, peers.to_vec());
            let own = Hello { node, cluster: None, holds_data, peers, roster: BTreeMap::new(), runs: BTreeMap::new() };
            tokio::select! {
                found = find_place(endpoint, &own) => found?,
                () = endpoint.clone().answer(|| own.clone(), |_, _| {}) => unreachable!("it answers for ever"),
            }
        }
    };
    let broker = {
        let first_entry = |group| {
            let mut voters = placement::members_of(group, founders.iter().flatten().map(|(id, _)| *id));
            // Only the founder has the first entry, so it must be able to lead, also where it is not to stay.
            voters.insert(identity.node);
            raft::first_entry(identity.node, voters)
        };
        let founding = founders.clone().map(|founders| (founders, &first_entry as FirstEntry<'_>));
        open(directory, Joining { identity, founding, block: |wait| tokio::task::block_in_place(wait) })?
    };
    let member = broker.member().expect("it was opened in a cluster");
    raft::synced(&member, member.log_end()).await;
    match fs::remove_file(id_file) {
        Err(error) if error.kind() != io::ErrorKind::NotFound => Err(error.into()),
        _ => Ok(broker),
    }
}

/// Returns who it is, and the members if it is the founder.
async fn find_place(endpoint: &Endpoint, own: &Hello) -> Result<(Identity, Option<Members>), Error> {
    let (node, mut last_reason) = (own.node, String::new());
    loop {
        let ask = async |address: &String| {
            let answer = endpoint.dial(address, own.clone()).await;
            if answer.as_ref().is_err_and(|why| !matches!(why, Refusal::Silent(_))) {
                sleep(AFTER_REFUSAL).await;
            }
            (address.clone(), answer.map(|(hello, _)| hello).map_err(|why| why.to_string()))
        };
        match next_step(own, &join_all(own.peers.iter().map(ask)).await) {
            Ok(Step::Found(members)) => {
                tracing::info!(members = members.len(), "founding a cluster");
                return Ok((Identity { cluster: random_id(), node }, Some(members)));
            }
            Ok(Step::Join(cluster)) => return Ok((Identity { cluster, node }, None)),
            Ok(Step::Wait(reason)) if reason != last_reason => {
                tracing::warn!("waiting to join a cluster: {reason}");
                last_reason = reason;
            }
            Ok(Step::Wait(_)) => {}
            Err(error) => {
                sleep(LAST_WORDS).await;
                return Err(error);
            }
        }
        sleep(TICK).await;
    }
}

/// Every node that sees the same answers comes to the same founder.
fn next_step(own: &Hello, answers: &[(String, Result<Hello, String>)]) -> Result<Step, Error> {
    let hellos = || answers.iter().filter_map(|(address, hello)| Some((address, hello.as_ref().ok()?)));
    let listing = |wanted: &dyn Fn(&Hello) -> bool| -> Vec<_> {
        hellos().filter(|(_, hello)| wanted(hello)).map(|(address, _)| address.as_str()).collect()
    };
    if let Some(member) = listing(&|hello| hello.cluster.is_some()).first() {
        if own.holds_data {
            return Err(Error::HoldsOtherData(member.to_string()));
        }
        let seated = hellos().find_map(|(_, hello)| hello.roster.get(&own.node).and(hello.cluster));
        let unseated = || format!("{member} is in one. Unless this node replaces a member, run `trivium cluster add`");
        return Ok(seated.map_or_else(|| Step::Wait(unseated()), Step::Join));
    }
    let silent = answers.iter().filter_map(|(address, hello)| Some(format!("{address}: {}", hello.as_ref().err()?)));
    if let Some(silent) = silent.reduce(|all, next| format!("{all}; {next}")) {
        return Ok(Step::Wait(silent));
    }
    let members: Members = hellos().map(|(address, hello)| (hello.node, address.clone())).collect();
    if !members.contains_key(&own.node) || members.len() < answers.len() {
        let found: Vec<_> = hellos().map(|(address, hello)| format!("{address} is {}", hello.name())).collect();
        return Err(Error::NotListedOnce(format!("it is {}, and {}", own.name(), found.join(", "))));
    }
    if let Some(other) = listing(&|hello| hello.peers != own.peers).first() {
        return Ok(Step::Wait(format!("{other} has a different list in cluster_peers")));
    }
    let holders = listing(&|hello| hello.holds_data);
    let founder = hellos().min_by_key(|(_, hello)| (!hello.holds_data, hello.node));
    match founder {
        _ if holders.len() > 1 && own.holds_data => Err(Error::SeveralHoldData(holders.join(" and "))),
        _ if holders.len() > 1 => Ok(Step::Wait(Error::SeveralHoldData(holders.join(" and ")).to_string())),
        Some((address, hello)) if hello.node != own.node => Ok(Step::Wait(format!("{address} is founding it"))),
        _ => Ok(Step::Found(members)),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// What each of three nodes decides, when those with the given ids hold data, and the one at `silent` is not there.
    fn steps(holders: &[NodeId], silent: Option<NodeId>) -> Vec<Result<Step, Error>> {
        let peers: Vec<_> = (1..=3).map(|node| format!("node{node}:1")).collect();
        let hello = |node| Hello {
            node,
            cluster: None,
            holds_data: holders.contains(&node),
            peers: peers.clone(),
            roster: BTreeMap::new(),
            runs: BTreeMap::new(),
        };
        let answer = |node| if silent == Some(node) { Err("refused".into()) } else { Ok(hello(node)) };
        let answers: Vec<_> = peers.iter().cloned().zip((1..=3).map(answer)).collect();
        (1..=3).map(|node| next_step(&hello(node), &answers)).collect()
    }

    fn founders(steps: &[Result<Step, Error>]) -> Vec<NodeId> {
        (1..).zip(steps).filter(|(_, step)| matches!(step, Ok(Step::Found(_)))).map(|(node, _)| node).collect()
    }

    #[test]
    fn one_node_founds_the_cluster_and_it_is_the_one_with_data() {
        assert_eq!(founders(&steps(&[], None)), [1]);
        assert_eq!(founders(&steps(&[3], None)), [3]);
    }

    #[test]
    fn nobody_founds_it_while_a_node_is_silent_or_two_hold_data() {
        assert!(founders(&steps(&[], Some(3))).is_empty());
        let steps = steps(&[2, 3], None);
        assert!(matches!(
            steps[..],
            [Ok(Step::Wait(_)), Err(Error::SeveralHoldData(_)), Err(Error::SeveralHoldData(_))]
        ));
    }
}
