//! From the first byte to an open connection: CONNECT, the login, and the takeover of the client id.

use super::connection::Connection;
use super::will::Will;
use super::{End, Turn};
use crate::Common;
use crate::codec::properties as property;
use crate::codec::{Connect, Encoder, Fault, ProblemInformation, Reason, Version, decode_connect, split_frame};
use std::sync::Arc;
use std::task::{Poll, Waker};
use std::time::Duration;
use trivium_core::session::Peer;
use trivium_core::{Client, Credentials, DEFAULT_VHOST, Login, random_token};

/// Room for a CONNECT whose every field is full. A client that has not logged in gets no more.
const MAX_CONNECT_SIZE: usize = 512 * 1024;

/// The most deliveries that wait for an ack from one client, unless it asks for fewer.
const MAX_WINDOW: u32 = 1024;

pub struct Handshake {
    pub common: Arc<Common>,
    peer: Peer,
    waker: Waker,
    /// Known once a CONNECT has been understood.
    encoder: Option<Encoder>,
    pending: Option<(Request, Step)>,
}

enum Step {
    Login { login: Login, vhost: String },
    Claim(Client),
}

/// What a CONNECT asks for.
pub struct Request {
    pub encoder: Encoder,
    pub client_id: Box<str>,
    pub is_id_assigned: bool,
    pub is_bridge: bool,
    pub clean_start: bool,
    /// Seconds. `u32::MAX` is for ever.
    pub session_expiry: u32,
    pub window: u16,
    pub will: Option<Box<Will>>,
    /// Whether the client id had a connection, which this one ended.
    pub took_over: bool,
    keep_alive: u16,
}

pub struct Opened {
    pub connection: Connection,
    /// How long the client may be silent.
    pub silence: Option<Duration>,
}

impl Handshake {
    pub fn new(common: Arc<Common>, peer: Peer, waker: Waker) -> Handshake {
        Handshake { common, peer, waker, encoder: None, pending: None }
    }

    pub fn is_waiting(&self) -> bool {
        self.pending.is_some()
    }

    pub fn receive(&mut self, rest: &mut &[u8], turn: &mut Turn<'_>) -> Result<(), Fault> {
        if self.is_waiting() {
            return Ok(());
        }
        if rest.first().is_some_and(|first_byte| first_byte >> 4 != 1) {
            return Err(Fault::protocol("the first packet is not CONNECT"));
        }
        let Some(frame) = split_frame(rest, MAX_CONNECT_SIZE)? else {
            return Ok(self.common.broker.admit_unfinished_login(rest.len())?);
        };
        *rest = &rest[frame.size..];
        turn.traffic.packets_received += 1;
        let connect = decode_connect(frame).inspect_err(|fault| {
            // The one answer that a client of any version understands.
            self.encoder = (fault.reason() == Reason::UNSUPPORTED_VERSION).then(|| Encoder::new(Version::V311));
        })?;
        let encoder = *self.encoder.insert(encoder_for(&connect));
        self.pending = Some((Request::new(&connect, encoder)?, self.log_in(&connect)));
        Ok(())
    }

    fn log_in(&self, connect: &Connect<'_>) -> Step {
        let broker = &self.common.broker;
        let (name, password) = (connect.user.unwrap_or_default(), connect.password.unwrap_or_default());
        let (vhost, user) = name.rsplit_once(':').filter(|_| !broker.has_user(name)).unwrap_or((DEFAULT_VHOST, name));
        let credentials = (!name.is_empty() || !password.is_empty()).then_some(Credentials { user, password });
        Step::Login { login: broker.login(credentials, &self.peer), vhost: vhost.to_owned() }
    }

    pub fn advance(&mut self, turn: &mut Turn<'_>) -> Result<Option<Opened>, End> {
        let Some((request, step)) = &mut self.pending else { return Ok(None) };
        if let Step::Login { login, vhost } = step {
            let Poll::Ready(user) = login.poll(&self.waker) else { return Ok(None) };
            let client = user.and_then(|user| self.common.broker.connect(user, vhost, self.waker.clone()));
            *step = Step::Claim(client.map_err(Fault::from)?);
        }
        if let Step::Claim(client) = step {
            if let Some(eviction) = client.eviction() {
                return Err(Reason::UNSPECIFIED.because(eviction.to_string()).into());
            }
            let Poll::Ready(claimed) = client.claim(&request.client_id) else {
                request.took_over = true;
                return Ok(None);
            };
            request.took_over |= claimed.map_err(Fault::from)?;
        }
        let Some((request, Step::Claim(client))) = self.pending.take() else { return Ok(None) };
        let silence = (request.keep_alive > 0).then(|| Duration::from_millis(1500) * request.keep_alive.into());
        let connection = Connection::open(self.common.clone(), client, self.waker.clone(), request, turn)?;
        Ok(Some(Opened { connection, silence }))
    }

    /// A CONNECT that could not be understood gets no answer.
    pub fn refuse(&self, fault: &Fault, turn: &mut Turn<'_>) -> &Arc<Common> {
        tracing::warn!(peer = %self.peer.address, cause = ?fault.cause(), "refused an MQTT connection");
        if let Some(encoder) = self.encoder {
            let is_late = matches!(fault.reason(), Reason::KEEP_ALIVE_TIMEOUT | Reason::SHUTTING_DOWN);
            let late = is_late.then(|| Reason::SERVER_UNAVAILABLE.because("the login could not be completed"));
            encoder.refusal(turn.packet(), late.as_ref().unwrap_or(fault));
        }
        &self.common
    }
}

fn encoder_for(connect: &Connect<'_>) -> Encoder {
    let mut encoder = Encoder::new(connect.version);
    encoder.max_packet_size = connect.properties.number(property::MAXIMUM_PACKET_SIZE).unwrap_or(u32::MAX);
    if connect.properties.number(property::REQUEST_PROBLEM_INFORMATION) == Some(1) {
        encoder.problem_information = ProblemInformation::Requested;
    }
    encoder
}

impl Request {
    fn new(connect: &Connect<'_>, encoder: Encoder) -> Result<Request, Fault> {
        let Connect { version, is_bridge, clean_start, keep_alive, properties, .. } = *connect;
        if properties.present.contains(property::AUTHENTICATION_METHOD) {
            return Err(Reason::BAD_AUTHENTICATION_METHOD.because("no authentication method is supported"));
        }
        let is_id_assigned = connect.client_id.is_empty();
        if is_id_assigned && (version == Version::V31 || (version == Version::V311 && !clean_start)) {
            return Err(Reason::CLIENT_ID_INVALID.because("the client id is empty"));
        }
        let client_id =
            if is_id_assigned { format!("auto-{}", random_token()).into() } else { connect.client_id.into() };
        let stated_expiry = properties.number(property::SESSION_EXPIRY);
        let session_expiry = stated_expiry.unwrap_or(if version == Version::V5 || clean_start { 0 } else { u32::MAX });
        let window = properties.number(property::RECEIVE_MAXIMUM).unwrap_or(MAX_WINDOW).min(MAX_WINDOW) as u16;
        let will = connect.will.as_ref().map(|will| Will::new(will, stated_expiry.is_some())).transpose()?;
        let took_over = false;
        Ok(Request {
            encoder,
            client_id,
            is_id_assigned,
            is_bridge,
            clean_start,
            session_expiry,
            window,
            will,
            took_over,
            keep_alive,
        })
    }
}
