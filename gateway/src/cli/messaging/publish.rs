//! `trivium publish`

use super::place::Place;
use super::{Client, Plan, Publishing, Role};
use crate::cli::network::Access;
use crate::cli::{output, parse_pair};
use anyhow::{Context, Result, bail};
use std::io::{self, IsTerminal};
use std::ops::ControlFlow;
use tokio::io::{AsyncBufReadExt, AsyncReadExt, BufReader};

#[derive(clap::Args)]
pub struct Publish {
    #[command(flatten)]
    place: Place,
    /// The message [default: standard input]
    body: Option<String>,
    /// Publish each line of standard input as a message
    #[arg(long, short, conflicts_with = "body")]
    lines: bool,
    /// Keep the message as the last value of its topic
    #[arg(long, short, conflicts_with = "queue")]
    retain: bool,
    /// Such as application/json
    #[arg(long, value_name = "TYPE")]
    content_type: Option<String>,
    /// A header, or a user property; may be repeated
    #[arg(long = "header", short = 'H', value_name = "NAME=VALUE", value_parser = parse_pair)]
    headers: Vec<(String, String)>,
    #[command(flatten)]
    access: Access,
}

impl Publish {
    pub async fn run(self) -> Result<()> {
        let Publish { place, body, lines, retain, content_type, headers, access } = self;
        let remote = place.remote(&access)?;
        let key = remote.protocol.key(&place.topic);
        let exchange = if place.queue { String::new() } else { place.exchange };
        let publishing = Publishing { exchange, mandatory: true, retain, content_type, headers };
        let mut client =
            remote.connect(Plan::reliable(Role::Publisher(publishing), place.client_id.as_deref())).await?;

        if body.is_none() && io::stdin().is_terminal() {
            output::note("Reading from the terminal. End with Ctrl-D.");
        }
        match body {
            Some(body) => client.publish(&key, body.as_bytes())?,
            None if lines => publish_lines(&mut client, &key).await?,
            None => {
                let mut body = Vec::new();
                tokio::io::stdin().read_to_end(&mut body).await.context("cannot read the input")?;
                client.publish(&key, &body)?;
            }
        }
        while !client.is_settled() {
            advance(&mut client).await?;
        }
        let unroutable = client.unroutable;
        client.close().await;
        if unroutable > 0 && place.queue {
            bail!("there is no queue '{}'; make it with `trivium queues create`", place.topic);
        } else if unroutable > 0 && !retain {
            output::note(format_args!("No queue or subscriber matches '{}', so nobody gets it.", place.topic));
        }
        Ok(())
    }
}

async fn advance(client: &mut Client) -> Result<()> {
    client.exchange().await?;
    client.receive(|_, _| ControlFlow::Continue(()))
}

async fn publish_lines(client: &mut Client, key: &[u8]) -> Result<()> {
    let mut lines = BufReader::with_capacity(64 * 1024, tokio::io::stdin()).split(b'\n');
    loop {
        tokio::select! {
            biased;
            line = lines.next_segment(), if client.has_room() => {
                let Some(line) = line.context("cannot read the input")? else { return Ok(()) };
                client.publish(key, line.strip_suffix(b"\r").unwrap_or(&line))?;
            }
            advanced = advance(client) => advanced?,
        }
    }
}
