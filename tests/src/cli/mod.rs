//! The commands that are the broker's clients, run as a user would.

mod access;
mod messaging;
mod mosquitto;
mod perf;
mod queues;
mod tls;
mod usage;

use crate::harness::{Broker, PATIENCE};
use serde_json::Value;
use std::io::{BufRead, BufReader, Write};
use std::process::{Child, Command, Output, Stdio};
use std::sync::mpsc;
use std::thread;

/// The binary, with arguments that are separated by spaces.
pub struct Run {
    command: Command,
    input: Vec<u8>,
}

fn trivium(arguments: &str) -> Run {
    let mut command = Command::new(env!("CARGO_BIN_EXE_trivium"));
    command.env_clear().args(arguments.split(' ')).stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped());
    Run { command, input: Vec::new() }
}

impl Broker {
    /// A command whose defaults lead to this broker.
    pub fn cli(&self, arguments: &str) -> Run {
        trivium(arguments).env("TRIVIUM_URL", &format!("http://{}", self.http())).env("TRIVIUM_VIA", &self.via("amqp"))
    }

    fn via(&self, scheme: &str) -> String {
        let address = match scheme {
            "amqp" => self.amqp(),
            "mqtt" => self.mqtt(),
            "stomp" => self.stomp(),
            "mqtt+ws" => self.web_mqtt(),
            _ => self.web_stomp(),
        };
        format!("{scheme}://{address}")
    }
}

impl Run {
    fn arg(mut self, argument: impl AsRef<std::ffi::OsStr>) -> Run {
        self.command.arg(argument);
        self
    }

    fn env(mut self, name: &str, value: &str) -> Run {
        self.command.env(name, value);
        self
    }

    fn login(self, user: &str, password: &str) -> Run {
        self.env("TRIVIUM_USER", user).env("TRIVIUM_PASSWORD", password)
    }

    fn input(self, input: impl Into<Vec<u8>>) -> Run {
        Run { input: input.into(), ..self }
    }

    fn start(mut self) -> Running {
        let mut child = self.command.spawn().unwrap();
        let mut stdin = child.stdin.take().unwrap();
        thread::spawn(move || stdin.write_all(&self.input));
        Running(child)
    }

    /// Starts a `subscribe`, and returns once it is subscribed.
    fn subscribed(self) -> Running {
        let (mut running, mut line) = (self.start(), String::new());
        BufReader::new(running.0.stderr.as_mut().unwrap()).read_line(&mut line).unwrap();
        assert!(line.starts_with("Subscribed"), "{line}");
        running
    }

    pub fn ok(self) -> String {
        self.start().ok().0
    }

    pub fn json(self) -> Value {
        serde_json::from_str(&self.arg("--json").ok()).unwrap()
    }

    /// Expects a failure, and returns what it said.
    fn error(self) -> String {
        let output = self.start().finish();
        let said = String::from_utf8(output.stderr).unwrap();
        assert!(matches!(output.status.code(), Some(1 | 2)), "{}: {said}", output.status);
        said
    }

    #[track_caller]
    pub fn fails_with(self, part: &str) {
        let said = self.error();
        assert!(said.contains(part), "{said}");
    }
}

struct Running(Child);

impl Running {
    fn finish(self) -> Output {
        let (pid, (sender, receiver)) = (rustix::process::Pid::from_child(&self.0), mpsc::channel());
        thread::spawn(move || sender.send(self.0.wait_with_output().unwrap()));
        receiver.recv_timeout(PATIENCE).unwrap_or_else(|_| {
            _ = rustix::process::kill_process(pid, rustix::process::Signal::KILL);
            panic!("the command did not end");
        })
    }

    /// Expects success, and returns its output and its notes.
    fn ok(self) -> (String, String) {
        let Output { status, stdout, stderr } = self.finish();
        let notes = String::from_utf8(stderr).unwrap();
        assert!(status.success(), "{status}: {notes}");
        (String::from_utf8(stdout).unwrap(), notes)
    }
}

/// One text field of each item in a list.
fn column<'a>(items: &'a Value, field: &str) -> Vec<&'a str> {
    items.as_array().unwrap().iter().map(|item| item[field].as_str().unwrap()).collect()
}
