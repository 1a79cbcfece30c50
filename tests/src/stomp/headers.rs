//! Headers and bodies between STOMP clients.

use super::*;

async fn looped() -> (Broker, Stomp) {
    let (broker, mut client) = start().await;
    client.subscribe("/topic/t", &[("id", "s")]).await;
    (broker, client)
}

#[tokio::test]
async fn a_header_means_the_same_in_every_version() {
    let (broker, mut newest) = looped().await;
    let (mut oldest, mut middle) = (Stomp::speaking(&broker, "1.0").await, Stomp::speaking(&broker, "1.1").await);
    oldest.subscribe("/topic/t", &[]).await;
    middle.subscribe("/topic/t", &[]).await;

    oldest.send("/topic/t", &[("path", r"C:\new\té")], "").await;
    for client in [&mut oldest, &mut middle, &mut newest] {
        assert_eq!(&client.message().await["path"], r"C:\new\té");
    }
    newest.send("/topic/t", &[("a:b", "one\r\ntwo")], "").await;
    for client in [&mut middle, &mut newest] {
        assert_eq!(&client.message().await["a:b"], "one\r\ntwo");
    }
    assert_eq!(&oldest.message().await[r"a\cb"], r"one\r\ntwo", "1.0 can't say it, but its frame stays whole");
}

#[tokio::test]
async fn a_header_that_is_not_utf_8_reaches_nobody_raw() {
    let (_broker, mut client) = looped().await;
    client.write_raw(b"SEND\ndestination:/topic/t\nname:caf\xe9\n\n\0").await;
    assert_eq!(&client.message().await["name"], "base64:Y2Fm6Q==");
}

#[tokio::test]
async fn bodies_may_be_empty_binary_or_large() {
    let (_broker, mut client) = looped().await;
    for body in [Vec::new(), (0..=255).collect(), b"\0\n\0".repeat(100_000), vec![b'x'; 16 << 20]] {
        client.send("/topic/t", &[], &body).await;
        let message = client.message().await;
        assert_eq!(message.header("content-length").is_some(), !body.is_empty());
        assert!(message.body == body);
    }
}

#[tokio::test]
async fn headers_that_steer_a_send_stay_behind() {
    let (_broker, mut client) = looped().await;
    client.call("BEGIN", &[("transaction", "t")]).await;
    let steering = [("destination", "/topic/t"), ("transaction", "t"), ("receipt", "r"), ("persistent", "false")];
    client.write("SEND", &[&steering[..], &[("content-length", "2"), ("own", "1"), ("own", "2")]].concat(), "hi").await;
    client.write("COMMIT", &[("transaction", "t")], "").await;
    client.answer().await;
    let message = client.message().await;
    let names: Vec<_> = message.headers.iter().map(|(name, _)| name).collect();
    assert_eq!(names, ["subscription", "message-id", "destination", "redelivered", "content-length", "own", "own"]);
    assert!(message["message-id"].starts_with("T_s@@session-") && message["message-id"].ends_with("@@1"));
}

#[tokio::test]
async fn a_publisher_cannot_speak_for_the_broker() {
    let (_broker, mut client) = looped().await;
    let names = ["subscription", "message-id", "ack", "redelivered", "retained", "x-delivery-count"];
    client.send("/topic/t", &names.map(|name| (name, "forged")), "").await;
    let message = client.message().await;
    for name in names {
        assert!(!message.all(name).contains(&"forged"), "{name}");
        assert_eq!(&message[&format!("x-app-{name}")], "forged");
    }
}

#[tokio::test]
async fn user_id_is_checked() {
    let (_broker, mut client) = looped().await;
    client.send("/topic/t", &[("user-id", "guest"), ("user-id", "admin")], "").await;
    assert_eq!(client.message().await.all("user-id"), ["guest"]);
    let refusal = client.ask("SEND", &[("destination", "/topic/t"), ("user-id", "admin")], "").await;
    assert_error(&refusal, "precondition_failed", "user_id property set to 'admin'");
}

#[tokio::test]
async fn expiration_takes_effect() {
    let (_broker, mut client) = looped().await;
    let dead_letters = [("x-dead-letter-exchange", "amq.topic"), ("x-dead-letter-routing-key", "t")];
    client.send("/queue/q", &[&dead_letters[..], &[("expiration", "1"), ("own", "kept")]].concat(), "").await;
    let dead = client.message().await;
    assert_eq!((&dead["x-first-death-reason"], &dead["own"], dead.header("expiration")), ("expired", "kept", None));
}
