//! Password hashes: the broker's own, and those that it takes over from RabbitMQ and Mosquitto.

use crate::{Error, Result, random_bytes, random_token};
use argon2::password_hash::{PasswordHasher, PasswordVerifier, SaltString};
use argon2::{Argon2, Params};
use serde::{Deserialize, Serialize};
use sha2::{Digest as _, Sha256, Sha512};
use std::fmt;
use subtle::ConstantTimeEq;

/// An imported hash may ask for this much work at most, so that logins stay bounded.
const MAX_ARGON2_KIB: u32 = 256 * 1024;
const MAX_ARGON2_PASSES: u32 = 16;
const MAX_PBKDF2_ROUNDS: u32 = 2_000_000;

/// The order of the variants is part of the storage format.
#[derive(Clone, PartialEq, Eq, Serialize, Deserialize)]
pub enum PasswordHash {
    /// In the PHC string format. For passwords that people choose.
    Argon2(String),
    /// RabbitMQ's form: four bytes of salt, then the digest of salt and password. Also for generated secrets.
    Salted(Digest, Vec<u8>),
    /// Mosquitto's `$6$`: the digest of password and salt.
    Sha512 { salt: Vec<u8>, digest: Vec<u8> },
    /// Mosquitto's `$7$`.
    Pbkdf2Sha512 { rounds: u32, salt: Vec<u8>, digest: Vec<u8> },
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Digest {
    Sha256,
    Sha512,
    Md5,
}

impl Digest {
    fn of(self, parts: [&[u8]; 2]) -> Vec<u8> {
        let text = parts.concat();
        match self {
            Digest::Sha256 => Sha256::digest(text).to_vec(),
            Digest::Sha512 => Sha512::digest(text).to_vec(),
            Digest::Md5 => md5::Md5::digest(text).to_vec(),
        }
    }
}

impl PasswordHash {
    /// A new secret of 128 bits, and its hash. Nobody can guess it, so a fast hash is enough.
    pub fn generate() -> (String, PasswordHash) {
        let secret = random_token();
        let hash = PasswordHash::fast(secret.as_bytes());
        (secret, hash)
    }

    pub(crate) fn fast(password: &[u8]) -> PasswordHash {
        let salt = &random_bytes()[..4];
        PasswordHash::Salted(Digest::Sha256, [salt, &Digest::Sha256.of([salt, password])].concat())
    }

    /// Slow by design, so not for a thread that carries traffic.
    pub fn slow(password: &[u8]) -> PasswordHash {
        let salt = SaltString::encode_b64(&random_bytes()).expect("16 bytes are a valid salt");
        let hash = Argon2::default().hash_password(password, &salt).expect("the default parameters are valid");
        PasswordHash::Argon2(hash.to_string())
    }

    pub(super) fn is_slow(&self) -> bool {
        matches!(self, PasswordHash::Argon2(_) | PasswordHash::Pbkdf2Sha512 { .. })
    }

    /// Refuses a hash that no password could match, or that would cost too much to check.
    pub fn check(&self, user: &str) -> Result<()> {
        let is_usable = match self {
            PasswordHash::Argon2(text) => argon2::PasswordHash::new(text).is_ok_and(|hash| {
                let is_affordable =
                    |params: Params| params.m_cost() <= MAX_ARGON2_KIB && params.t_cost() <= MAX_ARGON2_PASSES;
                hash.hash.is_some()
                    && hash.algorithm.as_str().starts_with("argon2")
                    && Params::try_from(&hash).is_ok_and(is_affordable)
            }),
            PasswordHash::Salted(digest, bytes) => bytes.len() == 4 + digest.of([&[]; 2]).len(),
            PasswordHash::Sha512 { digest, .. } => digest.len() == 64,
            PasswordHash::Pbkdf2Sha512 { rounds, digest, .. } => {
                (1..=MAX_PBKDF2_ROUNDS).contains(rounds) && digest.len() == 64
            }
        };
        if is_usable {
            Ok(())
        } else {
            Err(Error::Invalid(format!("the password hash of user '{user}' is malformed or too costly")))
        }
    }

    pub(super) fn accepts(&self, password: &[u8]) -> bool {
        let (found, expected) = match self {
            PasswordHash::Argon2(text) => {
                return argon2::PasswordHash::new(text)
                    .is_ok_and(|hash| Argon2::default().verify_password(password, &hash).is_ok());
            }
            PasswordHash::Salted(digest, bytes) => (digest.of([&bytes[..4], password]), &bytes[4..]),
            PasswordHash::Sha512 { salt, digest } => (Digest::Sha512.of([password, salt]), &digest[..]),
            PasswordHash::Pbkdf2Sha512 { rounds, salt, digest } => {
                (pbkdf2::pbkdf2_hmac_array::<Sha512, 64>(password, salt, *rounds).to_vec(), &digest[..])
            }
        };
        found.ct_eq(expected).into()
    }

    /// Stands for this hash having accepted `password`, within this process.
    pub(super) fn fingerprint(&self, password: &[u8]) -> [u8; 32] {
        static KEY: std::sync::LazyLock<[u8; 16]> = std::sync::LazyLock::new(random_bytes);
        Sha256::new()
            .chain_update(*KEY)
            .chain_update(crate::encoding::to_bytes(self))
            .chain_update(password)
            .finalize()
            .into()
    }
}

impl fmt::Debug for PasswordHash {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        out.write_str("PasswordHash(..)")
    }
}
