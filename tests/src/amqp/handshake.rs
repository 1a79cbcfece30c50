//! Opening a connection, keeping it alive, and closing it.

use super::start;
use crate::clients::amqp::{Amqp, assert_refused, table};
use crate::clients::raw_amqp::{HEARTBEAT, PROTOCOL_HEADER, RawAmqp, frame, method, method_frame};
use crate::harness::{Broker, Launch};
use amq_protocol::frame::AMQPFrame;
use amq_protocol::protocol::{AMQPClass, connection};

fn tune() -> AMQPClass {
    method!(connection::Tune { channel_max: 2047u16, frame_max: 131_072u32, heartbeat: 60u16 })
}

#[tokio::test]
async fn introduces_itself_with_rabbitmqs_capabilities() {
    let broker = Broker::start();
    let (_, start) = RawAmqp::start(&broker).await;
    let AMQPClass::Connection(connection::AMQPMethod::Start(start)) = start else { panic!("{start:?}") };
    let properties = start.server_properties.inner();
    assert_eq!(properties["product"].as_long_string().unwrap().to_string(), "Trivium");
    for name in ["version", "platform", "cluster_name", "copyright", "information"] {
        assert!(properties.contains_key(name), "{name}");
    }
    let expected = table! {
        "publisher_confirms" => true, "exchange_exchange_bindings" => true, "basic.nack" => true,
        "consumer_cancel_notify" => true, "connection.blocked" => true, "consumer_priorities" => true,
        "authentication_failure_close" => true, "per_consumer_qos" => true, "direct_reply_to" => true,
    };
    assert_eq!(properties["capabilities"].as_field_table(), Some(&expected));
}

#[tokio::test]
async fn logs_in_by_each_mechanism() {
    let broker = Broker::start();
    let amqplain = b"\x05LOGINS\0\0\0\x05guest\x08PASSWORDS\0\0\0\x05guest";
    let logins: [(&str, &[u8]); 4] =
        [("PLAIN", b"\0guest\0guest"), ("PLAIN", b"guest\0guest\0guest"), ("AMQPLAIN", amqplain), ("ANONYMOUS", b"")];
    for (mechanism, response) in logins {
        let (mut raw, _) = RawAmqp::start(&broker).await;
        assert_eq!(
            raw.call(0, method!(connection::StartOk { mechanism: mechanism, response: response })).await,
            tune()
        );
    }
}

#[tokio::test]
async fn refuses_bad_logins_without_logging_the_password() {
    let broker = Broker::start();
    let long_token = format!("\0guest\0{}", "t".repeat(20_000));
    for (mechanism, response, code, text) in [
        ("PLAIN", "\0guest\0hunter2", 403, "ACCESS_REFUSED - Login was refused using authentication mechanism PLAIN."),
        ("PLAIN", &long_token, 403, "Login was refused"),
        ("PLAIN", "hunter2", 403, "does not hold a user name and a password"),
        ("AMQPLAIN", "hunter2", 403, "mechanism AMQPLAIN"),
        ("KERBEROS", "", 503, "unknown authentication mechanism 'KERBEROS'"),
    ] {
        let (mut raw, _) = RawAmqp::start(&broker).await;
        raw.send(0, method!(connection::StartOk { mechanism: mechanism, response: response })).await;
        raw.expect_close(code, text).await;
    }
    assert!(broker.log().contains("Login was refused") && !broker.log().contains("hunter2"));
}

#[tokio::test]
async fn refuses_an_unknown_vhost() {
    let broker = Broker::start();
    let uri = format!("amqp://guest:guest@{}/nope", broker.amqp());
    assert_refused(Amqp::connect_to(&uri).await, 530, "NOT_ALLOWED - vhost nope not found");
}

#[tokio::test]
async fn answers_another_protocol_with_its_own_header() {
    let broker = Broker::start();
    for header in [&b"AMQP\x00\x01\x00\x00"[..], b"GET /\n"] {
        let mut raw = RawAmqp::connect(&broker).await;
        raw.write(header).await;
        assert_eq!(raw.read_to_end().await, PROTOCOL_HEADER);
    }
}

#[tokio::test]
async fn takes_a_handshake_that_is_sent_in_one_piece() {
    let broker = Broker::start();
    let mut raw = RawAmqp::connect(&broker).await;
    let frames = [
        PROTOCOL_HEADER.to_vec(),
        method_frame(0, method!(connection::StartOk { mechanism: "PLAIN", response: "\0guest\0guest" })),
        method_frame(0, method!(connection::TuneOk)),
        method_frame(0, method!(connection::Open { virtual_host: "/" })),
        method_frame(2047, method!(channel::Open)),
    ];
    raw.write(&frames.concat()).await;
    raw.method_on(0).await;
    assert_eq!(raw.method_on(0).await, tune());
    assert_eq!(raw.method_on(0).await, method!(connection::OpenOk));
    assert_eq!(raw.method_on(2047).await, method!(channel::OpenOk));
}

#[tokio::test]
async fn refuses_steps_out_of_turn() {
    let broker = Broker::start();
    let (mut raw, _) = RawAmqp::start(&broker).await;
    raw.send(0, method!(connection::Open { virtual_host: "/" })).await;
    raw.expect_close(503, "out of turn").await;

    let mut raw = RawAmqp::log_in(&broker).await;
    raw.send(1, method!(channel::Open)).await;
    raw.expect_close(503, "not open yet").await;
}

#[tokio::test]
async fn a_handshake_has_a_deadline() {
    let broker = Launch::new().args(&["--handshake-timeout", "100ms"]).start();
    assert_eq!(RawAmqp::connect(&broker).await.read_to_end().await, b"");
    assert!(broker.log().contains("handshake timed out"));
}

#[tokio::test]
async fn holds_the_client_to_the_negotiated_limits() {
    let broker = Broker::start();
    for (channels, frame_max, text) in [
        (1u16, 4095u32, "frame_max = 4095 is lower"),
        (1, 131_073, "frame_max = 131073 is higher"),
        (2048, 4096, "channel_max = 2048 is higher"),
    ] {
        let mut raw = RawAmqp::log_in(&broker).await;
        raw.send(0, method!(connection::TuneOk { channel_max: channels, frame_max: frame_max })).await;
        raw.expect_close(530, text).await;
    }
    let mut raw = RawAmqp::log_in(&broker).await;
    raw.send(0, method!(connection::TuneOk { channel_max: 2u16 })).await;
    raw.call(0, method!(connection::Open { virtual_host: "/" })).await;
    raw.open_channel(2).await;
    raw.send(3, method!(channel::Open)).await;
    raw.expect_close(530, "channel_max (2)").await;
}

#[tokio::test]
async fn sends_heartbeats_and_drops_only_the_silent() {
    let broker = Broker::start();
    let mut lively = RawAmqp::open_tuned(&broker, 4096, 1).await;
    let silent = RawAmqp::open_tuned(&broker, 4096, 1).await;
    let beat = frame(HEARTBEAT, 0, &[]);
    let answering = async {
        for _ in 0..6 {
            assert_eq!(lively.frame().await, AMQPFrame::Heartbeat);
            lively.write(&beat).await;
        }
    };
    let (heard, ()) = tokio::join!(silent.read_to_end(), answering);
    assert!(!heard.is_empty() && heard.chunks(8).all(|bytes| bytes == beat));
    assert!(broker.log().contains("missed its heartbeats"));
}

#[tokio::test]
async fn answers_an_update_of_the_secret() {
    let (_broker, amqp) = start().await;
    amqp.connection.update_secret("guest".into(), "renewal".into()).await.unwrap();
    amqp.queue("still-open", table! {}).await;
}

#[tokio::test]
async fn closes_when_asked() {
    let broker = Broker::start();
    let mut raw = RawAmqp::open(&broker).await;
    assert_eq!(raw.call(0, method!(connection::Close)).await, method!(connection::CloseOk));
    assert_eq!(raw.read_to_end().await, b"");
}

#[tokio::test]
async fn says_that_it_is_shutting_down() {
    let mut broker = Broker::start();
    let raw = RawAmqp::open(&broker).await;
    broker.terminate();
    raw.expect_close(320, "CONNECTION_FORCED - broker forced connection closure with reason 'shutdown'").await;
}
