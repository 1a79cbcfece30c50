//! How a broker is to be started.

use super::Broker;
use std::fs;
use std::path::PathBuf;
use std::process::{Command, Stdio};
use tempfile::TempDir;

pub(super) const LISTENERS: [&str; 6] = ["AMQP", "MQTT", "STOMP", "WEB_MQTT", "WEB_STOMP", "HTTP"];
/// What the nodes of a cluster know each other by.
pub const SECRET: &str = "the secret of the tests";

/// A command line, and a temporary folder for the broker's data, configuration and log.
pub struct Launch {
    folder: TempDir,
    arguments: Vec<String>,
    variables: Vec<(String, String)>,
}

impl Launch {
    /// Every listener gets a free port.
    pub fn new() -> Launch {
        let variables = LISTENERS.map(|name| (format!("TRIVIUM_{name}"), "127.0.0.1:0".into())).into();
        Launch { folder: TempDir::new().unwrap(), arguments: Vec::new(), variables }
    }

    pub fn args(mut self, arguments: &[&str]) -> Launch {
        self.arguments.extend(arguments.iter().map(|argument| argument.to_string()));
        self
    }

    pub fn env(mut self, name: &str, value: &str) -> Launch {
        self.variables.push((name.into(), value.into()));
        self
    }

    /// Gives the broker a configuration file with this text.
    pub fn config(self, toml: &str) -> Launch {
        self.file("TRIVIUM_CONFIG", toml)
    }

    /// Sets a variable to the path of a file with this text. [`Broker::rewrite`] changes the file.
    pub fn file(self, variable: &str, text: &str) -> Launch {
        let path = self.path_for(variable);
        fs::write(&path, text).unwrap();
        self.env(variable, path.to_str().unwrap())
    }

    pub(super) fn path_for(&self, variable: &str) -> PathBuf {
        self.folder.path().join(if variable == "TRIVIUM_CONFIG" { "trivium.toml" } else { variable })
    }

    pub fn data_dir(&self) -> PathBuf {
        self.folder.path().join("data")
    }

    /// Starts the broker, and returns once it serves.
    pub fn start(self) -> Broker {
        Broker::launch(self).unwrap_or_else(|log| panic!("the broker did not start:\n{log}"))
    }

    /// Starts the broker, and returns at once. It has addresses when it is [`Broker::ready`].
    pub fn spawn(self) -> Broker {
        Broker::spawn(self)
    }

    /// Makes it a node of a cluster.
    pub fn member(self, listen: &str, peers: &[String]) -> Launch {
        let launch = self.env("TRIVIUM_CLUSTER_LISTEN", listen).env("TRIVIUM_CLUSTER_PEERS", &peers.join(","));
        launch.env("TRIVIUM_CLUSTER_SECRET", SECRET)
    }

    /// Expects the broker to refuse to start, and returns what it said.
    pub fn refusal(self) -> String {
        Broker::launch(self).err().expect("the broker started")
    }

    pub(super) fn log_path(&self) -> PathBuf {
        self.folder.path().join("log")
    }

    pub(super) fn command(&self) -> Command {
        let log = fs::File::options().create(true).append(true).open(self.log_path()).unwrap();
        let binary = std::env::var_os("TRIVIUM_TEST_BINARY").unwrap_or(env!("CARGO_BIN_EXE_trivium").into());
        let mut command = Command::new(binary);
        command.env_clear().env("TRIVIUM_DATA_DIR", self.data_dir()).envs(self.variables.iter().cloned());
        command.args(&self.arguments).stdin(Stdio::null()).stdout(Stdio::piped()).stderr(log);
        command
    }
}
