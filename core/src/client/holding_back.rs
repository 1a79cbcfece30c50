//! When a connection is not read.

use super::Client;
use crate::Shortage;
use std::sync::atomic::Ordering::Relaxed;

impl Client {
    /// Whether the connection should be read. Not while its publishes wait for the disk or for a shortage to end,
    /// unless it has deliveries to settle, which may be what ends the shortage. Cheap.
    #[inline]
    pub fn may_read(&self) -> bool {
        (!self.0.presence.is_held.load(Relaxed) || self.may_read_while_held())
            && (self.0.vhost.node.cluster.is_none() || self.has_current_routes())
    }

    fn has_current_routes(&self) -> bool {
        let node = &self.0.vhost.node;
        let is_in_doubt = || node.clustered().is_in_doubt(node.clock.now());
        if is_in_doubt() {
            node.pressure.wait(&self.0.presence);
        }
        !is_in_doubt()
    }

    fn may_read_while_held(&self) -> bool {
        let node = &self.0.vhost.node;
        node.pressure.wait(&self.0.presence);
        if node.cluster.as_ref().is_some_and(|cluster| cluster.is_congested()) {
            return false;
        }
        if node.shortage().is_some() {
            return self.0.channels_with_unsettled.load(Relaxed) > 0;
        }
        let is_congested = node.log.is_congested();
        self.0.presence.is_held.store(is_congested, Relaxed);
        !is_congested
    }

    /// The shortage that holds this client's publishes back, to tell it about. Cheap.
    #[inline]
    pub fn blocked_by(&self) -> Option<Shortage> {
        self.0.presence.is_held.load(Relaxed).then(|| self.0.vhost.node.shortage())?
    }
}
