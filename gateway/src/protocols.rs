//! The protocols that the broker speaks, and the listeners on which it speaks them.

use crate::config::{Address, Options};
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

/// A listener, as the options want it.
pub struct Plan<'a> {
    pub name: &'static str,
    pub protocol: &'static str,
    pub address: Address,
    pub is_tls: bool,
    pub anonymous_user: Option<&'a str>,
    pub start: Start,
}

/// Each listener, and then each one's twin for TLS. A twin that has no address is on if there is a certificate.
pub fn listeners(options: &Options) -> Vec<Plan<'_>> {
    let (at, users) = (&options.listeners, &options.users);
    let twin = |address: Option<Address>, port| {
        address.unwrap_or(if options.tls.tls_certificate.is_some() { Address::Port(port) } else { Address::Off })
    };
    let amqp: (_, Start) = ("amqp", |serve, adapters| serve.tcp(&adapters.amqp));
    let mqtt: (_, Start) = ("mqtt", |serve, adapters| serve.tcp(&adapters.mqtt));
    let stomp: (_, Start) = ("stomp", |serve, adapters| serve.tcp(&adapters.stomp));
    let web_mqtt: (_, Start) = ("mqtt", |serve, adapters| serve.websocket(&adapters.mqtt, &WEB_MQTT));
    let web_stomp: (_, Start) = ("stomp", |serve, adapters| serve.websocket(&adapters.stomp, &WEB_STOMP));
    let http: (_, Start) = ("http", |serve, _| serve.http());
    let plain = [
        ("amqp", amqp, at.amqp, users.amqp_anonymous_user.as_deref()),
        ("mqtt", mqtt, at.mqtt, users.mqtt_anonymous_user.as_deref()),
        ("stomp", stomp, at.stomp, users.stomp_anonymous_user.as_deref()),
        ("web-mqtt", web_mqtt, at.web_mqtt, users.web_mqtt_anonymous_user.as_deref()),
        ("web-stomp", web_stomp, at.web_stomp, users.web_stomp_anonymous_user.as_deref()),
        ("http", http, at.http, None),
    ];
    let tls = [
        ("amqps", amqp, twin(at.amqps, 5671), users.amqps_anonymous_user.as_deref()),
        ("mqtts", mqtt, twin(at.mqtts, 8883), users.mqtts_anonymous_user.as_deref()),
        ("stomps", stomp, twin(at.stomps, 61614), users.stomps_anonymous_user.as_deref()),
        ("web-mqtts", web_mqtt, twin(at.web_mqtts, 15676), users.web_mqtts_anonymous_user.as_deref()),
        ("web-stomps", web_stomp, twin(at.web_stomps, 15673), users.web_stomps_anonymous_user.as_deref()),
        ("https", http, twin(at.https, 15671), None),
    ];
    let plan = |is_tls| {
        move |(name, (protocol, start), address, anonymous_user)| Plan {
            name,
            protocol,
            address,
            is_tls,
            anonymous_user,
            start,
        }
    };
    plain.into_iter().map(plan(false)).chain(tls.map(plan(true))).collect()
}
