//! The HTTP API. Each of `resources` answers for its paths, once `gate` has let a request in.

mod auth;
mod browsers;
mod console;
pub mod definitions;
mod error;
mod extract;
mod gate;
mod json;
mod listing;
mod members;
mod message;
mod metrics;
mod resources;
mod stats;

pub use definitions::import_file;

use crate::transport::{Filtered, Meter, Socket, origin};
use axum::extract::Request;
use axum::http::StatusCode;
use axum::response::{IntoResponse, Response};
use axum::{Router, middleware};
use error::{ApiError, Result};
use futures_util::{FutureExt, TryFutureExt};
use hyper::body::Incoming;
use hyper::server::conn::http1;
use hyper::service::{Service, service_fn};
use hyper_util::rt::{TokioIo, TokioTimer};
use hyper_util::service::TowerToHyperService;
use std::error::Error;
use std::future::poll_fn;
use std::io;
use std::ops::Deref;
use std::sync::Arc;
use std::task::Poll;
use trivium_cluster::Cluster;
use trivium_core::session::{Entrance, Peer};
use trivium_core::{Broker, Completion};

/// Of the request line and the headers together. It leaves room for a long token.
const MAX_HEAD: usize = 64 * 1024;

/// What all requests share.
#[derive(Clone)]
pub struct Api(Arc<Shared>);

pub struct Shared {
    pub broker: Broker,
    pub cluster: Option<Cluster>,
    console: console::Console,
    host: String,
}

impl Deref for Api {
    type Target = Shared;

    fn deref(&self) -> &Shared {
        &self.0
    }
}

impl Api {
    /// Waits until the work is safe on disk. It is not for a channel's flush, which only the channel knows of.
    async fn stored(&self, completion: Completion) {
        let is_safe = |waker: &_| self.broker.is_complete(completion, waker);
        poll_fn(|cx| if is_safe(cx.waker()) { Poll::Ready(()) } else { Poll::Pending }).await;
    }

    /// The answer to a change, once it is safe.
    async fn changed(&self, completion: Completion) -> Result<StatusCode> {
        self.put(false, completion).await
    }

    /// The answer to a PUT, once it is safe.
    async fn put(&self, is_new: bool, completion: Completion) -> Result<StatusCode> {
        self.stored(completion).await;
        Ok(if is_new { StatusCode::CREATED } else { StatusCode::NO_CONTENT })
    }
}

/// Runs `work` away from the threads that carry traffic.
async fn blocking<T: Send + 'static>(work: impl FnOnce() -> Result<T> + Send + 'static) -> Result<T> {
    tokio::task::spawn_blocking(work).await.map_err(ApiError::internal)?
}

pub struct Server {
    broker: Broker,
    http: http1::Builder,
    routes: Router,
}

impl Server {
    pub fn new(broker: Broker, cluster: Option<Cluster>, entrances: Arc<[Arc<Entrance>]>) -> Server {
        let mut http = http1::Builder::new();
        http.timer(TokioTimer::new()).header_read_timeout(broker.settings().handshake_timeout).max_buf_size(MAX_HEAD);
        let host = sysinfo::System::host_name().unwrap_or_else(|_| "localhost".into());
        broker.list_entrances(entrances);
        let api = Api(Arc::new(Shared { broker: broker.clone(), cluster, console: console::Console::default(), host }));
        tokio::spawn(stats::keep_sampling(api.clone()));
        let routes = Router::new()
            .nest("/api", resources::routes(&api))
            .merge(metrics::routes())
            .merge(console::routes(&api))
            .method_not_allowed_fallback(async || ApiError::wrong_method())
            .with_state(api);
        Server { broker, http, routes: forgiving_a_last_slash(routes).layer(middleware::from_fn(browsers::guard)) }
    }

    /// Answers one connection's requests. Each has its [`Peer`] among its extensions.
    pub fn serve<S: Socket>(&self, socket: S, peer: Peer) -> impl Future + Send + use<S> {
        let routes = TowerToHyperService::new(self.routes.clone());
        let (meter, address) = (Meter::start(self.broker.clone()), peer.address);
        let socket = Filtered { socket, filter: meter.clone() };
        let answer = service_fn(move |mut request: Request<Incoming>| {
            // Only heads are metered. A body is read after its login, and may be what frees memory.
            meter.stop();
            let is_from_elsewhere = request
                .headers()
                .iter()
                .any(|(name, value)| origin::is_from_elsewhere(name.as_str(), value.as_bytes()));
            request.extensions_mut().insert(Peer { is_local: peer.is_local && !is_from_elsewhere, ..peer.clone() });
            let meter = meter.clone();
            routes.call(request).inspect(move |_| meter.restart())
        });
        self.http.serve_connection(TokioIo::new(socket), answer).inspect_err(move |error| {
            let cause = error.source().and_then(|cause| cause.downcast_ref::<io::Error>());
            if let Some(why) = cause.filter(|cause| cause.kind() == io::ErrorKind::OutOfMemory) {
                tracing::warn!(peer = %address, %why, "refused an HTTP request");
            }
        })
    }
}

/// RabbitMQ's client libraries ask for `/api/queues/` as well as for `/api/queues`.
fn forgiving_a_last_slash(routes: Router) -> Router {
    let missing = || ApiError::not_found("there is nothing at this path");
    let exact = TowerToHyperService::new(routes.clone().fallback(async move || missing()));
    routes.fallback(async move |mut request: Request| -> Result<Response> {
        let uri = request.uri();
        let path = uri.path().strip_suffix('/').ok_or_else(missing)?;
        *request.uri_mut() = format!("{path}?{}", uri.query().unwrap_or_default()).parse().map_err(|_| missing())?;
        Ok(exact.call(request).await.into_response())
    })
}
