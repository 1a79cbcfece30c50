//! Plays an input as the doings of two clients, while a subscriber on each protocol listens to every topic.
//!
//! Each step starts with `~~` and a letter:
//!
//! | Step | Meaning |
//! |---|---|
//! | `~~g` | Log in |
//! | `~~f` and bytes | Send them as a frame; see [`Wire::frame`] |
//! | `~~F` and bytes | The same, in one read with what follows |
//! | `~~r` and bytes | Send them as they are |
//! | `~~o` | Go on as the other client |
//! | `~~x` | Lose the connection, and connect again |
//! | `~~t` and a byte | Let that many seconds pass for the sessions |

use crate::Wire;
use crate::link::Link;
use memchr::memmem;
use std::iter;
use std::sync::LazyLock;
use std::time::{Duration, Instant};
use trivium_amqp::Amqp;
use trivium_core::session::Protocol;
use trivium_core::{Broker, DEFAULT_VHOST, Permission, VhostSpec};
use trivium_mqtt::Mqtt;
use trivium_stomp::Stomp;

const MARK: &[u8] = b"~~";

static BROKER: LazyLock<Broker> = LazyLock::new(|| crate::open(&tempfile::tempdir().unwrap().keep(), 0).unwrap());

/// A new vhost is as good as a new broker, and much quicker to get.
fn emptied_broker() -> Broker {
    _ = BROKER.delete_vhost(DEFAULT_VHOST).unwrap();
    _ = BROKER.put_vhost(DEFAULT_VHOST, |_| Ok(VhostSpec::default())).unwrap();
    let permitted = BROKER.put_user("guest", |guest| {
        let mut guest = guest.unwrap();
        guest.permissions.insert(DEFAULT_VHOST.into(), Permission::everything());
        Ok(guest)
    });
    _ = permitted.unwrap();
    BROKER.clone()
}

fn steps(input: &[u8]) -> impl Iterator<Item = (&u8, &[u8])> {
    let marks = || memmem::find_iter(input, MARK);
    let ends = marks().skip(1).chain(iter::once(input.len()));
    marks().zip(ends).filter_map(|(start, end)| input[start + MARK.len()..end].split_first())
}

/// A STOMP message id has the session's random name in it, for which a script says `@@session`.
fn with_session(content: &[u8], heard: &[u8]) -> Vec<u8> {
    const STAND_IN: &[u8] = b"@@session";
    let Some((at, found)) = memmem::find(content, STAND_IN).zip(memmem::find(heard, STAND_IN)) else {
        return content.into();
    };
    let name = heard[found + STAND_IN.len()..].split(|byte| *byte == b'@').next().unwrap_or_default();
    let (before, after) = content.split_at(at + STAND_IN.len());
    [before, name, after].concat()
}

/// Nothing may panic, and the subscribers must stay connected and be sent only what is well formed.
pub fn play(wire: Wire, input: &[u8]) {
    let broker = emptied_broker();
    let (amqp, mqtt, stomp) = (Amqp::new(broker.clone()), Mqtt::new(broker.clone()), Stomp::new(broker));
    let connect = |wire, now| match wire {
        Wire::Amqp => Link::new(&amqp, now),
        Wire::Mqtt => Link::new(&mqtt, now),
        Wire::Stomp => Link::new(&stomp, now),
    };
    let mut now = Instant::now();
    let subscribers = [Wire::Amqp, Wire::Mqtt, Wire::Stomp].map(|wire| {
        let mut subscriber = connect(wire, now);
        subscriber.send(&[wire.greeting(), wire.subscription()].concat());
        subscriber.turn(now);
        (wire, subscriber)
    });

    let started = now;
    let mut clients = [connect(wire, now), connect(wire, now)];
    for step in steps(input) {
        match step {
            (b'g', _) => clients[0].send(&wire.greeting()),
            (b'f' | b'F', content) => {
                let frame = wire.frame(&with_session(content, &clients[0].heard));
                clients[0].send(&frame);
            }
            (b'o', _) => clients.reverse(),
            (b'x', _) => clients[0] = connect(wire, now),
            (b't', [seconds, ..]) => now += Duration::from_secs((*seconds).into()),
            (_, bytes) => clients[0].send(bytes),
        }
        if *step.0 != b'F' {
            clients.iter_mut().for_each(|client| client.turn(now));
        }
    }
    drop(clients);

    for (wire, mut subscriber) in subscribers {
        subscriber.turn(started);
        assert!(subscriber.is_open(), "{wire:?} was closed after {}", subscriber.heard.escape_ascii());
        wire.check(&subscriber.heard);
    }
}
