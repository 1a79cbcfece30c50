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

/// The real binary, on free ports and with its own data. It is killed when this is dropped.
pub struct Broker {
    launch: Launch,
    process: Child,
    addresses: BTreeMap<String, SocketAddr>,
    _companions: Companions,
}

impl Broker {
    /// Starts a broker with the default settings. [`Launch`] starts one with others.
    pub fn start() -> Broker {
        Launch::new().start()
    }

    /// The error is the log of a broker that did not start.
    pub(super) fn launch(launch: Launch) -> Result<Broker, String> {
        let (launch, _companions) = Companions::start(launch);
        let process = launch.command().spawn().unwrap();
        let mut broker = Broker { launch, process, addresses: BTreeMap::new(), _companions };
        broker.read_start_up_lines()?;
        Ok(broker)
    }

    fn read_start_up_lines(&mut self) -> Result<(), String> {
        for line in BufReader::new(self.process.stdout.take().unwrap()).lines() {
            let line = line.unwrap();
            if line.starts_with("Ready") {
                return Ok(());
            }
            if let Some((name, address)) = line.trim().split_once(' ')
                && let Ok(address) = address.trim().parse()
            {
                self.addresses.insert(name.into(), address);
            }
        }
        assert!(!self.wait().success(), "the broker stopped at once, but reported success");
        Err(self.log())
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
        if self.process.try_wait().unwrap().is_none() {
            self.terminate();
        }
        self.process = self.launch.command().spawn().unwrap();
        assert!(self.read_start_up_lines().is_ok(), "the broker did not start again");
    }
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
