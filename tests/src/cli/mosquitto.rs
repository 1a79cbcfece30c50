//! `import mosquitto`. What is allowed here is what Mosquitto 2.0 allows with the same files.

use super::{Run, column};
use crate::clients::mqtt::{Hello, Mqtt, message};
use crate::harness::Broker;
use rumqttc::v5::mqttbytes::v5::{ConnectReturnCode, Login, Packet, PubAckReason};
use std::fs;
use tempfile::TempDir;

/// Each password is its user's name and `-secret`.
const PASSWORDS: &str = "\
ann:$7$101$SQDHRW6HyNs/B88V$18LS8pYH1YjgHrdi+yvtSn1XFjiFKt+qpz/pSJ8922ByFblLtXgUrqE2EgbvhGAYTo1iPLoXH7uYaVbeHqqH+Q==
bob:$6$xDYBPScOc8WpHJ8u$IzGBZRHp8m9R3qx2O6PPKS+0xrt1iaJb7SjvUrihayMhwX9JS41J6aJ8o23RAxpfGCJpi8Poar9PW5LKm+e2dg==
cat:$argon2id$v=19$m=47104,t=1,p=1$cndPmSQWKiyzVH8kzlowyg$fBxvTrGTGYsp1fMBUXXy/oFNKE4cAhJS0JupDJMaKi4MawCnA535d3Vd14SkXjNdguiZUJnG7+OSu1GFjL6eqQ
";

const ACL: &str = "\
# For clients without a login.
topic read news/#

user ann
topic #
topic deny vault/#

user bob
topic read +/temp
topic write v1.0/a b
topic readwrite own/bob/lock

pattern own/%u/#
pattern write seen/%c
pattern deny own/+/lock
";

const TOPICS: [&str; 14] = [
    "news",
    "news/x",
    "vault",
    "vault/*",
    "vaults",
    "hall/temp",
    "$x/temp",
    "v1.0/a b",
    "v1/0/a b",
    "own/bob/x",
    "own/bob/lock",
    "own/cat",
    "own/cat/lock",
    "seen/id.1",
];

fn import(broker: &Broker, folder: &TempDir, passwords: &str, acl: Option<&str>) -> Run {
    let files =
        [("passwords", Some(passwords)), ("acl", acl)].into_iter().filter_map(|(flag, text)| Some((flag, text?)));
    files.fold(broker.cli("import mosquitto"), |run, (flag, text)| {
        fs::write(folder.path().join(flag), text).unwrap();
        run.arg(format!("--{flag}")).arg(folder.path().join(flag))
    })
}

fn hello(user: &str, password: &str) -> Hello {
    Hello { login: Some(Login::new(user, password)), ..Hello::clean("id.1") }
}

/// The topics that a user may publish, and those that reach it through `filter`.
async fn try_all(broker: &Broker, user: &str, filter: &str) -> [String; 2] {
    let mut client = hello(user, &format!("{user}-secret")).connect(broker).await;
    let mut written = Vec::new();
    for topic in TOPICS {
        let answer = client.try_publish(message(topic, 1, "")).await;
        if !matches!(answer, Packet::PubAck(ack) if ack.reason == PubAckReason::NotAuthorized) {
            written.push(topic);
        }
    }
    client.subscribe(filter, 0).await;
    let mut guest = Mqtt::connect(broker).await;
    for topic in TOPICS.into_iter().chain([&*format!("own/{user}/temp")]) {
        guest.publish(topic, 1, topic).await;
    }
    let mut read = Vec::new();
    while read.last() != Some(&format!("own/{user}/temp")) {
        read.extend(client.texts(1).await);
    }
    read.pop();
    client.disconnect().await;
    [written.join(","), read.join(",")]
}

#[tokio::test]
async fn the_acl_has_the_same_effect() {
    let (broker, folder) = (Broker::start(), TempDir::new().unwrap());
    let (_, notes) = import(&broker, &folder, PASSWORDS, Some(ACL)).arg("--apply").start().ok();
    assert!(notes.contains("--mqtt-anonymous-user is 'anonymous'"), "{notes}");

    let most = "news,news/x,vaults,hall/temp,v1.0/a b,v1/0/a b,own/bob/x,own/bob/lock,own/cat,own/cat/lock,seen/id.1";
    assert_eq!(try_all(&broker, "ann", "#").await, [most, most]);
    let written = "v1.0/a b,own/bob/x,own/bob/lock,seen/id.1";
    assert_eq!(try_all(&broker, "bob", "#").await, [written, "hall/temp,own/bob/x,own/bob/lock"]);
    assert_eq!(try_all(&broker, "bob", "+/+/+").await[1], "own/bob/x,own/bob/lock");
    assert_eq!(try_all(&broker, "cat", "$share/group/#").await, ["own/cat,seen/id.1", "own/cat"]);

    broker.cli("users password anonymous").input("anonymous-secret").ok();
    let mut stranger = hello("anonymous", "anonymous-secret").connect(&broker).await;
    stranger.subscribe("vault", 0).await;
    stranger.subscribe("#", 0).await;
    for topic in ["own.anonymous", "vault", "vault.#", "news.x"] {
        broker.cli(&format!("publish {topic} {topic}")).ok();
    }
    assert_eq!(stranger.texts(1).await, ["news.x"]);
}

#[tokio::test]
async fn every_form_of_hash_takes_only_its_password() {
    let (broker, folder) = (Broker::start(), TempDir::new().unwrap());
    broker.cli("definitions import -").input(import(&broker, &folder, PASSWORDS, None).ok()).ok();
    for user in ["ann", "bob", "cat"] {
        assert_eq!(hello(user, "wrong").try_connect(&broker).await.1.code, ConnectReturnCode::BadUserNamePassword);
        let login = hello(user, &format!("{user}-secret")).login;
        let mut client = Hello { login, ..Hello::persistent(user) }.connect(&broker).await;
        client.subscribe("any/topic", 1).await;
        client.publish("any/topic", 1, user).await;
        assert_eq!(client.texts(1).await, [user]);
    }
    broker.cli("subscribe --queue mqtt-subscription-annqos1").login("bob", "bob-secret").fails_with("ACCESS_REFUSED");
}

#[test]
fn files_saved_on_windows_give_the_same_result() {
    let (broker, folder) = (Broker::start(), TempDir::new().unwrap());
    let untidy =
        |text: &str| format!("\u{FEFF}{}", text.replace('\n', " \r\n\r\n").replace("topic deny ", "  Topic\tDENY  "));
    let clean = import(&broker, &folder, PASSWORDS, Some(ACL)).ok();
    assert_eq!(import(&broker, &folder, &untidy(PASSWORDS), Some(&untidy(ACL))).ok(), clean);
}

#[test]
fn what_cannot_be_carried_over_is_listed_or_refused() {
    let (broker, folder) = (Broker::start(), TempDir::new().unwrap());
    let (printed, notes) =
        import(&broker, &folder, "dan:hunter2\neve:$7$1$AA==$AA==\n", Some("user fay\ntopic a")).start().ok();
    assert_eq!(
        column(&serde_json::from_str::<serde_json::Value>(&printed).unwrap()["users"], "name"),
        ["dan", "eve", "fay"]
    );
    for part in ["line 1: the password of 'dan'", "line 2: the password of 'eve'", "'fay' has rules but no password"] {
        assert!(notes.contains(part), "{notes}");
    }
    assert!(!(printed + &notes).contains("hunter2"));

    import(&broker, &folder, &PASSWORDS.repeat(2), None).fails_with("line 4: 'ann' is there twice");
    for (acl, why) in [("\ntopic denied a", "line 2: 'denied'"), ("topic a/#/b", "wildcard"), ("deny a", "line 1")] {
        import(&broker, &folder, PASSWORDS, Some(acl)).fails_with(why);
    }
}
