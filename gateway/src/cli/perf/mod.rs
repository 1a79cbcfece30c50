//! `trivium perf`: a load for any broker, from one thread.
//!
//! This file makes the connections, `load` runs them, `tally` checks what arrives, and `report` shows it.

mod load;
mod report;
mod tally;

use super::messaging::{Client, Plan, Protocol, Publishing, Remote, Role, Subscription, Tenure, Via, unique_word};
use super::network::Access;
use super::output;
use anyhow::{Result, ensure};
use bytesize::ByteSize;
use clap::builder::ArgPredicate::IsPresent;
use clap::error::ErrorKind;
use clap::{ValueEnum, value_parser};
use futures_util::future::join_all;
use futures_util::{StreamExt, TryStreamExt, stream};
use load::Load;
use report::Report;
use std::num::NonZeroU64;
use tally::{MAX_PRODUCERS, Tally};
use trivium_core::{Qos, TOPIC_EXCHANGE};
use trivium_mqtt::codec::Version;

const CONNECTING_AT_ONCE: usize = 32;
/// Each pair of a producer and a consumer has its own sequence to check.
const MAX_PAIRS: usize = 10_000_000;
/// By default, all producers together have at most this many messages and bytes in flight.
const MESSAGES_IN_FLIGHT: u64 = 20_000;
const BYTES_IN_FLIGHT: u64 = 4 << 20;

#[derive(clap::Args)]
pub struct Perf {
    /// Where producers connect: amqp, mqtt or stomp for this machine, or a URL such as mqtt+wss://HOST:PORT/PATH
    #[arg(default_value = "amqp")]
    from: Via,
    /// Where consumers connect [default: FROM]
    to: Option<Via>,
    /// How long to publish [default: 10s, or 10min with --count]
    #[arg(
        long,
        short,
        default_value = "10s",
        default_value_if("count", IsPresent, "10min"),
        hide_default_value = true
    )]
    #[arg(value_parser = crate::config::timeout)]
    duration: humantime::Duration,
    /// The most messages from each producer
    #[arg(long, short = 'n')]
    count: Option<NonZeroU64>,
    /// The size of a body. Under 16 bytes, messages are only counted
    #[arg(long, short, default_value = "16", value_parser = crate::config::message_size)]
    size: ByteSize,
    /// Connections that publish
    #[arg(long, short, value_name = "COUNT", default_value_t = 1, value_parser = value_parser!(u16).range(1..=MAX_PRODUCERS))]
    producers: u16,
    /// Connections that subscribe
    #[arg(long, short, value_name = "COUNT", default_value_t = 1, value_parser = value_parser!(u16).range(1..))]
    consumers: u16,
    /// How many topics the producers go round
    #[arg(long, short, value_name = "COUNT", default_value_t = 1, value_parser = value_parser!(u32).range(1..=1_000_000))]
    keys: u32,
    /// topic: each consumer gets every message; shared: they share a subscription; queue: they share a queue
    #[arg(long, default_value = "topic")]
    route: Route,
    /// The most messages that a producer has in flight, and the prefetch [default: by size and producers]
    #[arg(long, short, value_name = "COUNT", value_parser = value_parser!(u16).range(1..))]
    window: Option<u16>,
    /// Messages a second from each producer [default: all that the broker takes]
    #[arg(long, short)]
    rate: Option<NonZeroU64>,
    /// Use confirms and acks, or QoS 1
    #[arg(long)]
    reliable: bool,
    /// As --reliable, with persistent messages and durable queues or sessions
    #[arg(long)]
    durable: bool,
    /// MQTT's QoS [default: 0, or 1 with --reliable]
    #[arg(long, value_parser = value_parser!(u8).range(0..=2))]
    qos: Option<u8>,
    /// MQTT's version [default: 3.1.1]
    #[arg(long, value_name = "VERSION")]
    mqtt_version: Option<MqttVersion>,
    /// Print the result as JSON
    #[arg(long)]
    json: bool,
    #[command(flatten)]
    access: Access,
}

#[derive(Clone, Copy, PartialEq, Eq, ValueEnum)]
enum Route {
    Topic,
    Shared,
    Queue,
}

#[derive(Clone, Copy, ValueEnum)]
enum MqttVersion {
    #[value(name = "3.1")]
    V31,
    #[value(name = "3.1.1")]
    V311,
    #[value(name = "5")]
    V5,
}

impl Perf {
    pub async fn run(self) -> Result<()> {
        if let Err(conflict) = self.check() {
            clap::Error::raw(ErrorKind::ArgumentConflict, format!("{conflict}\n")).exit();
        }
        crate::server::raise_file_limit()?;
        let from = self.from.resolve(&self.access, "its URL")?;
        let to = self.to.as_ref().map(|to| to.resolve(&self.access, "its URL")).transpose()?;
        let (to, name) = (to.as_ref().unwrap_or(&from), format!("perf-{}", unique_word()));

        let measured = self.measure(&name, &from, to).await;
        if self.durable && to.protocol == Protocol::Mqtt {
            // A clean connection ends the session that the run left.
            let role = || Role::Publisher(Publishing { exchange: TOPIC_EXCHANGE.into(), ..Publishing::default() });
            let plans =
                (0..self.consumers).map(|index| Plan { role: role(), ..self.consumer(&name, index, to.protocol) });
            join_all(connect(to, plans).await.into_iter().flatten().map(Client::close)).await;
        }
        Report::new(&self, &measured?).print(self.json)
    }

    async fn measure(&self, run: &str, from: &Remote, to: &Remote) -> Result<Tally> {
        let mut consumers =
            connect(to, (0..self.consumers).map(|index| self.consumer(run, index, to.protocol))).await?;
        let mut producers =
            connect(from, (0..self.producers).map(|index| self.producer(run, index, from.protocol))).await?;
        let keys = match self.route {
            Route::Queue => vec![run.into()],
            _ => (0..self.keys).map(|index| format!("{run}.{index}").into_bytes()).collect(),
        };
        let tally = Tally::new(producers.len(), consumers.len(), self.route != Route::Topic, self.size.0 as usize);
        let measured = Load::new(self, keys, tally).run(&mut producers, &mut consumers).await;
        join_all(producers.into_iter().chain(consumers).map(Client::close)).await;
        measured
    }

    fn check(&self) -> Result<()> {
        let has_mqtt = self.to.iter().chain([&self.from]).any(|via| via.protocol == Protocol::Mqtt);
        ensure!(has_mqtt || (self.qos.is_none() && self.mqtt_version.is_none()), "neither side speaks MQTT");
        ensure!(self.qos != Some(0) || !(self.reliable || self.durable), "QoS 0 is neither reliable nor durable");
        ensure!(self.route != Route::Queue || !has_mqtt, "MQTT has no queues; use --route shared");
        ensure!(self.route != Route::Queue || self.keys == 1, "a queue has one key; use --route shared");
        let pairs = usize::from(self.producers) * usize::from(self.consumers);
        ensure!(pairs <= MAX_PAIRS, "producers times consumers may be at most {MAX_PAIRS}");
        Ok(())
    }

    fn window(&self) -> u16 {
        let in_all = MESSAGES_IN_FLIGHT.min(BYTES_IN_FLIGHT / self.size.0.max(1));
        self.window.unwrap_or((in_all / u64::from(self.producers)).max(2) as u16)
    }

    fn plan(&self, name: String, protocol: Protocol, role: Role) -> Plan {
        let usual = if self.reliable || self.durable { Qos::AtLeastOnce } else { Qos::AtMostOnce };
        let qos = self.qos.filter(|_| protocol == Protocol::Mqtt).and_then(Qos::from_number).unwrap_or(usual);
        let mqtt_version = match self.mqtt_version {
            Some(MqttVersion::V31) => Version::V31,
            Some(MqttVersion::V311) | None => Version::V311,
            Some(MqttVersion::V5) => Version::V5,
        };
        Plan { name, qos, durable: self.durable, window: self.window(), mqtt_version, role }
    }

    fn producer(&self, run: &str, index: u16, protocol: Protocol) -> Plan {
        let exchange = if self.route == Route::Queue { "" } else { TOPIC_EXCHANGE }.into();
        self.plan(
            format!("{run}-p{index}"),
            protocol,
            Role::Publisher(Publishing { exchange, ..Publishing::default() }),
        )
    }

    fn consumer(&self, run: &str, index: u16, protocol: Protocol) -> Plan {
        let name = format!("{run}-c{index}");
        let (queue, tenure) =
            if self.route == Route::Topic { (&*name, Tenure::Private) } else { (run, Tenure::Shared) };
        let binding = (self.route != Route::Queue).then(|| (TOPIC_EXCHANGE.into(), format!("{run}.#").into_bytes()));
        let role = Role::Subscriber(Subscription { queue: queue.into(), tenure, binding });
        self.plan(name, protocol, role)
    }
}

async fn connect(remote: &Remote, plans: impl ExactSizeIterator<Item = Plan>) -> Result<Vec<Client>> {
    let progress = output::progress(Some(plans.len() as u64), "connecting");
    let clients = stream::iter(plans).map(|plan| remote.connect(plan)).buffered(CONNECTING_AT_ONCE);
    clients.inspect(|_| progress.inc(1)).try_collect().await
}
