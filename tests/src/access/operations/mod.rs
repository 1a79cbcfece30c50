//! Every operation, for a user with just the permissions that it takes, and for one who lacks only one of them.

mod http;

use super::*;
use crate::clients::amqp::{refusal, table};
use crate::harness::soon;

/// An operation, and the names that it must be allowed to configure, write and read, with spaces between them.
type Row = (&'static str, [&'static str; 3]);

const SESSION: &str = "mqtt-subscription-idqos1";

const AMQP: [Row; 18] = [
    ("declare exchange", ["new", "", ""]),
    ("declare exchange with alternate", ["new", "x", "new"]),
    ("delete exchange", ["x", "", ""]),
    ("bind exchange", ["", "x", "amq.fanout"]),
    ("unbind exchange", ["", "x", "amq.fanout"]),
    ("declare queue", ["new", "", ""]),
    ("declare generated queue", ["amq.gen-.*", "", ""]),
    ("declare queue with dead letters", ["new", "x", "new"]),
    ("inspect queue", ["", "", ""]),
    ("delete queue", ["q", "", ""]),
    ("purge queue", ["", "", "q"]),
    ("bind queue", ["", "q", "x"]),
    ("unbind queue", ["", "q", "x"]),
    ("publish", ["", "x", ""]),
    ("publish to queue", ["", "amq.default", ""]),
    ("consume", ["", "", "q"]),
    ("consume direct replies", ["", "", ""]),
    ("get", ["", "", "q"]),
];

const MQTT: [Row; 6] = [
    ("publish", ["", "amq.topic", ""]),
    ("publish retained", ["", "amq.topic", ""]),
    ("publish delayed", ["", "amq.topic", ""]),
    ("leave a will", ["", "amq.topic", ""]),
    ("subscribe", [SESSION, SESSION, "mqtt-subscription-idqos1 amq.topic"]),
    ("share", [SHARED, SHARED, "mqtt-subscription-idqos1 mqtt-share-g/t amq.topic"]),
];
const SHARED: &str = "mqtt-subscription-idqos1 mqtt-share-g/t";

const STOMP: [Row; 10] = [
    ("SEND /queue/q", ["", "amq.default", ""]),
    ("SEND /queue/new", ["new", "amq.default", ""]),
    ("SEND /amq/queue/q", ["", "amq.default", ""]),
    ("SEND /topic/t", ["", "amq.topic", ""]),
    ("SEND /exchange/x/k", ["", "x", ""]),
    ("SUBSCRIBE /queue/q", ["", "", "q"]),
    ("SUBSCRIBE /queue/new", ["new", "", "new"]),
    ("SUBSCRIBE /amq/queue/q", ["", "", "q"]),
    ("SUBSCRIBE /topic/t", ["stomp-.*", "stomp-.*", "stomp-.* amq.topic"]),
    ("SUBSCRIBE /exchange/x/k", ["stomp-.*", "stomp-.*", "stomp-.* x"]),
];

/// `attempt` returns whether the user was allowed. The exchange `x` and the queue `q` are there, and `new` is not.
async fn check(rows: &[Row], attempt: impl AsyncFn(&Broker, &str) -> bool) {
    let broker = Broker::start();
    administer(&broker, "PUT users/user", json!({"password": PASSWORD, "tags": "management"})).await;
    let guest = Amqp::connect(&broker).await;
    for (operation, needs) in rows {
        guest.exchange("x", "direct", table! {}).await;
        guest.queue("q", table! {}).await;
        soon(guest.queue_delete("new".into(), Default::default())).await.unwrap();
        soon(guest.exchange_delete("new".into(), Default::default())).await.unwrap();
        for (kind, names) in needs.iter().enumerate() {
            for name in names.split_whitespace() {
                let (mut permissions, all_but_one) = (EVERYTHING, format!("^(?!{name}$)"));
                permissions[kind] = &all_but_one;
                permit(&broker, "user", permissions).await;
                assert!(!attempt(&broker, operation).await, "{operation} was allowed with {permissions:?}");
            }
        }
        let least = needs.map(|names| format!("^({})$", names.replace(' ', "|")));
        permit(&broker, "user", least.each_ref().map(String::as_str)).await;
        assert!(attempt(&broker, operation).await, "{operation} was refused with {least:?}");
    }
}

#[tokio::test]
async fn over_amqp() {
    check(&AMQP, async |broker, operation| {
        let amqp = amqp_as(broker, "user").await;
        let (q, x, fanout, key) = ("q".into(), "x".into(), "amq.fanout".into(), "k".into());
        let no_ack = lapin::options::BasicConsumeOptions { no_ack: true, ..Default::default() };
        let result = match operation {
            "declare exchange" => amqp.try_exchange("new", "direct", table! {}).await,
            "declare exchange with alternate" => {
                amqp.try_exchange("new", "direct", table! { "alternate-exchange" => "x" }).await
            }
            "delete exchange" => amqp.exchange_delete(x, Default::default()).await,
            "bind exchange" => amqp.exchange_bind(x, fanout, key, Default::default(), table! {}).await,
            "unbind exchange" => amqp.exchange_unbind(x, fanout, key, Default::default(), table! {}).await,
            "declare queue" => amqp.try_queue("new", table! {}).await.map(drop),
            "declare generated queue" => amqp.try_queue("", table! {}).await.map(drop),
            "declare queue with dead letters" => {
                amqp.try_queue("new", table! { "x-dead-letter-exchange" => "x" }).await.map(drop)
            }
            "inspect queue" => amqp.inspect("q").await.map(drop),
            "delete queue" => amqp.queue_delete(q, Default::default()).await.map(drop),
            "purge queue" => amqp.queue_purge(q, Default::default()).await.map(drop),
            "bind queue" => amqp.bind_with("q", "x", "k", table! {}).await,
            "unbind queue" => amqp.queue_unbind(q, x, key, table! {}).await,
            "publish" => amqp.try_publish("x", "k", "", Default::default()).await.map(drop),
            "publish to queue" => amqp.try_publish("", "q", "", Default::default()).await.map(drop),
            "consume" => amqp.try_consume("q", no_ack, table! {}).await.map(drop),
            "consume direct replies" => amqp.try_consume("amq.rabbitmq.reply-to", no_ack, table! {}).await.map(drop),
            "get" => amqp.basic_get(q, Default::default()).await.map(drop),
            other => unreachable!("{other}"),
        };
        amqp.disconnect().await;
        result.map_err(|error| assert_eq!(refusal::<()>(Err(error)).0, 403)).is_ok()
    })
    .await;
}

#[tokio::test]
async fn over_mqtt() {
    check(&MQTT, async |broker, operation| {
        let hello = Hello::clean("id").by("user");
        let mut client = hello.connect(broker).await;
        let is_allowed = match operation {
            "publish" => client.may_publish("t").await,
            "publish retained" => client.may_send(Publish { retain: true, ..message("kept", 1, "") }).await,
            "publish delayed" => client.may_publish("$delayed/1/later").await,
            "leave a will" => hello.leaving("will", 0).verdict(broker).await != ConnectReturnCode::NotAuthorized,
            "subscribe" => client.may_subscribe("t").await,
            "share" => client.may_subscribe("$share/g/t").await,
            other => unreachable!("{other}"),
        };
        // The group's queue must be made anew each time.
        drop(client);
        Hello::clean("id").by("user").connect(broker).await.disconnect().await;
        assert!(!Amqp::connect(broker).await.has_queue("mqtt-share-g/t").await, "{operation} left a queue behind");
        is_allowed
    })
    .await;
}

#[tokio::test]
async fn over_stomp() {
    check(&STOMP, async |broker, operation| {
        let (command, destination) = operation.split_once(' ').unwrap();
        let mut client = stomp_as(broker, "user").await;
        let answer = client.ask(command, &[("destination", destination), ("id", "1")], "").await;
        if answer.command == "ERROR" {
            assert_eq!(&answer["message"], "access_refused");
            soon(Amqp::connect(broker).await.queue_delete("new".into(), Default::default())).await.unwrap();
            return false;
        }
        client.disconnect().await;
        true
    })
    .await;
}
