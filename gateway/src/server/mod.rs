//! The life of the broker's process: bind, recover, serve, stop.

mod listener;
mod process;
mod services;
mod tasks;

pub use services::{Service, Services};
pub use tasks::Tasks;

use crate::Error;
use crate::config::Source;
use crate::protocols::{self, Adapters, Start};
use listener::{Listener, Port};
use std::io::{self, Write};
use std::path::Path;
use std::sync::Arc;
use tokio::signal::unix::{SignalKind, signal};
use trivium_core::session::Entrance;
use trivium_core::{Broker, PRODUCT, VERSION};

/// Runs the broker until a signal stops it.
pub fn serve(source: Source) -> Result<(), Error> {
    let options = source.read()?;
    process::start_logging(options.log_level, options.log_format);
    process::start_returning_memory().map_err(Error::SetUp)?;
    let max_connections = process::raise_file_limit().map_err(Error::SetUp)?;
    let runtime = process::runtime(options.threads).map_err(Error::SetUp)?;

    // A taken port is reported before a recovery that may be long, but no port listens until after it.
    let mut ports = Vec::new();
    for (name, address, start) in protocols::listeners(&options.listeners) {
        if let Some(address) = address.on(options.listeners.bind) {
            ports.push((Port::bind(name, address)?, start));
        }
    }
    let data_dir = options.data_dir()?;
    let broker = Broker::open(&data_dir, options.limits.settings()?, protocols::FORMATS.into())?;

    let served = runtime.block_on(serve_until_signal(ports, &broker, &data_dir, max_connections));
    drop(runtime);
    served.and(broker.close().map_err(Error::Close))
}

async fn serve_until_signal(
    ports: Vec<(Port, Start)>,
    broker: &Broker,
    data_dir: &Path,
    max_connections: usize,
) -> Result<(), Error> {
    let mut terminate = signal(SignalKind::terminate()).map_err(Error::SetUp)?;
    let mut interrupt = signal(SignalKind::interrupt()).map_err(Error::SetUp)?;
    let listeners = ports.into_iter().map(|(port, start)| Ok((port.listen()?, start)));
    let listeners = listeners.collect::<Result<Vec<_>, Error>>()?;

    let tasks = Tasks::default();
    let adapters = Adapters::new(broker);
    let mut lines = format!("{PRODUCT} {VERSION}\n  {:10} {}\n", "data", data_dir.display());
    let entrances: Arc<[_]> = listeners.iter().map(|(listener, _)| entrance(listener)).collect();
    for ((listener, start), entrance) in listeners.into_iter().zip(entrances.iter().cloned()) {
        lines += &format!("  {:10} {}\n", listener.name, listener.address);
        let services =
            Services { broker: broker.clone(), tasks: tasks.clone(), entrance, entrances: entrances.clone() };
        let service = start(services, &adapters);
        tasks.spawn_until_stop(listener.accept_all(service, tasks.clone(), max_connections));
    }
    // The broker is of use even if nobody reads its output.
    _ = writeln!(io::stdout(), "{lines}Ready. Stop with Ctrl-C.");
    tracing::info!(memory_limit = broker.settings().memory_limit, max_connections, "started");

    tokio::select! {
        _ = terminate.recv() => {}
        _ = interrupt.recv() => {}
    }
    tracing::info!("stopping");
    tasks.stop().await;
    Ok(())
}

fn entrance(listener: &Listener) -> Arc<Entrance> {
    let (name, address) = (listener.name, Some(listener.address));
    let protocol = name.trim_start_matches("web-");
    Entrance { name, protocol, address, is_for_operators: protocol == "http", ..Entrance::default() }.into()
}
