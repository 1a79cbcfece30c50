//! Looking at a queue's waiting messages, and taking some out, on whichever node it runs. All this blocks.

use super::survey::Question;
use crate::clock::NEVER;
use crate::cluster::Home;
use crate::queue::{Browser, Entry, Queue};
use crate::{Browsed, Error, MessageId, Result};
use serde::{Deserialize, Serialize};
use std::io;
use std::sync::Arc;
use std::time::Duration;

/// Long enough for an election.
const FAILOVER: Duration = Duration::from_secs(5);

#[derive(Clone, Serialize, Deserialize)]
pub(crate) enum Errand {
    /// It stops early once the bodies have `max_bytes`.
    Look {
        pick: Pick,
        max_bytes: usize,
        is_for_move: bool,
    },
    Withdraw(Vec<MessageId>),
}

#[derive(Clone, Serialize, Deserialize)]
pub(crate) enum Pick {
    /// In the order of delivery.
    Window {
        skip: u64,
        count: usize,
    },
    These(Vec<MessageId>),
}

#[derive(Default, Serialize, Deserialize)]
pub(crate) struct Findings {
    pub messages: Vec<Browsed>,
    /// How many of the picked it looked for, or how many it withdrew.
    pub count: usize,
    /// How many wait in the queue.
    pub ready: u64,
}

impl Errand {
    pub fn run(&self, queue: &Arc<Queue>) -> Result<Findings> {
        let (node, question) = (&queue.vhost.node, Question::Errand(queue.id, self.clone()));
        let outcome = node.while_moving(FAILOVER, || match queue.is_deleted() {
            true => Some(Err(Error::NotFound(queue.resource()))),
            false => Some(self.run_here(queue).or_else(|| node.survey(&question).next())?.map_err(Error::Unreadable)),
        });
        outcome.unwrap_or(Err(Error::NoMajority))
    }

    /// `None` unless the queue runs here from start to end.
    pub(super) fn run_here(&self, queue: &Arc<Queue>) -> Option<Result<Findings, String>> {
        let (node, spell) = (&queue.vhost.node, queue.spell());
        let mut browser = queue.is_live_here().then(|| Browser::new(node))?;
        let (findings, must_commit) = match self {
            // After a failover, the id of a message that was not committed can be another's.
            Errand::Look { pick, max_bytes, is_for_move } => {
                (look(queue, pick, *max_bytes, &mut browser), *is_for_move)
            }
            Errand::Withdraw(ids) => (withdraw(queue, ids, &mut browser), true),
        };
        let ready = queue.read(|state| state.ready_count());
        if let Some(home @ Home::Group(_)) = queue.home().filter(|_| must_commit) {
            // Even an empty parcel is answered only once all that its group did before is committed.
            node.replies(vec![(home, Vec::new())]).next()?;
        }
        let findings = findings.map(|findings| Findings { ready, ..findings });
        (queue.spell() == spell).then(|| findings.map_err(|error| error.to_string()))
    }
}

fn look(queue: &Arc<Queue>, pick: &Pick, max_bytes: usize, browser: &mut Browser<'_>) -> io::Result<Findings> {
    let entries: Vec<Option<Entry>> = match pick {
        Pick::Window { skip, count } => browser.entries(queue, *skip, *count)?.into_iter().map(Some).collect(),
        Pick::These(ids) => {
            ids.iter().map(|id| browser.with_pages(queue, || queue.peek(*id))).collect::<io::Result<_>>()?
        }
    };
    let (mut findings, mut bytes) = (Findings::default(), 0);
    for entry in entries {
        findings.count += 1;
        let Some(entry) = entry else { continue };
        let Some(message) = browser.message(&entry)? else { continue };
        findings.messages.push(Browsed {
            id: entry.id(),
            message,
            redelivered: entry.redelivered,
            delivery_count: entry.returns,
            deadline: Some(entry.deadline).filter(|deadline| *deadline != NEVER),
        });
        bytes += entry.body_size as usize;
        if bytes >= max_bytes {
            break;
        }
    }
    Ok(findings)
}

fn withdraw(queue: &Arc<Queue>, ids: &[MessageId], browser: &mut Browser<'_>) -> io::Result<Findings> {
    let mut count = 0;
    for id in ids {
        count += usize::from(browser.with_pages(queue, || queue.withdraw(*id))?.0);
    }
    Ok(Findings { count, ..Findings::default() })
}
