//! A client of the HTTP API. Each request has a connection of its own.

use crate::harness::{Broker, soon};
use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use serde_json::Value;
use std::collections::BTreeMap;
use std::net::SocketAddr;
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::TcpStream;

#[derive(Clone)]
pub struct Http {
    address: SocketAddr,
    headers: BTreeMap<&'static str, String>,
}

#[derive(Debug)]
pub struct Answer {
    pub status: u16,
    head: String,
    pub text: String,
}

impl Http {
    pub fn anonymous(broker: &Broker) -> Http {
        Http { address: broker.http(), headers: [("host", "localhost".into())].into() }
    }

    pub fn guest(broker: &Broker) -> Http {
        Http::login(broker, "guest", "guest")
    }

    pub fn login(broker: &Broker, user: &str, password: &str) -> Http {
        Http::anonymous(broker)
            .with("authorization", &format!("Basic {}", STANDARD.encode(format!("{user}:{password}"))))
    }

    /// `name` is in lower case.
    pub fn with(&self, name: &'static str, value: &str) -> Http {
        let mut changed = self.clone();
        changed.headers.insert(name, value.into());
        changed
    }

    /// A path without a leading slash is under `/api/`.
    pub async fn send(&self, method: &str, path: &str, body: impl ToString) -> Answer {
        let (body, root) = (body.to_string(), if path.starts_with('/') { "" } else { "/api/" });
        let headers: String = self.headers.iter().map(|(name, value)| format!("{name}: {value}\r\n")).collect();
        let length = body.len();
        let request = format!("{method} {root}{path} HTTP/1.0\r\n{headers}content-length: {length}\r\n\r\n{body}");
        let mut socket = TcpStream::connect(self.address).await.unwrap();
        socket.write_all(request.as_bytes()).await.unwrap();
        let mut answer = Vec::new();
        // A refusal that leaves the body unread may be followed by a reset.
        let ended = soon(socket.read_to_end(&mut answer)).await;
        let answer = String::from_utf8_lossy(&answer);
        let (head, text) = answer.split_once("\r\n\r\n").unwrap_or_else(|| panic!("no answer: {ended:?}"));
        Answer { status: head[9..12].parse().unwrap(), head: head.into(), text: text.into() }
    }

    pub async fn status(&self, method: &str, path: &str, body: impl ToString) -> u16 {
        self.send(method, path, body).await.status
    }

    async fn succeed(&self, method: &str, path: &str, body: impl ToString) -> Value {
        let answer = self.send(method, path, body).await;
        assert!(answer.status < 300, "{method} {path}: {} {}", answer.status, answer.text);
        answer.json()
    }

    pub async fn get(&self, path: &str) -> Value {
        self.succeed("GET", path, "").await
    }

    pub async fn put(&self, path: &str, body: Value) -> Value {
        self.succeed("PUT", path, body).await
    }

    pub async fn post(&self, path: &str, body: impl ToString) -> Value {
        self.succeed("POST", path, body).await
    }

    pub async fn delete(&self, path: &str) {
        self.succeed("DELETE", path, "").await;
    }
}

impl Answer {
    /// Null for an empty body.
    pub fn json(&self) -> Value {
        if self.text.is_empty() { Value::Null } else { serde_json::from_str(&self.text).unwrap() }
    }

    pub fn header(&self, name: &str) -> Option<&str> {
        self.head.lines().filter_map(|line| line.split_once(": ")).find(|field| field.0 == name).map(|field| field.1)
    }

    #[track_caller]
    pub fn assert_refused(&self, status: u16, cause: &str) {
        let has_cause = self.json()["reason"].as_str().is_some_and(|reason| reason.contains(cause));
        assert!(self.status == status && has_cause, "expected {status} with {cause:?}, got {self:?}");
    }
}
