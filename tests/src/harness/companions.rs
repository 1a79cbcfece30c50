//! With `TRIVIUM_TEST_NODES=3`, each test's broker is one node of a cluster, so the same tests show that a cluster
//! behaves as a single node does. Those that are about one node's disk, start or ports do not apply there.

use super::Launch;
use std::net::Ipv4Addr;
use std::process::{Child, Stdio};
use std::sync::atomic::{AtomicU32, Ordering};

/// An address for a node's cluster listener, which has to be known before the node starts. All of 127.0.0.0/8 is
/// loopback, so each node gets an IP address of its own, where its port is surely free.
pub fn node_address() -> String {
    static COUNT: AtomicU32 = AtomicU32::new(0);
    let host = (std::process::id() % 4000 + 1) << 12 | (COUNT.fetch_add(1, Ordering::Relaxed) % 4096);
    format!("{}:25672", Ipv4Addr::from_bits(127 << 24 | host))
}

/// The other nodes. They are killed when this is dropped.
#[derive(Default)]
pub struct Companions(Vec<Child>);

impl Companions {
    /// Returns `launch` as the first node's.
    pub fn start(launch: Launch) -> (Launch, Companions) {
        let count = std::env::var("TRIVIUM_TEST_NODES").map_or(0, |count| count.parse().unwrap());
        let addresses: Vec<_> = (0..count).map(|_| node_address()).collect();
        let Some((first, others)) = addresses.split_first() else { return (launch, Companions::default()) };
        let launch = launch.env("TRIVIUM_CLUSTER_LISTEN", first).env("TRIVIUM_CLUSTER_PEERS", &addresses.join(","));
        let launch = launch.env("TRIVIUM_CLUSTER_SECRET", "the secret of the tests");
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
