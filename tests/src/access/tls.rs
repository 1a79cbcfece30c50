//! TLS. The usual clients reach each listener through a tunnel that speaks it for them.

use super::*;
use crate::clients::amqp::DeliveryExt;
use crate::clients::mqtt::{PublishExt, hex};
use crate::clients::raw_amqp::{RawAmqp, method};
use crate::gateway::websocket;
use crate::harness::{Launch, soon};
use futures_util::{SinkExt, StreamExt};
use rcgen::{BasicConstraints, CertificateParams, CertifiedIssuer, DnType, IsCa, KeyPair};
use rustls::pki_types::pem::PemObject;
use rustls::pki_types::{CertificateDer, PrivateKeyDer};
use rustls::{ClientConfig, RootCertStore};
use std::net::SocketAddr;
use std::sync::Arc;
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::{TcpListener, TcpStream};
use tokio_rustls::TlsConnector;
use tokio_rustls::client::TlsStream;

const CERTIFICATE: &str = "TRIVIUM_TLS_CERTIFICATE";
const LISTENERS: [&str; 6] = ["amqp", "mqtt", "stomp", "web-mqtt", "web-stomp", "http"];

pub struct Authority(CertifiedIssuer<'static, KeyPair>);

impl Authority {
    pub fn new() -> Authority {
        let mut params = CertificateParams::default();
        params.is_ca = IsCa::Ca(BasicConstraints::Unconstrained);
        Authority(CertifiedIssuer::self_signed(params, KeyPair::generate().unwrap()).unwrap())
    }

    pub fn pem(&self) -> String {
        self.0.pem()
    }

    /// A certificate for the host `localhost` with this common name, and its key.
    pub fn issue(&self, name: &str) -> String {
        let (mut params, key) = (CertificateParams::new(["localhost".into()]).unwrap(), KeyPair::generate().unwrap());
        params.distinguished_name.push(DnType::CommonName, name);
        params.signed_by(&key, &self.0).unwrap().pem() + &key.serialize_pem()
    }

    /// A client that trusts this authority, and shows `identity`.
    fn client(&self, identity: Option<&str>) -> TlsConnector {
        let mut roots = RootCertStore::empty();
        roots.add(self.0.der().clone()).unwrap();
        let config = ClientConfig::builder_with_provider(ring()).with_safe_default_protocol_versions().unwrap();
        let config = config.with_root_certificates(roots);
        let config = match identity.map(read_identity) {
            Some((chain, key)) => config.with_client_auth_cert(chain, key).unwrap(),
            None => config.with_no_client_auth(),
        };
        Arc::new(config).into()
    }

    pub fn launch(&self) -> Launch {
        let variables = LISTENERS.map(|name| format!("TRIVIUM_{}S", name.to_uppercase().replace('-', "_")));
        let launch = variables.iter().fold(Launch::new(), |launch, variable| launch.env(variable, "0"));
        launch.file(CERTIFICATE, &self.issue("broker")).file("TRIVIUM_TLS_CLIENT_CA", &self.pem())
    }
}

#[expect(deprecated, reason = "it is the provider that the broker is built with")]
pub fn ring() -> Arc<rustls::crypto::CryptoProvider> {
    rustls::crypto::ring::default_provider().into()
}

pub fn read_identity(pem: &str) -> (Vec<CertificateDer<'static>>, PrivateKeyDer<'static>) {
    (vec![PemObject::from_pem_slice(pem.as_bytes()).unwrap()], PemObject::from_pem_slice(pem.as_bytes()).unwrap())
}

async fn shake_hands(client: &TlsConnector, address: SocketAddr) -> std::io::Result<TlsStream<TcpStream>> {
    soon(client.connect("localhost".try_into().unwrap(), TcpStream::connect(address).await?)).await
}

/// From now on the clients of each plain listener end up at its twin.
async fn tunnel(broker: &mut Broker, client: TlsConnector) {
    for name in LISTENERS {
        let (near, far) = (TcpListener::bind("127.0.0.1:0").await.unwrap(), broker.address(&format!("{name}s")));
        broker.redirect(name, near.local_addr().unwrap());
        let client = client.clone();
        tokio::spawn(async move {
            while let Ok((mut plain, _)) = near.accept().await {
                let mut secure = shake_hands(&client, far).await.unwrap();
                tokio::spawn(async move { tokio::io::copy_bidirectional(&mut plain, &mut secure).await });
            }
        });
    }
}

/// Whether a STOMP client with no login of its own gets in.
async fn is_admitted(broker: &Broker, client: &TlsConnector) -> bool {
    let Ok(mut socket) = shake_hands(client, broker.address("stomps")).await else { return false };
    let _ = socket.write_all(b"CONNECT\n\n\0").await;
    soon(socket.read_u8()).await.is_ok_and(|first| first == b'C')
}

#[tokio::test]
async fn every_listener_has_a_twin_that_carries_messages_of_any_size() {
    let authority = Authority::new();
    let mut broker = authority.launch().start();
    tunnel(&mut broker, authority.client(None)).await;
    let amqp = Amqp::connect(&broker).await;
    let mut consumer = amqp.subscribe("t").await;
    let mut mqtt = Mqtt::subscriber(&broker, "t", 1).await;
    let mut stomp = Stomp::connect(&broker).await;
    stomp.subscribe("/topic/t", &[]).await;
    let bodies = [1, 4096, 16_385, 65_536, 5_000_000, 2].map(|size| "0123456".repeat(size / 7 + 1)[..size].to_owned());
    for body in &bodies {
        amqp.publish("amq.topic", "t", body).await;
    }
    for body in &bodies {
        assert!(consumer.next().await.text() == body && mqtt.next().await.text() == body);
        assert!(stomp.message().await.text() == body);
    }

    WebStomp::connect(&broker).await;
    let (mut web_mqtt, _) = websocket::open(broker.web_mqtt(), "localhost/ws", &[]).await;
    web_mqtt.send(tokio_websockets::Message::binary(hex("100c 00044d515454 04 02 0000 0000"))).await.unwrap();
    assert_eq!(soon(web_mqtt.next()).await.unwrap().unwrap().into_payload()[..], hex("20020000"));
    assert_eq!(Http::guest(&broker).get("whoami").await["name"], "guest");
}

#[tokio::test]
async fn a_certificate_logs_in_the_user_that_it_names() {
    let authority = Authority::new();
    let mut broker = authority.launch().start();
    add_user(&broker, "device", EVERYTHING).await;
    permit_topics(&broker, "device", "^{username}$", "").await;
    let (mut plain, start) = RawAmqp::start(&broker).await;
    assert!(!format!("{start:?}").contains("EXTERNAL"));
    plain.send(0, method!(connection::StartOk { mechanism: "EXTERNAL" })).await;
    plain.expect_close(403, "no certificate").await;
    assert!(!is_admitted(&broker, &authority.client(Some(&authority.issue("nobody")))).await);
    assert!(!is_admitted(&broker, &authority.client(Some(&Authority::new().issue("device")))).await);

    tunnel(&mut broker, authority.client(Some(&authority.issue("device")))).await;
    for login in [None, Some(Login::new("device", ""))] {
        let mut device = Hello { login, ..Hello::clean("") }.connect(&broker).await;
        assert!(device.may_publish("device").await && !device.may_publish("other").await);
    }
    let amqp = Amqp::connect_to(&format!("amqp://{}/%2f?auth_mechanism=external", broker.amqp())).await.unwrap();
    amqp.publish_with("amq.topic", "device", "", lapin::BasicProperties::default().with_user_id("device".into())).await;
    let from_page = async |origin| WebStomp::greet_with(&broker, "broker.example", &[("Origin", origin)], "").await.1;
    assert!(from_page("https://broker.example:8443").await.starts_with("CONNECTED"));
    assert!(from_page("https://site.example").await.starts_with("ERROR"));
}

#[tokio::test]
async fn a_certificate_can_be_required_and_read_in_other_ways() {
    let authority = Authority::new();
    for (part, user) in [("distinguished-name", "CN=device"), ("dns-name", "localhost")] {
        let broker =
            authority.launch().args(&["--tls-client-certificate", "required", "--tls-user-from", part]).start();
        add_user(&broker, user, EVERYTHING).await;
        assert!(is_admitted(&broker, &authority.client(Some(&authority.issue("device")))).await, "{part}");
        assert!(!is_admitted(&broker, &authority.client(None)).await);
    }
}

#[tokio::test]
async fn a_reload_changes_the_certificate_and_drops_nobody() {
    let (old, new) = (Authority::new(), Authority::new());
    let mut broker = old.launch().start();
    tunnel(&mut broker, old.client(None)).await;
    let mut early = Mqtt::subscriber(&broker, "t", 1).await;

    broker.rewrite(CERTIFICATE, "half written");
    assert!(broker.reload().await.contains("keeps its old settings"));
    assert!(is_admitted(&broker, &old.client(None)).await);

    broker.rewrite(CERTIFICATE, &format!("\u{feff}{}", new.issue("broker").replace('\n', "\r\n")));
    broker.reload().await;
    assert!(is_admitted(&broker, &new.client(None)).await && !is_admitted(&broker, &old.client(None)).await);
    early.publish("t", 1, "still here").await;
    assert_eq!(early.next().await.text(), "still here");
}

#[tokio::test]
async fn a_silent_or_plain_client_is_dropped() {
    let broker = Authority::new().launch().args(&["--handshake-timeout", "100ms"]).start();
    assert_eq!(answer_to(broker.address("mqtts"), "").await, "");
    assert!(!answer_to(broker.address("stomps"), "CONNECT\n\n\0").await.contains("CONNECTED"));
}

#[test]
fn unusable_settings_stop_the_start() {
    let authority = Authority::new();
    let other_key = KeyPair::generate().unwrap().serialize_pem();
    let refusals = [
        (Launch::new().args(&["--mqtts", "0"]), "mqtts is set, and needs tls_certificate"),
        (Launch::new().file("TRIVIUM_TLS_CLIENT_CA", &authority.pem()), "needs tls_certificate"),
        (authority.launch().file(CERTIFICATE, &authority.pem()), "no unencrypted private key"),
        (authority.launch().file("TRIVIUM_TLS_KEY", &other_key), "the key is not the certificate's"),
    ];
    for (launch, reason) in refusals {
        let refusal = launch.refusal();
        assert!(refusal.contains(reason), "{refusal}");
    }
}
