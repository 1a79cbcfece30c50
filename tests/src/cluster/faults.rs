//! One fault after another, under load from all three protocols. `TRIVIUM_FAULT_ROUNDS` and `TRIVIUM_FAULT_SEED` make
//! for a longer or another run, and `--nocapture` shows its figures.

use super::history::Violation;
use super::load::{Experience, Load, PUBLISHERS};
use crate::harness::Cluster;
use fastrand::Rng;
use std::time::Duration;
use tokio::time::sleep;

const NODES: usize = 3;

#[derive(Clone, Copy, Debug, PartialEq)]
enum Fault {
    Kill,
    Restart,
    Pause,
    Isolate,
    CutLink,
    CutOneWay,
    Wipe,
    KillAll,
}

/// It is shuffled and dealt, again and again, so that even a short run has each.
const DECK: [Fault; 8] = {
    use Fault::*;
    [Kill, Restart, Pause, Isolate, CutLink, CutOneWay, Wipe, KillAll]
};

/// How long a fault may last, in milliseconds: too short to be noticed, into an election, past it, and until a lone
/// node gives up.
const SPANS: [std::ops::Range<u64>; 4] = [100..1500, 1500..2500, 2500..4000, 7000..8000];
/// A fault that is this long is not mended until messages flow in spite of it.
const LASTING: Duration = Duration::from_secs(7);

/// Returns how long it is to last.
fn inflict(fault: Fault, victim: usize, cluster: &mut Cluster, random: &mut Rng) -> Duration {
    let (next, last) = ((victim + 1) % NODES, (victim + 2) % NODES);
    let kinds = if matches!(fault, Fault::Restart | Fault::Wipe | Fault::KillAll) { 2 } else { SPANS.len() };
    let span = SPANS[random.usize(..kinds)].clone();
    let span = Duration::from_millis(random.u64(span));
    println!("  {fault:?} at node {victim}");
    match fault {
        Fault::Kill => cluster.kill(victim),
        Fault::Restart => cluster.terminate(victim),
        Fault::Pause => cluster.pause(victim),
        Fault::Isolate => cluster.isolate(victim),
        Fault::CutLink => [(victim, next), (next, victim)].into_iter().for_each(|(from, to)| cluster.cut(from, to)),
        Fault::CutOneWay => {
            let (mute, deaf) = ([(victim, next), (victim, last)], [(next, victim), (last, victim)]);
            let directions = [&mute[..], &deaf, &mute[..1]][random.usize(..3)];
            directions.iter().for_each(|(from, to)| cluster.cut(*from, *to));
        }
        Fault::Wipe => cluster.wipe(victim),
        Fault::KillAll => {
            // Stopped first, so that none outlives another.
            (0..NODES).for_each(|node| cluster.pause(node));
            (0..NODES).for_each(|node| cluster.kill(node));
        }
    }
    span
}

async fn mend(cluster: &mut Cluster) {
    cluster.heal();
    for node in 0..NODES {
        if cluster.node_mut(node).is_running() {
            cluster.resume(node);
        } else {
            cluster.node_mut(node).respawn();
        }
    }
    cluster.settle().await;
}

/// What a kill meant for the clients of the other nodes.
#[derive(Debug, Default)]
struct Outage {
    acknowledgements: Duration,
    deliveries: Duration,
    disconnected: usize,
}

impl Outage {
    fn of(victim: usize, before: &[Experience], after: &[Experience]) -> Outage {
        let mut outage = Outage::default();
        for (client, experience) in after.iter().enumerate().filter(|(client, _)| before[*client].node != victim) {
            let gap = if client < PUBLISHERS { &mut outage.acknowledgements } else { &mut outage.deliveries };
            *gap = experience.longest_gap.max(*gap);
            if let Some(why) = &experience.last_mishap {
                println!("  client {client} left {why}");
                outage.disconnected += 1;
            }
        }
        println!("  {outage:.2?}");
        outage
    }
}

fn setting(name: &str, default: u64) -> u64 {
    std::env::var(name).map_or(default, |value| value.parse().unwrap())
}

#[tokio::test(flavor = "multi_thread", worker_threads = 1)]
async fn nothing_acknowledged_is_lost_and_nothing_is_invented_or_out_of_order() {
    let (rounds, seed) = (setting("TRIVIUM_FAULT_ROUNDS", DECK.len() as u64), setting("TRIVIUM_FAULT_SEED", 1));
    let (mut random, mut deck, mut outages) = (Rng::with_seed(seed), Vec::new(), Vec::new());
    let mut cluster = Cluster::start_proxied(NODES).await;
    let mut load = Load::start(&mut cluster).await;
    for round in 1..=rounds {
        println!("Round {round} of seed {seed}");
        if deck.is_empty() {
            deck = DECK.into();
            random.shuffle(&mut deck);
        }
        let (fault, victim) = (deck.pop().unwrap(), random.usize(..NODES));
        sleep(Duration::from_millis(random.u64(..200))).await;
        let before = load.watch();
        let span = inflict(fault, victim, &mut cluster, &mut random);
        if fault == Fault::Kill {
            // The survivors get over it alone, so that the gap is a failover's.
            load.flows().await;
            outages.push(Outage::of(victim, &before, &load.watch()));
        } else {
            println!("  for {span:.1?}");
            sleep(span).await;
        }
        if span >= LASTING {
            load.flows().await;
        }
        mend(&mut cluster).await;
        load.spread_over(&cluster, 0..NODES).await;
        load.assert_sound_so_far();
    }
    println!(
        "{rounds} rounds. After {} kills, clients of other nodes waited at most {:.2?} for an acknowledgement and \
         {:.2?} for a delivery, and {} were disconnected",
        outages.len(),
        outages.iter().map(|outage| outage.acknowledgements).max().unwrap_or_default(),
        outages.iter().map(|outage| outage.deliveries).max().unwrap_or_default(),
        outages.iter().map(|outage| outage.disconnected).sum::<usize>(),
    );
    load.verify().await;
}

#[tokio::test(flavor = "multi_thread", worker_threads = 1)]
async fn the_checker_notices_when_every_disk_is_wiped() {
    let mut cluster = Cluster::start_proxied(NODES).await;
    let mut load = Load::start(&mut cluster).await;
    load.suspend();
    (0..NODES).for_each(|node| cluster.wipe(node));
    mend(&mut cluster).await;
    load.declare(&cluster).await;
    load.spread_over(&cluster, 0..NODES).await;
    let violations = load.finish().await;
    let is_loss = |(_, violation): &(usize, Violation)| matches!(violation, Violation::Lost(_));
    assert!(!violations.is_empty() && violations.iter().all(is_loss), "{violations:?}");
}
