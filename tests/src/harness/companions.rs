//! With `TRIVIUM_TEST_NODES=3`, each test's broker is one node of a cluster, so the same tests show that a cluster
//! behaves as a single node does. Those that are about one node's disk, start or ports do not apply there.

use super::Launch;
use super::cluster::node_address;
use std::process::{Child, Stdio};

/// The other nodes. They are killed when this is dropped.
#[derive(Default)]
pub struct Companions(Vec<Child>);

impl Companions {
    /// Returns `launch` as the first node's.
    pub fn start(launch: Launch) -> (Launch, Companions) {
        let count = std::env::var("TRIVIUM_TEST_NODES").map_or(0, |count| count.parse().unwrap());
        let addresses: Vec<_> = (0..count).map(|_| node_address().to_string()).collect();
        let Some((first, others)) = addresses.split_first() else { return (launch, Companions::default()) };
        let launch = launch.member(first, &addresses);
        let start = |address: &String| {
            let mut command = launch.command();
            command.env("TRIVIUM_CLUSTER_LISTEN", address).env("TRIVIUM_DATA_DIR", launch.path_for(address));
            command.stdout(Stdio::null()).spawn().unwrap()
        };
        let companions = Companions(others.iter().map(start).collect());
        (launch, companions)
    }
}

impl Drop for Companions {
    fn drop(&mut self) {
        for node in &mut self.0 {
            node.kill().unwrap();
            node.wait().unwrap();
        }
    }
}
