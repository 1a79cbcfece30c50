//! Listening sockets.

use super::{Service, Tasks};
use crate::Error;
use std::io::{self, ErrorKind};
use std::net::SocketAddr;
use std::time::{Duration, Instant};
use tokio::net::{TcpListener, TcpSocket};

/// Room for a fleet that reconnects all at once. The kernel lowers it to its own limit.
const BACKLOG: u32 = 65_535;
const RETRY_AFTER: Duration = Duration::from_millis(50);
const WARN_EVERY: Duration = Duration::from_secs(5);

/// An address that is bound, and refuses connections as yet.
pub struct Port {
    name: &'static str,
    pub address: SocketAddr,
    socket: TcpSocket,
}

impl Port {
    pub fn bind(name: &'static str, address: SocketAddr) -> Result<Port, Error> {
        let bind = || {
            let socket = if address.is_ipv4() { TcpSocket::new_v4() } else { TcpSocket::new_v6() }?;
            socket.set_reuseaddr(true)?;
            // Connections inherit these two. The second finds dead peers that asked for no heartbeats.
            socket.set_nodelay(true)?;
            socket.set_keepalive(true)?;
            socket.bind(address)?;
            Ok(Port { name, address: socket.local_addr()?, socket })
        };
        bind().map_err(|source| Error::Listen { name, address, source })
    }

    pub fn listen(self) -> Result<Listener, Error> {
        let Port { name, address, socket } = self;
        let socket = socket.listen(BACKLOG).map_err(|source| Error::Listen { name, address, source })?;
        Ok(Listener { name, address, socket, warned: None })
    }
}

pub struct Listener {
    pub name: &'static str,
    pub address: SocketAddr,
    socket: TcpListener,
    warned: Option<Instant>,
}

impl Listener {
    pub async fn accept_all(mut self, service: Service, tasks: Tasks, max_connections: usize) {
        loop {
            match self.socket.accept().await {
                Ok((socket, address)) if tasks.count() < max_connections => {
                    service(socket, SocketAddr::new(address.ip().to_canonical(), address.port()));
                }
                Ok(_) => self.warn(io::Error::other("the limit on open files leaves no room for more")),
                Err(error) if error.kind() == ErrorKind::ConnectionAborted => {}
                // Out of descriptors or memory. The client stays in the backlog, so trying again at once would spin.
                Err(error) => {
                    self.warn(error);
                    tokio::time::sleep(RETRY_AFTER).await;
                }
            }
        }
    }

    fn warn(&mut self, error: io::Error) {
        if self.warned.is_none_or(|warned| warned.elapsed() >= WARN_EVERY) {
            self.warned = Some(Instant::now());
            tracing::warn!(listener = self.name, %error, "cannot accept connections");
        }
    }
}
