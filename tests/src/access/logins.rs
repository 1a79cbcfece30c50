//! Passwords, guest, the first user and anonymous users.

use super::*;
use crate::clients::amqp::assert_refused;
use crate::harness::Launch;
use std::process::Command;

const FROM_ELSEWHERE: [(&str, &str); 3] =
    [("X-Forwarded-For", "192.0.2.1"), ("Forwarded", "for=192.0.2.1"), ("Origin", "https://site.example")];

#[tokio::test]
async fn chosen_and_generated_passwords_outlast_a_restart() {
    let mut broker = start_with(&["person"]).await;
    let answer = administer(&broker, "PUT users/device", json!({"generate_password": true, "tags": ""})).await;
    let secret = answer["password"].as_str().unwrap().to_owned();
    permit(&broker, "device", EVERYTHING).await;
    broker.restart();
    assert!(logs_in(&broker, "person", PASSWORD).await && logs_in(&broker, "device", &secret).await);
    assert!(!logs_in(&broker, "person", &secret).await && !logs_in(&broker, "device", PASSWORD).await);

    administer(&broker, "PUT users/person", json!({"password": "another", "tags": ""})).await;
    assert!(!logs_in(&broker, "person", PASSWORD).await && logs_in(&broker, "person", "another").await);
}

#[tokio::test]
async fn a_refusal_has_its_code_and_is_logged_without_the_secret() {
    let broker = start_with(&["user"]).await;
    administer(&broker, "PUT vhosts/closed", json!({})).await;
    assert_refused(try_amqp(&broker, "user", "hunter2").await, 403, "Login was refused");
    let hello = Hello { login: Some(Login::new("user", "hunter2")), ..Hello::clean("") };
    assert_eq!(hello.verdict(&broker).await, ConnectReturnCode::BadUserNamePassword);
    assert_eq!(&try_stomp(&broker, "user", "hunter2").await.1["message"], "Bad CONNECT");
    assert_eq!(Http::login(&broker, "user", "hunter2").status("GET", "whoami", "").await, 401);
    assert!(answer_to(broker.stomp(), "CONNECT\npasscode hunter2\n\n\0").await.starts_with("ERROR"));
    assert_eq!(Hello::clean("").by("closed:user").verdict(&broker).await, ConnectReturnCode::NotAuthorized);

    let log = broker.log();
    assert_eq!(log.matches("login refused for user 'user': wrong user name or password").count(), 4);
    assert!(log.contains("access to vhost 'closed' refused for user 'user'"));
    assert!(!log.contains("hunter2") && !log.contains(PASSWORD));
}

#[tokio::test]
async fn guest_is_refused_behind_a_proxy_or_another_sites_page() {
    let broker = Broker::start();
    let whoami = async |name, value| Http::guest(&broker).with(name, value).send("GET", "whoami", "").await;
    for (name, value) in FROM_ELSEWHERE {
        assert!(answer_to_stranger(&broker, &[(name, value)]).await.contains("TRIVIUM_DEFAULT_USER"), "{name}");
        assert!(matches!(whoami(name, value).await.status, 401 | 403), "{name}");
    }
    whoami("host", "rebound.example").await.assert_refused(401, "TRIVIUM_DEFAULT_USER");
    assert_eq!(whoami("host", "127.0.0.1:8080").await.status, 200);
    assert!(answer_to_stranger(&broker, &[("Origin", "http://localhost:3000")]).await.starts_with("CONNECTED"));
}

#[tokio::test]
async fn a_default_user_replaces_guest() {
    for prefix in ["TRIVIUM", "RABBITMQ"] {
        let launch = Launch::new().env(&format!("{prefix}_DEFAULT_USER"), "admin");
        let broker = launch.env(&format!("{prefix}_DEFAULT_PASS"), PASSWORD).start();
        assert!(logs_in(&broker, "admin", PASSWORD).await && !logs_in(&broker, "guest", "guest").await);
        assert_eq!(Hello::clean("").verdict(&broker).await, ConnectReturnCode::BadUserNamePassword);
        assert_eq!(Http::login(&broker, "admin", PASSWORD).status("GET", "users", "").await, 200);
        assert!(!broker.log().contains(PASSWORD));
    }
    assert!(Launch::new().env("TRIVIUM_DEFAULT_USER", "admin").refusal().contains("needs default_pass"));
}

#[tokio::test]
async fn a_default_user_counts_only_at_the_first_start() {
    let mut broker = Launch::new().config("").start();
    broker.rewrite("TRIVIUM_CONFIG", "default_user = 'late'\ndefault_pass = 'p'");
    broker.restart();
    assert!(!logs_in(&broker, "late", "p").await);
    assert!(broker.log().contains("only in a new data folder"));
}

#[test]
fn help_shows_no_password() {
    let mut trivium = Command::new(env!("CARGO_BIN_EXE_trivium"));
    let help = trivium.args(["serve", "--help"]).env("TRIVIUM_DEFAULT_PASS", PASSWORD).output().unwrap().stdout;
    let help = String::from_utf8(help).unwrap();
    assert!(help.contains("TRIVIUM_DEFAULT_PASS") && !help.contains(PASSWORD));
}

#[tokio::test]
async fn an_anonymous_user_is_one_listeners() {
    let launch = Launch::new().env("TRIVIUM_WEB_STOMP_ANONYMOUS_USER", "visitor");
    let broker = launch.env("TRIVIUM_MQTT_ANONYMOUS_USER", "visitor").start();
    add_user(&broker, "visitor", ["", "", ""]).await;
    assert!(answer_to_stranger(&broker, &FROM_ELSEWHERE).await.starts_with("CONNECTED"));
    assert!(!Mqtt::connect(&broker).await.may_publish("t").await);
    assert!(!logs_in(&broker, "visitor", "wrong").await);
    Stomp::connect(&broker).await.send("/topic/t", &[], "still guest").await;
}
