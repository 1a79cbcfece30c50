//! The keys that sign tokens. A key's kind limits the algorithms, so a token can't choose how its key is read.

use crate::{Error, config, tls};
use base64::prelude::{BASE64_URL_SAFE_NO_PAD, Engine};
use ring::hmac;
use ring::signature::{self as ring_signature, RsaParameters, RsaPublicKeyComponents, UnparsedPublicKey};
use rustls::pki_types::pem::SectionKind;
use serde_json::Value;
use std::path::Path;
use x509_cert::Certificate;
use x509_cert::der::Decode;
use x509_cert::der::asn1::UintRef;
use x509_cert::spki::{ObjectIdentifier, SubjectPublicKeyInfoOwned};

/// RFC 7518's least. A shorter one could be guessed from a single token.
const MIN_SECRET: usize = 32;
const RSA: ObjectIdentifier = ObjectIdentifier::new_unwrap("1.2.840.113549.1.1.1");
const ELLIPTIC_CURVE: ObjectIdentifier = ObjectIdentifier::new_unwrap("1.2.840.10045.2.1");
const ED25519: ObjectIdentifier = ObjectIdentifier::new_unwrap("1.3.101.112");
const UNCOMPRESSED_POINT: u8 = 4;

pub enum Key {
    Secret(Vec<u8>),
    Rsa(RsaPublicKeyComponents<Vec<u8>>),
    Point(Vec<u8>),
    Ed25519(Vec<u8>),
}

impl Key {
    /// The white space around the secret is not part of it.
    pub fn from_secret_file(path: &Path) -> Result<Key, Error> {
        match config::read_text(path)?.trim() {
            secret if secret.len() >= MIN_SECRET => Ok(Key::Secret(secret.into())),
            _ => Err(Error::unusable(path, format_args!("a secret must have at least {MIN_SECRET} bytes"))),
        }
    }

    pub fn from_pem_file(path: &Path) -> Result<Vec<Key>, Error> {
        let key = |(kind, der): (SectionKind, Vec<u8>)| match kind {
            SectionKind::PublicKey => Key::of(&SubjectPublicKeyInfoOwned::from_der(&der).ok()?),
            SectionKind::Certificate => {
                Key::of(Certificate::from_der(&der).ok()?.tbs_certificate().subject_public_key_info())
            }
            _ => None,
        };
        let keys: Option<_> = tls::read_pem(path, "public key or certificate")?.into_iter().map(key).collect();
        keys.ok_or_else(|| {
            Error::unusable(path, "it must hold only public keys or certificates, of RSA, ECDSA or Ed25519")
        })
    }

    fn of(info: &SubjectPublicKeyInfoOwned) -> Option<Key> {
        let bytes = info.subject_public_key.as_bytes()?;
        match info.algorithm.oid {
            RSA => {
                let [n, e]: [UintRef<'_>; 2] = Vec::from_der(bytes).ok()?.try_into().ok()?;
                Some(Key::Rsa(RsaPublicKeyComponents { n: n.as_bytes().into(), e: e.as_bytes().into() }))
            }
            ELLIPTIC_CURVE => Some(Key::Point(bytes.into())),
            ED25519 => Some(Key::Ed25519(bytes.into())),
            _ => None,
        }
    }

    /// Only public keys for signatures.
    pub fn from_jwk(jwk: &Value) -> Option<Key> {
        let bytes = |name| BASE64_URL_SAFE_NO_PAD.decode(jwk[name].as_str()?.trim_end_matches('=')).ok();
        let number = |name| Some(bytes(name)?.into_iter().skip_while(|byte| *byte == 0).collect());
        match jwk["kty"].as_str().filter(|_| jwk["use"] != "enc")? {
            "RSA" => Some(Key::Rsa(RsaPublicKeyComponents { n: number("n")?, e: number("e")? })),
            "EC" => Some(Key::Point([vec![UNCOMPRESSED_POINT], bytes("x")?, bytes("y")?].concat())),
            "OKP" if jwk["crv"] == "Ed25519" => Some(Key::Ed25519(bytes("x")?)),
            _ => None,
        }
    }

    pub fn has_signed(&self, algorithm: &str, text: &[u8], signature: &[u8]) -> bool {
        let by_hmac = |digest, secret| hmac::verify(&hmac::Key::new(digest, secret), text, signature);
        let by_rsa = |padding: &RsaParameters, key: &RsaPublicKeyComponents<_>| key.verify(padding, text, signature);
        let by_curve = |curve, key| UnparsedPublicKey::new(curve, key).verify(text, signature);
        let verdict = match (self, algorithm) {
            (Key::Secret(secret), "HS256") => by_hmac(hmac::HMAC_SHA256, secret),
            (Key::Secret(secret), "HS384") => by_hmac(hmac::HMAC_SHA384, secret),
            (Key::Secret(secret), "HS512") => by_hmac(hmac::HMAC_SHA512, secret),
            (Key::Rsa(key), "RS256") => by_rsa(&ring_signature::RSA_PKCS1_2048_8192_SHA256, key),
            (Key::Rsa(key), "RS384") => by_rsa(&ring_signature::RSA_PKCS1_2048_8192_SHA384, key),
            (Key::Rsa(key), "RS512") => by_rsa(&ring_signature::RSA_PKCS1_2048_8192_SHA512, key),
            (Key::Rsa(key), "PS256") => by_rsa(&ring_signature::RSA_PSS_2048_8192_SHA256, key),
            (Key::Rsa(key), "PS384") => by_rsa(&ring_signature::RSA_PSS_2048_8192_SHA384, key),
            (Key::Rsa(key), "PS512") => by_rsa(&ring_signature::RSA_PSS_2048_8192_SHA512, key),
            (Key::Point(key), "ES256") => by_curve(&ring_signature::ECDSA_P256_SHA256_FIXED, key),
            (Key::Point(key), "ES384") => by_curve(&ring_signature::ECDSA_P384_SHA384_FIXED, key),
            (Key::Ed25519(key), "EdDSA" | "Ed25519") => by_curve(&ring_signature::ED25519, key),
            _ => return false,
        };
        verdict.is_ok()
    }
}
