//! How the commands reach a broker: its URL, the login, and TLS.

use super::output;
use crate::tls;
use anyhow::{Context, Result, anyhow, bail, ensure};
use hyper::Uri;
use percent_encoding::percent_decode_str;
use rustls::pki_types::ServerName;
use std::fmt;
use std::path::PathBuf;
use std::str::FromStr;
use std::time::Duration;
use tokio::io::{AsyncRead, AsyncWrite};
use tokio::net::TcpStream;
use tokio_rustls::TlsConnector;
use trivium_core::DEFAULT_VHOST;

/// How long a broker has to accept a connection, and again to accept its login.
pub const PATIENCE: Duration = Duration::from_secs(30);

#[derive(clap::Args)]
#[command(next_help_heading = "Connection")]
pub struct Access {
    /// Who logs in [default: guest, or nobody in MQTT and STOMP]
    #[arg(long, short, global = true, env = "TRIVIUM_USER")]
    user: Option<String>,
    /// The user's password [default: asked for]
    #[arg(long, global = true, env = "TRIVIUM_PASSWORD", hide_env_values = true)]
    password: Option<String>,
    /// The virtual host [default: /]
    #[arg(long, global = true, env = "TRIVIUM_VHOST")]
    pub vhost: Option<String>,
    /// The PEM certificates that TLS trusts [default: the system's]
    #[arg(long, global = true, value_name = "FILE", env = "TRIVIUM_CA_FILE")]
    ca_file: Option<PathBuf>,
    /// A PEM client certificate
    #[arg(long, global = true, value_name = "FILE", env = "TRIVIUM_CERT_FILE", requires = "key_file")]
    cert_file: Option<PathBuf>,
    /// Its PEM key
    #[arg(long, global = true, value_name = "FILE", env = "TRIVIUM_KEY_FILE", requires = "cert_file")]
    key_file: Option<PathBuf>,
}

#[derive(Clone)]
pub struct Login {
    pub user: String,
    pub password: String,
}

impl Login {
    pub fn guest() -> Login {
        Login { user: "guest".into(), password: "guest".into() }
    }
}

impl Access {
    pub fn vhost(&self) -> &str {
        self.vhost.as_deref().unwrap_or(DEFAULT_VHOST)
    }

    /// The login in the URL, or else that of the flags.
    pub fn login(&self, url: &Url) -> Result<Option<Login>> {
        let (user, password) = match (url.user.as_ref().or(self.user.as_ref()), &url.password, &self.password) {
            (None, _, None) => return Ok(None),
            (user, Some(password), _) | (user, _, Some(password)) => (user.cloned(), password.clone()),
            (Some(user), ..) if user == "guest" => return Ok(Some(Login::guest())),
            (Some(user), ..) => {
                let asked = output::ask_secret(&format!("Password for {user}"))?;
                (Some(user.clone()), asked.context("give the user's password with --password or TRIVIUM_PASSWORD")?)
            }
        };
        Ok(Some(Login { user: user.unwrap_or(Login::guest().user), password }))
    }

    pub fn endpoint(&self, url: &Url, default_port: u16, is_tls: bool) -> Result<Endpoint> {
        let identity = self.cert_file.as_deref().zip(self.key_file.as_deref());
        let tls = is_tls.then(|| tls::connector(self.ca_file.as_deref(), identity)).transpose()?;
        Ok(Endpoint { host: url.host.clone(), port: url.port.unwrap_or(default_port), tls })
    }
}

#[derive(Clone)]
pub struct Url {
    /// In lower case.
    pub scheme: String,
    user: Option<String>,
    password: Option<String>,
    host: String,
    port: Option<u16>,
    /// Still encoded, and without a slash at its end.
    pub path: String,
}

impl FromStr for Url {
    type Err = anyhow::Error;

    fn from_str(text: &str) -> Result<Url> {
        let uri: Uri = text.parse()?;
        let (Some(scheme), Some(authority), None) = (uri.scheme_str(), uri.authority(), uri.query()) else {
            bail!("expected SCHEME://[USER[:PASSWORD]@]HOST[:PORT][/PATH]");
        };
        let (login, place) = authority.as_str().rsplit_once('@').unwrap_or(("", authority.as_str()));
        ensure!(authority.port().is_some() || place == authority.host(), "the port is not a number up to 65535");
        let mut login = login.splitn(2, ':').map(decode);
        Ok(Url {
            scheme: scheme.to_lowercase(),
            user: login.next().filter(|user| !user.is_empty()),
            password: login.next(),
            host: authority.host().into(),
            port: authority.port_u16(),
            path: uri.path().trim_end_matches('/').into(),
        })
    }
}

pub fn decode(text: &str) -> String {
    percent_decode_str(text).decode_utf8_lossy().into()
}

pub trait Socket: AsyncRead + AsyncWrite + Unpin + Send {}

impl<S: AsyncRead + AsyncWrite + Unpin + Send> Socket for S {}

pub struct Endpoint {
    host: String,
    port: u16,
    tls: Option<TlsConnector>,
}

impl Endpoint {
    /// `flag` is the one that names another address.
    pub async fn connect(&self, flag: &str) -> Result<Box<dyn Socket>> {
        let host = self.host.trim_matches(['[', ']']);
        let connecting = async {
            let socket = TcpStream::connect((host, self.port)).await.map_err(|why| {
                anyhow!("cannot reach {self}: {why}; start a broker with `trivium`, or name another with {flag}")
            })?;
            socket.set_nodelay(true)?;
            let Some(tls) = &self.tls else { return Ok(Box::new(socket) as Box<dyn Socket>) };
            let socket = tls.connect(ServerName::try_from(host.to_owned())?, socket).await.map_err(|why| {
                anyhow!("no TLS with {self}: {why}; check that the port has TLS, and name its authority with --ca-file (a self-signed certificate must have CA:FALSE)")
            })?;
            Ok(Box::new(socket))
        };
        tokio::time::timeout(PATIENCE, connecting).await.map_err(|_| anyhow!("{self} does not answer"))?
    }
}

impl fmt::Display for Endpoint {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(out, "{}:{}", self.host, self.port)
    }
}
