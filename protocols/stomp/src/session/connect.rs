//! From CONNECT to CONNECTED: the version, heart-beats, the login and the vhost.

use super::link::Link;
use super::refusal::{Refusal, Result};
use crate::codec::{Frame, HeaderWriter, Version, end_frame, number};
use std::net::{IpAddr, SocketAddr};
use std::task::{Poll, Waker, ready};
use std::time::{Duration, Instant};
use trivium_core::session::{Liveness, Output, Peer};
use trivium_core::{Broker, Credentials, DEFAULT_VHOST, Login, PRODUCT, VERSION, random_token};

const MIN_HEART_BEAT_MILLIS: u64 = 1000;

pub struct Handshake {
    pub broker: Broker,
    peer: Peer,
    waker: Waker,
    request: Option<Request>,
}

/// A CONNECT whose login is being checked.
struct Request {
    login: Login,
    host: String,
    version: Version,
    heart_beats: HeartBeats,
}

impl Handshake {
    pub fn new(broker: Broker, peer: Peer, waker: Waker) -> Handshake {
        Handshake { broker, peer, waker, request: None }
    }

    pub fn has_begun(&self) -> bool {
        self.request.is_some()
    }

    pub fn begin(&mut self, frame: &Frame<'_>) -> Result<()> {
        let version = negotiate_version(frame.raw("accept-version").unwrap_or(b"1.0"))?;
        let heart_beats = HeartBeats::negotiate(frame.raw("heart-beat").unwrap_or(b"0,0"))?;
        let text = |name| {
            str::from_utf8(frame.raw(name).unwrap_or_default())
                .map_err(|_| Refusal::fatal("Bad CONNECT", format_args!("{name} is not UTF-8")))
        };
        let (user, host) = (text("login")?, text("host")?.to_owned());
        let password = frame.raw("passcode").unwrap_or_default();
        let credentials = (!user.is_empty() || !password.is_empty()).then_some(Credentials { user, password });
        self.request = Some(Request { login: self.broker.login(credentials, &self.peer), host, version, heart_beats });
        Ok(())
    }

    /// Writes CONNECTED once the login has been accepted.
    pub fn poll(&mut self, now: Instant, output: &mut Output) -> Poll<Result<(Link, Liveness)>> {
        let Some(Request { login, host, version, heart_beats }) = &mut self.request else { return Poll::Pending };
        let user = ready!(login.poll(&self.waker))?;
        let vhost = if !self.broker.has_vhost(host) && names_a_machine(host) { DEFAULT_VHOST } else { host };
        let client = self.broker.connect(user, vhost, self.waker.clone())?;
        client.set_version(match version {
            Version::V1_0 => [1, 0, 0],
            Version::V1_1 => [1, 1, 0],
            Version::V1_2 => [1, 2, 0],
        });
        let session = format!("session-{}", random_token());

        let out = output.buffer();
        out.extend_from_slice(b"CONNECTED\n");
        let mut headers = HeaderWriter { out, version: *version };
        headers.raw("server", format!("{PRODUCT}/{VERSION}").as_bytes());
        headers.raw("session", session.as_bytes());
        headers.raw("heart-beat", format!("{},{}", heart_beats.ours, heart_beats.theirs).as_bytes());
        headers.raw("version", version.name().as_bytes());
        out.push(b'\n');
        end_frame(output);

        let grace = if output.is_framed() { self.broker.settings().web_heartbeat_grace } else { Duration::ZERO };
        let link = Link::new(client, self.waker.clone(), *version, &session, self.peer.address);
        Poll::Ready(Ok((link, heart_beats.liveness(grace, now))))
    }
}

fn fields(list: &[u8]) -> impl Iterator<Item = &[u8]> {
    list.split(|byte| *byte == b',').map(<[u8]>::trim_ascii)
}

fn negotiate_version(accepted: &[u8]) -> Result<Version> {
    let is_accepted = |version: &Version| fields(accepted).any(|name| name == version.name().as_bytes());
    Version::NEWEST_FIRST.into_iter().find(is_accepted).ok_or_else(|| {
        Refusal::fatal("Version mismatch", "the supported versions are 1.0, 1.1 and 1.2")
            .with_header("version", Some(b"1.0,1.1,1.2"))
    })
}

/// Clients fill `host` with the broker's address unless they are told a vhost.
fn names_a_machine(host: &str) -> bool {
    let name = host.split(':').next().unwrap_or_default();
    host.is_empty()
        || name.eq_ignore_ascii_case("localhost")
        || name.contains('.')
        || host.trim_matches(['[', ']']).parse::<IpAddr>().is_ok()
        || host.parse::<SocketAddr>().is_ok()
}

/// The milliseconds between each side's signs of life, or zero for none.
struct HeartBeats {
    ours: u64,
    theirs: u64,
}

impl HeartBeats {
    fn negotiate(offer: &[u8]) -> Result<HeartBeats> {
        let agreed = |millis: u64| if millis == 0 { 0 } else { millis.max(MIN_HEART_BEAT_MILLIS) };
        match fields(offer).map(number).collect::<Vec<_>>()[..] {
            [Some(sends), Some(wants)] => Ok(HeartBeats { ours: agreed(wants), theirs: agreed(sends) }),
            _ => Err(Refusal::invalid_header("heart-beat", offer, "two numbers with a comma between them")),
        }
    }

    /// Both ways leave a margin for the network: we beat early, and let the client miss a beat.
    fn liveness(&self, grace: Duration, now: Instant) -> Liveness {
        let span = |millis| (millis > 0).then(|| Duration::from_millis(millis));
        let silence = span(self.theirs).map(|interval| (interval * 5 / 2).max(grace));
        Liveness::established(silence, span(self.ours / 2), now)
    }
}
