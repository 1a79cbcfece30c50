//! The life of the broker's process: bind, recover, serve, reload, stop.

mod joining;
mod listener;
mod log_ration;
mod process;
mod reload;
mod services;
mod tasks;

pub use process::raise_file_limit;
pub use services::{Service, Services};
pub use tasks::Tasks;

use crate::config::{Options, Source};
use crate::protocols::{self, Adapters, Plan, Start};
use crate::{Error, http, tls, tokens};
use futures_util::future::{Either, OptionFuture, select};
use listener::{Listener, Port};
use process::Log;
use reload::Live;
use std::io::{self, Write};
use std::path::Path;
use std::pin::pin;
use std::sync::Arc;
use tokio::signal::unix::{Signal, SignalKind, signal};
use tokio::sync::watch;
use trivium_cluster::{Cluster, Host};
use trivium_core::session::Entrance;
use trivium_core::{Broker, PRODUCT, Settings, VERSION};

/// A listener whose port is bound, or listens.
struct Bound<P = Port> {
    port: P,
    entrance: Arc<Entrance>,
    start: Start,
}

/// Runs the broker until a signal stops it.
pub fn serve(source: Source) -> Result<(), Error> {
    let options = source.read()?;
    let log = Log::start(options.log_level, options.log_format);
    process::start_returning_memory().map_err(Error::SetUp)?;
    let max_connections = process::raise_file_limit().map_err(Error::SetUp)?;
    let membership = options.cluster.membership(options.listeners.bind)?;
    let runtime = process::runtime(options.threads, membership.is_some()).map_err(Error::SetUp)?;
    // From here on, a reload that comes early waits for its turn.
    let hangups = runtime.block_on(async { signal(SignalKind::hangup()) }).map_err(Error::SetUp)?;

    // Faults are reported before a recovery that may be long, but no port listens until after it.
    let tls = tls::Acceptor::load(&options.tls)?.map(watch::Sender::new);
    let verifier = tokens::verifier(&options.jwt)?;
    let mut listeners = bind(&options)?;
    let data_dir = options.data_dir()?;
    let entrances = listeners.iter().map(|listener| listener.entrance.clone()).collect();
    let settings = Settings { first_user: options.users.first_user()?, ..options.limits.settings()? };
    let host = membership.as_ref().map(|_| Host::new()).transpose().map_err(Error::SetUp)?;
    let in_runtime = runtime.enter();
    let (broker, cluster, listening, mut stop) = match host.as_ref().zip(membership) {
        None => {
            let broker = Broker::open(&data_dir, settings, protocols::FORMATS.into())
                .map_err(|why| Error::unusable(&data_dir, why))?;
            (broker, None, None, Box::pin(stop_signal()?))
        }
        Some((host, membership)) => {
            // Nodes wait for each other, so whoever starts them one by one must not have to wait for more than a port.
            let (listening, mut stop) = (listen(std::mem::take(&mut listeners))?, Box::pin(stop_signal()?));
            let join = joining::join(host, membership, &data_dir, settings, options.users.definitions.is_some());
            let Either::Left((joined, _)) = runtime.block_on(select(pin!(join), &mut stop)) else { return Ok(()) };
            let (broker, cluster) = joined?;
            (broker, Some(cluster), Some(listening), stop)
        }
    };
    if let Some(user) = broker.settings().first_user.as_ref().filter(|user| !broker.has_user(&user.name)) {
        tracing::warn!(
            ?user,
            "default_user counts only in a new data folder, or on the node that founds a cluster, so this user was not made"
        );
    }

    broker.set_token_verifier(verifier);
    let live =
        Live { source, first: options, log, broker: broker.clone(), entrances, tls, imported: Default::default() };
    live.import_definitions(&live.first)?;
    live.name_anonymous_users(&live.first);

    let served = runtime.block_on(async {
        let listeners = listening.map_or_else(|| listen(listeners), Ok)?;
        let tasks = accept(listeners, &live, cluster.clone(), &data_dir, max_connections);
        let ended = tokio::select! {
            () = &mut stop => Ok(()),
            () = reload_on(hangups, live.into()) => Ok(()),
            Some(ended) = OptionFuture::from(cluster.as_ref().map(Cluster::ended)) => {
                ended.inspect(|()| tracing::info!("{}", Error::Removed))
            }
        };
        tracing::info!("stopping");
        broker.begin_stop();
        tasks.stop().await;
        OptionFuture::from(cluster.as_ref().map(Cluster::hand_over)).await;
        Ok(ended?)
    });
    drop(in_runtime);
    drop((runtime, host));
    served.and(broker.close().map_err(Error::Close))
}

fn bind(options: &Options) -> Result<Vec<Bound>, Error> {
    let mut listeners = Vec::new();
    for Plan { name, protocol, address, is_tls, start, .. } in protocols::listeners(options) {
        let Some(address) = address.on(options.listeners.bind) else { continue };
        if is_tls && options.tls.tls_certificate.is_none() {
            return Err(Error::needs(name, "tls_certificate"));
        }
        let port = Port::bind(name, address)?;
        let (address, is_for_operators) = (Some(port.address), protocol == "http");
        let entrance = Entrance { name, protocol, address, is_tls, is_for_operators, ..Entrance::default() }.into();
        listeners.push(Bound { port, entrance, start });
    }
    Ok(listeners)
}

fn listen(listeners: Vec<Bound>) -> Result<Vec<Bound<Listener>>, Error> {
    listeners
        .into_iter()
        .map(|Bound { port, entrance, start }| Ok(Bound { port: port.listen()?, entrance, start }))
        .collect()
}

fn accept(
    listeners: Vec<Bound<Listener>>,
    live: &Live,
    cluster: Option<Cluster>,
    data_dir: &Path,
    max_connections: usize,
) -> Tasks {
    let (broker, tasks) = (&live.broker, Tasks::default());
    let adapters = Adapters::new(broker);
    let http = Arc::new(http::Server::new(broker.clone(), cluster, live.entrances.clone()));
    let mut lines = format!("{PRODUCT} {VERSION}\n  {:10} {}\n", "data", data_dir.display());
    for Bound { port: listener, entrance, start } in listeners {
        lines += &format!("  {:10} {}\n", listener.name, listener.address);
        let tls = live.tls.as_ref().filter(|_| entrance.is_tls).map(watch::Sender::subscribe);
        let services = Services { broker: broker.clone(), tasks: tasks.clone(), entrance, http: http.clone(), tls };
        tasks.spawn_until_stop(listener.accept_all(start(services, &adapters), tasks.clone(), max_connections));
    }
    // The broker is of use even if nobody reads its output.
    _ = writeln!(io::stdout(), "{lines}Ready. Stop with Ctrl-C.");
    tracing::info!(memory_limit = broker.settings().memory_limit, max_connections, "started");
    tasks
}

/// The signals are caught from this call on, whenever the result is awaited.
pub(crate) fn stop_signal() -> Result<impl Future<Output = ()>, Error> {
    let catch = |kind| signal(kind).map_err(Error::SetUp);
    let (mut terminate, mut interrupt) = (catch(SignalKind::terminate())?, catch(SignalKind::interrupt())?);
    Ok(async move {
        tokio::select! {
            _ = terminate.recv() => {}
            _ = interrupt.recv() => {}
        }
    })
}

async fn reload_on(mut hangups: Signal, live: Arc<Live>) {
    while hangups.recv().await.is_some() {
        let live = live.clone();
        _ = tokio::task::spawn_blocking(move || live.reload()).await;
    }
}
