//! A running broker.

use super::companions::Companions;
use super::{Launch, PATIENCE, eventually};
use rustix::process::{Pid, Signal, kill_process};
use std::collections::BTreeMap;
use std::io::{BufRead, BufReader};
use std::net::SocketAddr;
use std::path::PathBuf;
use std::process::{Child, ExitStatus};
use std::time::{Duration, Instant};
use std::{fs, thread};

type Addresses = BTreeMap<String, SocketAddr>;
/// Ends when the broker is ready, or with `None` when it has stopped.
type Starting = thread::JoinHandle<Option<Addresses>>;

/// The real binary, on free ports and with its own data. It is killed when this is dropped.
pub struct Broker {
    launch: Launch,
    process: Child,
    starting: Option<Starting>,
    addresses: Addresses,
    companions: Companions,
}

impl Broker {
    /// Starts a broker with the default settings. [`Launch`] starts one with others.
    pub fn start() -> Broker {
        Launch::new().start()
    }

    /// The error is the log of a broker that did not start.
    pub(super) fn launch(launch: Launch) -> Result<Broker, String> {
        let (launch, companions) = Companions::start(launch);
        let mut broker = Broker::spawn(launch);
        broker.companions = companions;
        broker.finish_starting()?;
        Ok(broker)
    }

    pub(super) fn spawn(launch: Launch) -> Broker {
        let (process, starting) = run(&launch);
        Broker {
            launch,
            process,
            starting: Some(starting),
            addresses: BTreeMap::new(),
            companions: Companions::default(),
        }
    }

    fn finish_starting(&mut self) -> Result<(), String> {
        match self.starting.take().map(|starting| starting.join().unwrap()) {
            Some(Some(addresses)) => self.addresses = addresses,
            Some(None) => {
                assert!(!self.wait().success(), "the broker stopped at once, but reported success");
                return Err(self.log());
            }
            None => {}
        }
        Ok(())
    }

    /// Whether it has neither become ready nor stopped.
    pub fn is_starting(&self) -> bool {
        self.starting.as_ref().is_some_and(|starting| !starting.is_finished())
    }

    /// Waits until one that was only spawned serves.
    pub async fn ready(&mut self) {
        eventually("the broker is ready", async || !self.is_starting()).await;
        assert!(self.finish_starting().is_ok(), "the broker did not start");
    }

    pub fn is_running(&mut self) -> bool {
        self.process.try_wait().unwrap().is_none()
    }

    /// The names of its listeners, sorted.
    pub fn listeners(&self) -> Vec<&str> {
        self.addresses.keys().map(String::as_str).collect()
    }

    pub fn address(&self, listener: &str) -> SocketAddr {
        self.addresses[listener]
    }

    /// Sends this listener's clients to another address, such as a tunnel's.
    pub fn redirect(&mut self, listener: &str, to: SocketAddr) {
        self.addresses.insert(listener.into(), to);
    }

    pub fn amqp(&self) -> SocketAddr {
        self.addresses["amqp"]
    }

    pub fn mqtt(&self) -> SocketAddr {
        self.addresses["mqtt"]
    }

    pub fn stomp(&self) -> SocketAddr {
        self.addresses["stomp"]
    }

    pub fn web_mqtt(&self) -> SocketAddr {
        self.addresses["web-mqtt"]
    }

    pub fn web_stomp(&self) -> SocketAddr {
        self.addresses["web-stomp"]
    }

    pub fn http(&self) -> SocketAddr {
        self.addresses["http"]
    }

    pub fn data_dir(&self) -> PathBuf {
        self.launch.data_dir()
    }

    pub fn pid(&self) -> Pid {
        Pid::from_child(&self.process)
    }

    /// All that it has logged, across restarts.
    pub fn log(&self) -> String {
        String::from_utf8_lossy(&fs::read(self.launch.log_path()).unwrap()).into()
    }

    /// Waits until its log has this text.
    pub async fn logs(&self, text: &str) {
        eventually(&format!("the log says {text:?}"), async || self.log().contains(text)).await;
    }

    /// Sends a signal, and returns at once.
    pub fn signal(&self, signal: Signal) {
        kill_process(self.pid(), signal).unwrap();
    }

    /// Changes a file that [`Launch::file`] made.
    pub fn rewrite(&self, variable: &str, text: &str) {
        fs::write(self.launch.path_for(variable), text).unwrap();
    }

    /// Sends SIGHUP, and returns what it logs until it has reloaded or refused to.
    pub async fn reload(&self) -> String {
        let before = self.log().len();
        self.signal(Signal::HUP);
        let is_over =
            async || ["reloaded", "the reload changed nothing"].iter().any(|end| self.log()[before..].contains(end));
        eventually("the reload is over", is_over).await;
        self.log().split_off(before)
    }

    /// Blocks until the process has ended.
    pub fn wait(&mut self) -> ExitStatus {
        let deadline = Instant::now() + PATIENCE;
        loop {
            if let Some(status) = self.process.try_wait().unwrap() {
                return status;
            }
            assert!(Instant::now() < deadline, "the broker did not stop");
            thread::sleep(Duration::from_millis(5));
        }
    }

    /// Sends SIGTERM, and expects a clean stop.
    pub fn terminate(&mut self) {
        self.signal(Signal::TERM);
        let status = self.wait();
        assert!(status.success(), "the broker stopped with {status}");
    }

    /// Sends SIGKILL, as a crash would.
    pub fn kill(&mut self) {
        self.process.kill().unwrap();
        self.wait();
    }

    /// Starts again on the same data, after a clean stop if it still runs. The ports are new.
    pub fn restart(&mut self) {
        self.respawn();
        assert!(self.finish_starting().is_ok(), "the broker did not start again");
    }

    /// Like `restart`, but does not wait until it is [`ready`](Broker::ready).
    pub fn respawn(&mut self) {
        if self.is_running() {
            self.terminate();
        }
        let (process, starting) = run(&self.launch);
        (self.process, self.starting) = (process, Some(starting));
    }
}

fn run(launch: &Launch) -> (Child, Starting) {
    let mut process = launch.command().spawn().unwrap();
    let output = BufReader::new(process.stdout.take().unwrap());
    (process, thread::spawn(|| read_start_up_lines(output)))
}

fn read_start_up_lines(output: impl BufRead) -> Option<Addresses> {
    let mut addresses = Addresses::new();
    for line in output.lines() {
        let line = line.unwrap();
        if line.starts_with("Ready") {
            return Some(addresses);
        }
        if let Some((name, address)) = line.trim().split_once(' ')
            && let Ok(address) = address.trim().parse()
        {
            addresses.insert(name.into(), address);
        }
    }
    None
}

impl Drop for Broker {
    fn drop(&mut self) {
        self.kill();
        let log = self.log();
        if thread::panicking() {
            eprintln!("The broker's log:\n{log}");
        } else {
            assert!(!log.contains("panicked at"), "the broker panicked:\n{log}");
        }
    }
}
