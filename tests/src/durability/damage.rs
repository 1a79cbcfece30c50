//! Torn writes and flipped bits.

use super::bulk::{Bulk, expect_all};
use super::files::{self, CHECKPOINTS, FILE_HEADER, Kind, flip_middle_bit, record_of, records};
use super::fixture::VERSION_1;
use crate::clients::amqp::{Amqp, DeliveryExt, persistent, table};
use crate::harness::{Broker, Launch};
use std::path::Path;

const BODIES: [&str; 3] = ["first", "second", "third"];

async fn with_three_messages() -> (Broker, Amqp) {
    let broker = Broker::start();
    let client = Amqp::connect(&broker).await;
    client.queue("q", table! {}).await;
    for body in BODIES {
        client.publish_with("", "q", body, persistent()).await;
    }
    (broker, client)
}

/// Stops the broker, spoils its log, and has it replay all of that.
fn replay_spoilt(broker: &mut Broker, spoil: impl FnOnce(&mut Vec<u8>)) {
    broker.terminate();
    files::remove_checkpoints(&broker.data_dir());
    files::edit_first_segment(&broker.data_dir(), spoil);
    broker.restart();
}

/// Expects these messages, and that one more, written after them, outlives another crash.
async fn expect_survivors(broker: &mut Broker, survivors: &[&str]) {
    Amqp::connect(broker).await.publish_with("", "q", "later", persistent()).await;
    broker.kill();
    broker.restart();
    assert_eq!(Amqp::connect(broker).await.drain("q").await, [survivors, &["later"]].concat());
}

#[track_caller]
fn assert_damage_found(broker: &Broker, expected: bool) {
    assert_eq!(broker.log().contains("a record is damaged"), expected);
    assert_eq!(files::with_extension(&broker.data_dir(), "damaged").len(), usize::from(expected));
}

#[tokio::test]
async fn a_torn_tail_is_cut_off() {
    let tears: [fn(&mut Vec<u8>); 3] = [
        |log| log.truncate(record_of(log, "third", Kind::Body).end - 2),
        |log| {
            let torn_at = record_of(log, "third", Kind::Body).end - 2;
            log.truncate(torn_at);
            log.resize(torn_at + 8192, 0);
        },
        // The end of the last batch reached the disk, and its start did not.
        |log| {
            let body = record_of(log, "third", Kind::Body);
            log.truncate(record_of(log, "third", Kind::Commit).end);
            log[body].fill(0);
        },
    ];
    for tear in tears {
        let (mut broker, _client) = with_three_messages().await;
        replay_spoilt(&mut broker, tear);
        expect_survivors(&mut broker, &["first", "second"]).await;
        assert_damage_found(&broker, false);
    }
}

#[tokio::test]
async fn a_flipped_bit_in_a_message_costs_only_that_message() {
    // In the checksum, the tag, the kind, the length and the payload.
    for offset in [0, 4, 7, 10, 50] {
        let (mut broker, _client) = with_three_messages().await;
        replay_spoilt(&mut broker, |log| {
            let start = record_of(log, "second", Kind::Body).start;
            log[start + offset] ^= 1;
        });
        expect_survivors(&mut broker, &["first", "third"]).await;
        assert_damage_found(&broker, true);
    }
}

#[tokio::test]
async fn damage_in_the_last_message_is_not_taken_for_a_torn_tail() {
    let (mut broker, _client) = with_three_messages().await;
    replay_spoilt(&mut broker, |log| {
        let body = record_of(log, "third", Kind::Body);
        flip_middle_bit(&mut log[body]);
    });
    assert_damage_found(&broker, true);
}

#[tokio::test]
async fn damage_before_the_checkpoint_is_found_on_delivery() {
    let (mut broker, _client) = with_three_messages().await;
    broker.terminate();
    files::edit_first_segment(&broker.data_dir(), |log| {
        let body = record_of(log, "second", Kind::Body);
        flip_middle_bit(&mut log[body]);
    });
    broker.restart();
    assert_eq!(Amqp::connect(&broker).await.drain("q").await, ["first", "third"]);
    assert_damage_found(&broker, true);
}

#[tokio::test]
async fn a_flipped_bit_in_anything_but_a_message_costs_nothing() {
    for kind in [Kind::Change, Kind::Copy, Kind::Commit] {
        let (mut broker, _client) = with_three_messages().await;
        replay_spoilt(&mut broker, |log| {
            // The first of each kind is about definitions.
            let first = records(log, kind).next().unwrap();
            for record in [first, record_of(log, "second", kind)] {
                flip_middle_bit(&mut log[record]);
            }
            flip_middle_bit(&mut log[..FILE_HEADER]);
        });
        expect_survivors(&mut broker, &BODIES).await;
        assert_damage_found(&broker, true);
    }
}

#[tokio::test]
async fn a_flipped_bit_in_a_page_of_the_index_costs_nothing() {
    const COUNT: usize = 3000;
    let mut broker = Broker::start();
    Amqp::connect(&broker).await.queue("q", table! {}).await;
    Bulk::connect(&broker).await.fill("q", 0..COUNT, 300).await;
    broker.terminate();
    let segments = files::with_extension(&broker.data_dir(), "log");
    let has_page = |path: &&_| records(&std::fs::read(path).unwrap(), Kind::Page).next().is_some();
    files::edit(segments.iter().find(has_page).unwrap(), |log| {
        let page = records(log, Kind::Page).next().unwrap();
        flip_middle_bit(&mut log[page]);
    });
    broker.restart();
    expect_all(&broker, "q", 0..COUNT, 300).await;
    assert_damage_found(&broker, true);
}

#[tokio::test]
async fn either_copy_of_the_checkpoint_is_enough() {
    for name in CHECKPOINTS {
        let (mut broker, _client) = with_three_messages().await;
        broker.terminate();
        files::edit(&broker.data_dir().join(name), |bytes| flip_middle_bit(bytes));
        broker.restart();
        assert!(broker.log().contains("a copy of the checkpoint is damaged"));
        expect_survivors(&mut broker, &BODIES).await;
    }
}

#[tokio::test]
async fn an_ack_whose_message_is_lost_settles_no_later_one() {
    let (mut broker, client) = with_three_messages().await;
    let held = [client.take("q").await, client.take("q").await, client.take("q").await];
    held[2].acknowledge().await;
    client.count("q").await;
    replay_spoilt(&mut broker, |log| {
        let added = record_of(log, "third", Kind::Change).start..record_of(log, "third", Kind::Copy).end;
        log[added].fill(0);
    });
    expect_survivors(&mut broker, &["first", "second"]).await;
}

#[tokio::test]
async fn records_in_a_body_or_left_over_in_a_file_are_not_replayed() {
    let (mut broker, client) = with_three_messages().await;
    let segment = &files::with_extension(&broker.data_dir(), "log")[0];
    let old_records = std::fs::read(segment).unwrap().split_off(FILE_HEADER);
    assert_eq!(client.drain("q").await, BODIES);
    client.publish_with("", "q", [&old_records[..], b"carrier"].concat(), persistent()).await;
    client.publish_with("", "q", "after", persistent()).await;
    replay_spoilt(&mut broker, |log| {
        // Recovery now has to search through the body for the next record.
        let carrier = record_of(log, "carrier", Kind::Body).start;
        log[carrier..carrier + 12].fill(0);
        log.extend(&old_records);
    });
    expect_survivors(&mut broker, &["after"]).await;
}

#[tokio::test]
async fn a_compacted_segment_that_is_unreadable_does_not_stall_its_queues() {
    let launch = Launch::new();
    files::copy(Path::new(VERSION_1), &launch.data_dir());
    files::edit(&files::with_extension(&launch.data_dir(), "kept")[0], |bytes| bytes[FILE_HEADER..].fill(0xFF));
    let broker = launch.start();
    let client = Amqp::connect(&broker).await;
    client.publish_with("", "mixed", "later", persistent()).await;
    assert_eq!(client.consume("mixed").await.texts(1).await, ["later"]);
    assert_damage_found(&broker, true);
}
