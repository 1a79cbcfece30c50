//! Users, permissions, virtual hosts and definitions.

use super::column;
use crate::harness::Broker;
use std::fs;
use std::os::unix::fs::PermissionsExt;

#[test]
fn a_user_gets_a_password_tags_and_permissions() {
    let broker = Broker::start();
    let publish = |password, topic| broker.cli(&format!("publish {topic} x")).login("ann", password);
    broker.cli("users create ann").fails_with("the password is empty");
    broker.cli("users create ann").input("first\r\n").ok();
    broker.cli("users create ann").input("other\n").fails_with("exists");
    publish("first", "a").fails_with("vhost '/'");

    broker.cli("permissions set ann ^$ ^amq\\.topic$ ^$").ok();
    broker.cli("topic-permissions set ann ^{username}\\. ^$").ok();
    broker.cli("users password ann").input("second").ok();
    publish("first", "ann.a").fails_with("ACCESS_REFUSED");
    publish("second", "ann.a").ok();
    publish("second", "bob.a").fails_with("topic 'bob.a'");
    broker.cli("topic-permissions delete ann").ok();
    publish("second", "bob.a").ok();

    broker.cli("status").login("ann", "second").fails_with("management");
    broker.cli("users tags ann management").ok();
    broker.cli("status").login("ann", "second").ok();
    broker.cli("permissions delete ann").ok();
    assert_eq!(column(&broker.cli("permissions").json(), "user"), ["guest"]);
    broker.cli("users delete ann nobody").fails_with("none was deleted");
    broker.cli("users delete ann").ok();
    assert_eq!(column(&broker.cli("users").json(), "name"), ["guest"]);
}

#[test]
fn a_fleet_gets_secrets_and_the_rights_of_a_model() {
    let broker = Broker::start();
    broker.cli("users create device --no-password --full-access").ok();
    broker.cli("topic-permissions set device ^{username}\\. ^$").ok();
    let names: String = (0..1000).map(|number| format!("d{number}\r\n\r\n")).collect();
    let fleet = broker.cli("users generate --from - --like device").input(format!("\u{FEFF}{names}")).json();
    assert_eq!((column(&fleet, "name")[0], column(&fleet, "name").len()), ("d0", 1000));

    let publish = |secret: &str, topic| broker.cli(&format!("publish {topic} x")).login("d999", secret);
    let secret = column(&fleet, "password")[999];
    publish(secret, "d999.t").ok();
    publish(secret, "d998.t").fails_with("topic 'd998.t'");
    broker.cli("users generate new d999").fails_with("--replace");
    let renewed = broker.cli("users generate d999 --replace").json();
    publish(secret, "d999.t").fails_with("ACCESS_REFUSED");
    publish(column(&renewed, "password")[0], "d999.t").ok();
}

#[test]
fn definitions_move_to_another_broker() {
    let (old, new, folder) = (Broker::start(), Broker::start(), tempfile::tempdir().unwrap());
    old.cli("vhosts create shop --description Orders").ok();
    old.cli("queues create orders --vhost shop").ok();
    old.cli("users create ann --full-access --vhost shop").input("secret").ok();
    let file = folder.path().join("definitions.json");
    old.cli("definitions export").arg(&file).ok();
    assert_eq!(fs::metadata(&file).unwrap().permissions().mode() & 0o777, 0o600);

    new.cli("definitions import").arg(&file).ok();
    new.cli("publish --queue orders x --vhost shop").login("ann", "secret").ok();
    assert_eq!(column(&new.cli("vhosts").json(), "description")[1], "Orders");
    new.cli("definitions import - --vhost /").input(old.cli("definitions export --vhost shop").ok()).ok();
    assert_eq!(column(&new.cli("queues").json(), "vhost"), ["/", "shop"]);
    new.cli("vhosts delete shop").fails_with("--force");
    new.cli("vhosts delete shop --force").ok();
    assert_eq!(column(&new.cli("queues").json(), "vhost"), ["/"]);
}

#[test]
fn a_refused_import_lists_every_problem() {
    let file = r#"{"queues": [{"vhost": "gone", "name": "q"}], "parameters": [{"vhost": "/", "component": "shovel"}]}"#;
    let said = Broker::start().cli("definitions import -").input(file).error();
    assert!(said.contains("nothing was changed") && said.contains("gone") && said.contains("shovel"), "{said}");
}
