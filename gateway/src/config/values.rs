//! The kinds of value that options take.

use crate::transport::origin::is_loopback_address;
use axum::http::Uri;
use bytesize::ByteSize;
use humantime::Duration;
use std::net::{IpAddr, SocketAddr, ToSocketAddrs};
use std::str::FromStr;
use sysinfo::{ProcessRefreshKind, ProcessesToUpdate, System};

/// As in RabbitMQ.
const LARGEST_MESSAGE: ByteSize = ByteSize::mib(512);

/// Where a listener listens.
#[derive(Clone, Copy, Debug)]
pub enum Address {
    Off,
    Port(u16),
    Full(SocketAddr),
}

impl Address {
    pub fn on(self, bind: IpAddr) -> Option<SocketAddr> {
        match self {
            Address::Off => None,
            Address::Port(port) => Some((bind, port).into()),
            Address::Full(address) => Some(address),
        }
    }
}

impl FromStr for Address {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Address, Self::Err> {
        if text.eq_ignore_ascii_case("off") {
            return Ok(Address::Off);
        }
        let full = || text.to_socket_addrs().ok()?.next().map(Address::Full);
        text.parse().ok().map(Address::Port).or_else(full).ok_or("expected a port, HOST:PORT or off")
    }
}

#[derive(Clone, Copy, Debug, clap::ValueEnum)]
pub enum LogFormat {
    Text,
    Json,
}

#[derive(Clone, Copy, PartialEq, Eq, clap::ValueEnum)]
pub enum ClientCertificate {
    Optional,
    Required,
}

#[derive(Clone, Copy, clap::ValueEnum)]
#[expect(clippy::enum_variant_names, reason = "they are the option's values")]
pub enum CertificateName {
    CommonName,
    DistinguishedName,
    DnsName,
}

#[derive(Clone, Copy, Debug)]
pub enum MemoryLimit {
    Size(ByteSize),
    Percent(u8),
}

impl MemoryLimit {
    pub fn bytes(self) -> Result<u64, sysinfo::Error> {
        Ok(match self {
            MemoryLimit::Size(size) => size.0,
            MemoryLimit::Percent(percent) => usable_memory()? / 100 * u64::from(percent),
        })
    }
}

impl FromStr for MemoryLimit {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<MemoryLimit, Self::Err> {
        match text.strip_suffix('%').map(|percent| percent.trim().parse()) {
            Some(Ok(percent @ 1..=100)) => Ok(MemoryLimit::Percent(percent)),
            Some(_) => Err("expected a share from 1% to 100%"),
            None => size(text).map(MemoryLimit::Size),
        }
    }
}

/// The memory of the container or service if that has a limit, or else of the machine.
fn usable_memory() -> Result<u64, sysinfo::Error> {
    let mut system = System::new()?;
    system.refresh_memory();
    let pid = sysinfo::Pid::from_u32(std::process::id());
    system.refresh_processes_specifics(ProcessesToUpdate::Some(&[pid]), false, ProcessRefreshKind::nothing());
    let groups = [system.cgroup_limits(), system.process(pid).and_then(|process| process.cgroup_limits())];
    Ok(groups.into_iter().flatten().map(|group| group.total_memory).fold(system.total_memory(), u64::min))
}

pub fn size(text: &str) -> Result<ByteSize, &'static str> {
    // RabbitMQ takes a bare 0.6 for a share of the memory. Here it would be no bytes at all.
    let is_bare_fraction = text.contains('.') && text.parse::<f64>().is_ok();
    text.parse().ok().filter(|_| !is_bare_fraction).ok_or("expected a size such as 4096, 64KiB or 1.5GB")
}

pub fn message_size(text: &str) -> Result<ByteSize, String> {
    let size = size(text)?;
    (size <= LARGEST_MESSAGE).then_some(size).ok_or_else(|| format!("the most is {LARGEST_MESSAGE}"))
}

pub fn timeout(text: &str) -> Result<Duration, String> {
    let timeout = text.parse::<Duration>().map_err(|error| error.to_string())?;
    let is_sensible = timeout.as_millis() > 0 && timeout.as_secs() <= 24 * 60 * 60;
    is_sensible.then_some(timeout).ok_or_else(|| "expected a time from 1ms to 1day".into())
}

/// An address from which keys can be fetched with nobody in between.
pub fn safe_url(text: &str) -> Result<Uri, &'static str> {
    let is_safe = |url: &Uri| match (url.scheme_str(), url.host()) {
        (Some("https"), Some(_)) => true,
        (Some("http"), Some(host)) => host == "localhost" || is_loopback_address(host),
        _ => false,
    };
    text.parse().ok().filter(is_safe).ok_or("expected an https:// address, or an http:// one on loopback")
}
