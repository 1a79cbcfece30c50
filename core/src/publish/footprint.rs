//! Whether a message would take disk space. It routes a second time, so it is for when the disk is short.

use super::Prepared;
use super::walk::{Visitor, walk};
use crate::queue::{Queue, State};
use crate::routing::{Exchange, Query, Route};
use crate::vhost::Vhost;
use std::sync::Arc;

struct Footprint {
    is_persistent: bool,
    needs_disk: bool,
}

impl Visitor for Footprint {
    fn queue(&mut self, queue: &Arc<Queue>, _: Option<&Arc<Route>>) {
        self.needs_disk |= queue.nature.keeps(self.is_persistent) || queue.read(State::is_paged);
    }

    fn link(&mut self, _: &Arc<Route>) {}

    fn delay(&mut self, _: &Exchange, _: u64) {
        self.needs_disk = true;
    }
}

pub(crate) fn needs_disk(vhost: &Vhost, Prepared { message, due }: &Prepared) -> bool {
    let label = message.label();
    let mut footprint = Footprint { is_persistent: label.persistent, needs_disk: label.retain || due.is_some() };
    if let Some(exchange) = vhost.find_exchange(&String::from_utf8_lossy(label.exchange)) {
        let copies = message.annotations().unwrap_or_default().copies;
        walk(vhost, &exchange, &Query::new(message, &vhost.node.formats), &copies, &mut footprint);
    }
    footprint.needs_disk
}
