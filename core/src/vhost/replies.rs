//! Reply addresses that lead from one protocol's convention to another's.
//!
//! Each holds its destination and a signature, so the broker remembers nothing and nobody can make one up.

use super::Vhost;
use crate::{Label, TOPIC_EXCHANGE};
use base64::Engine;
use base64::engine::general_purpose::URL_SAFE_NO_PAD;
use siphasher::sip128::{Hasher128, SipHasher};
use std::hash::Hasher;
use subtle::ConstantTimeEq;

const ADDRESS_PREFIX: &[u8] = b"amq.reply.";
const TOPIC_PREFIX: &[u8] = b"$reply.";
const SIGNATURE_LENGTH: usize = 22;

impl Vhost {
    fn signed(&self, prefix: &[u8], text: &[u8]) -> Vec<u8> {
        let mut hasher = SipHasher::new_with_key(&self.node.secret.read());
        [&self.id.to_le_bytes(), prefix, text].into_iter().for_each(|part| hasher.write(part));
        [prefix, URL_SAFE_NO_PAD.encode(hasher.finish128().as_bytes()).as_bytes(), b".", text].concat()
    }

    fn verified<'k>(&self, prefix: &[u8], key: &'k [u8]) -> Option<&'k [u8]> {
        let text = key.strip_prefix(prefix)?.get(SIGNATURE_LENGTH + 1..)?;
        bool::from(self.signed(prefix, text).ct_eq(key)).then_some(text)
    }

    pub fn reply_address_of_topic(&self, topic: &[u8]) -> Vec<u8> {
        self.signed(ADDRESS_PREFIX, topic)
    }

    pub fn reply_topic_of_address(&self, address: &[u8]) -> Vec<u8> {
        self.signed(TOPIC_PREFIX, URL_SAFE_NO_PAD.encode(address).as_bytes())
    }

    /// The exchange and key that a label really leads to, if it names a reply address.
    #[inline]
    pub fn resolve_reply(&self, label: &Label<'_>) -> Option<(&'static str, Vec<u8>)> {
        if label.exchange.is_empty() && label.key.starts_with(ADDRESS_PREFIX) {
            Some((TOPIC_EXCHANGE, self.verified(ADDRESS_PREFIX, label.key)?.to_vec()))
        } else if label.key.starts_with(TOPIC_PREFIX) && label.exchange == TOPIC_EXCHANGE.as_bytes() {
            Some(("", URL_SAFE_NO_PAD.decode(self.verified(TOPIC_PREFIX, label.key)?).ok()?))
        } else {
            None
        }
    }
}
