//! The one connection driver, for every protocol and transport.
//!
//! A connection is a task that works in turns. A turn reads one chunk, lets the session handle it and add its
//! deliveries, and writes once. It does so in buffers that belong to the thread, and the connection keeps only what is
//! left over: an unfinished frame, output that the socket did not take, or a flush that had too many queues to fill.

mod crowd;
mod inbox;
mod outbox;
mod round;
#[cfg(test)]
mod tests;

use crate::server::Tasks;
use crate::transport::{Transport, let_others_go_first};
use crowd::Place;
use inbox::Inbox;
use outbox::Outbox;
use round::{Mark, Round, SLICE, note_turn};
use std::future::poll_fn;
use std::pin::{Pin, pin};
use std::sync::Arc;
use std::task::{Context, Poll, Waker};
use std::time::Duration;
use tokio::time::{Instant, Sleep, sleep, timeout};
use trivium_core::session::{Output, Peer, Protocol, Session, Status, bytes_handed_over};

/// How long a connection that is ending may take over its last input, and then over its last output.
const LINGER: Duration = Duration::from_secs(5);
const LINGER_AT_STOP: Duration = Duration::from_millis(500);

/// Serves one client until either side ends the connection.
///
/// It is no `async fn`, since that keeps each argument twice, and this is every client's task.
pub fn drive<P: Protocol, T: Transport>(
    protocol: Arc<P>,
    mut transport: T,
    peer: Peer,
    tasks: Tasks,
) -> impl Future<Output = ()> + Send {
    // The task would keep room for it long after the session has taken it.
    let peer = Box::new(peer);
    async move {
        let mut outbox = Outbox::default();
        {
            let waker = poll_fn(|cx| Poll::Ready(cx.waker().clone())).await;
            let mut connection =
                Connection::new(waker, |waker| protocol.accept(*peer, waker, Instant::now().into_std()));
            let mut timer = pin!(sleep(Duration::MAX));
            // The task's waker never changes, so one poll is enough for it to be woken by a stop.
            let mut stop = pin!(tasks.next_stop());
            _ = poll_fn(|cx| Poll::Ready(stop.as_mut().poll(cx))).await;
            poll_fn(|cx| connection.poll(cx, &mut transport, &mut outbox, timer.as_mut(), tasks.is_stopping())).await;
        }
        // The session is gone, with all that it held in the core, however long the peer takes over the rest.
        Box::pin(close(transport, outbox, if tasks.is_stopping() { LINGER_AT_STOP } else { LINGER })).await;
    }
}

async fn close(mut transport: impl Transport, outbox: Outbox, linger: Duration) {
    let closing = async {
        outbox.flush(&mut transport).await?;
        transport.close().await
    };
    _ = timeout(linger, closing).await;
}

struct Connection<S> {
    session: S,
    inbox: Inbox,
    place: Place,
    mark: Mark,
    /// Its last turn left its output unwritten, so that what it published could reach its subscriber first.
    holds_answer: bool,
    /// Set once the peer has gone, in case the session stops working through what the peer had sent.
    give_up_at: Option<Instant>,
}

/// What follows a turn.
#[derive(PartialEq, Eq)]
enum Next {
    Wait,
    Again,
    /// Again, and with no write first: an answer must not overtake what was published before it.
    Flush,
    Close,
}

impl<S: Session> Connection<S> {
    fn new(task: Waker, accept: impl FnOnce(Waker) -> S) -> Connection<S> {
        let place = Place::new(task);
        let session = accept(place.waker());
        Connection { session, inbox: Inbox::default(), place, mark: Mark::now(), holds_answer: false, give_up_at: None }
    }

    /// Takes one turn, unless it stands in a line. Ready when the session is over.
    fn poll(
        &mut self,
        cx: &mut Context<'_>,
        transport: &mut impl Transport,
        outbox: &mut Outbox,
        timer: Pin<&mut Sleep>,
        is_stopping: bool,
    ) -> Poll<()> {
        if self.place.is_waiting() {
            return Poll::Pending;
        }
        let (gathering, before) = (self.place.gather(), bytes_handed_over());
        let end = self.take_turn(cx, transport, outbox, timer, is_stopping);
        self.inbox.end_turn();
        self.place.keep_pace(gathering, bytes_handed_over().wrapping_sub(before));
        end
    }

    fn take_turn(
        &mut self,
        cx: &mut Context<'_>,
        transport: &mut impl Transport,
        outbox: &mut Outbox,
        timer: Pin<&mut Sleep>,
        is_stopping: bool,
    ) -> Poll<()> {
        let (now, round) = (Instant::now(), self.mark.advance());
        let reads_in = (!outbox.is_overdrawn()).then_some(round);
        let mut next = outbox.fill(transport.is_framed(), |output| {
            if is_stopping {
                self.session.shut_down(output);
                return Next::Close;
            }
            self.exchange(cx, transport, output, reads_in, now)
        });
        if self.inbox.used() > 0 {
            self.give_up_at = None;
        }
        match next {
            Next::Close => return Poll::Ready(()),
            Next::Flush => return let_others_go_first(cx),
            Next::Wait | Next::Again => {}
        }

        self.holds_answer = !self.holds_answer && outbox.len() > 0 && round.has_time_to_spare(self.inbox.used());
        if self.holds_answer {
            return let_others_go_first(cx);
        }

        // After a failed write there may still be acks to read, or a goodbye that cancels a will.
        let mut has_new_room = outbox.write(cx, transport);
        note_turn();
        let is_behind = matches!(has_new_room, Ok(true));
        let allowance = if is_behind { round.note_laggard() } else { Duration::ZERO };
        while matches!(has_new_room, Ok(true)) && now.elapsed() < allowance {
            if outbox.fill(transport.is_framed(), |output| self.exchange(cx, transport, output, None, now))
                == Next::Close
            {
                return Poll::Ready(());
            }
            (has_new_room, next) = (outbox.write(cx, transport), Next::Again);
        }
        let is_gone = has_new_room.is_err() || self.inbox.has_ended();
        if is_gone && *self.give_up_at.get_or_insert(now + LINGER) <= now {
            return Poll::Ready(());
        }
        let deadline = self.session.deadline().map(Instant::from_std).into_iter().chain(self.give_up_at).min();
        let is_due = deadline.is_some_and(|deadline| poll_deadline(cx, timer, deadline).is_ready());
        if next == Next::Again || is_due || has_new_room.unwrap_or(false) {
            return let_others_go_first(cx);
        }
        Poll::Pending
    }

    /// Gives the session its input, if there is a round to read in, and takes its output.
    fn exchange(
        &mut self,
        cx: &mut Context<'_>,
        transport: &mut impl Transport,
        output: &mut Output,
        reads_in: Option<Round>,
        now: Instant,
    ) -> Next {
        let has_more = match reads_in {
            _ if self.inbox.is_flushing() => {
                self.inbox.flush(&mut self.session, now.into_std() + SLICE);
                true
            }
            Some(round) => self.inbox.feed(cx, transport, &mut self.session, output, now.into_std(), round),
            None => false,
        };
        if self.session.status() == Status::Closed {
            return Next::Close;
        }
        if self.inbox.is_flushing() {
            return Next::Flush;
        }
        if self.inbox.is_exhausted() {
            // Deliveries would now be lost, if they need no ack.
            return Next::Close;
        }
        self.session.poll(now.into_std(), output);
        match self.session.status() {
            Status::Closed => Next::Close,
            Status::Reading if reads_in.is_some() && (has_more || self.inbox.is_held_up()) => Next::Again,
            _ => Next::Wait,
        }
    }
}

/// Every message moves a keep-alive's deadline on. So the timer is left to fire early, and is only then set anew.
fn poll_deadline(cx: &mut Context<'_>, mut timer: Pin<&mut Sleep>, deadline: Instant) -> Poll<()> {
    if deadline >= timer.deadline() && timer.as_mut().poll(cx).is_pending() {
        return Poll::Pending;
    }
    timer.as_mut().reset(deadline);
    timer.poll(cx)
}
