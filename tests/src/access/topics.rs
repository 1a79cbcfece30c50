//! Topic permissions hold for the topic that is finally reached.

use super::*;
use crate::clients::amqp::{assert_refused, table, with_headers};
use crate::clients::mqtt::PublishExt;

const OWN: &str = r"^devices\.{username}\.";
const ALL_BUT_SECRET: &str = r"^(?!secret\.)";

async fn start_limited(write: &str, read: &str) -> Broker {
    let broker = start_with(&["a"]).await;
    permit_topics(&broker, "a", write, read).await;
    broker
}

#[tokio::test]
async fn one_rule_keeps_a_device_to_its_own_topics() {
    let broker = start_limited(OWN, OWN).await;
    let mut device = Hello::clean("").by("a").connect(&broker).await;
    for (user, is_allowed) in [("a", true), ("b", false), ("ab", false)] {
        for prefix in ["", "$delayed/1/"] {
            assert_eq!(device.may_publish(&format!("{prefix}devices/{user}/out")).await, is_allowed);
        }
        for prefix in ["", "$share/group/"] {
            assert_eq!(device.may_subscribe(&format!("{prefix}devices/{user}/in/#")).await, is_allowed);
        }
        let will = Hello::clean("").by("a").leaving(&format!("devices/{user}/will"), 0).verdict(&broker).await;
        assert_eq!(will, if is_allowed { ConnectReturnCode::Success } else { ConnectReturnCode::NotAuthorized });
        for command in ["SEND", "SUBSCRIBE"] {
            let headers = [("destination", &*format!("/topic/devices.{user}.x")), ("id", "1")];
            assert_eq!(stomp_as(&broker, "a").await.ask(command, &headers, "").await.command == "RECEIPT", is_allowed);
        }
    }
    assert!(!device.may_subscribe("devices/+/in").await);
    Mqtt::connect(&broker).await.publish("devices/a/in/1", 1, "hello").await;
    assert_eq!(device.texts(2).await, ["hello", "hello"]);
}

#[tokio::test]
async fn substituted_names_stay_text() {
    let rule = r"^{vhost}\.{client_id}\.";
    let broker = start_limited(rule, rule).await;
    let mut dotted = Hello::clean("v1.0|.*").by("a").connect(&broker).await;
    assert!(dotted.may_publish("//v1.0|.*/x").await);
    for other in ["//v1/0|/*/x", "//v1x0/x", "anything"] {
        assert!(!dotted.may_publish(other).await, "{other}");
    }

    let mut wildcard = Hello::clean("#").by("a").connect(&broker).await;
    permit_topics(&broker, "a", "", "^{client_id}").await;
    assert!(wildcard.may_subscribe("#").await);
    Mqtt::connect(&broker).await.publish("another/device", 1, "").await;
    wildcard.assert_idle().await;
}

#[tokio::test]
async fn a_barred_branch_is_left_out_of_a_wider_subscription() {
    let mut broker = start_limited("", ALL_BUT_SECRET).await;
    let mut guest = Mqtt::connect(&broker).await;
    guest.retain("secret/kept", "secret").await;
    guest.retain("public/kept", "retained").await;
    let hello = Hello::persistent("device").by("a");
    let mut device = hello.connect(&broker).await;
    device.subscribe("#", 1).await;
    let mut member = Hello::clean("").by("a").connect(&broker).await;
    member.subscribe("$share/group/#", 1).await;
    let mut stomp = stomp_as(&broker, "a").await;
    stomp.subscribe("/topic/#", &[("retained", "true")]).await;
    let amqp = amqp_as(&broker, "a").await;
    amqp.queue("all", table! {}).await;
    amqp.bind_with("all", "amq.topic", "#", table! { "x-retained" => true }).await.unwrap();

    guest.publish("secret/live", 1, "secret").await;
    guest.publish("public/live", 1, "live").await;
    assert_eq!(device.texts(2).await, ["retained", "live"]);
    assert_eq!(member.texts(1).await, ["live"]);
    assert_eq!(stomp.texts(2).await, ["retained", "live"]);
    assert_eq!(amqp.drain("all").await, ["retained", "live"]);

    device.disconnect().await;
    broker.restart();
    let mut guest = Mqtt::connect(&broker).await;
    guest.publish("secret/later", 1, "secret").await;
    guest.publish("public/later", 1, "later").await;
    assert_eq!(hello.connect(&broker).await.next().await.text(), "later");
    assert_eq!(amqp_as(&broker, "a").await.drain("all").await, ["later"]);
}

#[tokio::test]
async fn no_indirect_way_leads_to_a_barred_topic() {
    let broker = start_limited(ALL_BUT_SECRET, "").await;
    let mut watcher = Mqtt::subscriber(&broker, "secret/#", 1).await;
    let amqp = amqp_as(&broker, "a").await;
    let barred = "write access to topic 'secret.x' in exchange 'amq.topic'";
    for header in ["CC", "BCC"] {
        let copied = with_headers(table! { header => ["secret.x"] });
        assert_refused(amqp.sibling().await.try_publish("amq.topic", "public", "", copied).await, 403, barred);
        let headers = [("destination", "/topic/public"), (header, "secret.x")];
        assert_eq!(stomp_as(&broker, "a").await.ask("SEND", &headers, "").await.command, "ERROR");
    }
    let retained = with_headers(table! { "x-retain" => true });
    assert_refused(amqp.sibling().await.try_publish("amq.topic", "secret.x", "x", retained).await, 403, barred);
    let dead_letters = table! { "x-dead-letter-exchange" => "amq.topic", "x-dead-letter-routing-key" => "secret.x" };
    assert_refused(amqp.sibling().await.try_queue("q", dead_letters).await, 403, barred);
    let alternate = table! { "alternate-exchange" => "amq.topic" };
    assert_refused(amqp.sibling().await.try_exchange("x", "direct", alternate).await, 403, "topic '#'");
    let link = amqp.exchange_bind("amq.topic".into(), "amq.fanout".into(), "".into(), Default::default(), table! {});
    assert_refused(link.await, 403, "topic '#'");
    watcher.assert_idle().await;
}
