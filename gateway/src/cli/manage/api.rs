//! Requests to the HTTP API.

use crate::cli::network::{Access, Endpoint, Login, Url};
use crate::cli::output;
use anyhow::{Context, Result, anyhow, ensure};
use base64::prelude::{BASE64_STANDARD, Engine};
use bytes::Bytes;
use http_body_util::{BodyExt, Full};
use hyper::header::{AUTHORIZATION, CONTENT_TYPE, HOST};
use hyper::{Method, StatusCode};
use hyper_util::rt::TokioIo;
use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, utf8_percent_encode};
use serde_json::Value;
use std::fmt::Display;
use std::pin::{Pin, pin};
use std::time::Duration;

/// A request that takes longer than this gets a spinner.
const QUICK: Duration = Duration::from_millis(300);

#[derive(clap::Args)]
pub struct ApiOptions {
    /// Print JSON, for scripts
    #[arg(long, global = true)]
    json: bool,
    /// The broker's HTTP address
    #[arg(long, global = true, env = "TRIVIUM_URL", hide_env_values = true, help_heading = "Connection")]
    #[arg(default_value = "http://localhost:15672")]
    url: Url,
    #[command(flatten)]
    pub access: Access,
}

impl ApiOptions {
    /// May ask for a password.
    pub fn open(&self) -> Result<Api> {
        let api = self.open_without_login()?;
        Ok(Api { login: Some(self.access.login(&self.url)?.unwrap_or_else(Login::guest)), ..api })
    }

    pub fn open_without_login(&self) -> Result<Api> {
        let is_tls = self.url.scheme == "https";
        ensure!(is_tls || self.url.scheme == "http", "--url starts with http:// or https://");
        Ok(Api {
            endpoint: self.access.endpoint(&self.url, if is_tls { 443 } else { 80 }, is_tls)?,
            root: format!("{}/api", self.url.path.trim_end_matches("/api")),
            login: None,
            vhost: self.access.vhost().into(),
            is_vhost_named: self.access.vhost.is_some(),
            prints_json: self.json,
        })
    }
}

pub struct Api {
    endpoint: Endpoint,
    root: String,
    login: Option<Login>,
    pub vhost: String,
    pub is_vhost_named: bool,
    pub prints_json: bool,
}

impl Api {
    pub fn at(&self, path: &[&str]) -> Request<'_> {
        let target = path.iter().fold(self.root.clone(), |target, part| format!("{target}/{}", encode(part)));
        Request { api: self, target }
    }

    /// Something of this kind in the virtual host.
    pub fn item(&self, kind: &str, path: &[&str]) -> Request<'_> {
        self.at(&[&[kind, &self.vhost], path].concat())
    }

    /// All of this kind: in the virtual host if one is named, or else everywhere.
    pub fn all(&self, kind: &str) -> Request<'_> {
        if self.is_vhost_named { self.item(kind, &[]) } else { self.at(&[kind]) }
    }

    /// The same, for the kinds whose path starts with the virtual host.
    pub fn all_under_vhost(&self, kind: &str) -> Request<'_> {
        if self.is_vhost_named { self.item("vhosts", &[kind]) } else { self.at(&[kind]) }
    }
}

fn encode(text: &str) -> impl Display {
    const RESERVED: &AsciiSet = &NON_ALPHANUMERIC.remove(b'-').remove(b'_');
    utf8_percent_encode(text, RESERVED)
}

pub struct Request<'a> {
    api: &'a Api,
    target: String,
}

impl Request<'_> {
    pub fn query(self, name: &str, value: Option<impl ToString>) -> Self {
        let Some(value) = value else { return self };
        let separator = if self.target.contains('?') { '&' } else { '?' };
        Request { target: format!("{}{separator}{name}={}", self.target, encode(&value.to_string())), ..self }
    }

    pub async fn get(self) -> Result<Value> {
        self.send(Method::GET, String::new()).await
    }

    pub async fn put(self, body: Value) -> Result<Value> {
        self.send(Method::PUT, body.to_string()).await
    }

    /// The body is JSON, or its text.
    pub async fn post(self, body: impl ToString) -> Result<Value> {
        self.send(Method::POST, body.to_string()).await
    }

    pub async fn delete(self) -> Result<Value> {
        self.send(Method::DELETE, String::new()).await
    }

    async fn send(self, method: Method, body: String) -> Result<Value> {
        let endpoint = &self.api.endpoint;
        let mut request = hyper::Request::builder().method(method).uri(&self.target);
        request = request.header(HOST, endpoint.to_string()).header(CONTENT_TYPE, "application/json");
        if let Some(Login { user, password }) = &self.api.login {
            let secret = BASE64_STANDARD.encode(format!("{user}:{password}"));
            request = request.header(AUTHORIZATION, format!("Basic {secret}"));
        }
        let (request, socket) = (request.body(Full::<Bytes>::from(body))?, endpoint.connect("--url").await?);
        let exchange = async {
            let (mut sender, connection) = hyper::client::conn::http1::handshake(TokioIo::new(socket)).await?;
            tokio::spawn(connection);
            let (head, body) = sender.send_request(request).await?.into_parts();
            hyper::Result::Ok((head.status, body.collect().await?.to_bytes()))
        };
        let hint = || format!("{endpoint} gave no HTTP answer; check the port in --url, and whether it needs https");
        let (status, body) = with_spinner(pin!(exchange)).await.with_context(hint)?;
        match if body.is_empty() { Ok(Value::Null) } else { serde_json::from_slice(&body) } {
            Ok(answer) if status.is_success() => Ok(answer),
            Ok(answer) => Err(refusal(status, &answer)),
            Err(_) => Err(anyhow!("{endpoint} answered {status} without JSON; check that --url names a broker")),
        }
    }
}

async fn with_spinner<T>(mut work: Pin<&mut impl Future<Output = T>>) -> T {
    if let Ok(result) = tokio::time::timeout(QUICK, &mut work).await {
        return result;
    }
    let _spinner = output::progress(None, "the broker is at work");
    work.await
}

fn refusal(status: StatusCode, answer: &Value) -> anyhow::Error {
    let reason = answer["reason"].as_str().map_or_else(|| format!("the broker answered {status}"), Into::into);
    match answer["problems"].as_array() {
        Some(problems) => {
            let lines = problems.iter().filter_map(Value::as_str).map(|problem| format!("\n  {problem}"));
            anyhow!("nothing was changed:{}", lines.collect::<String>())
        }
        None if answer["error"] == "not_authorized" => {
            anyhow!("{reason}\nLog in with --user and --password, or TRIVIUM_USER and TRIVIUM_PASSWORD.")
        }
        None => anyhow!(reason),
    }
}
