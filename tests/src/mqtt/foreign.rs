//! Whatever another protocol publishes reaches an MQTT client in a form that it takes.

use crate::clients::amqp::{Amqp, table, with_headers};
use crate::clients::mqtt::{Mqtt, PublishExt, qos};
use crate::harness::Broker;
use lapin::types::{AMQPValue, DecimalValue};

#[tokio::test]
async fn a_key_that_is_no_topic_name_is_escaped_and_given_whole() {
    let broker = Broker::start();
    let mut client = Mqtt::subscriber(&broker, "#", 2).await;
    let amqp = Amqp::connect(&broker).await;
    let cases = [
        ("a/b.c", "a.b/c", None),
        ("", "%", Some("")),
        ("a.#.+", "a/%23/%2B", Some("a.#.+")),
        ("a\t", "a%09", Some("base64:YQk=")),
    ];
    for (key, topic, full_key) in cases {
        amqp.publish("amq.topic", key, "body").await;
        let got = client.next().await;
        assert_eq!((got.topic_name(), got.user_property("x-full-routing-key")), (topic, full_key));
        assert_eq!((got.text(), got.qos), ("body", qos(1)));
    }
}

#[tokio::test]
async fn properties_and_headers_of_every_type_become_text() {
    let broker = Broker::start();
    let mut client = Mqtt::subscriber(&broker, "t", 1).await;
    let long = "é".repeat(40_000);
    let headers = table! {
        "amqp-user-id" => "forged",
        "decimal" => AMQPValue::DecimalValue(DecimalValue { scale: 2, value: 150 }),
        "lines" => "a\nb",
        "list" => [1, 2],
        "long" => long.as_str(),
        "tab\t" => true,
        "x-retain" => true,
    };
    let properties = with_headers(headers).with_message_id("m".into()).with_priority(3).with_user_id("guest".into());
    let properties = properties.with_content_type("text/plain".into()).with_correlation_id("c".into());
    Amqp::connect(&broker).await.publish_with("amq.topic", "t", "", properties.with_expiration("90000".into())).await;

    let given = client.next().await.given();
    let expected = [
        ("amqp-message-id", "m"),
        ("amqp-priority", "3"),
        ("amqp-user-id", "guest"),
        ("decimal", "1.50"),
        ("lines", "base64:YQpi"),
        ("list", "[1,2]"),
        ("long", &long[..65_534]),
        ("long", &long[65_534..]),
        ("tab%09", "true"),
    ];
    assert!(given.user_properties.iter().map(|(name, value)| (&**name, &**value)).eq(expected));
    assert_eq!(
        (given.content_type.as_deref(), given.correlation_data.as_deref()),
        (Some("text/plain"), Some(&b"c"[..]))
    );
    assert!((60..=90).contains(&given.message_expiry_interval.unwrap()));
}
