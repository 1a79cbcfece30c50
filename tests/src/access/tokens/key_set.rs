//! Keys that are fetched from a JWKS address.

use super::*;
use crate::access::tls::{Authority, read_identity, ring};
use crate::harness::eventually;
use ring::rand::SystemRandom;
use ring::signature::{ECDSA_P256_SHA256_FIXED_SIGNING, EcdsaKeyPair, Ed25519KeyPair, KeyPair};
use std::sync::{Arc, Mutex};
use std::time::Instant;
use tokio::io::{AsyncBufReadExt, AsyncWriteExt, BufReader};
use tokio::net::TcpListener;
use tokio_rustls::TlsAcceptor;

/// An HTTPS server with one document.
struct Issuer {
    url: String,
    authority: Authority,
    /// The document, and how often it was fetched.
    state: Arc<Mutex<(String, u64)>>,
}

impl Issuer {
    async fn start(document: String) -> Issuer {
        let (authority, state) = (Authority::new(), Arc::new(Mutex::new((document, 0))));
        let (chain, key) = read_identity(&authority.issue("issuer"));
        let config = rustls::ServerConfig::builder_with_provider(ring()).with_safe_default_protocol_versions().unwrap();
        let tls = TlsAcceptor::from(Arc::new(config.with_no_client_auth().with_single_cert(chain, key).unwrap()));
        let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
        let (url, served) =
            (format!("https://localhost:{}/keys", listener.local_addr().unwrap().port()), state.clone());
        tokio::spawn(async move {
            while let Ok((socket, _)) = listener.accept().await {
                let Ok(socket) = tls.accept(socket).await else { continue };
                let mut lines = BufReader::new(socket).lines();
                while !lines.next_line().await.unwrap().unwrap().is_empty() {}
                served.lock().unwrap().1 += 1;
                let body = served.lock().unwrap().0.clone();
                let answer = format!("HTTP/1.1 200 OK\r\nContent-Length: {}\r\n\r\n{body}", body.len());
                let _ = lines.get_mut().write_all(answer.as_bytes()).await;
                let _ = lines.get_mut().shutdown().await;
            }
        });
        Issuer { url, authority, state }
    }

    fn launch(&self) -> Launch {
        Launch::new().args(&["--jwt-jwks-url", &self.url]).file("TRIVIUM_JWT_JWKS_CA", &self.authority.pem())
    }

    fn fetches(&self) -> u64 {
        self.state.lock().unwrap().1
    }
}

/// A key set with a new key, and a token that is signed with it.
fn by_ecdsa(kid: &str) -> (String, String) {
    let (algorithm, random) = (&ECDSA_P256_SHA256_FIXED_SIGNING, SystemRandom::new());
    let pkcs8 = EcdsaKeyPair::generate_pkcs8(algorithm, &random).unwrap();
    let key = EcdsaKeyPair::from_pkcs8(algorithm, pkcs8.as_ref(), &random).unwrap();
    let (x, y) = key.public_key().as_ref()[1..].split_at(32);
    let set =
        json!({"keys": [{"kty": "other"}, {"kty": "EC", "crv": "P-256", "kid": kid, "x": base64(x), "y": base64(y)}]});
    let sign = |text: &[u8]| key.sign(&random, text).unwrap().as_ref().into();
    (set.to_string(), token(json!({"alg": "ES256", "kid": kid}), json!({}), sign))
}

fn by_ed25519(kid: &str) -> (String, String) {
    let key = Ed25519KeyPair::from_seed_unchecked(&[7; 32]).unwrap();
    let set = json!({"keys": [{"kty": "OKP", "crv": "Ed25519", "kid": kid, "x": base64(key.public_key())}]});
    (set.to_string(), token(json!({"alg": "EdDSA", "kid": kid}), json!({}), |text| key.sign(text).as_ref().into()))
}

async fn is_accepted(broker: &Broker, token: &str) -> bool {
    try_stomp(broker, "", token).await.1.command == "CONNECTED"
}

#[tokio::test]
async fn keys_are_kept_and_fetched_again_for_an_unknown_one_at_a_bounded_rate() {
    let ((old_set, old), (new_set, new)) = (by_ecdsa("old"), by_ed25519("new"));
    let issuer = Issuer::start(old_set).await;
    let broker = issuer.launch().start();
    let start = Instant::now();
    assert!(logs_in(&broker, "x", &old).await);
    assert_eq!(issuer.fetches(), 1);

    for _ in 0..30 {
        assert!(!is_accepted(&broker, &new).await);
    }
    assert!(issuer.fetches() <= 1 + start.elapsed().as_secs());

    issuer.state.lock().unwrap().0 = new_set;
    eventually("the new key is known", async || is_accepted(&broker, &new).await).await;
    assert!(!is_accepted(&broker, &old).await);
}

#[tokio::test]
async fn a_bad_answer_leaves_the_old_keys() {
    let ((set, known), (other_set, unknown)) = (by_ecdsa("known"), by_ed25519("unknown"));
    let issuer = Issuer::start(set).await;
    let broker = issuer.launch().start();
    assert!(is_accepted(&broker, &known).await);
    issuer.state.lock().unwrap().0 = other_set + &" ".repeat(1 << 20);
    eventually("it has tried", async || !is_accepted(&broker, &unknown).await && issuer.fetches() > 1).await;
    assert!(is_accepted(&broker, &known).await);
    assert!(broker.log().contains("length limit exceeded"));
}

#[tokio::test]
async fn an_untrusted_server_is_not_asked() {
    let (set, token) = by_ecdsa("key");
    let issuer = Issuer::start(set).await;
    let broker = issuer.launch().file("TRIVIUM_JWT_JWKS_CA", &Authority::new().pem()).start();
    assert!(try_stomp(&broker, "", &token).await.1.text().contains("could not be fetched"));
    assert_eq!(issuer.fetches(), 0);
}
