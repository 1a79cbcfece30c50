//! What a listener does with a new socket.

use super::Tasks;
use crate::transport::Plain;
use crate::transport::websocket::{self, Dialect};
use crate::{connection, http};
use std::net::SocketAddr;
use std::sync::Arc;
use tokio::net::TcpStream;
use tokio::time::timeout;
use trivium_core::Broker;
use trivium_core::session::{Entrance, Peer, Protocol};

/// Starts a task for the socket.
pub type Service = Box<dyn Fn(TcpStream, SocketAddr) + Send>;

pub struct Services {
    pub(super) broker: Broker,
    pub(super) tasks: Tasks,
    pub(super) entrance: Arc<Entrance>,
    pub(super) entrances: Arc<[Arc<Entrance>]>,
}

impl Services {
    pub fn tcp<P: Protocol>(self, protocol: &Arc<P>) -> Service {
        let protocol = protocol.clone();
        Box::new(move |socket, address| {
            let peer = Peer::new(address, self.entrance.clone());
            self.tasks.spawn(connection::drive(protocol.clone(), Plain(socket), peer, self.tasks.clone()));
        })
    }

    pub fn websocket<P: Protocol>(self, protocol: &Arc<P>, dialect: &'static Dialect) -> Service {
        let protocol = protocol.clone();
        let patience = self.broker.settings().handshake_timeout;
        Box::new(move |socket, address| {
            let (protocol, tasks) = (protocol.clone(), self.tasks.clone());
            let peer = Peer::new(address, self.entrance.clone());
            // The handshake has a task of its own, so that the connection's does not keep room for it.
            self.tasks.spawn_until_stop(async move {
                match timeout(patience, websocket::accept(socket, peer, dialect)).await {
                    Ok(Some((socket, peer))) => tasks.spawn(connection::drive(protocol, socket, peer, tasks.clone())),
                    Ok(None) => {}
                    Err(_) => tracing::warn!(peer = %address, "the WebSocket handshake took too long"),
                }
            });
        })
    }

    pub fn http(self) -> Service {
        let server = http::Server::new(self.broker, self.entrances);
        Box::new(move |socket, address| {
            self.tasks.spawn_until_stop(server.serve(socket, Peer::new(address, self.entrance.clone())))
        })
    }
}
