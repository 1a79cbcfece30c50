//! The options that make a node part of a cluster.

use super::{Address, read_text};
use crate::Error;
use clap::Args;
use std::net::{IpAddr, SocketAddr};
use std::path::PathBuf;

#[derive(Args)]
pub struct Cluster {
    /// Where other nodes reach this one. It makes the node part of a cluster
    #[arg(long, value_name = "ADDRESS", default_value = "off")]
    cluster_listen: Address,
    /// The HOST:PORT of each node, this one included, with commas between them
    #[arg(long, value_name = "LIST", value_parser = peers)]
    cluster_peers: Option<Peers>,
    /// What the nodes know each other by
    #[arg(long, value_name = "SECRET")]
    cluster_secret: Option<String>,
    /// A file that holds it
    #[arg(long, value_name = "FILE", conflicts_with = "cluster_secret")]
    cluster_secret_file: Option<PathBuf>,
}

#[derive(Clone)]
struct Peers(Vec<String>);

/// What a node needs to join.
pub struct Membership {
    pub address: SocketAddr,
    pub peers: Vec<String>,
    pub secret: String,
}

fn peers(list: &str) -> Result<Peers, String> {
    list.split(',').filter(|peer| !peer.trim().is_empty()).map(node_address).collect::<Result<_, _>>().map(Peers)
}

/// Its name is looked up at each call, since a node may come back at another IP address.
pub fn node_address(text: &str) -> Result<String, String> {
    let text = text.trim().to_ascii_lowercase();
    let is_valid = text.rsplit_once(':').is_some_and(|(host, port)| !host.is_empty() && port.parse::<u16>().is_ok());
    if is_valid { Ok(text) } else { Err(format!("expected HOST:PORT, not '{text}'")) }
}

impl Cluster {
    /// `None` for a single node.
    pub fn membership(&self, bind: IpAddr) -> Result<Option<Membership>, Error> {
        let peers = self.cluster_peers.clone().map(|peers| peers.0).filter(|peers| !peers.is_empty());
        let (address, peers) = match (self.cluster_listen.on(bind), peers) {
            (Some(address), Some(peers)) => (address, peers),
            (Some(_), None) => return Err(Error::needs("cluster_listen", "cluster_peers")),
            (None, Some(_)) => return Err(Error::needs("cluster_peers", "cluster_listen")),
            (None, None) => return Ok(None),
        };
        let secret = self.cluster_secret_file.as_deref().map(read_text).transpose()?.or(self.cluster_secret.clone());
        let secret = secret.map(|secret| secret.trim().to_owned()).filter(|secret| !secret.is_empty());
        let secret = secret.ok_or_else(|| Error::needs("cluster_listen", "cluster_secret or cluster_secret_file"))?;
        Ok(Some(Membership { address, peers, secret }))
    }
}
