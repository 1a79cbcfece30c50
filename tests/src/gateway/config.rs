use crate::clients::stomp::Stomp;
use crate::harness::{Broker, Launch};
use std::process::Command;

/// The limit that the broker names when it refuses a large message.
async fn assert_size_limit(broker: Broker, limit: usize) {
    let mut client = Stomp::connect(&broker).await;
    client.send("/topic/sizes", &[], vec![b'x'; limit]).await;
    client.write("SEND", &[("destination", "/topic/sizes")], vec![b'x'; limit + 1]).await;
    let error = client.error().await;
    assert!(error.text().contains(&limit.to_string()), "{}", error.text());
}

#[tokio::test]
async fn a_flag_beats_a_variable_and_a_variable_beats_the_file() {
    let file = || Launch::new().config("max_message_size = \"1 KiB\"");
    let variable = || file().env("TRIVIUM_MAX_MESSAGE_SIZE", "2kB");
    assert_size_limit(file().start(), 1024).await;
    assert_size_limit(file().args(&["serve"]).start(), 1024).await;
    assert_size_limit(variable().start(), 2000).await;
    assert_size_limit(variable().args(&["--max-message-size", "3000"]).start(), 3000).await;
    assert_size_limit(variable().args(&["serve", "--max-message-size=3000"]).start(), 3000).await;
}

#[tokio::test]
async fn a_file_saved_on_windows_is_read() {
    let file = "\u{feff}# Limits\r\n\r\nMax-Message-Size = 1_000\r\nlog_format = 'JSON'\r\n";
    assert_size_limit(Launch::new().config(file).start(), 1000).await;
}

#[test]
fn a_fault_in_the_file_is_refused_with_its_line() {
    let faults = [
        ("max_mesage_size = 1", "unknown key 'max_mesage_size'; did you mean 'max_message_size'?"),
        ("zzz = 1", "unknown key 'zzz'"),
        ("max_message_size = \"big\"", "bad value \"big\" for 'max_message_size': expected a size"),
        ("max_message_size = \"1GiB\"", "the most is 512"),
        ("disk_free_limit = -1", "expected a size"),
        ("memory_limit = \"120%\"", "from 1% to 100%"),
        ("memory_limit = \"0.6\"", "expected a size"),
        ("handshake_timeout = 10", "time unit needed"),
        ("handshake_timeout = \"0s\"", "from 1ms"),
        ("amqp = 70000", "expected a port"),
        ("log_format = \"xml\"", "expected one of text, json"),
        ("data_dir = \"\"", "it is empty"),
        ("[mqtt]", "not a string or an integer"),
        ("cluster_peers = ['a:1', 'b']", "expected HOST:PORT, not 'b'"),
        ("cluster_peers = ['a:1', 2]", "an item that is not a string"),
        ("config = \"other.toml\"", "cannot name another"),
        ("threads = 2", "duplicate key"),
        ("bind = localhost", "quoted"),
    ];
    for (line, why) in faults {
        let refusal = Launch::new().config(&format!("threads = 1\n\n{line}\n")).refusal();
        assert!(refusal.contains("trivium.toml, line 3: ") && refusal.contains(why), "{line}: {refusal}");
    }
}

#[test]
fn a_missing_file_and_a_bad_variable_are_named() {
    assert!(Launch::new().args(&["--config", "missing.toml"]).refusal().contains("cannot read missing.toml"));
    assert!(Launch::new().env("TRIVIUM_THREADS", "0").refusal().contains("--threads"));
}

#[test]
fn the_log_can_be_json() {
    let mut broker = Launch::new().args(&["--log-format", "json", "--memory-limit", "1GiB"]).start();
    broker.terminate();
    let lines: Vec<serde_json::Value> = broker.log().lines().map(|line| serde_json::from_str(line).unwrap()).collect();
    let started = lines.iter().find(|line| line["message"] == "started").unwrap();
    assert_eq!(started["memory_limit"], 1 << 30);
}

#[test]
fn every_option_is_documented() {
    let help = Command::new(env!("CARGO_BIN_EXE_trivium")).arg("--help").output().unwrap().stdout;
    let help = String::from_utf8(help).unwrap();
    let variables = help.split("[env: TRIVIUM_").skip(1).map(|rest| rest.split_once(']').unwrap().0);
    let keys: Vec<_> = variables.map(str::to_lowercase).collect();
    assert!(keys.contains(&"data_dir".into()));
    for key in keys {
        assert!(include_str!("../../../docs/configuration.md").contains(&format!(" `{key}`")), "{key}");
    }
}
