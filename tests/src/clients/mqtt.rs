//! An MQTT 5 client that does nothing unasked: rumqttc's codec on a socket. Its raw half serves any version.

use crate::harness::{Broker, soon};
use bytes::{Bytes, BytesMut};
use rumqttc::v5::mqttbytes::v5::*;
use rumqttc::v5::mqttbytes::{Error, QoS};
use std::collections::VecDeque;
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::TcpStream;

pub fn qos(number: u8) -> QoS {
    rumqttc::v5::mqttbytes::qos(number).unwrap()
}

pub fn message(topic: &str, level: u8, payload: impl AsRef<[u8]>) -> Publish {
    Publish::new(topic, qos(level), payload.as_ref().to_vec(), None)
}

pub fn hex(text: &str) -> Vec<u8> {
    let digits = text.replace(' ', "");
    (0..digits.len()).step_by(2).map(|at| u8::from_str_radix(&digits[at..at + 2], 16).unwrap()).collect()
}

/// A CONNECT to be filled in.
#[derive(Clone)]
pub struct Hello {
    pub client_id: String,
    pub clean_start: bool,
    pub keep_alive: u16,
    pub properties: ConnectProperties,
    pub will: Option<LastWill>,
    pub login: Option<Login>,
}

impl Hello {
    /// For a session that ends with its connection. An empty id has the broker choose one.
    pub fn clean(client_id: &str) -> Hello {
        let properties = ConnectProperties::new();
        Hello { client_id: client_id.into(), clean_start: true, keep_alive: 0, properties, will: None, login: None }
    }

    /// For a session that is resumed, and kept for an hour.
    pub fn persistent(client_id: &str) -> Hello {
        Hello { clean_start: false, ..Hello::clean(client_id) }.with(|asked| asked.session_expiry_interval = Some(3600))
    }

    pub fn with(mut self, change: impl FnOnce(&mut ConnectProperties)) -> Hello {
        change(&mut self.properties);
        self
    }

    pub async fn connect(&self, broker: &Broker) -> Mqtt {
        let (client, answer) = self.try_connect(broker).await;
        assert_eq!(answer.code, ConnectReturnCode::Success);
        Mqtt { session_present: answer.session_present, ..client }
    }

    pub async fn try_connect(&self, broker: &Broker) -> (Mqtt, ConnAck) {
        let Hello { client_id, clean_start, keep_alive, properties, will, login } = self.clone();
        let connect = Connect { client_id, clean_start, keep_alive, properties: Some(properties) };
        let mut client = Mqtt::open(broker).await;
        client.send(Packet::Connect(connect, will, login)).await;
        match client.packet().await {
            Packet::ConnAck(answer) => (client, answer),
            other => panic!("expected CONNACK, got {other:?}"),
        }
    }
}

pub struct Mqtt {
    pub session_present: bool,
    socket: TcpStream,
    input: BytesMut,
    /// Messages that arrived while an answer was awaited.
    early: VecDeque<Publish>,
    /// The QoS 2 messages whose PUBREL is still to come, and is then answered in passing.
    unreleased: Vec<u16>,
    last_id: u16,
}

impl Mqtt {
    pub async fn connect(broker: &Broker) -> Mqtt {
        Hello::clean("").connect(broker).await
    }

    /// Connects and subscribes.
    pub async fn subscriber(broker: &Broker, filter: &str, level: u8) -> Mqtt {
        let mut client = Mqtt::connect(broker).await;
        client.subscribe(filter, level).await;
        client
    }

    /// Only opens the socket.
    pub async fn open(broker: &Broker) -> Mqtt {
        let socket = TcpStream::connect(broker.mqtt()).await.unwrap();
        socket.set_nodelay(true).unwrap();
        let (input, early, unreleased) = Default::default();
        Mqtt { session_present: false, socket, input, early, unreleased, last_id: 0 }
    }

    pub async fn send_bytes(&mut self, bytes: &[u8]) {
        soon(self.socket.write_all(bytes)).await.unwrap();
    }

    /// Sends the first packets, and expects exactly the second in return. Both are in hex.
    pub async fn exchange(&mut self, sent: &str, expected: &str) {
        self.send_bytes(&hex(sent)).await;
        let expected = hex(expected);
        while self.input.len() < expected.len() && self.fill().await {}
        assert_eq!(self.input.split_to(expected.len().min(self.input.len())), expected, "after {sent}");
    }

    /// Waits for the broker to close the socket, and returns what it sent before that.
    pub async fn rest(&mut self) -> Bytes {
        while self.fill().await {}
        self.input.split().freeze()
    }

    /// Expects a DISCONNECT and nothing else, and returns its reason code.
    pub async fn closing_reason(&mut self) -> u8 {
        match &self.rest().await[..] {
            [0xE0, length, reason, rest @ ..] if usize::from(*length) == 1 + rest.len() => *reason,
            other => panic!("expected DISCONNECT, got {other:02x?}"),
        }
    }

    async fn fill(&mut self) -> bool {
        self.input.reserve(64 * 1024);
        soon(self.socket.read_buf(&mut self.input)).await.is_ok_and(|count| count > 0)
    }

    pub async fn send(&mut self, packet: Packet) {
        let mut bytes = BytesMut::new();
        packet.write(&mut bytes, None).unwrap();
        self.send_bytes(&bytes).await;
    }

    pub async fn packet(&mut self) -> Packet {
        loop {
            match Packet::read(&mut self.input, None) {
                Err(Error::InsufficientBytes(_)) => assert!(self.fill().await, "the broker closed the connection"),
                Ok(Packet::PubRel(release)) if self.unreleased.contains(&release.pkid) => {
                    self.unreleased.retain(|id| *id != release.pkid);
                    self.send(Packet::PubComp(PubComp::new(release.pkid, None))).await;
                }
                result => return result.unwrap(),
            }
        }
    }

    /// The next packet that is not a PUBLISH.
    pub async fn answer(&mut self) -> Packet {
        loop {
            match self.packet().await {
                Packet::Publish(publish) => self.early.push_back(publish),
                other => return other,
            }
        }
    }

    async fn ask(&mut self, packet: Packet) -> Packet {
        self.send(packet).await;
        self.answer().await
    }

    fn next_id(&mut self) -> u16 {
        self.last_id = self.last_id % u16::MAX + 1;
        self.last_id
    }

    pub async fn subscribe(&mut self, filter: &str, level: u8) {
        self.subscribe_with(Filter::new(filter, qos(level)), None).await;
    }

    pub async fn subscribe_with(&mut self, filter: Filter, id: Option<usize>) {
        let granted = [SubscribeReasonCode::Success(filter.qos)];
        let properties = Some(SubscribeProperties { id, user_properties: Vec::new() });
        let pkid = self.next_id();
        let answer = self.ask(Packet::Subscribe(Subscribe { pkid, filters: vec![filter], properties })).await;
        assert!(
            matches!(&answer, Packet::SubAck(ack) if ack.pkid == pkid && ack.return_codes == granted),
            "{answer:?}"
        );
    }

    /// Returns whether there was such a subscription.
    pub async fn unsubscribe(&mut self, filter: &str) -> bool {
        let pkid = self.next_id();
        match self.ask(Packet::Unsubscribe(Unsubscribe { pkid, ..Unsubscribe::new(filter, None) })).await {
            Packet::UnsubAck(ack) => ack.reasons == [UnsubAckReason::Success],
            other => panic!("expected UNSUBACK, got {other:?}"),
        }
    }

    /// Publishes, and waits until the broker has taken the message.
    pub async fn publish(&mut self, topic: &str, level: u8, payload: impl AsRef<[u8]>) {
        self.publish_with(message(topic, level, payload)).await;
    }

    pub async fn retain(&mut self, topic: &str, payload: impl AsRef<[u8]>) {
        self.publish_with(Publish { retain: true, ..message(topic, 1, payload) }).await;
    }

    pub async fn publish_with(&mut self, publish: Publish) {
        if publish.qos == QoS::AtMostOnce {
            self.send(Packet::Publish(publish)).await;
            return self.ping().await;
        }
        match self.try_publish(publish).await {
            Packet::PubAck(PubAck { reason: PubAckReason::Success | PubAckReason::NoMatchingSubscribers, .. }) => {}
            Packet::PubRec(PubRec { pkid, reason: PubRecReason::Success, .. }) => {
                assert_eq!(
                    self.ask(Packet::PubRel(PubRel::new(pkid, None))).await,
                    Packet::PubComp(PubComp::new(pkid, None))
                );
            }
            other => panic!("the publish was answered with {other:?}"),
        }
    }

    /// Publishes at QoS 1 or 2, and returns the first answer.
    pub async fn try_publish(&mut self, publish: Publish) -> Packet {
        let pkid = self.next_id();
        self.ask(Packet::Publish(Publish { pkid, ..publish })).await
    }

    pub async fn ping(&mut self) {
        assert_eq!(self.ask(Packet::PingReq(PingReq)).await, Packet::PingResp(PingResp));
    }

    /// The next message, which is not acknowledged.
    pub async fn unacked(&mut self) -> Publish {
        match if let Some(publish) = self.early.pop_front() { Packet::Publish(publish) } else { self.packet().await } {
            Packet::Publish(publish) => publish,
            other => panic!("expected PUBLISH, got {other:?}"),
        }
    }

    pub async fn acknowledge(&mut self, publish: &Publish) {
        match publish.qos {
            QoS::AtMostOnce => {}
            QoS::AtLeastOnce => self.send(Packet::PubAck(PubAck::new(publish.pkid, None))).await,
            QoS::ExactlyOnce => {
                self.unreleased.push(publish.pkid);
                self.send(Packet::PubRec(PubRec::new(publish.pkid, None))).await;
            }
        }
    }

    /// The next message, acknowledged.
    pub async fn next(&mut self) -> Publish {
        let publish = self.unacked().await;
        self.acknowledge(&publish).await;
        publish
    }

    /// The payloads of the next messages.
    pub async fn texts(&mut self, count: usize) -> Vec<String> {
        let mut payloads = Vec::new();
        for _ in 0..count {
            payloads.push(self.next().await.text().into());
        }
        payloads
    }

    /// Fails if the broker has a message for this client now. It takes two pings, since an answer may overtake one.
    pub async fn assert_idle(&mut self) {
        self.ping().await;
        self.ping().await;
        assert_eq!(self.early, []);
    }

    /// Says goodbye, and waits until the broker has let go of the connection.
    pub async fn disconnect(mut self) {
        self.send_bytes(&hex("e000")).await;
        self.rest().await;
    }

    /// Like `disconnect`, without the goodbye.
    pub async fn vanish(mut self) {
        self.socket.shutdown().await.unwrap();
        self.rest().await;
    }
}

pub trait PublishExt {
    fn text(&self) -> &str;
    fn topic_name(&self) -> &str;
    fn given(&self) -> PublishProperties;
    /// The first user property of this name.
    fn user_property(&self, name: &str) -> Option<&str>;
}

impl PublishExt for Publish {
    fn text(&self) -> &str {
        str::from_utf8(&self.payload).unwrap()
    }

    fn topic_name(&self) -> &str {
        str::from_utf8(&self.topic).unwrap()
    }

    fn given(&self) -> PublishProperties {
        self.properties.clone().unwrap_or_default()
    }

    fn user_property(&self, name: &str) -> Option<&str> {
        self.properties.as_ref()?.user_properties.iter().find(|(found, _)| found == name).map(|(_, value)| &**value)
    }
}
