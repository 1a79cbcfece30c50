//! Moves many messages over AMQP, faster than a full client does in a debug build.

use crate::clients::amqp::persistent;
use crate::clients::raw_amqp::{RawAmqp, method, publish_frames};
use crate::harness::Broker;
use amq_protocol::protocol::{AMQPClass, BasicProperties, basic};
use std::ops::Range;

/// A body of at least `size` bytes that is different for each number.
pub fn numbered(number: usize, size: usize) -> Vec<u8> {
    let word = format!("<{number}>");
    word.repeat(size.div_ceil(word.len())).into()
}

/// One channel, in confirm mode.
pub struct Bulk {
    pub raw: RawAmqp,
    published: u64,
    confirmed: u64,
}

impl Bulk {
    pub async fn connect(broker: &Broker) -> Bulk {
        let mut raw = RawAmqp::open(broker).await;
        raw.call(1, method!(confirm::Select)).await;
        Bulk { raw, published: 0, confirmed: 0 }
    }

    pub async fn publish(&mut self, queue: &str, body: &[u8], properties: BasicProperties) {
        self.raw.write(&publish_frames(1, queue, body, properties)).await;
        self.published += 1;
    }

    pub async fn await_confirms_up_to(&mut self, count: u64) {
        while self.confirmed < count {
            match self.raw.method_on(1).await {
                AMQPClass::Basic(basic::AMQPMethod::Ack(ack)) => self.confirmed = ack.delivery_tag,
                other => panic!("expected a confirm, got {other:?}"),
            }
        }
    }

    pub async fn await_confirms(&mut self) {
        self.await_confirms_up_to(self.published).await;
    }

    /// Publishes persistent, numbered messages, and waits for their confirms.
    pub async fn fill(&mut self, queue: &str, numbers: Range<usize>, size: usize) {
        for number in numbers {
            self.publish(queue, &numbered(number, size), persistent()).await;
        }
        self.await_confirms().await;
    }

    pub async fn consume(&mut self, queue: &str, no_ack: bool) {
        self.raw.call(1, method!(basic::Consume { queue: queue, no_ack: no_ack })).await;
    }

    /// The body of the next delivery. Delivery tags count from 1.
    pub async fn next_body(&mut self) -> Vec<u8> {
        const DELIVER: [u8; 4] = [0, 60, 0, 60];
        assert_eq!(self.raw.read_frame().await[7..11], DELIVER);
        let size = u64::from_be_bytes(self.raw.read_frame().await[11..19].try_into().unwrap());
        let mut body = Vec::new();
        while (body.len() as u64) < size {
            let frame = self.raw.read_frame().await;
            body.extend_from_slice(&frame[7..frame.len() - 1]);
        }
        body
    }

    pub async fn expect(&mut self, numbers: impl IntoIterator<Item = usize>, size: usize) {
        for number in numbers {
            let body = self.next_body().await;
            assert!(body == numbered(number, size), "expected {number}, got {:.20}", String::from_utf8_lossy(&body));
        }
    }

    pub async fn count(&mut self, queue: &str) -> u32 {
        match self.raw.call(1, method!(queue::Declare { queue: queue, passive: true })).await {
            AMQPClass::Queue(amq_protocol::protocol::queue::AMQPMethod::DeclareOk(found)) => found.message_count,
            other => panic!("expected queue.declare-ok, got {other:?}"),
        }
    }
}

/// Takes everything from a queue, which must be exactly these numbered messages.
pub async fn expect_all(broker: &Broker, queue: &str, numbers: impl IntoIterator<Item = usize>, size: usize) {
    let numbers = Vec::from_iter(numbers);
    let mut client = Bulk::connect(broker).await;
    assert_eq!(client.count(queue).await as usize, numbers.len());
    client.consume(queue, true).await;
    client.expect(numbers, size).await;
}
