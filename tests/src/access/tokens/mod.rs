//! JSON Web Tokens as passwords.

mod key_set;

use super::*;
use crate::clients::amqp::{assert_refused, table};
use crate::clients::mqtt::PublishExt;
use crate::harness::Launch;
use base64::prelude::{BASE64_URL_SAFE_NO_PAD, Engine};
use ring::hmac;
use std::time::SystemTime;

const SECRET: &str = "a secret of more than thirty-two bytes";
const ALL_SCOPES: &str = "rabbitmq.configure:*/* rabbitmq.write:*/* rabbitmq.read:*/*";

fn now() -> f64 {
    SystemTime::UNIX_EPOCH.elapsed().unwrap().as_secs_f64()
}

fn base64(bytes: impl AsRef<[u8]>) -> String {
    BASE64_URL_SAFE_NO_PAD.encode(bytes)
}

/// A token that allows everything for an hour, but for `changes`.
fn token(header: Value, changes: Value, sign: impl Fn(&[u8]) -> Vec<u8>) -> String {
    let mut claims =
        json!({"sub": "service", "aud": ["other", "rabbitmq"], "exp": now() + 3600.0, "scope": ALL_SCOPES});
    claims.as_object_mut().unwrap().extend(changes.as_object().unwrap().clone());
    let text = format!("{}.{}", base64(header.to_string()), base64(claims.to_string()));
    format!("{text}.{}", base64(sign(text.as_bytes())))
}

fn signed_with(secret: &str, changes: Value) -> String {
    let key = hmac::Key::new(hmac::HMAC_SHA256, secret.as_bytes());
    token(json!({"alg": "HS256"}), changes, |text| hmac::sign(&key, text).as_ref().into())
}

fn signed(changes: Value) -> String {
    signed_with(SECRET, changes)
}

fn launch() -> Launch {
    Launch::new().file("TRIVIUM_JWT_SECRET_FILE", &format!("{SECRET}\r\n"))
}

fn bearing(token: &str, hello: Hello) -> Hello {
    Hello { login: Some(Login::new("ignored", token)), ..hello }
}

#[tokio::test]
async fn only_a_valid_token_for_this_broker_logs_in() {
    let broker = launch().args(&["--jwt-issuer", "us"]).start();
    assert!(logs_in(&broker, "ignored", &signed(json!({"iss": "us"}))).await);
    assert!(logs_in(&broker, "guest", "guest").await);
    let refusals = [
        (signed(json!({"iss": "them"})), "issuer is not 'us'"),
        (signed(json!({"iss": "us", "aud": "other"})), "audience is not 'rabbitmq'"),
        (signed(json!({"iss": "us", "exp": now() - 1.0})), "has expired"),
        (signed(json!({"iss": "us", "exp": "never"})), "exp is no number"),
        (signed(json!({"iss": "us", "nbf": now() + 3600.0})), "not valid yet"),
        (signed(json!({"iss": "us", "sub": ""})), "no sub"),
        (signed(json!({"iss": "us", "scope": "other.read:*/* rabbitmq.read:closed/*"})), "access to vhost '/' refused"),
        (signed_with("another secret", json!({"iss": "us"})), "not signed by a known key"),
        (token(json!({"alg": "none"}), json!({"iss": "us"}), |_| Vec::new()), "not signed by a known key"),
        ("eyJ.x.y".into(), "malformed"),
    ];
    for (token, reason) in refusals {
        let (_, answer) = try_stomp(&broker, "", &token).await;
        assert!(answer.text().contains(reason), "{reason}: {}", answer.text());
        assert!(broker.log().contains(reason) && !broker.log().contains(&token));
    }
}

/// The signatures are OpenSSL's, by the private half of `rsa.pem`.
#[tokio::test]
async fn a_public_key_checks_its_own_algorithms_and_is_no_secret() {
    let key = include_str!("rsa.pem");
    let broker = Launch::new().file("TRIVIUM_JWT_KEY", key).start();
    let claims = base64(r#"{"aud":"rabbitmq","scope":"rabbitmq.read:*/*","sub":"service"}"#);
    for (algorithm, signature) in include_str!("rsa-signatures.txt").lines().map(|line| line.split_once(' ').unwrap()) {
        let header = base64(json!({"alg": algorithm}).to_string());
        assert!(logs_in(&broker, "ignored", &format!("{header}.{claims}.{signature}")).await);
        assert!(!logs_in(&broker, "ignored", &format!("{header}.{}.{signature}", base64("{}"))).await);
    }
    assert!(!logs_in(&broker, "ignored", &signed_with(key, json!({}))).await);
}

#[tokio::test]
async fn scopes_are_permissions_and_tags() {
    let broker = launch().args(&["--jwt-scope-claim", "access.roles", "--jwt-user-claim", "name"]).start();
    let scope = "rabbitmq.configure:%2F/mqtt-* rabbitmq.write:*/mqtt-* rabbitmq.read:*/mqtt-* \
                 rabbitmq.write:*/amq.topic/out.{name}.* rabbitmq.read:*/amq.topic/in.{client_id}";
    let token = signed(json!({"name": "ann", "scope": scope, "access": {"roles": ["rabbitmq.tag:management"]}}));
    let mut device = bearing(&token, Hello::clean("id")).connect(&broker).await;
    assert!(device.may_publish("out/ann/x").await && !device.may_publish("out/bob/x").await);
    assert!(device.may_subscribe("in/id").await && !device.may_subscribe("in/#").await);
    assert_refused(try_amqp(&broker, "x", &token).await.unwrap().try_queue("q", table! {}).await, 403, "user 'ann'");

    let bearer = Http::anonymous(&broker).with("authorization", &format!("Bearer {token}"));
    assert_eq!(bearer.get("whoami").await["name"], "ann");
    assert_eq!(bearer.status("GET", "users", "").await, 401);
}

#[tokio::test]
async fn connections_end_with_their_token_unless_it_is_renewed() {
    let broker = launch().start();
    let brief = signed(json!({"exp": now() + 4.0}));
    let renewed = try_amqp(&broker, "x", &brief).await.unwrap();
    renewed.connection.update_secret(signed(json!({})).into(), "renewal".into()).await.unwrap();
    let amqp = try_amqp(&broker, "x", &brief).await.unwrap();
    let mut consumer = amqp.subscribe("t").await;
    let mut mqtt = bearing(&brief, Hello::clean("")).connect(&broker).await;
    let (mut stomp, _) = try_stomp(&broker, "x", &brief).await;

    assert_refused(consumer.try_next().await.unwrap(), 320, "expired");
    assert_eq!(mqtt.closing_reason().await, 0x98);
    assert!(stomp.error().await.text().contains("expired"));
    renewed.queue("still-open", table! {}).await;
}

#[tokio::test]
async fn a_renewal_brings_its_own_permissions_and_must_be_the_same_users() {
    let broker = launch().start();
    let renew = async |secret: String| {
        let amqp = try_amqp(&broker, "x", &signed(json!({}))).await.unwrap();
        amqp.connection.update_secret(secret.into(), "renewal".into()).await.map(|()| amqp)
    };
    let narrowed = renew(signed(json!({"scope": "rabbitmq.read:*/*"}))).await.unwrap();
    assert_refused(narrowed.try_queue("q", table! {}).await, 403, "configure access");
    assert_refused(renew(signed(json!({"sub": "other"}))).await, 530, "another user's");
    assert_refused(renew(signed(json!({"exp": 1}))).await, 530, "has expired");
}

#[tokio::test]
async fn a_resumed_session_subscribes_under_its_new_token() {
    let broker = launch().start();
    let narrow = "rabbitmq.configure:*/* rabbitmq.write:*/* rabbitmq.read:*/*/%23";
    let mut device = bearing(&signed(json!({"scope": narrow})), Hello::persistent("id")).connect(&broker).await;
    device.subscribe("#", 1).await;
    device.disconnect().await;
    let mut device = bearing(&signed(json!({})), Hello::persistent("id")).connect(&broker).await;
    device.subscribe("#", 1).await;
    device.publish("t", 1, "now allowed").await;
    assert_eq!(device.next().await.text(), "now allowed");
}

#[tokio::test]
async fn a_reload_changes_the_keys() {
    let broker = launch().start();
    let next = SECRET.to_uppercase();
    broker.rewrite("TRIVIUM_JWT_SECRET_FILE", &next);
    broker.reload().await;
    assert!(logs_in(&broker, "x", &signed_with(&next, json!({}))).await);
    assert!(!logs_in(&broker, "x", &signed(json!({}))).await);
}

#[test]
fn unsafe_settings_stop_the_start() {
    let private_key = rcgen::KeyPair::generate().unwrap().serialize_pem();
    assert!(Launch::new().file("TRIVIUM_JWT_SECRET_FILE", "short").refusal().contains("at least 32 bytes"));
    assert!(Launch::new().file("TRIVIUM_JWT_KEY", &private_key).refusal().contains("only public keys"));
    assert!(Launch::new().args(&["--jwt-issuer", "us"]).refusal().contains("needs jwt_key"));
    assert!(Launch::new().args(&["--jwt-jwks-url", "http://keys.invalid/"]).refusal().contains("expected an https"));
}
