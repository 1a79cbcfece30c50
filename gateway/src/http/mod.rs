//! The HTTP API.

mod health;

use crate::transport::{Socket, origin};
use axum::{Extension, Router};
use hyper::Request;
use hyper::body::Incoming;
use hyper::server::conn::http1;
use hyper::service::{Service, service_fn};
use hyper_util::rt::{TokioIo, TokioTimer};
use hyper_util::service::TowerToHyperService;
use std::sync::Arc;
use trivium_core::Broker;
use trivium_core::session::{Entrance, Peer};

pub struct Server {
    http: http1::Builder,
    routes: Router,
}

impl Server {
    pub fn new(broker: Broker, entrances: Arc<[Arc<Entrance>]>) -> Server {
        let mut http = http1::Builder::new();
        http.timer(TokioTimer::new()).header_read_timeout(broker.settings().handshake_timeout);
        let routes = Router::new().nest("/api/health/checks", health::routes());
        Server { http, routes: routes.layer(Extension(entrances)).with_state(broker) }
    }

    /// Answers one connection's requests. Each has its [`Peer`] among its extensions.
    pub fn serve<S: Socket>(&self, socket: S, peer: Peer) -> impl Future + Send + use<S> {
        let routes = TowerToHyperService::new(self.routes.clone());
        let answer = service_fn(move |mut request: Request<Incoming>| {
            let is_from_elsewhere = request
                .headers()
                .iter()
                .any(|(name, value)| origin::is_from_elsewhere(name.as_str(), value.as_bytes()));
            request.extensions_mut().insert(Peer { is_local: peer.is_local && !is_from_elsewhere, ..peer.clone() });
            routes.call(request)
        });
        self.http.serve_connection(TokioIo::new(socket), answer)
    }
}
