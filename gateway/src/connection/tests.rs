//! The driver, between an in-memory socket and a toy protocol, under a fake clock.

use super::*;
use crate::transport::Plain;
use std::sync::{Mutex, MutexGuard};
use tokio::io::{AsyncReadExt, AsyncWriteExt, DuplexStream, duplex};
use trivium_core::session::{Due, Flushed, Liveness};
use trivium_core::{Broker, Format};

const SOCKET_BUFFER: usize = 64 * 1024;
const MIB: usize = 1024 * 1024;
const SILENCE: Duration = Duration::from_secs(600);

/// Echoes lines. It pauses at the line `pause`, and closes at `quit`.
#[derive(Clone, Default)]
struct Echo(Arc<Mutex<State>>);

#[derive(Default)]
struct State {
    waker: Option<Waker>,
    is_paused: bool,
    flushes_on: bool,
    is_dropped: bool,
    received: usize,
    /// The sizes of the deliveries to come.
    to_deliver: Vec<usize>,
}

impl Echo {
    fn state(&self) -> MutexGuard<'_, State> {
        self.0.lock().unwrap()
    }

    fn change(&self, change: impl FnOnce(&mut State)) {
        change(&mut self.state());
        self.state().waker.as_ref().unwrap().wake_by_ref();
    }
}

impl Protocol for Echo {
    type Session = EchoSession;

    const FORMAT: Format = crate::protocols::FORMATS[0];

    fn new(_: Broker) -> Echo {
        Echo::default()
    }

    fn accept(&self, _: Peer, waker: Waker, now: std::time::Instant) -> EchoSession {
        self.state().waker = Some(waker);
        EchoSession { echo: self.clone(), liveness: Liveness::established(Some(SILENCE), None, now), is_closed: false }
    }
}

struct EchoSession {
    echo: Echo,
    liveness: Liveness,
    is_closed: bool,
}

impl Session for EchoSession {
    fn receive(&mut self, mut input: &[u8], now: std::time::Instant, output: &mut Output) -> usize {
        self.liveness.heard(now);
        let offered = input.len();
        while self.status() == Status::Reading
            && let Some(end) = memchr::memchr(b'\n', input)
        {
            let line = input.split_off(..=end).unwrap();
            output.buffer().extend_from_slice(line);
            self.is_closed = line == b"quit\n";
            self.echo.state().is_paused = line == b"pause\n";
        }
        self.echo.state().received += offered - input.len();
        offered - input.len()
    }

    fn flush(&mut self, _: std::time::Instant) -> Flushed {
        if self.echo.state().flushes_on { Flushed::Partly } else { Flushed::Wholly }
    }

    fn poll(&mut self, now: std::time::Instant, output: &mut Output) {
        self.is_closed |= self.liveness.check(now) == Some(Due::Timeout);
        while !output.is_full()
            && let Some(size) = self.echo.state().to_deliver.pop()
        {
            output.buffer().extend_from_slice(&vec![b'd'; size]);
        }
    }

    fn status(&self) -> Status {
        match (self.is_closed, self.echo.state().is_paused) {
            (true, _) => Status::Closed,
            (_, true) => Status::Paused,
            _ => Status::Reading,
        }
    }

    fn deadline(&self) -> Option<std::time::Instant> {
        self.liveness.deadline()
    }

    fn shut_down(&mut self, output: &mut Output) {
        output.buffer().extend_from_slice(b"stopping\n");
    }
}

impl Drop for EchoSession {
    fn drop(&mut self) {
        self.echo.state().is_dropped = true;
    }
}

fn peer() -> Peer {
    Peer::new(([127, 0, 0, 1], 1).into(), Arc::default())
}

async fn connect() -> (DuplexStream, Echo, Tasks) {
    let (client, server) = duplex(SOCKET_BUFFER);
    let (echo, tasks) = (Echo::default(), Tasks::default());
    tasks.spawn(drive(echo.clone().into(), Plain(server), peer(), tasks.clone()));
    settle().await;
    (client, echo, tasks)
}

/// The fake clock moves only when every task waits, so this also hangs if the driver spins.
async fn settle() {
    sleep(Duration::from_millis(10)).await;
}

async fn rest_of(client: &mut DuplexStream) -> Vec<u8> {
    let mut rest = Vec::new();
    client.read_to_end(&mut rest).await.unwrap();
    rest
}

#[tokio::test(start_paused = true)]
async fn frames_of_any_size_arrive_whole_and_in_order() {
    let (client, ..) = connect().await;
    let sizes = [0, 1, 100, 20_000, 3, 70_000, 70_000, 300_000, 5, 3 * MIB, 17_000, 9];
    let sent = sizes.iter().zip(b'a'..).flat_map(|(size, letter)| [vec![letter; *size], b"\n".into()]);
    let sent = sent.collect::<Vec<_>>().concat();
    let (mut reader, mut writer) = tokio::io::split(client);
    let mut echoed = vec![0; sent.len()];
    tokio::try_join!(writer.write_all(&sent), reader.read_exact(&mut echoed)).unwrap();
    assert!(echoed == sent);
}

#[tokio::test(start_paused = true)]
async fn input_that_waited_out_a_pause_is_handled_though_the_peer_has_left() {
    let (mut client, echo, _) = connect().await;
    client.write_all(b"pause\nafter\n").await.unwrap();
    drop(client);
    settle().await;
    assert_eq!(echo.state().received, 6);
    echo.change(|state| state.is_paused = false);
    settle().await;
    assert_eq!(echo.state().received, 12);
    assert!(echo.state().is_dropped);
}

#[tokio::test(start_paused = true)]
async fn a_session_that_stays_paused_is_dropped_after_its_peer_leaves() {
    let (mut client, echo, _) = connect().await;
    client.write_all(b"pause\n").await.unwrap();
    sleep(2 * LINGER).await;
    assert!(!echo.state().is_dropped);
    drop(client);
    sleep(2 * LINGER).await;
    assert!(echo.state().is_dropped);
}

#[tokio::test(start_paused = true)]
async fn a_paused_session_holds_its_client_back() {
    let (mut client, ..) = connect().await;
    let flood = b"pause\n".repeat(MIB / 6);
    assert!(timeout(LINGER, client.write_all(&flood)).await.is_err());
}

#[tokio::test(start_paused = true)]
async fn a_client_that_does_not_read_is_read_up_to_a_bound_and_then_catches_up() {
    let (mut client, echo, _) = connect().await;
    let flood = [vec![b'x'; 1023], vec![b'\n']].concat().repeat(16 * 1024);
    assert!(timeout(LINGER, client.write_all(&flood)).await.is_err());
    let received = echo.state().received;
    assert!((4 * MIB..6 * MIB).contains(&received), "{received}");
    client.read_exact(&mut vec![0; received + 1024]).await.unwrap();
}

#[tokio::test(start_paused = true)]
async fn large_deliveries_wait_for_room_and_do_not_stop_the_reading() {
    let (mut client, echo, _) = connect().await;
    echo.change(|state| state.to_deliver = vec![8 * MIB; 3]);
    settle().await;
    timeout(LINGER, client.write_all(&b"ack\n".repeat(SOCKET_BUFFER))).await.unwrap().unwrap();
    assert_eq!(echo.state().to_deliver.len(), 2);
    client.read_exact(&mut vec![0; 24 * MIB + 4 * SOCKET_BUFFER]).await.unwrap();
}

#[tokio::test(start_paused = true)]
async fn a_closed_session_goes_at_once_and_its_socket_by_a_deadline() {
    let (mut client, echo, tasks) = connect().await;
    echo.change(|state| state.to_deliver = vec![8 * MIB]);
    settle().await;
    client.write_all(b"quit\n").await.unwrap();
    settle().await;
    assert!(echo.state().is_dropped);
    assert_eq!(tasks.count(), 1);
    sleep(LINGER).await;
    assert_eq!(tasks.count(), 0);
}

#[tokio::test(start_paused = true)]
async fn a_deadline_that_has_moved_on_is_kept() {
    let (mut client, ..) = connect().await;
    sleep(SILENCE / 2).await;
    client.write_all(b"alive\n").await.unwrap();
    let heard = Instant::now();
    assert_eq!(rest_of(&mut client).await, b"alive\n");
    assert_eq!(heard.elapsed().as_secs(), SILENCE.as_secs());
}

#[tokio::test(start_paused = true)]
async fn a_stop_reaches_an_idle_client() {
    let (mut client, _, tasks) = connect().await;
    timeout(LINGER, tasks.stop()).await.unwrap();
    assert_eq!(rest_of(&mut client).await, b"stopping\n");
}

#[tokio::test(start_paused = true)]
async fn a_subscriber_that_is_behind_goes_on_only_if_its_thread_has_been_reading() {
    let (echo, (_client, server)) = (Echo::default(), duplex(64 * MIB));
    let mut connection =
        Connection::new(Waker::noop().clone(), |waker| echo.accept(peer(), waker, Instant::now().into_std()));
    let (mut transport, mut outbox, mut timer) = (Plain(server), Outbox::default(), pin!(sleep(Duration::MAX)));
    for (read, delivered) in [(Duration::ZERO, 1), (Duration::from_millis(1), 10), (Duration::ZERO, 1)] {
        echo.state().to_deliver = vec![MIB; 10];
        Round::default().note_read(1, read);
        _ = connection.poll(
            &mut Context::from_waker(Waker::noop()),
            &mut transport,
            &mut outbox,
            timer.as_mut(),
            false,
        );
        assert_eq!(echo.state().to_deliver.len(), 10 - delivered, "after reading for {read:?}");
    }
}

#[tokio::test]
async fn a_long_flush_takes_turns_and_nothing_is_read_or_answered_meanwhile() {
    let (echo, (mut client, server)) = (Echo::default(), duplex(SOCKET_BUFFER));
    let mut connection =
        Connection::new(Waker::noop().clone(), |waker| echo.accept(peer(), waker, Instant::now().into_std()));
    let (mut transport, mut outbox, mut timer) = (Plain(server), Outbox::default(), pin!(sleep(Duration::MAX)));
    for (line, flushes_on, received, answered) in [("a\n", true, 2, ""), ("b\n", true, 2, ""), ("", false, 4, "a\nb\n")]
    {
        client.write_all(line.as_bytes()).await.unwrap();
        echo.state().flushes_on = flushes_on;
        let cx = &mut Context::from_waker(Waker::noop());
        for _ in 0..4 {
            assert!(connection.poll(cx, &mut transport, &mut outbox, timer.as_mut(), false).is_pending());
        }
        let mut answer = Vec::new();
        _ = pin!(client.read_buf(&mut answer)).poll(cx);
        assert_eq!((echo.state().received, &answer[..]), (received, answered.as_bytes()));
    }
}

#[test]
fn an_idle_connection_is_small() {
    let task = drive(Echo::default().into(), Plain(duplex(1).0), peer(), Tasks::default());
    let size = size_of_val(&task) - size_of::<EchoSession>();
    assert!(size <= 384, "{size}");
}

#[tokio::test(start_paused = true)]
async fn a_huge_delivery_takes_several_turns_even_if_the_socket_would_take_it_whole() {
    let (mut client, server) = duplex(16 * MIB);
    let (mut transport, mut output) = (Plain(server), Output::default());
    let sent: Vec<u8> = (0..8 * MIB).map(|index| (index % 251) as u8).collect();
    output.buffer().extend_from_slice(&sent);
    let mut turns = 0;
    poll_fn(|cx| {
        turns += 1;
        transport.poll_write(cx, &mut output)
    })
    .await
    .unwrap();
    assert_eq!(turns, 8);
    drop(transport);
    assert!(rest_of(&mut client).await == sent);
}
