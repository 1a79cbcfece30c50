//! JSON Web Tokens as passwords: `keys` and `key_set` check who signed one, and `claims` reads what it allows.
//!
//! The signatures are ring's, which TLS brings along. The jsonwebtoken crate would need a second crypto library.

mod claims;
mod key_set;
mod keys;
mod scopes;

use crate::Error;
use crate::config::Jwt;
use base64::prelude::{BASE64_URL_SAFE_NO_PAD, Engine};
use claims::Expectations;
use key_set::KeySet;
use keys::Key;
use serde::Deserialize;
use serde::de::DeserializeOwned;
use std::sync::Arc;
use trivium_core::{Token, TokenVerifier};

const MAX_TOKEN: usize = 64 * 1024;
/// The Base64 of how a header starts, `{"`, and of the first bits of a letter.
const START: &[u8] = b"eyJ";

struct Verifier {
    keys: Vec<Key>,
    key_set: Option<KeySet>,
    expectations: Expectations,
}

#[derive(Deserialize)]
struct Header {
    alg: String,
    kid: Option<String>,
    crit: Option<Vec<String>>,
}

/// Returns nothing if there is nothing to check tokens against.
pub fn verifier(options: &Jwt) -> Result<Option<Arc<dyn TokenVerifier>>, Error> {
    let mut keys = options.jwt_key.as_deref().map(Key::from_pem_file).transpose()?.unwrap_or_default();
    keys.extend(options.jwt_secret_file.as_deref().map(Key::from_secret_file).transpose()?);
    let key_set = match (&options.jwt_jwks_url, &options.jwt_jwks_ca) {
        (Some(url), ca_file) => Some(KeySet::new(url.clone(), crate::tls::connector(ca_file.as_deref(), None)?)),
        (None, Some(_)) => return Err(Error::needs("jwt_jwks_ca", "jwt_jwks_url")),
        (None, None) if keys.is_empty() => return refuse_leftovers(options).map(|()| None),
        (None, None) => None,
    };
    Ok(Some(Arc::new(Verifier { keys, key_set, expectations: Expectations::of(options) })))
}

/// Without a key, these would have no effect.
fn refuse_leftovers(options: &Jwt) -> Result<(), Error> {
    let details = [
        ("jwt_issuer", &options.jwt_issuer),
        ("jwt_scope_prefix", &options.jwt_scope_prefix),
        ("jwt_scope_claim", &options.jwt_scope_claim),
        ("jwt_user_claim", &options.jwt_user_claim),
    ];
    let given = details.iter().find(|(_, value)| value.is_some());
    given.map_or(Ok(()), |(key, _)| Err(Error::needs(key, "jwt_key, jwt_secret_file or jwt_jwks_url")))
}

impl TokenVerifier for Verifier {
    fn recognises(&self, password: &[u8]) -> bool {
        password.len() <= MAX_TOKEN && password.starts_with(START) && parts(password).is_some()
    }

    fn verify(&self, token: &[u8]) -> Result<Token, String> {
        const MALFORMED: &str = "the token is malformed";
        let [header, claims, signature] = parts(token).ok_or(MALFORMED)?;
        let signed = &token[..header.len() + 1 + claims.len()];
        let signature = BASE64_URL_SAFE_NO_PAD.decode(signature).map_err(|_| MALFORMED)?;
        let Header { alg, kid, crit } = decode(header).ok_or(MALFORMED)?;
        if crit.is_some() {
            return Err("the token relies on an extension (crit)".into());
        }
        let has_signed = |key: &Key| key.has_signed(&alg, signed, &signature);
        let is_in_set = |set: &KeySet| set.has_key(kid.as_deref(), has_signed);
        if !self.keys.iter().any(has_signed) && !self.key_set.as_ref().map_or(Ok(false), is_in_set)? {
            return Err("the token is not signed by a known key".into());
        }
        self.expectations.check(&decode(claims).ok_or(MALFORMED)?)
    }
}

fn parts(token: &[u8]) -> Option<[&[u8]; 3]> {
    token.splitn(4, |byte| *byte == b'.').collect::<Vec<_>>().try_into().ok()
}

fn decode<T: DeserializeOwned>(part: &[u8]) -> Option<T> {
    serde_json::from_slice(&BASE64_URL_SAFE_NO_PAD.decode(part).ok()?).ok()
}
