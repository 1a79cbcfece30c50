//! AMQP 0-9-1, as its clients see it.

mod bad_input;
mod consuming;
mod dead_letters;
mod declaring;
mod delays;
mod direct_reply;
mod exchanges;
mod expiry;
mod foreign;
mod framing;
mod handshake;
mod limits;
mod pressure;
mod properties;
mod publishing;
mod retries;
mod transactions;

use crate::clients::amqp::Amqp;
use crate::harness::Broker;

async fn start() -> (Broker, Amqp) {
    let broker = Broker::start();
    let amqp = Amqp::connect(&broker).await;
    (broker, amqp)
}

async fn restart(broker: &mut Broker) -> Amqp {
    broker.restart();
    Amqp::connect(broker).await
}
