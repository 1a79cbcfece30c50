//! From a TCP connection to a node that is known to share the secret.
//!
//! Both send a preamble with their wire version, in the clear. TLS follows. Then the caller, and only if it is right
//! the other, proves the secret with a MAC of that TLS session's keys, which is of no use in any other session. Last,
//! each says who it is.

use super::tls;
use ring::{hmac, pbkdf2};
use serde::{Deserialize, Serialize};
use std::collections::BTreeMap;
use std::io;
use std::net::SocketAddr;
use std::num::NonZeroU32;
use std::sync::Arc;
use std::time::Duration;
use tokio::io::{AsyncReadExt, AsyncWriteExt, BufReader};
use tokio::net::{TcpListener, TcpSocket, TcpStream, lookup_host};
use tokio::sync::Semaphore;
use tokio::time::{sleep, timeout};
use tokio_rustls::{TlsAcceptor, TlsConnector, TlsStream};
use trivium_core::cluster::{NodeId, Seat};

const MAGIC: [u8; 8] = *b"TRIVLINK";
const WIRE_VERSION: u32 = 3;
const PATIENCE: Duration = Duration::from_secs(3);
/// Strangers that may be in a handshake at once. Past that, new connections are closed.
const MAX_HANDSHAKES: usize = 256;
const MAX_HELLO: u64 = 1 << 20;
/// Makes guessing a short secret from a proof slow.
const ROUNDS: NonZeroU32 = NonZeroU32::new(50_000).unwrap();
const PROOF_SIZE: usize = 32;
const READ_AHEAD: usize = 128 << 10;

pub type Stream = TlsStream<BufReader<TcpStream>>;

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Hello {
    pub node: NodeId,
    /// `None` while it is in none.
    pub cluster: Option<u64>,
    /// Of a single node, which it would bring into a new cluster.
    pub holds_data: bool,
    /// As it was configured, sorted.
    pub peers: Vec<String>,
    pub roster: BTreeMap<NodeId, Seat>,
    /// Tells the processes apart that have one id: its own, and those to which it has a link.
    pub runs: BTreeMap<NodeId, u64>,
}

impl Hello {
    pub fn run(&self) -> Option<u64> {
        self.runs.get(&self.node).copied()
    }
}

#[derive(Debug, thiserror::Error)]
pub enum Refusal {
    #[error("it does not speak Trivium's cluster protocol")]
    Stranger,
    #[error("it has wire version {0}, and this release has {WIRE_VERSION}")]
    Version(u32),
    #[error("it has a different cluster secret")]
    Secret,
    #[error("it belongs to another cluster")]
    Foreign,
    #[error("two processes claim to be node {}: never start a copy of a member's data directory", crate::status::name_of(*.0))]
    Twin(NodeId),
    #[error("it does not answer: {0}")]
    Silent(#[from] io::Error),
}

pub struct Endpoint {
    listener: TcpListener,
    key: hmac::Key,
    acceptor: TlsAcceptor,
    connector: TlsConnector,
}

impl Endpoint {
    pub fn new(listener: std::net::TcpListener, secret: &[u8]) -> io::Result<Arc<Endpoint>> {
        let mut key = [0; 32];
        pbkdf2::derive(pbkdf2::PBKDF2_HMAC_SHA256, ROUNDS, &MAGIC, secret, &mut key);
        listener.set_nonblocking(true)?;
        let (listener, (acceptor, connector)) = (TcpListener::from_std(listener)?, tls::configure()?);
        Ok(Arc::new(Endpoint { listener, key: hmac::Key::new(hmac::HMAC_SHA256, &key), acceptor, connector }))
    }

    pub async fn dial(&self, address: &str, own: Hello) -> Result<(Hello, Stream), Refusal> {
        in_time(async { self.greet(self.connect(address).await?, true, own).await }).await
    }

    /// Connects from the address on which it listens, so that firewalls see one address for a node.
    async fn connect(&self, address: &str) -> io::Result<TcpStream> {
        let own = self.listener.local_addr()?.ip();
        let mut outcome = Err(io::ErrorKind::AddrNotAvailable.into());
        for target in lookup_host(address).await? {
            let socket = if target.is_ipv4() { TcpSocket::new_v4() } else { TcpSocket::new_v6() }?;
            if own.is_ipv4() == target.is_ipv4() && own.is_loopback() == target.ip().is_loopback() {
                socket.bind(SocketAddr::new(own, 0))?;
            }
            outcome = socket.connect(target).await;
            if outcome.is_ok() {
                break;
            }
        }
        outcome
    }

    /// Answers every caller, and passes on those that share the secret and are in no other cluster.
    pub async fn answer(
        self: Arc<Self>,
        own: impl Fn() -> Hello,
        welcome: impl Fn(Hello, Stream) + Send + Sync + 'static,
    ) {
        let (room, welcome) = (Arc::new(Semaphore::new(MAX_HANDSHAKES)), Arc::new(welcome));
        loop {
            let Ok((socket, address)) = self.listener.accept().await else {
                sleep(crate::TICK).await;
                continue;
            };
            let Ok(permit) = room.clone().try_acquire_owned() else { continue };
            let (endpoint, own, welcome) = (self.clone(), own(), welcome.clone());
            tokio::spawn(async move {
                match in_time(endpoint.greet(socket, false, own)).await {
                    Ok((hello, stream)) => welcome(hello, stream),
                    Err(Refusal::Silent(_)) => {}
                    Err(why) => tracing::warn!(peer = %address.ip(), %why, "refused a node"),
                }
                drop(permit);
            });
        }
    }

    async fn greet(&self, socket: TcpStream, is_caller: bool, own: Hello) -> Result<(Hello, Stream), Refusal> {
        socket.set_nodelay(true)?;
        let mut socket = BufReader::with_capacity(READ_AHEAD, socket);
        socket.write_all(&[&MAGIC[..], &WIRE_VERSION.to_be_bytes()].concat()).await?;
        if socket.read_u64().await?.to_be_bytes() != MAGIC {
            return Err(Refusal::Stranger);
        }
        match socket.read_u32().await? {
            WIRE_VERSION => {}
            other => return Err(Refusal::Version(other)),
        }
        let mut stream: Stream = match is_caller {
            true => {
                self.connector.connect(tls::SERVER_NAME.try_into().map_err(io::Error::other)?, socket).await?.into()
            }
            false => self.acceptor.accept(socket).await?.into(),
        };
        self.exchange_proofs(&mut stream, is_caller).await?;

        let encoded = postcard::to_stdvec(&own).map_err(io::Error::other)?;
        stream.write_all(&[&(encoded.len() as u32).to_be_bytes()[..], &encoded].concat()).await?;
        stream.flush().await?;
        let (length, mut encoded) = (stream.read_u32().await?, Vec::new());
        (&mut stream).take(MAX_HELLO.min(length.into())).read_to_end(&mut encoded).await?;
        let hello: Hello = postcard::from_bytes(&encoded).map_err(io::Error::other)?;
        let differ = |node: &NodeId| own.runs.get(node).zip(hello.runs.get(node)).is_some_and(|(a, b)| a != b);
        match (own.cluster.zip(hello.cluster), [own.node, hello.node].into_iter().find(differ)) {
            (Some((own, other)), _) if own != other => Err(Refusal::Foreign),
            (_, Some(twin)) => Err(Refusal::Twin(twin)),
            _ => Ok((hello, stream)),
        }
    }

    async fn exchange_proofs(&self, stream: &mut Stream, is_caller: bool) -> Result<(), Refusal> {
        let session = match &*stream {
            TlsStream::Client(stream) => stream.get_ref().1.export_keying_material([0; 32], &MAGIC, None),
            TlsStream::Server(stream) => stream.get_ref().1.export_keying_material([0; 32], &MAGIC, None),
        };
        let session = session.map_err(io::Error::other)?;
        let claim = |of_caller: bool| [&session[..], &[u8::from(of_caller)]].concat();
        let (own, mut other) = (hmac::sign(&self.key, &claim(is_caller)), [0; PROOF_SIZE]);
        if is_caller {
            stream.write_all(own.as_ref()).await?;
            stream.flush().await?;
        }
        stream.read_exact(&mut other).await?;
        let is_proved = hmac::verify(&self.key, &claim(!is_caller), &other).is_ok();
        if !is_caller {
            stream.write_all(if is_proved { own.as_ref() } else { &[0; PROOF_SIZE] }).await?;
            stream.flush().await?;
        }
        if is_proved { Ok(()) } else { Err(Refusal::Secret) }
    }
}

async fn in_time<T>(handshake: impl Future<Output = Result<T, Refusal>>) -> Result<T, Refusal> {
    timeout(PATIENCE, handshake).await.map_err(io::Error::from)?
}
