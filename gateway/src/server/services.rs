//! What a listener does with a new socket.
//!
//! Each handshake has a task of its own, so that the connection's does not keep room for it.

use super::Tasks;
use crate::transport::websocket::{self, Dialect};
use crate::transport::{Meter, Plain, Socket};
use crate::{connection, http, tls};
use std::net::SocketAddr;
use std::sync::Arc;
use tokio::net::TcpStream;
use tokio::sync::watch;
use tokio::time::timeout;
use trivium_core::Broker;
use trivium_core::session::{Entrance, Peer, Protocol};

/// Starts a task for the socket.
pub type Service = Box<dyn Fn(TcpStream, SocketAddr) + Send>;

pub struct Services {
    pub(super) broker: Broker,
    pub(super) tasks: Tasks,
    pub(super) entrance: Arc<Entrance>,
    /// One for all listeners.
    pub(super) http: Arc<http::Server>,
    /// For a TLS listener.
    pub(super) tls: Option<watch::Receiver<tls::Acceptor>>,
}

/// Takes a socket whose TLS handshake, if it has one, is done.
trait Handler: Send + Sync + 'static {
    fn start(&self, socket: impl Socket, peer: Peer, tasks: &Tasks);
}

impl Services {
    pub fn tcp<P: Protocol>(self, protocol: &Arc<P>) -> Service {
        self.serve(Direct(protocol.clone()))
    }

    pub fn websocket<P: Protocol>(self, protocol: &Arc<P>, dialect: &'static Dialect) -> Service {
        let broker = self.broker.clone();
        self.serve(OverWebSocket { protocol: protocol.clone(), dialect, broker })
    }

    pub fn http(self) -> Service {
        let server = self.http.clone();
        self.serve(server)
    }

    fn serve(self, handler: impl Handler) -> Service {
        let Services { broker, tasks, entrance, tls, .. } = self;
        let (handler, patience) = (Arc::new(handler), broker.settings().handshake_timeout);
        Box::new(move |socket, address| {
            let peer = Peer::new(address, entrance.clone());
            let Some(tls) = &tls else { return handler.start(socket, peer, &tasks) };
            let (acceptor, handler, others) = (tls.borrow().clone(), handler.clone(), tasks.clone());
            let meter = Meter::start(broker.clone());
            tasks.spawn_until_stop(async move {
                match timeout(patience, acceptor.accept(socket, meter)).await {
                    Ok(Ok((socket, certificate_name))) => {
                        handler.start(socket, Peer { certificate_name, ..peer }, &others);
                    }
                    // A check of whether the port is open.
                    Ok(Err(error)) if error.kind() == std::io::ErrorKind::UnexpectedEof => {}
                    Ok(Err(why)) => tracing::warn!(peer = %address, %why, "a TLS handshake failed"),
                    Err(_) => tracing::warn!(peer = %address, "a TLS handshake took too long"),
                }
            });
        })
    }
}

struct Direct<P>(Arc<P>);

impl<P: Protocol> Handler for Direct<P> {
    fn start(&self, socket: impl Socket, peer: Peer, tasks: &Tasks) {
        tasks.spawn(connection::drive(self.0.clone(), Plain(socket), peer, tasks.clone()));
    }
}

struct OverWebSocket<P> {
    protocol: Arc<P>,
    dialect: &'static Dialect,
    broker: Broker,
}

impl<P: Protocol> Handler for OverWebSocket<P> {
    fn start(&self, socket: impl Socket, peer: Peer, tasks: &Tasks) {
        let (dialect, broker) = (self.dialect, self.broker.clone());
        let (protocol, address, others) = (self.protocol.clone(), peer.address, tasks.clone());
        tasks.spawn_until_stop(async move {
            match timeout(broker.settings().handshake_timeout, websocket::accept(socket, peer, dialect, &broker)).await
            {
                Ok(Some((socket, peer))) => others.spawn(connection::drive(protocol, socket, peer, others.clone())),
                Ok(None) => {}
                Err(_) => tracing::warn!(peer = %address, "the WebSocket handshake took too long"),
            }
        });
    }
}

impl Handler for Arc<http::Server> {
    fn start(&self, socket: impl Socket, peer: Peer, tasks: &Tasks) {
        // A browser shows its certificate for any site's page, so here one is never a login.
        tasks.spawn_until_stop(self.serve(socket, Peer { certificate_name: None, ..peer }));
    }
}
