//! Damages the fixture's data directory. A broker either refuses it and leaves it alone, or serves no body that was
//! never published, and opens it again afterwards.

#![no_main]

use std::collections::{BTreeMap, BTreeSet};
use std::ffi::OsString;
use std::fs;
use std::path::Path;
use std::sync::LazyLock;
use std::task::{Poll, Waker};
use trivium_core::session::Entrance;
use trivium_core::{Broker, DEFAULT_VHOST, OpenError};
use trivium_fuzz::local_peer;

type Files = BTreeMap<OsString, Vec<u8>>;

static FIXTURE: LazyLock<Files> = LazyLock::new(|| read(concat!(env!("CARGO_MANIFEST_DIR"), "/../tests/fixtures/v1")));
static PUBLISHED: LazyLock<BTreeSet<Vec<u8>>> = LazyLock::new(|| serve(&FIXTURE));

libfuzzer_sys::fuzz_target!(|input: &[u8]| {
    let mut files = FIXTURE.clone();
    input.as_chunks().0.iter().take(16).for_each(|step| damage(&mut files, *step));
    assert!(!PUBLISHED.is_empty());
    // A lost settlement brings back a message that the whole directory does not serve.
    let is_published = |body: &Vec<u8>| PUBLISHED.contains(body) || body == b"acked";
    assert!(serve(&files).iter().all(is_published));
});

fn damage(files: &mut Files, [file, kind, high, low, length, value]: [u8; 6]) {
    let Some(name) = files.keys().nth(usize::from(file) % FIXTURE.len()).cloned() else { return };
    let bytes = files.get_mut(&name).unwrap();
    let start = usize::from(u16::from_be_bytes([high, low])) % (bytes.len() + 1);
    let range = start..bytes.len().min(start + usize::from(length) + 1);
    match kind % 8 {
        0 | 1 => bytes[range].iter_mut().take(1).for_each(|byte| *byte ^= value),
        2 => bytes[range].fill(value),
        3 => bytes.truncate(start),
        4 => bytes.resize(bytes.len() + usize::from(length) * 16, value),
        5 => bytes.extend_from_within(range),
        6 => drop(bytes.drain(range)),
        _ => drop(files.remove(&name)),
    }
}

fn read(directory: impl AsRef<Path>) -> Files {
    let entries = fs::read_dir(directory).unwrap().map(Result::unwrap);
    entries.map(|entry| (entry.file_name(), fs::read(entry.path()).unwrap())).collect()
}

/// A broker that is short of disk sets no reserve aside, which would take most of the time.
fn open(directory: &Path) -> Result<Broker, OpenError> {
    trivium_fuzz::open(directory, u64::MAX)
}

fn serve(files: &Files) -> BTreeSet<Vec<u8>> {
    let directory = tempfile::tempdir().unwrap();
    files.iter().for_each(|(name, bytes)| fs::write(directory.path().join(name), bytes).unwrap());
    let Ok(broker) = open(directory.path()) else {
        assert!(read(&directory) == *files, "a directory that was refused has changed");
        return BTreeSet::new();
    };
    let served = bodies(&broker);
    broker.close().unwrap();
    drop(broker);
    // A dead letter may have been on its way the first time.
    let served_again = bodies(&open(directory.path()).unwrap());
    assert!(served.is_subset(&served_again));
    served_again
}

fn bodies(broker: &Broker) -> BTreeSet<Vec<u8>> {
    let peer = local_peer(Entrance { is_for_operators: true, ..Entrance::default() });
    let Poll::Ready(Ok(guest)) = broker.login(None, &peer).poll(Waker::noop()) else { panic!("guest is gone") };
    let client = broker.connect(guest, DEFAULT_VHOST, Waker::noop().clone()).unwrap();
    let mut channel = client.open_channel(Waker::noop().clone());
    let queues = broker.queues(DEFAULT_VHOST).unwrap();
    let waiting = queues.iter().flat_map(|queue| channel.browse(&queue.spec.name, 0, 1000, usize::MAX).unwrap());
    waiting.map(|browsed| browsed.message.body().to_vec()).collect()
}
