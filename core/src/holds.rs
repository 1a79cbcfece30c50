//! Names that one holder at a time has, on this node and in its cluster.
//!
//! A node says that it wants a name, and then asks the others whether they do. Of two that want it at once, at least
//! one hears of the other, and steps back for a moment.

use crate::catalog::Id;
use crate::cluster::{Answer, Request};
use crate::node::Node;
use crate::{Error, Result};
use foldhash::HashMap;
use parking_lot::{Condvar, Mutex};
use std::sync::Arc;
use std::time::{Duration, Instant};

const PATIENCE: Duration = Duration::from_secs(30);
const MOST_BACKOFF_MICROS: u64 = 8000;

type Name = (Id, String);

#[derive(Default)]
pub(crate) struct Holds {
    /// With whether other nodes are told that it is wanted here.
    names: Mutex<HashMap<Name, bool>>,
    freed: Condvar,
}

/// Frees its name when it is dropped.
#[must_use]
pub struct Hold {
    node: Arc<Node>,
    name: Name,
}

impl Holds {
    pub fn is_contested(&self, vhost: Id, name: String) -> bool {
        self.names.lock().get(&(vhost, name)) == Some(&true)
    }
}

impl Node {
    /// Blocks until the name is free.
    pub fn hold(self: &Arc<Self>, vhost: Id, name: &str) -> Result<Hold> {
        let (Holds { names, freed }, name) = (&self.holds, (vhost, name.to_owned()));
        let take = || {
            let mut names = names.lock();
            freed.wait_while(&mut names, |names| names.contains_key(&name));
            names.insert(name.clone(), false);
        };
        let Some(cluster) = &self.cluster else {
            take();
            return Ok(Hold { node: self.clone(), name });
        };
        cluster.block(take);
        let (hold, started) = (Hold { node: self.clone(), name: name.clone() }, Instant::now());
        while started.elapsed() < PATIENCE {
            names.lock().insert(name.clone(), true);
            let replies = cluster.ask_all(|| Some(Request::IsHeld(vhost, name.1.clone())), self);
            if replies.iter().all(|(_, reply)| reply.answer != Answer::InUse) {
                return Ok(hold);
            }
            names.lock().insert(name.clone(), false);
            cluster.block(|| std::thread::sleep(Duration::from_micros(crate::random_id() % MOST_BACKOFF_MICROS)));
        }
        Err(Error::Invalid(format!("another node has been busy with '{}' for too long", name.1)))
    }
}

impl Drop for Hold {
    fn drop(&mut self) {
        self.node.holds.names.lock().remove(&self.name);
        self.node.holds.freed.notify_all();
    }
}
