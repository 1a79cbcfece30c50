//! A publisher or a consumer that goes to the next node whenever its own fails it.

use super::dialect::{self, Event, Source};
use super::{Record, Round};
use crate::cluster::history::{Delivery, Id, Sent};
use crate::cross::party::Protocol;
use anyhow::{Result, bail, ensure};
use bytes::BytesMut;
use parking_lot::Mutex;
use std::collections::BTreeMap;
use std::net::SocketAddr;
use std::sync::Arc;
use std::time::{Duration, Instant};
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::TcpStream;
use tokio::sync::watch;
use tokio::time::{MissedTickBehavior, interval, sleep};

/// A publisher sends a burst in each period, unless a window's worth is unanswered.
const PERIOD: Duration = Duration::from_millis(200);
const BURST: usize = 8;
const WINDOW: usize = 200;
/// A node that is silent for this long has failed. A failover is shorter.
const SILENCE: Duration = Duration::from_secs(5);

pub enum Role {
    Publisher { number: usize, topic: &'static str },
    Consumer { inbox: usize, source: Source, is_occasional: bool },
}

pub struct Client {
    pub number: usize,
    pub protocol: Protocol,
    pub role: Role,
    pub record: Arc<Mutex<Record>>,
}

impl Client {
    /// Starts each round on another node, so that faults meet clients in every arrangement.
    pub async fn run(self, mut rounds: watch::Receiver<Round>) {
        loop {
            let round = rounds.borrow_and_update().clone();
            let is_active = match self.role {
                Role::Publisher { .. } => round.publishes,
                Role::Consumer { is_occasional, .. } => !is_occasional || round.empties_archive,
            };
            tokio::select! {
                () = self.wander(&round), if is_active && !round.nodes.is_empty() => {}
                changed = rounds.changed() => if changed.is_err() { return },
            }
        }
    }

    async fn wander(&self, round: &Round) {
        let first = self.number + self.number / 3 * (1 + round.number / 3) + round.number;
        for (node, addresses) in round.nodes.iter().cycle().skip(first % round.nodes.len()) {
            self.record.lock().experiences[self.number].node = *node;
            let Err(why) = self.converse(addresses[self.protocol as usize]).await;
            self.record.lock().experiences[self.number].last_mishap = Some(format!("node {node}: {why}"));
            sleep(PERIOD / 2).await;
        }
    }

    async fn converse(&self, address: SocketAddr) -> Result<std::convert::Infallible> {
        let mut socket = TcpStream::connect(address).await?;
        socket.set_nodelay(true)?;
        let source = if let Role::Consumer { source, .. } = &self.role { Some(source) } else { None };
        let mut opening = dialect::opening(self.protocol, source).into_iter();
        let (mut input, mut output) = (BytesMut::with_capacity(64 << 10), opening.next().unwrap());
        let (mut is_open, mut heard, mut ticks) = (false, Instant::now(), interval(PERIOD));
        ticks.set_missed_tick_behavior(MissedTickBehavior::Skip);
        let mut flights = Flights { connection: self.record.lock().count_connection(), ..Flights::default() };
        loop {
            socket.write_all(&std::mem::take(&mut output)).await?;
            tokio::select! {
                read = socket.read_buf(&mut input) => {
                    ensure!(read? > 0, "closed");
                    heard = Instant::now();
                }
                _ = ticks.tick() => {
                    ensure!(heard.elapsed() < SILENCE, "silent");
                    if is_open {
                        self.publish(&mut flights, &mut output);
                    }
                }
            }
            while let Some(event) = dialect::read(self.protocol, &mut input) {
                match event {
                    Event::Answer => opening.next().map_or_else(|| is_open = true, |step| output.extend(step)),
                    Event::Refusal(why) => bail!(why),
                    progress => self.note(progress, &mut flights, &mut output),
                }
            }
        }
    }

    fn publish(&self, flights: &mut Flights, output: &mut Vec<u8>) {
        let Role::Publisher { number: publisher, topic } = self.role else { return };
        let sent = &mut self.record.lock().history.sent[publisher];
        for _ in 0..BURST.min(WINDOW - flights.unanswered.len()) {
            let id = Id { publisher, number: sent.len() };
            sent.push(Sent { connection: flights.connection, is_acknowledged: false });
            flights.last_tag += 1;
            flights.unanswered.insert(flights.last_tag, id);
            output.extend(dialect::publish(self.protocol, flights.last_tag, topic, &id.body()));
        }
    }

    fn note(&self, progress: Event, flights: &mut Flights, output: &mut Vec<u8>) {
        let Record { history, experiences, .. } = &mut *self.record.lock();
        experiences[self.number].note_progress();
        match (progress, &self.role) {
            (Event::Acknowledged(tags), Role::Publisher { .. }) => {
                for (_, id) in flights.unanswered.extract_if(tags, |_, _| true) {
                    history.sent[id.publisher][id.number].is_acknowledged = true;
                }
            }
            (Event::Delivery { body, is_redelivered, ack }, Role::Consumer { inbox, .. }) => {
                history.inboxes[*inbox].deliveries.push(Delivery { id: Id::of(&body), is_redelivered });
                output.extend(ack);
            }
            _ => panic!("client {} got what it did not ask for", self.number),
        }
    }
}

/// The publishes of one connection.
#[derive(Default)]
struct Flights {
    connection: usize,
    last_tag: u16,
    unanswered: BTreeMap<u16, Id>,
}
