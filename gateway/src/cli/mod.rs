//! The command line: the broker itself, and the commands that are its clients.
//!
//! `manage` holds those that use the HTTP API, `messaging` and `perf` those that speak the brokers' protocols, and
//! `mosquitto` the import of that broker's files. All of them connect through `network` and print through `output`.

mod manage;
mod messaging;
mod mosquitto;
mod network;
mod output;
mod perf;

use crate::config::{Options, Source};
use crate::server;
use anyhow::{Context, Result};
use clap::{FromArgMatches, Subcommand};
use std::process::ExitCode;

#[derive(Subcommand)]
enum Command {
    /// Publish a message, and wait until the broker has it
    Publish(messaging::Publish),
    /// Print the messages on a topic, or take those in a queue
    Subscribe(messaging::Subscribe),
    /// Measure any broker's rate and latency, and check for loss and order
    Perf(perf::Perf),
    #[command(flatten)]
    Manage(manage::Manage),
    /// Take over another broker's users and permissions
    #[command(subcommand)]
    Import(Import),
    /// Print the completions for a shell
    Completions { shell: clap_complete::Shell },
}

#[derive(Subcommand)]
enum Import {
    /// Turn Mosquitto's password file and ACL file into definitions
    Mosquitto(mosquitto::Mosquitto),
}

impl Command {
    async fn run(self) -> Result<()> {
        match self {
            Command::Publish(command) => command.run().await,
            Command::Subscribe(command) => command.run().await,
            Command::Perf(command) => command.run().await,
            Command::Manage(command) => command.run().await,
            Command::Import(Import::Mosquitto(command)) => command.run().await,
            Command::Completions { shell } => {
                let mut script = Vec::new();
                clap_complete::generate(shell, &mut grammar(), "trivium", &mut script);
                output::print(script)
            }
        }
    }
}

fn grammar() -> clap::Command {
    let serve = Options::add_to(clap::Command::new("serve")).about("Run the broker (the default)");
    Command::augment_subcommands(Options::add_to(clap::Command::new("trivium")).subcommand(serve))
        .about(env!("CARGO_PKG_DESCRIPTION"))
        .version(trivium_core::VERSION)
        .args_conflicts_with_subcommands(true)
}

/// Does what the process's arguments ask. Ends the process for `--help` and for a bad flag or variable.
pub fn run() -> ExitCode {
    let matches = grammar().get_matches();
    let result = match matches.subcommand() {
        None => serve(&matches),
        Some(("serve", matches)) => serve(matches),
        Some(_) => run_client(Command::from_arg_matches(&matches).unwrap_or_else(|error| error.exit())),
    };
    match result {
        Err(error) if !error.is::<output::Closed>() => {
            // Some errors already quote their causes.
            let causes = error.chain().map(ToString::to_string);
            let add =
                |text: String, cause: String| if text.contains(&cause) { text } else { format!("{text}: {cause}") };
            output::note(causes.fold("error".into(), add));
            ExitCode::FAILURE
        }
        _ => ExitCode::SUCCESS,
    }
}

fn serve(matches: &clap::ArgMatches) -> Result<()> {
    Ok(server::serve(Source::of(matches))?)
}

fn run_client(command: Command) -> Result<()> {
    let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build()?;
    let result = runtime.block_on(command.run());
    // A read of standard input may never return.
    runtime.shutdown_background();
    result
}

fn parse_pair(text: &str) -> Result<(String, String)> {
    let (name, value) = text.split_once('=').filter(|(name, _)| !name.is_empty()).context("expected NAME=VALUE")?;
    Ok((name.into(), value.into()))
}
