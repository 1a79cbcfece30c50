//! A JSON Web Key Set, fetched when it is needed and kept for a while.

use super::keys::Key;
use crate::transport::Socket;
use axum::body::{Body, Bytes};
use axum::http::{Request, StatusCode, Uri, header};
use hyper_util::rt::TokioIo;
use parking_lot::Mutex;
use serde_json::Value;
use std::time::{Duration, Instant};
use tokio::net::TcpStream;
use tokio_rustls::TlsConnector;

const MAX_SIZE: usize = 1024 * 1024;
const TIMEOUT: Duration = Duration::from_secs(5);
/// A key that has been withdrawn works for this long at most, if its server answers.
const MAX_AGE: Duration = Duration::from_secs(5 * 60);
/// Anybody can name an unknown key, and logins wait during a fetch. So the pause after one is this long, and this
/// many times as long as the fetch took.
const LEAST_PAUSE: Duration = Duration::from_secs(1);
const PAUSE_FACTOR: u32 = 5;

type Failure = Box<dyn std::error::Error + Send + Sync>;

pub struct KeySet {
    url: Uri,
    tls: TlsConnector,
    cache: Mutex<Cache>,
}

struct Cache {
    /// With their ids.
    keys: Vec<(Option<String>, Key)>,
    stale_at: Instant,
    next_fetch: Instant,
}

impl KeySet {
    pub fn new(url: Uri, tls: TlsConnector) -> KeySet {
        let now = Instant::now();
        KeySet { url, tls, cache: Cache { keys: Vec::new(), stale_at: now, next_fetch: now }.into() }
    }

    /// Whether a key with this id, or any if there is none, passes the test. Blocks while it fetches.
    pub fn has_key(&self, id: Option<&str>, test: impl Fn(&Key) -> bool) -> Result<bool, &'static str> {
        let passes = |cache: &Cache| {
            cache.keys.iter().any(|(known, key)| id.zip(known.as_deref()).is_none_or(|(a, b)| a == b) && test(key))
        };
        let mut cache = self.cache.lock();
        let now = Instant::now();
        if now < cache.stale_at && passes(&cache) {
            return Ok(true);
        }
        if now >= cache.next_fetch {
            match self.fetch() {
                Ok(keys) => (cache.keys, cache.stale_at) = (keys, now + MAX_AGE),
                Err(error) => tracing::error!(%error, "cannot fetch the keys for tokens; the old ones stay"),
            }
            cache.next_fetch = Instant::now() + LEAST_PAUSE.max(now.elapsed() * PAUSE_FACTOR);
        }
        if cache.keys.is_empty() { Err("the keys for tokens could not be fetched") } else { Ok(passes(&cache)) }
    }

    fn fetch(&self) -> Result<Vec<(Option<String>, Key)>, Failure> {
        let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build()?;
        let body = runtime.block_on(async { tokio::time::timeout(TIMEOUT, self.download()).await });
        // A look-up of the name may still be going on.
        runtime.shutdown_background();
        let set: Value = serde_json::from_slice(&body??)?;
        let listed = set["keys"].as_array().ok_or("the answer has no list of keys")?;
        Ok(listed.iter().filter_map(|jwk| Some((jwk["kid"].as_str().map(Into::into), Key::from_jwk(jwk)?))).collect())
    }

    async fn download(&self) -> Result<Bytes, Failure> {
        let host = self.url.host().unwrap_or_default().trim_matches(['[', ']']);
        let is_tls = self.url.scheme_str() == Some("https");
        let socket = TcpStream::connect((host, self.url.port_u16().unwrap_or(if is_tls { 443 } else { 80 }))).await?;
        let socket: Box<dyn Socket> = if is_tls {
            Box::new(self.tls.connect(host.to_owned().try_into()?, socket).await?)
        } else {
            Box::new(socket)
        };
        let (mut sender, connection) = hyper::client::conn::http1::handshake(TokioIo::new(socket)).await?;
        tokio::spawn(connection);
        let request = Request::get(self.url.path_and_query().map_or("/", |path| path.as_str()))
            .header(header::HOST, self.url.authority().map_or(host, |authority| authority.as_str()))
            .header(header::USER_AGENT, trivium_core::PRODUCT);
        let response = sender.send_request(request.body(Body::empty())?).await?;
        match response.status() {
            StatusCode::OK => Ok(axum::body::to_bytes(Body::new(response.into_body()), MAX_SIZE).await?),
            status => Err(format!("the answer is {status}").into()),
        }
    }
}
