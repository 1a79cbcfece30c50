//! `trivium status` and `trivium health`

use super::Api;
use super::view::{each, text};
use crate::cli::output;
use anyhow::Result;
use bytesize::ByteSize;
use serde_json::{Value, json};
use std::time::Duration;

pub async fn show(api: &Api) -> Result<()> {
    let overview = api.at(&["overview"]).get().await?;
    // Only users with the tag `monitoring` see the nodes, and the listeners.
    let nodes = if overview["listeners"].is_array() { api.at(&["nodes"]).get().await.ok() } else { None };
    let nodes = nodes.unwrap_or(json!([]));
    if api.prints_json {
        return output::print_json(&json!({ "overview": overview, "nodes": nodes }));
    }
    let figures = |fields: &[(&str, &str)]| {
        let figure = |path| overview.pointer(path).map_or("0".into(), text);
        fields.iter().map(|(path, unit)| format!("{}{unit}", figure(path))).collect::<Vec<_>>().join(", ")
    };
    let mut lines =
        vec![("broker".into(), format!("{} {}", text(&overview["product_name"]), text(&overview["product_version"])))];
    lines.extend(each(&nodes).flat_map(describe_node).map(|(name, value)| (name.to_owned(), value)));
    lines.extend(
        ["connections", "consumers", "exchanges", "queues"]
            .map(|kind| (kind.into(), text(&overview["object_totals"][kind]))),
    );
    let (ready, unacked) = ("/queue_totals/messages_ready", "/queue_totals/messages_unacknowledged");
    lines.push(("messages".into(), figures(&[(ready, " ready"), (unacked, " unacked")])));
    let (published, delivered) = ("/message_stats/publish_details/rate", "/message_stats/deliver_get_details/rate");
    lines.push(("rates".into(), figures(&[(published, "/s published"), (delivered, "/s delivered")])));
    let address = |listener: &Value| format!("{} port {}", text(&listener["ip_address"]), listener["port"]);
    let own = each(&overview["listeners"]).filter(|listener| listener["node"] == overview["node"]);
    lines.extend(own.map(|listener| (text(&listener["protocol"]), address(listener))));
    output::print_table(lines.into_iter().map(|line| <[String; 2]>::from(line).into()))
}

fn describe_node(node: &Value) -> Vec<(&'static str, String)> {
    if node["running"] == false {
        return vec![("node", format!("{}, DOWN", text(&node["name"])))];
    }
    let number = |field: &str| node[field].as_u64().unwrap_or_default();
    let size = |field| ByteSize(number(field));
    let alarm = |field: &str| if node[field] == true { "; ALARM: publishers are held back" } else { "" };
    let uptime = humantime::format_duration(Duration::from_secs(number("uptime") / 1000));
    vec![
        ("node", format!("{}, up {uptime}", text(&node["name"]))),
        ("  memory", format!("{} of {}{}", size("mem_used"), size("mem_limit"), alarm("mem_alarm"))),
        (
            "  disk",
            format!(
                "{} free, of which {} is kept{}",
                size("disk_free"),
                size("disk_free_limit"),
                alarm("disk_free_alarm")
            ),
        ),
    ]
}

pub async fn check(api: &Api) -> Result<()> {
    api.show_outcome(&api.at(&["health", "checks", "ready-to-serve-clients"]).get().await?, "ok")
}
