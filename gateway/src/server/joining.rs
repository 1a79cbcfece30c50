//! Opening the broker as a node of a cluster.

use crate::config::Membership;
use crate::{Error, protocols};
use std::net::TcpListener;
use std::path::Path;
use trivium_cluster::{Cluster, Host, Options};
use trivium_core::{Broker, Settings};

/// A shorter secret could be guessed from what its node answers to a stranger who poses as another.
const SHORT_SECRET: usize = 16;

/// Returns once the node has caught up, or has found that it can't. If it `needs_majority`, only the first will do.
pub async fn join(
    host: &Host,
    Membership { address, peers, secret }: Membership,
    data_dir: &Path,
    settings: Settings,
    needs_majority: bool,
) -> Result<(Broker, Cluster), Error> {
    let listener =
        TcpListener::bind(address).map_err(|source| Error::Listen { name: "cluster-listen", address, source })?;
    if secret.len() < SHORT_SECRET {
        tracing::warn!("the cluster's secret is short: give it {SHORT_SECRET} random characters or more");
    }
    let options = Options { listener, peers, secret: secret.into() };
    let (broker, cluster) = host
        .join(options, data_dir, |directory, joining| {
            directory.open(settings, protocols::FORMATS.into(), Some(joining))
        })
        .await
        .map_err(|error| match error {
            trivium_cluster::Error::Open(why) => Error::unusable(data_dir, why),
            other => other.into(),
        })?;
    tokio::select! {
        () = cluster.ready(needs_majority) => Ok((broker, cluster)),
        ended = cluster.ended() => Err(ended.err().map_or(Error::Removed, Error::from)),
    }
}
