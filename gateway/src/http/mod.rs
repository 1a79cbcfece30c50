//! The HTTP API.

mod health;

use crate::transport::Socket;
use axum::Router;
use hyper::server::conn::http1;
use hyper_util::rt::{TokioIo, TokioTimer};
use hyper_util::service::TowerToHyperService;
use trivium_core::Broker;

pub struct Server {
    http: http1::Builder,
    routes: Router,
}

impl Server {
    pub fn new(broker: Broker) -> Server {
        let mut http = http1::Builder::new();
        http.timer(TokioTimer::new()).header_read_timeout(broker.settings().handshake_timeout);
        Server { http, routes: Router::new().nest("/api/health/checks", health::routes()).with_state(broker) }
    }

    /// Answers one connection's requests.
    pub fn serve<S: Socket>(&self, socket: S) -> impl Future + Send + use<S> {
        self.http.serve_connection(TokioIo::new(socket), TowerToHyperService::new(self.routes.clone()))
    }
}
