//! Wills, with and without a delay.

use crate::clients::amqp::Amqp;
use crate::clients::mqtt::{Hello, Mqtt, PublishExt, qos};
use crate::harness::Broker;
use rumqttc::v5::mqttbytes::v5::{ConnectReturnCode, LastWill, LastWillProperties};

const HOUR: u32 = 3600;

fn with_will(hello: Hello, delay: u32) -> Hello {
    let properties = LastWillProperties {
        delay_interval: Some(delay),
        payload_format_indicator: None,
        message_expiry_interval: None,
        content_type: Some("text/plain".into()),
        response_topic: None,
        correlation_data: None,
        user_properties: vec![("why".into(), "lost".into())],
    };
    Hello { will: Some(LastWill::new("status", "gone", qos(1), true, Some(properties))), ..hello }
}

async fn is_held(broker: &Broker) -> bool {
    Amqp::connect(broker).await.has_queue("mqtt-will-device").await
}

#[tokio::test]
async fn only_a_normal_disconnect_cancels_the_will() {
    let broker = Broker::start();
    let mut watcher = Mqtt::subscriber(&broker, "status", 1).await;
    let hello = with_will(Hello::clean("device"), 0);
    hello.connect(&broker).await.disconnect().await;
    watcher.assert_idle().await;
    for last_words in ["", "e00104", "c100"] {
        hello.connect(&broker).await.exchange(last_words, "").await;
        let will = watcher.next().await;
        assert_eq!((will.text(), will.user_property("why")), ("gone", Some("lost")));
        assert_eq!(will.given().content_type.as_deref(), Some("text/plain"));
    }
    assert!(Mqtt::subscriber(&broker, "status", 1).await.next().await.retain);
}

#[tokio::test]
async fn at_a_takeover_the_old_will_goes_first() {
    let broker = Broker::start();
    let mut watcher = Mqtt::subscriber(&broker, "status", 1).await;
    let _old = with_will(Hello::persistent("device"), 0).connect(&broker).await;
    Hello::persistent("device").connect(&broker).await.publish("status", 1, "back").await;
    assert_eq!(watcher.texts(2).await, ["gone", "back"]);
}

#[tokio::test]
async fn a_client_that_is_back_in_time_cancels_a_delayed_will() {
    let broker = Broker::start();
    let mut watcher = Mqtt::subscriber(&broker, "status", 1).await;
    let hello = with_will(Hello::persistent("device"), HOUR);
    hello.connect(&broker).await.vanish().await;
    assert!(is_held(&broker).await);
    let _back = hello.connect(&broker).await;
    let _taken_over = hello.connect(&broker).await;
    assert!(!is_held(&broker).await);
    watcher.assert_idle().await;
}

#[tokio::test]
async fn a_delayed_will_goes_when_the_delay_or_the_session_ends() {
    let broker = Broker::start();
    let mut watcher = Mqtt::subscriber(&broker, "status", 1).await;
    for (delay, expiry) in [(1, HOUR), (HOUR, 1), (HOUR, 0)] {
        let hello = Hello::persistent("device").with(|asked| asked.session_expiry_interval = Some(expiry));
        with_will(hello, delay).connect(&broker).await.vanish().await;
        assert_eq!(watcher.texts(1).await, ["gone"]);
    }
    let _old = with_will(Hello::persistent("device"), HOUR).connect(&broker).await;
    let _new = Hello::clean("device").connect(&broker).await;
    assert_eq!(watcher.texts(1).await, ["gone"]);
}

#[tokio::test]
async fn a_delayed_will_survives_a_restart() {
    let mut broker = Broker::start();
    with_will(Hello::persistent("device"), 2).connect(&broker).await.vanish().await;
    broker.restart();
    assert_eq!(Mqtt::subscriber(&broker, "status", 1).await.texts(1).await, ["gone"]);
}

#[tokio::test]
async fn a_will_that_could_not_be_published_is_refused_at_once() {
    let broker = Broker::start();
    let hello = Hello { will: Some(LastWill::new("$SYS/broker/uptime", "0", qos(0), false, None)), ..Hello::clean("") };
    assert_eq!(hello.try_connect(&broker).await.1.code, ConnectReturnCode::NotAuthorized);
}
