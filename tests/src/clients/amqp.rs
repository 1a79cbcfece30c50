//! An AMQP client: lapin, with short forms of what most tests do.

use crate::harness::{Broker, eventually, soon};
use futures_util::StreamExt;
use lapin::message::Delivery;
use lapin::options::*;
use lapin::types::{AMQPValue, FieldTable};
use lapin::{BasicProperties, Channel, Confirmation, Connection, ConnectionProperties, ErrorKind, ExchangeKind, Queue};
use std::ops::Deref;
use std::sync::Arc;

/// A field table: `table! { "x-message-ttl" => 50, "x-overflow" => "reject-publish" }`.
macro_rules! table {
    ($($name:expr => $value:expr),* $(,)?) => {
        lapin::types::FieldTable::from(std::collections::BTreeMap::from([
            $(($name.into(), $crate::clients::amqp::Field::into_field($value))),*
        ]))
    };
}
pub(crate) use table;

pub trait Field {
    fn into_field(self) -> AMQPValue;
}

macro_rules! fields {
    ($($type:ty),*) => {
        $(impl Field for $type {
            fn into_field(self) -> AMQPValue {
                self.into()
            }
        })*
    };
}
fields!(bool, i32, i64, f64, FieldTable, AMQPValue);

impl Field for &str {
    fn into_field(self) -> AMQPValue {
        AMQPValue::LongString(self.into())
    }
}

impl<T: Field, const N: usize> Field for [T; N] {
    fn into_field(self) -> AMQPValue {
        AMQPValue::FieldArray(Vec::from(self.map(T::into_field)).into())
    }
}

/// One channel, in confirm mode. It dereferences to lapin's, for all that has no short form here.
pub struct Amqp {
    pub channel: Channel,
    pub connection: Arc<Connection>,
}

impl Deref for Amqp {
    type Target = Channel;

    fn deref(&self) -> &Channel {
        &self.channel
    }
}

impl Amqp {
    pub async fn connect(broker: &Broker) -> Amqp {
        Amqp::connect_to(&format!("amqp://guest:guest@{}/%2f", broker.amqp())).await.unwrap()
    }

    pub async fn connect_to(uri: &str) -> lapin::Result<Amqp> {
        Ok(Amqp::on(Arc::new(soon(Connection::connect(uri, ConnectionProperties::default())).await?)).await)
    }

    /// Another channel on the same connection.
    pub async fn sibling(&self) -> Amqp {
        Amqp::on(self.connection.clone()).await
    }

    async fn on(connection: Arc<Connection>) -> Amqp {
        let channel = soon(connection.create_channel()).await.unwrap();
        soon(channel.confirm_select(ConfirmSelectOptions::default())).await.unwrap();
        Amqp { channel, connection }
    }

    pub async fn disconnect(self) {
        soon(self.connection.close(200, "done".into())).await.unwrap();
    }

    /// Declares a durable queue.
    pub async fn queue(&self, name: &str, arguments: FieldTable) {
        self.try_queue(name, arguments).await.unwrap();
    }

    pub async fn try_queue(&self, name: &str, arguments: FieldTable) -> lapin::Result<Queue> {
        soon(self.queue_declare(name.into(), QueueDeclareOptions::durable(), arguments)).await
    }

    /// Declares a durable exchange.
    pub async fn exchange(&self, name: &str, kind: &str, arguments: FieldTable) {
        self.try_exchange(name, kind, arguments).await.unwrap();
    }

    pub async fn try_exchange(&self, name: &str, kind: &str, arguments: FieldTable) -> lapin::Result<()> {
        let options = ExchangeDeclareOptions { durable: true, ..Default::default() };
        soon(self.exchange_declare(name.into(), ExchangeKind::Custom(kind.into()), options, arguments)).await
    }

    pub async fn bind(&self, queue: &str, exchange: &str, key: &str) {
        self.bind_with(queue, exchange, key, table! {}).await.unwrap();
    }

    pub async fn bind_with(&self, queue: &str, exchange: &str, key: &str, arguments: FieldTable) -> lapin::Result<()> {
        soon(self.queue_bind(queue.into(), exchange.into(), key.into(), Default::default(), arguments)).await
    }

    /// Declares a durable queue and binds it.
    pub async fn bound_queue(&self, queue: &str, exchange: &str, key: &str) {
        self.queue(queue, table! {}).await;
        self.bind(queue, exchange, key).await;
    }

    /// Publishes, and waits until the broker has accepted the message.
    pub async fn publish(&self, exchange: &str, key: &str, body: impl AsRef<[u8]>) {
        self.publish_with(exchange, key, body, BasicProperties::default()).await;
    }

    pub async fn publish_with(&self, exchange: &str, key: &str, body: impl AsRef<[u8]>, properties: BasicProperties) {
        assert!(self.try_publish(exchange, key, body, properties).await.unwrap().is_ack());
    }

    /// Publishes as mandatory, so that the confirmation holds the message if no queue took it.
    pub async fn try_publish(
        &self,
        exchange: &str,
        key: &str,
        body: impl AsRef<[u8]>,
        properties: BasicProperties,
    ) -> lapin::Result<Confirmation> {
        let options = BasicPublishOptions { mandatory: true, ..Default::default() };
        soon(self.basic_publish(exchange.into(), key.into(), options, body.as_ref(), properties).await?).await
    }

    /// Consumes without acks.
    pub async fn consume(&self, queue: &str) -> Consumer {
        self.try_consume(queue, BasicConsumeOptions { no_ack: true, ..Default::default() }, table! {}).await.unwrap()
    }

    pub async fn consume_with_acks(&self, queue: &str, arguments: FieldTable) -> Consumer {
        self.try_consume(queue, BasicConsumeOptions::default(), arguments).await.unwrap()
    }

    pub async fn try_consume(
        &self,
        queue: &str,
        options: BasicConsumeOptions,
        arguments: FieldTable,
    ) -> lapin::Result<Consumer> {
        soon(self.basic_consume(queue.into(), "".into(), options, arguments)).await.map(Consumer)
    }

    /// Consumes, without acks, from a new queue that is bound to `amq.topic`.
    pub async fn subscribe(&self, pattern: &str) -> Consumer {
        let options = QueueDeclareOptions { exclusive: true, ..Default::default() };
        let queue = soon(self.queue_declare("".into(), options, table! {})).await.unwrap();
        self.bind(queue.name().as_str(), "amq.topic", pattern).await;
        self.consume(queue.name().as_str()).await
    }

    pub async fn prefetch(&self, count: u16) {
        soon(self.basic_qos(count, BasicQosOptions::default())).await.unwrap();
    }

    /// Takes a message, which then has to be settled.
    pub async fn get(&self, queue: &str) -> Option<Delivery> {
        soon(self.basic_get(queue.into(), BasicGetOptions::default())).await.unwrap().map(|got| got.delivery)
    }

    /// Like `get`, but waits for a message.
    pub async fn take(&self, queue: &str) -> Delivery {
        self.await_count(queue, |ready| ready > 0).await;
        self.get(queue).await.unwrap()
    }

    /// Takes all that is ready, and returns the bodies.
    pub async fn drain(&self, queue: &str) -> Vec<String> {
        let mut bodies = Vec::new();
        while let Some(got) = soon(self.basic_get(queue.into(), BasicGetOptions { no_ack: true })).await.unwrap() {
            bodies.push(got.delivery.text().into());
        }
        bodies
    }

    /// Declares passively. An error closes the channel.
    pub async fn inspect(&self, queue: &str) -> lapin::Result<Queue> {
        let options = QueueDeclareOptions { passive: true, ..Default::default() };
        soon(self.queue_declare(queue.into(), options, table! {})).await
    }

    pub async fn has_queue(&self, queue: &str) -> bool {
        self.sibling().await.inspect(queue).await.map_or_else(|error| refusal::<()>(Err(error)).0 != 404, |_| true)
    }

    /// How many messages are ready.
    pub async fn count(&self, queue: &str) -> u32 {
        self.inspect(queue).await.unwrap().message_count()
    }

    pub async fn await_count(&self, queue: &str, is_right: impl Fn(u32) -> bool) {
        eventually(&format!("'{queue}' has the right length"), async || is_right(self.count(queue).await)).await;
    }
}

/// Dropping it cancels it.
pub struct Consumer(pub lapin::Consumer);

impl Consumer {
    pub async fn next(&mut self) -> Delivery {
        self.try_next().await.expect("the consumer was cancelled").unwrap()
    }

    /// `None` once it is cancelled, and an error once its channel is closed.
    pub async fn try_next(&mut self) -> Option<lapin::Result<Delivery>> {
        soon(self.0.next()).await
    }

    /// The bodies of the next deliveries.
    pub async fn texts(&mut self, count: usize) -> Vec<String> {
        let mut bodies = Vec::new();
        for _ in 0..count {
            bodies.push(self.next().await.text().into());
        }
        bodies
    }
}

pub trait DeliveryExt {
    fn text(&self) -> &str;
    fn header(&self, name: &str) -> Option<&AMQPValue>;
    async fn acknowledge(&self);
    async fn requeue(&self);
    /// Rejects without requeueing.
    async fn discard(&self);
}

impl DeliveryExt for Delivery {
    fn text(&self) -> &str {
        str::from_utf8(&self.data).unwrap()
    }

    fn header(&self, name: &str) -> Option<&AMQPValue> {
        self.properties.headers().as_ref()?.inner().get(name)
    }

    async fn acknowledge(&self) {
        assert!(self.ack(BasicAckOptions::default()).await.unwrap());
    }

    async fn requeue(&self) {
        assert!(self.nack(BasicNackOptions { requeue: true, multiple: false }).await.unwrap());
    }

    async fn discard(&self) {
        assert!(self.reject(BasicRejectOptions { requeue: false }).await.unwrap());
    }
}

pub fn persistent() -> BasicProperties {
    BasicProperties::default().with_delivery_mode(2)
}

pub fn with_headers(headers: FieldTable) -> BasicProperties {
    BasicProperties::default().with_headers(headers)
}

/// The code and the text with which the broker refused.
#[track_caller]
pub fn refusal<T>(result: lapin::Result<T>) -> (u16, String) {
    match result.err().expect("the broker did not refuse").kind() {
        ErrorKind::ProtocolError(error) => (error.get_id(), error.get_message().to_string()),
        other => panic!("not a refusal: {other:?}"),
    }
}

#[track_caller]
pub fn assert_refused<T>(result: lapin::Result<T>, code: u16, text: &str) {
    let refusal = refusal(result);
    assert!(refusal.0 == code && refusal.1.contains(text), "expected {code} with {text:?}, got {refusal:?}");
}
