//! TLS: the broker's certificate, its clients' certificates, and the authorities that it trusts as a client.

mod identity;
mod read_ahead;

use crate::Error;
use crate::config::{self, CertificateName, ClientCertificate};
use crate::transport::{Filtered, Meter, Socket};
use read_ahead::ReadAhead;
use rustls::crypto::CryptoProvider;
use rustls::pki_types::pem::{self, PemObject};
use rustls::pki_types::{CertificateDer, PrivateKeyDer};
use rustls::server::WebPkiClientVerifier;
use rustls::{ClientConfig, ConfigBuilder, ConfigSide, RootCertStore, ServerConfig, WantsVerifier, WantsVersions};
use std::io;
use std::path::Path;
use std::sync::Arc;
use tokio::net::TcpStream;
use tokio_rustls::{TlsAcceptor, TlsConnector};

/// What the TLS listeners shake hands with. A reload makes a new one, and connections keep what they have.
#[derive(Clone)]
pub struct Acceptor {
    tls: TlsAcceptor,
    user_from: CertificateName,
}

impl Acceptor {
    /// Returns nothing if there is no certificate.
    pub fn load(options: &config::Tls) -> Result<Option<Acceptor>, Error> {
        let is_required = options.tls_client_certificate == ClientCertificate::Required;
        if is_required && options.tls_client_ca.is_none() {
            return Err(Error::needs("tls_client_certificate", "tls_client_ca"));
        }
        let certificate = match options {
            config::Tls { tls_certificate: Some(path), .. } => path,
            config::Tls { tls_key: Some(_), .. } => return Err(Error::needs("tls_key", "tls_certificate")),
            config::Tls { tls_client_ca: Some(_), .. } => return Err(Error::needs("tls_client_ca", "tls_certificate")),
            _ => return Ok(None),
        };
        let clients = match &options.tls_client_ca {
            Some(path) => {
                let verifier = WebPkiClientVerifier::builder_with_provider(authorities(path)?.into(), ring());
                let verifier = if is_required { verifier } else { verifier.allow_unauthenticated() };
                verifier.build().map_err(|why| Error::unusable(path, why))?
            }
            None => WebPkiClientVerifier::no_client_auth(),
        };
        let key_path = options.tls_key.as_ref().unwrap_or(certificate);
        let key = private_key(key_path)?;
        let config = all_versions(ServerConfig::builder_with_provider(ring())).with_client_cert_verifier(clients);
        let mut config = config.with_single_cert(certificates(certificate)?, key).map_err(|error| match error {
            rustls::Error::InconsistentKeys(_) => Error::unusable(key_path, "the key is not the certificate's"),
            other => Error::unusable(certificate, other),
        })?;
        config.ignore_client_order = true;
        Ok(Some(Acceptor { tls: Arc::new(config).into(), user_from: options.tls_user_from }))
    }

    /// Shakes hands, and returns the user that the client's certificate names, if it has one.
    pub async fn accept(self, socket: TcpStream, meter: Arc<Meter>) -> io::Result<(impl Socket, Option<Arc<str>>)> {
        let socket = Filtered { socket: Filtered { socket, filter: ReadAhead::default() }, filter: meter.clone() };
        let socket = Box::new(self.tls.accept(socket).await?);
        meter.stop();
        let certificate = socket.get_ref().1.peer_certificates().and_then(<[_]>::first);
        let user = certificate.and_then(|certificate| identity::user_of(certificate, self.user_from));
        Ok((socket, user.map(Into::into)))
    }
}

/// For connections to servers that these authorities vouch for, or else the system's. `identity` is a client
/// certificate and its key.
pub fn connector(ca_file: Option<&Path>, identity: Option<(&Path, &Path)>) -> Result<TlsConnector, Error> {
    let roots = ca_file.map(authorities).transpose()?.unwrap_or_else(|| {
        let mut roots = RootCertStore::empty();
        roots.add_parsable_certificates(rustls_native_certs::load_native_certs().certs);
        roots
    });
    let config = all_versions(ClientConfig::builder_with_provider(ring())).with_root_certificates(roots);
    let Some((certificate, key)) = identity else { return Ok(Arc::new(config.with_no_client_auth()).into()) };
    let config = config.with_client_auth_cert(certificates(certificate)?, private_key(key)?);
    Ok(Arc::new(config.map_err(|why| Error::unusable(key, why))?).into())
}

#[expect(deprecated, reason = "the other provider adds post-quantum key exchange, and minutes to each build")]
fn ring() -> Arc<CryptoProvider> {
    let mut provider = rustls::crypto::ring::default_provider();
    // The cipher is half of the work on large messages, and AES-128 is the fastest.
    provider.cipher_suites.sort_by_key(|suite| suite.suite().as_str().is_none_or(|name| !name.contains("AES_128")));
    provider.into()
}

fn all_versions<S: ConfigSide>(builder: ConfigBuilder<S, WantsVersions>) -> ConfigBuilder<S, WantsVerifier> {
    builder.with_safe_default_protocol_versions().expect("ring has ciphers for TLS 1.2 and 1.3")
}

fn authorities(path: &Path) -> Result<RootCertStore, Error> {
    let mut roots = RootCertStore::empty();
    certificates(path)?.into_iter().try_for_each(|root| roots.add(root)).map_err(|why| Error::unusable(path, why))?;
    Ok(roots)
}

fn certificates(path: &Path) -> Result<Vec<CertificateDer<'static>>, Error> {
    read_pem(path, "certificate")
}

fn private_key(path: &Path) -> Result<PrivateKeyDer<'static>, Error> {
    Ok(read_pem(path, "unencrypted private key")?.swap_remove(0))
}

/// One item or more. An error quotes nothing of the file, which may hold a key.
pub fn read_pem<T: PemObject>(path: &Path, what: &str) -> Result<Vec<T>, Error> {
    match T::pem_slice_iter(config::read_text(path)?.as_bytes()).collect::<Result<Vec<_>, pem::Error>>() {
        Ok(items) if items.is_empty() => Err(Error::unusable(path, format_args!("it holds no {what} as PEM"))),
        Ok(items) => Ok(items),
        Err(_) => Err(Error::unusable(path, "its PEM is malformed")),
    }
}
