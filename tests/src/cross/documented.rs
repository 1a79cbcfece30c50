//! Holds the tables of docs/across-protocols.md true, by publishing each of their rows.

use super::party::{Field, PROTOCOLS, Party, Protocol, field};
use crate::harness::Broker;

const PAGE: &str = include_str!("../../../docs/across-protocols.md");

fn cells(row: &str) -> Vec<&str> {
    row.trim_matches('|').split('|').map(str::trim).collect()
}

fn protocol_of(title: &str) -> Protocol {
    *PROTOCOLS.iter().find(|protocol| title.starts_with(&format!("{protocol:?}").to_uppercase())).expect(title)
}

/// Each piece of code in a cell is a field.
fn fields(cell: &str, protocol: Protocol) -> Vec<Field> {
    let separator = if protocol == Protocol::Stomp { ':' } else { '=' };
    let parse = |code: &str| code.split_once(separator).map(|(name, value)| field(name, value)).expect(code);
    cell.split('`').skip(1).step_by(2).map(parse).collect()
}

/// A documented value may end in `…`, for a part that is generated.
fn agrees((name, value): &Field, documented: &Field) -> bool {
    *name == documented.0
        && documented.1.strip_suffix('…').map_or(*value == documented.1, |start| value.starts_with(start))
}

async fn check_table(title: &str) {
    let mut lines = PAGE.lines().skip_while(|line| !line.starts_with(title)).take_while(|line| line.starts_with('|'));
    let columns: Vec<_> = cells(lines.next().expect(title)).into_iter().map(protocol_of).collect();
    let rows: Vec<_> = lines.skip(1).map(cells).collect();
    assert!(rows.len() > 10 && columns.len() == 3);

    let broker = Broker::start();
    let (from, mut faults) = (columns[0], Vec::new());
    let mut publisher = Party::connect(&broker, from).await;
    for (column, &to) in columns.iter().enumerate().skip(1) {
        let mut subscriber = Party::listening(&broker, to, "#").await;
        let mut usual = None;
        for row in &rows {
            let mut sent = fields(row[0], from);
            if sent.iter().all(|(name, _)| *name != from.topic("t").0) {
                sent.push(from.topic("t"));
            }
            publisher.publish(&sent, "body").await;
            // The first row is a plain message, and the others list what they change.
            let mut seen = subscriber.receive().await.fields;
            match &usual {
                None => usual = Some(seen.clone()),
                Some(usual) => seen.retain(|field| !usual.contains(field)),
            }
            let documented = fields(row[column], to);
            let is_seen = |wanted: &Field| seen.iter().any(|field| agrees(field, wanted));
            if seen.len() != documented.len() || !documented.iter().all(is_seen) {
                faults.push(format!("{} reaches {to:?} as {seen:?}, not as {}", row[0], row[column]));
            }
        }
    }
    assert!(faults.is_empty(), "{}", faults.join("\n"));
}

#[tokio::test]
async fn what_amqp_publishes() {
    check_table("| AMQP publishes").await;
}

#[tokio::test]
async fn what_mqtt_publishes() {
    check_table("| MQTT 5 publishes").await;
}

#[tokio::test]
async fn what_stomp_publishes() {
    check_table("| STOMP publishes").await;
}
