//! Password hashes as text.

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use serde::{Deserialize, Serialize};
use trivium_core::{Digest, PasswordHash};

const RABBITMQ_PREFIX: &str = "rabbit_password_hashing_";
/// With the length of salt and digest.
const DIGESTS: [(&str, Digest, usize); 3] =
    [("sha256", Digest::Sha256, 36), ("sha512", Digest::Sha512, 68), ("md5", Digest::Md5, 20)];

#[derive(Clone, Default, Deserialize, Serialize)]
pub struct HashText {
    /// Empty for a user without a password.
    pub password_hash: Option<String>,
    pub hashing_algorithm: Option<String>,
}

impl HashText {
    pub fn of(hash: Option<&PasswordHash>) -> HashText {
        let pair = |salt, digest| format!("{}${}", STANDARD.encode(salt), STANDARD.encode(digest));
        let rabbitmq = |wanted| {
            let names = DIGESTS.iter().filter(|(_, digest, _)| *digest == wanted).map(|(name, ..)| *name);
            [RABBITMQ_PREFIX].into_iter().chain(names).collect()
        };
        let (algorithm, text) = match hash {
            None => (rabbitmq(Digest::Sha256), String::new()),
            Some(PasswordHash::Salted(digest, bytes)) => (rabbitmq(*digest), STANDARD.encode(bytes)),
            Some(PasswordHash::Argon2(text)) => ("argon2".into(), text.clone()),
            Some(PasswordHash::Sha512 { salt, digest }) => ("mosquitto".into(), format!("$6${}", pair(salt, digest))),
            Some(PasswordHash::Pbkdf2Sha512 { rounds, salt, digest }) => {
                ("mosquitto".into(), format!("$7${rounds}${}", pair(salt, digest)))
            }
        };
        HashText { password_hash: Some(text), hashing_algorithm: Some(algorithm) }
    }

    /// A hash that starts with `$` names its own algorithm.
    pub fn read(&self) -> Result<Option<PasswordHash>, String> {
        let text = self.password_hash.as_deref().unwrap_or_default();
        let decode = |part: &str| STANDARD.decode(part).map_err(|_| "password_hash is not in base64".to_owned());
        Ok(Some(match text.split('$').collect::<Vec<_>>()[..] {
            [""] => return Ok(None),
            [salted] => {
                let bytes = decode(salted)?;
                PasswordHash::Salted(self.digest(bytes.len())?, bytes)
            }
            ["", "6", salt, digest] => PasswordHash::Sha512 { salt: decode(salt)?, digest: decode(digest)? },
            ["", "7", rounds, salt, digest] => {
                let rounds = rounds.parse().map_err(|_| "password_hash has no count of rounds")?;
                PasswordHash::Pbkdf2Sha512 { rounds, salt: decode(salt)?, digest: decode(digest)? }
            }
            _ if text.starts_with("$argon2") => PasswordHash::Argon2(text.into()),
            _ => return Err("password_hash has an unknown form".into()),
        }))
    }

    fn digest(&self, length: usize) -> Result<Digest, String> {
        let given = self.hashing_algorithm.as_deref().unwrap_or_default().to_lowercase();
        let is_meant = |(name, _, own_length): &(&str, Digest, usize)| match given.trim_start_matches(RABBITMQ_PREFIX) {
            "" => *own_length == length,
            short => short == *name,
        };
        DIGESTS.into_iter().find(is_meant).map(|(_, digest, _)| digest).ok_or_else(|| match given.is_empty() {
            true => "password_hash has the length of no known algorithm".into(),
            false => format!("hashing_algorithm '{given}' is not supported for this password_hash"),
        })
    }
}
