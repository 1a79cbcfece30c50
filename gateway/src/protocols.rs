//! The protocols that the broker speaks, and the listeners on which it speaks them.

use crate::config::{Address, Listeners};
use crate::server::{Service, Services};
use crate::transport::websocket::{Dialect, Framing};
use std::sync::Arc;
use trivium_amqp::Amqp;
use trivium_core::session::Protocol;
use trivium_core::{Broker, Format};
use trivium_mqtt::Mqtt;
use trivium_stomp::Stomp;

pub const FORMATS: [Format; 3] = [Amqp::FORMAT, Mqtt::FORMAT, Stomp::FORMAT];

const WEB_MQTT: Dialect = Dialect { subprotocols: &["mqtt", "mqttv3.1"], framing: Framing::Stream };
const WEB_STOMP: Dialect = Dialect { subprotocols: &["v12.stomp", "v11.stomp", "v10.stomp"], framing: Framing::Frames };

/// One of each, shared by all its listeners.
pub struct Adapters {
    amqp: Arc<Amqp>,
    mqtt: Arc<Mqtt>,
    stomp: Arc<Stomp>,
}

impl Adapters {
    pub fn new(broker: &Broker) -> Adapters {
        Adapters {
            amqp: Amqp::new(broker.clone()).into(),
            mqtt: Mqtt::new(broker.clone()).into(),
            stomp: Stomp::new(broker.clone()).into(),
        }
    }
}

/// Makes a listener's service, once the broker has recovered.
pub type Start = fn(Services, &Adapters) -> Service;

/// Each listener's name, address and service.
pub fn listeners(at: &Listeners) -> [(&'static str, Address, Start); 6] {
    [
        ("amqp", at.amqp, |serve, adapters| serve.tcp(&adapters.amqp)),
        ("mqtt", at.mqtt, |serve, adapters| serve.tcp(&adapters.mqtt)),
        ("stomp", at.stomp, |serve, adapters| serve.tcp(&adapters.stomp)),
        ("web-mqtt", at.web_mqtt, |serve, adapters| serve.websocket(&adapters.mqtt, &WEB_MQTT)),
        ("web-stomp", at.web_stomp, |serve, adapters| serve.websocket(&adapters.stomp, &WEB_STOMP)),
        ("http", at.http, |serve, _| serve.http()),
    ]
}
