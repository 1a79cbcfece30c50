//! The life of the broker's process: bind, recover, serve, reload, stop.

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
use listener::Port;
use process::Log;
use reload::Live;
use std::io::{self, Write};
use std::path::Path;
use std::sync::Arc;
use tokio::signal::unix::{Signal, SignalKind, signal};
use tokio::sync::watch;
use trivium_core::session::Entrance;
use trivium_core::{Broker, PRODUCT, Settings, VERSION};

/// A listener whose port is bound.
struct Bound {
    port: Port,
    entrance: Arc<Entrance>,
    start: Start,
}

/// Runs the broker until a signal stops it.
pub fn serve(source: Source) -> Result<(), Error> {
    let options = source.read()?;
    let log = Log::start(options.log_level, options.log_format);
    process::start_returning_memory().map_err(Error::SetUp)?;
    let max_connections = process::raise_file_limit().map_err(Error::SetUp)?;
    let runtime = process::runtime(options.threads).map_err(Error::SetUp)?;
    // From here on, a reload that comes early waits for its turn.
    let hangups = runtime.block_on(async { signal(SignalKind::hangup()) }).map_err(Error::SetUp)?;

    // Faults are reported before a recovery that may be long, but no port listens until after it.
    let tls = tls::Acceptor::load(&options.tls)?.map(watch::Sender::new);
    let verifier = tokens::verifier(&options.jwt)?;
    let listeners = bind(&options)?;
    let data_dir = options.data_dir()?;
    let broker = open(&data_dir, &options)?;

    broker.set_token_verifier(verifier);
    let entrances = listeners.iter().map(|listener| listener.entrance.clone()).collect();
    let live =
        Live { source, first: options, log, broker: broker.clone(), entrances, tls, imported: Default::default() };
    live.import_definitions(&live.first)?;
    live.name_anonymous_users(&live.first);

    let served = runtime.block_on(async {
        let stop = stop_signal().map_err(Error::SetUp)?;
        let tasks = listen(listeners, &live, &data_dir, max_connections)?;
        tokio::select! {
            () = stop => {}
            () = reload_on(hangups, live.into()) => {}
        }
        tracing::info!("stopping");
        broker.begin_stop();
        tasks.stop().await;
        Ok(())
    });
    drop(runtime);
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

fn open(data_dir: &Path, options: &Options) -> Result<Broker, Error> {
    let settings = Settings { first_user: options.users.first_user()?, ..options.limits.settings()? };
    let broker = Broker::open(data_dir, settings, protocols::FORMATS.into())?;
    if let Some(user) = broker.settings().first_user.as_ref().filter(|user| !broker.has_user(&user.name)) {
        tracing::warn!(?user, "default_user counts only in a new data folder, so this user was not made");
    }
    Ok(broker)
}

fn listen(listeners: Vec<Bound>, live: &Live, data_dir: &Path, max_connections: usize) -> Result<Tasks, Error> {
    let listeners = listeners.into_iter().map(|Bound { port, entrance, start }| Ok((port.listen()?, entrance, start)));
    let listeners = listeners.collect::<Result<Vec<_>, Error>>()?;

    let (broker, tasks) = (&live.broker, Tasks::default());
    let adapters = Adapters::new(broker);
    let http = Arc::new(http::Server::new(broker.clone(), live.entrances.clone()));
    let mut lines = format!("{PRODUCT} {VERSION}\n  {:10} {}\n", "data", data_dir.display());
    for (listener, entrance, start) in listeners {
        lines += &format!("  {:10} {}\n", listener.name, listener.address);
        let tls = live.tls.as_ref().filter(|_| entrance.is_tls).map(watch::Sender::subscribe);
        let services = Services { broker: broker.clone(), tasks: tasks.clone(), entrance, http: http.clone(), tls };
        tasks.spawn_until_stop(listener.accept_all(start(services, &adapters), tasks.clone(), max_connections));
    }
    // The broker is of use even if nobody reads its output.
    _ = writeln!(io::stdout(), "{lines}Ready. Stop with Ctrl-C.");
    tracing::info!(memory_limit = broker.settings().memory_limit, max_connections, "started");
    Ok(tasks)
}

/// The signals are caught from this call on, whenever the result is awaited.
fn stop_signal() -> io::Result<impl Future<Output = ()>> {
    let (mut terminate, mut interrupt) = (signal(SignalKind::terminate())?, signal(SignalKind::interrupt())?);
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
