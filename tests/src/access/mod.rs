//! Who may do what, on every protocol: logins, permissions, limits, TLS and tokens.

mod limits;
mod logins;
mod operations;
mod reloading;
mod replies;
mod revocation;
mod sessions;
pub mod tls;
mod tokens;
mod topics;

use crate::clients::amqp::Amqp;
use crate::clients::http::Http;
use crate::clients::mqtt::{Hello, Mqtt, message, qos};
use crate::clients::stomp::{Frame, Stomp};
use crate::gateway::answer_to;
use crate::gateway::websocket::WebStomp;
use crate::harness::Broker;
use rumqttc::v5::mqttbytes::v5::*;
use serde_json::{Value, json};

/// Every user's but guest's.
const PASSWORD: &str = "open-sesame";
const EVERYTHING: [&str; 3] = [".*"; 3];

/// A request by guest that must succeed. `request` is a method and a path under `/api/`.
async fn administer(broker: &Broker, request: &str, body: Value) -> Value {
    let (method, path) = request.split_once(' ').unwrap();
    let answer = Http::guest(broker).send(method, path, body).await;
    assert!(answer.status < 300, "{request}: {answer:?}");
    answer.json()
}

async fn add_user(broker: &Broker, name: &str, permissions: [&str; 3]) {
    administer(broker, &format!("PUT users/{name}"), json!({"password": PASSWORD, "tags": ""})).await;
    permit(broker, name, permissions).await;
}

async fn permit(broker: &Broker, name: &str, [configure, write, read]: [&str; 3]) {
    let permissions = json!({"configure": configure, "write": write, "read": read});
    administer(broker, &format!("PUT permissions/%2F/{name}"), permissions).await;
}

async fn permit_topics(broker: &Broker, name: &str, write: &str, read: &str) {
    let permissions = json!({"exchange": "amq.topic", "write": write, "read": read});
    administer(broker, &format!("PUT topic-permissions/%2F/{name}"), permissions).await;
}

/// A broker with users who may do everything, as yet.
async fn start_with(users: &[&str]) -> Broker {
    let broker = Broker::start();
    for user in users {
        add_user(&broker, user, EVERYTHING).await;
    }
    broker
}

async fn try_amqp(broker: &Broker, user: &str, password: &str) -> lapin::Result<Amqp> {
    Amqp::connect_to(&format!("amqp://{user}:{password}@{}/%2f", broker.amqp())).await
}

async fn amqp_as(broker: &Broker, user: &str) -> Amqp {
    try_amqp(broker, user, PASSWORD).await.unwrap()
}

async fn try_stomp(broker: &Broker, user: &str, password: &str) -> (Stomp, Frame) {
    Stomp::greet(broker, &[("accept-version", "1.2"), ("login", user), ("passcode", password)]).await
}

async fn stomp_as(broker: &Broker, user: &str) -> Stomp {
    let (client, answer) = try_stomp(broker, user, PASSWORD).await;
    assert_eq!(answer.command, "CONNECTED");
    client
}

/// What a STOMP client that gives no login is told, over a WebSocket whose request has these headers.
async fn answer_to_stranger(broker: &Broker, headers: &[(&str, &str)]) -> String {
    WebStomp::greet_with(broker, "localhost/ws", headers, "").await.1
}

/// Whether this login works on AMQP, MQTT and STOMP. They must agree.
async fn logs_in(broker: &Broker, user: &str, password: &str) -> bool {
    let by_amqp = try_amqp(broker, user, password).await.is_ok();
    let hello = Hello { login: Some(Login::new(user, password)), ..Hello::clean("") };
    assert_eq!(hello.verdict(broker).await == ConnectReturnCode::Success, by_amqp);
    assert_eq!(try_stomp(broker, user, password).await.1.command == "CONNECTED", by_amqp);
    by_amqp
}

impl Hello {
    fn by(self, user: &str) -> Hello {
        Hello { login: Some(Login::new(user, PASSWORD)), ..self }
    }

    fn leaving(self, topic: &str, delay: u32) -> Hello {
        let properties = LastWillProperties {
            delay_interval: Some(delay),
            payload_format_indicator: None,
            message_expiry_interval: None,
            content_type: None,
            response_topic: None,
            correlation_data: None,
            user_properties: Vec::new(),
        };
        Hello { will: Some(LastWill::new(topic, "gone", qos(1), false, Some(properties))), ..self }
    }

    async fn verdict(&self, broker: &Broker) -> ConnectReturnCode {
        self.try_connect(broker).await.1.code
    }
}

impl Mqtt {
    /// Whichever the answer, the connection must go on.
    async fn may_subscribe(&mut self, filter: &str) -> bool {
        let filters = vec![Filter::new(filter, qos(1))];
        self.send(Packet::Subscribe(Subscribe { pkid: 999, filters, properties: None })).await;
        let Packet::SubAck(answer) = self.answer().await else { panic!("expected SUBACK") };
        self.ping().await;
        match answer.return_codes[..] {
            [SubscribeReasonCode::Success(_)] => true,
            [SubscribeReasonCode::NotAuthorized] => false,
            _ => panic!("{answer:?}"),
        }
    }

    async fn may_publish(&mut self, topic: &str) -> bool {
        self.may_send(message(topic, 1, topic)).await
    }

    async fn may_send(&mut self, publish: Publish) -> bool {
        match self.try_publish(publish).await {
            Packet::PubAck(PubAck { reason: PubAckReason::NotAuthorized, .. }) => false,
            Packet::PubAck(PubAck { reason: PubAckReason::Success | PubAckReason::NoMatchingSubscribers, .. }) => true,
            other => panic!("{other:?}"),
        }
    }
}
