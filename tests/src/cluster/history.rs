//! What publishers and consumers saw, and the checker that holds it against the broker's promises.

use std::collections::HashMap;
use std::ops::Range;

/// Each publisher numbers its messages from 0, and never sends one twice.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Id {
    pub publisher: usize,
    pub number: usize,
}

impl Id {
    pub fn body(self) -> String {
        let words = if self.number % 97 == 96 { 1000 } else { 1 + self.number % 7 };
        format!("{} {} ", self.publisher, self.number).repeat(words)
    }

    /// `None` unless it is exactly some message's body.
    pub fn of(body: &[u8]) -> Option<Id> {
        let mut words = str::from_utf8(body).ok()?.split(' ').map(str::parse);
        let id = Id { publisher: words.next()?.ok()?, number: words.next()?.ok()? };
        (id.body().as_bytes() == body).then_some(id)
    }
}

#[derive(Clone, Copy)]
pub struct Sent {
    pub connection: usize,
    pub is_acknowledged: bool,
}

#[derive(Clone, Copy)]
pub struct Delivery {
    pub id: Option<Id>,
    pub is_redelivered: bool,
}

/// What came out of one queue, over all of its consumer's connections.
pub struct Inbox {
    /// Those whose messages are routed to it.
    pub publishers: Range<usize>,
    pub deliveries: Vec<Delivery>,
}

pub struct History {
    /// By publisher and number.
    pub sent: Vec<Vec<Sent>>,
    pub inboxes: Vec<Inbox>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Violation {
    /// It was acknowledged, and never delivered.
    Lost(Id),
    /// It was not sent to this queue, or has no message's body.
    Invented(Option<Id>),
    /// Its first delivery came after a later message's.
    Overtaken(Id),
    /// It came again, and was not marked as redelivered.
    Doubled(Id),
}

impl History {
    /// Each violation, with the number of its inbox.
    pub fn check(&self) -> Vec<(usize, Violation)> {
        let of_inbox = |(number, inbox)| self.check_inbox(inbox).into_iter().map(move |violation| (number, violation));
        self.inboxes.iter().enumerate().flat_map(of_inbox).collect()
    }

    fn check_inbox(&self, inbox: &Inbox) -> Vec<Violation> {
        let mut violations = Vec::new();
        let mut has_come: Vec<_> = self.sent.iter().map(|sent| vec![false; sent.len()]).collect();
        let (mut latest, mut latest_of_connection) = (HashMap::new(), HashMap::new());
        for Delivery { id, is_redelivered } in &inbox.deliveries {
            let was_sent =
                |id: &Id| inbox.publishers.contains(&id.publisher) && id.number < self.sent[id.publisher].len();
            let Some(id @ Id { publisher, number }) = id.filter(was_sent) else {
                violations.push(Violation::Invented(*id));
                continue;
            };
            if std::mem::replace(&mut has_come[publisher][number], true) {
                violations.extend((!is_redelivered).then_some(Violation::Doubled(id)));
                continue;
            }
            // What a publisher left unacknowledged on one node may still arrive after what it then sent to another.
            let Sent { connection, is_acknowledged } = self.sent[publisher][number];
            let is_late = |latest: &mut usize| std::mem::replace(latest, number.max(*latest)) > number;
            let is_late_at_all = is_late(latest.entry(publisher).or_default());
            if is_late(latest_of_connection.entry((publisher, connection)).or_default())
                || is_late_at_all && is_acknowledged
            {
                violations.push(Violation::Overtaken(id));
            }
        }
        let owed = inbox.publishers.clone().flat_map(|publisher| self.acknowledged(publisher));
        violations.extend(owed.filter(|id| !has_come[id.publisher][id.number]).map(Violation::Lost));
        violations
    }

    pub fn acknowledged(&self, publisher: usize) -> impl DoubleEndedIterator<Item = Id> {
        let sent = self.sent[publisher].iter().enumerate();
        sent.filter(|(_, sent)| sent.is_acknowledged).map(move |(number, _)| Id { publisher, number })
    }
}

#[test]
fn the_checker_finds_each_kind_of_violation_and_allows_what_is_in_doubt() {
    use Violation::*;
    let id = |number| Id { publisher: 0, number };
    let first = |number| Delivery { id: Some(id(number)), is_redelivered: false };
    let again = |number| Delivery { is_redelivered: true, ..first(number) };
    // The first connection ended with 2 and 3 unacknowledged.
    let sent = [(0, true), (0, true), (0, false), (0, false), (1, true)]
        .map(|(connection, is_acknowledged)| Sent { connection, is_acknowledged });
    let stray = Id { publisher: 1, number: 0 };
    let with_body = |body: &str| Delivery { id: Id::of(body.as_bytes()), is_redelivered: false };
    let cases: [(&[Delivery], &[Violation]); 11] = [
        (&[first(0), first(1), first(4)], &[]),
        (&[first(0), first(1), again(0), again(4), first(2), first(3)], &[]),
        (&[first(0), first(4)], &[Lost(id(1))]),
        (&[first(0), first(1), first(2)], &[Lost(id(4))]),
        (&[first(1), again(0), first(4)], &[Overtaken(id(0))]),
        (&[first(0), first(4), first(1)], &[Overtaken(id(1))]),
        (&[first(0), first(1), first(3), first(2), first(4)], &[Overtaken(id(2))]),
        (&[first(0), first(1), first(1), first(4)], &[Doubled(id(1))]),
        (&[first(0), first(1), first(4), first(5)], &[Invented(Some(id(5)))]),
        (&[first(0), first(1), first(4), with_body(&stray.body())], &[Invented(Some(stray))]),
        (&[first(0), with_body("0 1 0 7 "), first(4)], &[Invented(None), Lost(id(1))]),
    ];
    for (deliveries, expected) in cases {
        let inboxes = vec![Inbox { publishers: 0..1, deliveries: deliveries.into() }];
        let found = History { sent: vec![sent.into(); 2], inboxes }.check();
        assert_eq!(found, Vec::from_iter(expected.iter().map(|violation| (0, *violation))));
    }
}
