//! SIGHUP, and the definitions file.

use super::*;
use crate::harness::Launch;

const CONFIG: &str = "TRIVIUM_CONFIG";
const DEFINITIONS: &str = "TRIVIUM_DEFINITIONS";

fn definitions(user: &str, write: &str) -> String {
    let permissions = json!([{"user": user, "vhost": "/", "configure": "", "write": write, "read": ""}]);
    json!({"users": [{"name": user, "password": PASSWORD, "tags": []}], "permissions": permissions}).to_string()
}

#[tokio::test]
async fn definitions_are_imported_at_the_start_and_at_each_reload() {
    let broker = Launch::new().file(DEFINITIONS, &definitions("user", ".*")).start();
    let mut client = Hello::clean("").by("user").connect(&broker).await;

    broker.rewrite(DEFINITIONS, &definitions("user", "("));
    assert!(broker.reload().await.contains("invalid regular expression"));
    assert!(client.may_publish("t").await);

    broker.rewrite(DEFINITIONS, &definitions("user", ""));
    broker.reload().await;
    assert!(!client.may_publish("t").await);
}

#[test]
fn bad_definitions_stop_the_start() {
    assert!(Launch::new().file(DEFINITIONS, &definitions("user", "(")).refusal().contains("nothing was imported"));
}

#[tokio::test]
async fn a_reload_applies_what_it_can_and_names_the_rest() {
    let broker = Launch::new().config("log_level = 'warn'").start();
    add_user(&broker, "visitor", ["", "", ""]).await;
    broker.rewrite(CONFIG, "log_level = 'info'\nmqtt_anonymous_user = 'visitor'\nmax_message_size = 1");
    assert!(broker.reload().await.contains(r#"reloaded except="max_message_size""#));
    assert!(!Mqtt::connect(&broker).await.may_publish("t").await);
    Stomp::connect(&broker).await.send("/topic/t", &[], "more than a byte").await;

    broker.rewrite(CONFIG, "\nmqtt_anonymus_user = ''");
    assert!(broker.reload().await.contains("line 2: unknown key"));
    assert!(!Mqtt::connect(&broker).await.may_publish("t").await);

    broker.rewrite(CONFIG, "");
    assert!(!broker.reload().await.contains("except"));
    assert!(Mqtt::connect(&broker).await.may_publish("t").await);
}

#[tokio::test]
async fn a_reload_does_not_bring_back_a_deleted_user() {
    let broker = Launch::new().file(DEFINITIONS, &definitions("user", ".*")).start();
    let api = crate::clients::http::Http::guest(&broker);
    api.delete("users/user").await;
    broker.reload().await;
    assert_eq!(api.status("GET", "users/user", "").await, 404);
}
