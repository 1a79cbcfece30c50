//! Starts the real binary for a test, and waits for things without sleeping for a guessed time.

mod broker;
mod cluster;
mod companions;
mod launch;
mod proxy;

pub use broker::Broker;
pub use cluster::{Cluster, node_address};
pub use launch::{Launch, SECRET};

use std::time::Duration;

/// How long a test waits for something that should happen. Only a failing test waits this long.
pub const PATIENCE: Duration = Duration::from_secs(30);

/// Awaits `future`, and fails the test if that takes too long.
pub async fn soon<T>(future: impl IntoFuture<Output = T>) -> T {
    tokio::time::timeout(PATIENCE, future).await.expect("timed out")
}

/// Asks again and again until `condition` holds.
pub async fn eventually(what: &str, mut condition: impl AsyncFnMut() -> bool) {
    let asking = async {
        while !condition().await {
            tokio::time::sleep(Duration::from_millis(10)).await;
        }
    };
    assert!(tokio::time::timeout(PATIENCE, asking).await.is_ok(), "timed out waiting until {what}");
}
