//! The options that decide who gets in.

use super::values::{self, CertificateName, ClientCertificate};
use crate::Error;
use axum::http::Uri;
use clap::Args;
use clap::builder::NonEmptyStringValueParser;
use std::env;
use std::path::PathBuf;
use trivium_core::FirstUser;

#[derive(Args)]
pub struct Users {
    /// The administrator that a new data folder starts with, in place of guest
    #[arg(long, value_name = "USER")]
    default_user: Option<String>,
    /// That user's password
    #[arg(long, value_name = "PASSWORD")]
    default_pass: Option<String>,
    /// A JSON file of definitions, imported at each start and reload
    #[arg(long, value_name = "FILE")]
    pub definitions: Option<PathBuf>,
    /// Who a client of the amqp listener is if it gives no login, from wherever it comes
    #[arg(long, value_name = "USER")]
    pub amqp_anonymous_user: Option<String>,
    /// The same for mqtt
    #[arg(long, value_name = "USER")]
    pub mqtt_anonymous_user: Option<String>,
    /// The same for stomp
    #[arg(long, value_name = "USER")]
    pub stomp_anonymous_user: Option<String>,
    /// The same for web-mqtt
    #[arg(long, value_name = "USER")]
    pub web_mqtt_anonymous_user: Option<String>,
    /// The same for web-stomp
    #[arg(long, value_name = "USER")]
    pub web_stomp_anonymous_user: Option<String>,
    /// The same for amqps
    #[arg(long, value_name = "USER")]
    pub amqps_anonymous_user: Option<String>,
    /// The same for mqtts
    #[arg(long, value_name = "USER")]
    pub mqtts_anonymous_user: Option<String>,
    /// The same for stomps
    #[arg(long, value_name = "USER")]
    pub stomps_anonymous_user: Option<String>,
    /// The same for web-mqtts
    #[arg(long, value_name = "USER")]
    pub web_mqtts_anonymous_user: Option<String>,
    /// The same for web-stomps
    #[arg(long, value_name = "USER")]
    pub web_stomps_anonymous_user: Option<String>,
}

#[derive(Args)]
pub struct Tls {
    /// The broker's certificate and its chain, as PEM. It turns the TLS listeners on
    #[arg(long, value_name = "FILE")]
    pub tls_certificate: Option<PathBuf>,
    /// Its private key, as PEM [default: in the certificate's file]
    #[arg(long, value_name = "FILE")]
    pub tls_key: Option<PathBuf>,
    /// The authorities whose certificates log clients in, as PEM
    #[arg(long, value_name = "FILE")]
    pub tls_client_ca: Option<PathBuf>,
    /// Whether a client must have such a certificate
    #[arg(long, value_name = "NEED", default_value = "optional", ignore_case = true)]
    pub tls_client_certificate: ClientCertificate,
    /// The part of a client's certificate that names its user
    #[arg(long, value_name = "PART", default_value = "common-name", ignore_case = true)]
    pub tls_user_from: CertificateName,
}

#[derive(Args)]
pub struct Jwt {
    /// The public key or certificate that tokens are checked against, as PEM
    #[arg(long, value_name = "FILE")]
    pub jwt_key: Option<PathBuf>,
    /// A file that holds the HMAC secret that tokens are checked against
    #[arg(long, value_name = "FILE")]
    pub jwt_secret_file: Option<PathBuf>,
    /// The address of the JSON Web Key Set that tokens are checked against
    #[arg(long, value_name = "URL", value_parser = values::safe_url)]
    pub jwt_jwks_url: Option<Uri>,
    /// The authorities trusted for that address, as PEM [default: the system's]
    #[arg(long, value_name = "FILE")]
    pub jwt_jwks_ca: Option<PathBuf>,
    /// What a token's aud must name
    #[arg(long, value_name = "NAME", default_value = "rabbitmq", value_parser = NonEmptyStringValueParser::new())]
    pub jwt_audience: String,
    /// What a token's iss must be [default: anything]
    #[arg(long, value_name = "NAME")]
    pub jwt_issuer: Option<String>,
    /// What the scopes for this broker start with [default: the audience and a dot]
    #[arg(long, value_name = "TEXT")]
    pub jwt_scope_prefix: Option<String>,
    /// A claim that holds scopes, as scope does
    #[arg(long, value_name = "CLAIM")]
    pub jwt_scope_claim: Option<String>,
    /// The claim that names the user [default: sub, or else client_id]
    #[arg(long, value_name = "CLAIM")]
    pub jwt_user_claim: Option<String>,
}

impl Users {
    /// An empty value counts as none, since that is what a container gets for a variable that its host lacks.
    pub fn first_user(&self) -> Result<Option<FirstUser>, Error> {
        let given = |ours: &Option<String>, theirs| {
            ours.clone().into_iter().chain(env::var(theirs).ok()).find(|value| !value.is_empty())
        };
        match (given(&self.default_user, "RABBITMQ_DEFAULT_USER"), given(&self.default_pass, "RABBITMQ_DEFAULT_PASS")) {
            (Some(name), Some(password)) => Ok(Some(FirstUser { name, password })),
            (None, None) => Ok(None),
            (Some(_), None) => Err(Error::needs("default_user", "default_pass")),
            (None, Some(_)) => Err(Error::needs("default_pass", "default_user")),
        }
    }
}
