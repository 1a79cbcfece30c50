//! Several nodes as one broker, in good times and bad.

mod absences;
mod failover;
mod faults;
mod forming;
mod history;
mod large;
mod links;
mod load;
mod minority;
mod one_broker;
mod operating;
mod stragglers;

use crate::clients::amqp::Amqp;
use crate::harness::Cluster;

/// A client on each of the first three nodes.
async fn amqp_on_each(cluster: &Cluster) -> [Amqp; 3] {
    let connect = |node| Amqp::connect(cluster.node(node));
    [connect(0).await, connect(1).await, connect(2).await]
}
