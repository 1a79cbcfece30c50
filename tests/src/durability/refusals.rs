//! Data directories that a broker must leave alone.

use super::files::{self, CHECKPOINTS, FILE_HEADER};
use super::fixture;
use crate::clients::amqp::{Amqp, persistent, table};
use crate::harness::{Broker, Launch};
use std::path::Path;

fn expect_refused_untouched(spoil: impl FnOnce(&Path), reason: &str) {
    let data = tempfile::tempdir().unwrap();
    files::copy(Path::new(fixture::VERSION_1), data.path());
    spoil(data.path());
    let before = files::contents(data.path());
    let refusal = refusal_to_open(data.path());
    assert!(refusal.contains(reason), "{refusal}");
    assert!(files::contents(data.path()) == before, "the directory was changed");
}

fn refusal_to_open(directory: &Path) -> String {
    Launch::new().args(&["--data-dir", directory.to_str().unwrap()]).refusal()
}

#[test]
fn a_newer_format_is_refused() {
    let mut header = [&b"TRIVIUM\0"[..], &1000u32.to_le_bytes()].concat();
    header.extend(crc32fast::hash(&header).to_le_bytes());
    for name in files::contents(Path::new(fixture::VERSION_1)).keys() {
        let renew = |data: &Path| files::edit(&data.join(name), |bytes| bytes[..FILE_HEADER].copy_from_slice(&header));
        expect_refused_untouched(renew, &format!("{} has format version 1000", name.display()));
    }
}

#[test]
fn an_unreadable_checkpoint_is_no_reason_to_delete_data() {
    let spoil_both = |data: &Path| {
        CHECKPOINTS.iter().for_each(|name| files::edit(&data.join(name), |bytes| files::flip_middle_bit(bytes)));
    };
    expect_refused_untouched(spoil_both, "both copies of the checkpoint are damaged");
    expect_refused_untouched(files::remove_checkpoints, "its checkpoint is missing");
}

#[tokio::test]
async fn a_second_broker_is_refused() {
    let mut broker = Broker::start();
    let client = Amqp::connect(&broker).await;
    client.queue("q", table! {}).await;
    assert!(refusal_to_open(&broker.data_dir()).contains("another broker is using it"));
    client.publish_with("", "q", "undisturbed", persistent()).await;
    broker.kill();
    broker.restart();
    assert_eq!(Amqp::connect(&broker).await.drain("q").await, ["undisturbed"]);
}
