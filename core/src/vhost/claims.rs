//! Client ids: each has one holder, and a newcomer waits until the holder has cleaned up.

use crate::client::Presence;
use crate::{Error, Eviction, Result};
use foldhash::HashMap;
use parking_lot::Mutex;
use std::sync::Arc;

#[derive(Default)]
pub(crate) struct Claims(Mutex<HashMap<Arc<str>, Claim>>);

struct Claim {
    holder: Arc<Presence>,
    heir: Option<Arc<Presence>>,
}

impl Claims {
    /// Returns whether `client` holds the id.
    pub fn claim(&self, id: &Arc<str>, client: &Arc<Presence>) -> Result<bool> {
        let mut claims = self.0.lock();
        let claim = claims.entry(id.clone()).or_insert_with(|| Claim { holder: client.clone(), heir: None });
        if Arc::ptr_eq(&claim.holder, client) {
            return Ok(true);
        }
        if claim.holder.principal.account.name != client.principal.account.name {
            return Err(Error::AccessRefused(format!("client id '{id}' is in use by another user").into()));
        }
        if client.eviction().is_none() {
            let passed_over = claim.heir.replace(client.clone()).filter(|earlier| !Arc::ptr_eq(earlier, client));
            passed_over.iter().chain([&claim.holder]).for_each(|loser| loser.evict(Eviction::TakenOver));
        }
        Ok(false)
    }

    pub fn release(&self, id: &str, client: &Arc<Presence>) {
        let mut claims = self.0.lock();
        let Some(claim) = claims.get_mut(id) else { return };
        claim.heir.take_if(|heir| Arc::ptr_eq(heir, client));
        if Arc::ptr_eq(&claim.holder, client) {
            match claim.heir.take() {
                Some(heir) => {
                    heir.waker.wake_by_ref();
                    claim.holder = heir;
                }
                None => drop(claims.remove(id)),
            }
        }
    }
}
