//! Client ids: each has one holder, and a newcomer waits until the holder has cleaned up.
//!
//! In a cluster the holder on a node then asks the other nodes to give the id up too.

use crate::client::Presence;
use crate::clock::Millis;
use crate::cluster::{Answer, Request};
use crate::{Error, Eviction, Result};
use foldhash::{HashMap, HashSet};
use parking_lot::Mutex;
use std::sync::Arc;

#[derive(Default)]
pub(crate) struct Claims(Mutex<Table>);

#[derive(Default)]
struct Table {
    claims: HashMap<Arc<str>, Claim>,
    /// Those whose holder is still asking the other nodes.
    unconfirmed: HashSet<Arc<str>>,
    /// The answers for other nodes that wait for a holder to go.
    waiting: HashMap<String, Vec<Answering>>,
}

type Answering = Box<dyn FnOnce(Answer) + Send>;

struct Claim {
    holder: Arc<Presence>,
    heir: Option<Arc<Presence>>,
}

fn in_use(id: &str) -> Error {
    Error::AccessRefused(format!("client id '{id}' is in use by another user").into())
}

impl Claims {
    /// Returns whether `client` holds the id on this node.
    pub fn claim(&self, id: &Arc<str>, client: &Arc<Presence>) -> Result<bool> {
        let claims = &mut self.0.lock().claims;
        let claim = claims.entry(id.clone()).or_insert_with(|| Claim { holder: client.clone(), heir: None });
        if Arc::ptr_eq(&claim.holder, client) {
            return Ok(true);
        }
        if claim.holder.principal.account.name != client.principal.account.name {
            return Err(in_use(id));
        }
        if client.eviction().is_none() {
            let passed_over = claim.heir.replace(client.clone()).filter(|earlier| !Arc::ptr_eq(earlier, client));
            passed_over.iter().chain([&claim.holder]).for_each(|loser| loser.evict(Eviction::TakenOver));
        }
        Ok(false)
    }

    /// Has the other nodes give up an id that `client` holds here, and returns whether one of them had it.
    pub fn confirm(
        &self,
        id: &Arc<str>,
        client: &Presence,
        ask_all: impl FnOnce(&dyn Fn() -> Request) -> Vec<Answer>,
    ) -> Result<bool> {
        self.0.lock().unconfirmed.insert(id.clone());
        let (vhost, user) = (client.vhost, &client.principal.account.name);
        // One that is evicted already has a node waiting for it, which it must not wait for in turn.
        let answers = match client.eviction() {
            None => ask_all(&|| Request::Claim { vhost, client_id: id.to_string(), user: user.to_string() }),
            Some(_) => Vec::new(),
        };
        self.0.lock().unconfirmed.remove(id);
        if answers.contains(&Answer::InUse) {
            client.evict(Eviction::TakenOver);
        }
        if answers.contains(&Answer::Forbidden) { Err(in_use(id)) } else { Ok(answers.contains(&Answer::TookOver)) }
    }

    /// Gives an id up to another node. Of two that ask at once, the one that `has_precedence` gets it.
    pub fn yield_to(&self, id: &str, user: &str, has_precedence: bool, answer: impl FnOnce(Answer) + Send + 'static) {
        let mut table = self.0.lock();
        match table.claims.get(id) {
            None => answer(Answer::Done),
            Some(claim) if *claim.holder.principal.account.name != *user => answer(Answer::Forbidden),
            Some(_) if !has_precedence && table.unconfirmed.contains(id) => answer(Answer::InUse),
            Some(claim) => {
                claim.heir.iter().chain([&claim.holder]).for_each(|loser| loser.evict(Eviction::TakenOver));
                table.waiting.entry(id.into()).or_default().push(Box::new(answer));
            }
        }
    }

    /// Each id, with when its holder connected.
    pub fn all(&self) -> Vec<(String, Millis)> {
        self.0.lock().claims.iter().map(|(id, claim)| (id.to_string(), claim.holder.connected_at)).collect()
    }

    /// Settles the ids that were taken on two nodes while they had no link.
    pub fn yield_older(&self, others: &[(String, Millis)]) {
        let claims = &self.0.lock().claims;
        let older = others.iter().filter_map(|(id, at)| claims.get(&**id).filter(|own| own.holder.connected_at <= *at));
        older.for_each(|claim| claim.holder.evict(Eviction::TakenOver));
    }

    pub fn release(&self, id: &str, client: &Arc<Presence>) {
        let Table { claims, waiting, .. } = &mut *self.0.lock();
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
            waiting.remove(id).into_iter().flatten().for_each(|answer| answer(Answer::TookOver));
        }
    }
}
