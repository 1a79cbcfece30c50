//! The commands that use the HTTP API, a file for each subject. They ask through `api`, and show through `view`.

mod api;
mod bindings;
mod cluster;
mod connections;
mod definitions;
mod exchanges;
mod permissions;
mod policies;
mod queues;
mod retained;
mod sessions;
mod status;
mod topic_permissions;
mod users;
mod vhosts;
mod view;

pub use api::{Api, ApiOptions};
pub use users::existing as existing_users;

use anyhow::Result;
use clap::Subcommand;
use serde_json::Value;

#[derive(Subcommand)]
pub enum Manage {
    /// Show the broker's version, load and listeners
    Status(ApiOptions),
    /// Succeed if the broker serves clients; needs no login
    Health(ApiOptions),
    /// Show the cluster's nodes, and add or remove one
    Cluster(Subject<cluster::Action>),
    /// List, make and delete queues, and look at, move or replay their messages
    Queues(Subject<queues::Action>),
    /// List, make and delete exchanges
    Exchanges(Subject<exchanges::Action>),
    /// List, make and delete bindings
    Bindings(Subject<bindings::Action>),
    /// List and close connections
    Connections(Subject<connections::Action>),
    /// List and end MQTT sessions
    Sessions(Subject<sessions::Action>),
    /// List and delete retained messages
    Retained(Subject<retained::Action>),
    /// Manage users, their passwords and the secrets of a fleet
    Users(Subject<users::Action>),
    /// Say which queues and exchanges a user may use
    Permissions(Subject<permissions::Action>),
    /// Say which topics a user may use
    TopicPermissions(Subject<topic_permissions::Action>),
    /// List, make and delete virtual hosts
    Vhosts(Subject<vhosts::Action>),
    /// List, set and delete policies
    Policies(Subject<policies::Action>),
    /// Export or import users, permissions, policies, exchanges, queues and bindings
    #[command(subcommand_required = true, arg_required_else_help = true)]
    Definitions(Subject<definitions::Action>),
}

impl Manage {
    pub async fn run(self) -> Result<()> {
        match self {
            Manage::Status(options) => status::show(&options.open()?).await,
            Manage::Health(options) => status::check(&options.open_without_login()?).await,
            Manage::Cluster(subject) => subject.run(cluster::run).await,
            Manage::Queues(subject) => subject.run(queues::run).await,
            Manage::Exchanges(subject) => subject.run(exchanges::run).await,
            Manage::Bindings(subject) => subject.run(bindings::run).await,
            Manage::Connections(subject) => subject.run(connections::run).await,
            Manage::Sessions(subject) => subject.run(sessions::run).await,
            Manage::Retained(subject) => subject.run(retained::run).await,
            Manage::Users(subject) => subject.run(users::run).await,
            Manage::Permissions(subject) => subject.run(permissions::run).await,
            Manage::TopicPermissions(subject) => subject.run(topic_permissions::run).await,
            Manage::Vhosts(subject) => subject.run(vhosts::run).await,
            Manage::Policies(subject) => subject.run(policies::run).await,
            Manage::Definitions(subject) => subject.run(definitions::run).await,
        }
    }
}

#[derive(clap::Args)]
pub struct Subject<A: Subcommand> {
    #[command(subcommand)]
    action: Option<A>,
    #[command(flatten)]
    options: ApiOptions,
}

impl<A: Subcommand> Subject<A> {
    async fn run(self, run: impl AsyncFnOnce(&Api, Option<A>) -> Result<()>) -> Result<()> {
        run(&self.options.open()?, self.action).await
    }
}

#[derive(clap::Args)]
pub struct Arguments {
    /// An argument, whose value is JSON or else text; may be repeated
    #[arg(long = "argument", short, value_name = "NAME=VALUE", value_parser = parse_setting)]
    arguments: Vec<(String, Value)>,
}

impl Arguments {
    fn into_json(self) -> Value {
        self.arguments.into_iter().collect()
    }
}

fn parse_setting(text: &str) -> Result<(String, Value)> {
    let (name, value) = super::parse_pair(text)?;
    Ok((name, serde_json::from_str(&value).unwrap_or(Value::String(value))))
}
