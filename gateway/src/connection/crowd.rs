//! Keeps a message with many subscribers from holding up everybody else.
//!
//! Tasks run in the order in which they were woken, so a quiet client would wait for the whole crowd. Instead a turn
//! wakes only a few connections at once. The rest stand in its line, from which an usher calls a few in each round. The
//! publisher stands in that line too, the further back the more it has queued, which keeps it to the crowd's pace.

use super::round::Mark;
use parking_lot::Mutex;
use std::cell::RefCell;
use std::collections::VecDeque;
use std::future::poll_fn;
use std::sync::Arc;
use std::sync::atomic::Ordering::{AcqRel, Acquire, Relaxed, Release};
use std::sync::atomic::{AtomicBool, AtomicUsize};
use std::task::{Poll, Wake, Waker};
use std::time::Instant;
use tokio::runtime::{Handle, RuntimeFlavor};

const WOKEN_AT_ONCE: usize = 16;
/// A publisher waits for one in its line for each time that it has queued this much, so they write about that at a time.
const BYTES_PER_PLACE: usize = 48 * 1024;
/// However many lines there are, each moves by this many in a round.
const LEAST_CALLED: usize = 4;

/// They share what a round allows to crowds.
static USHERS: AtomicUsize = AtomicUsize::new(0);
thread_local!(static TURN: RefCell<Option<Turn>> = const { RefCell::new(None) });

/// The turn that a connection is taking on this thread.
struct Turn {
    taker: *const Member,
    wakes_left: usize,
    line: Option<Arc<Line>>,
}

/// A connection, as those who wake it see it.
struct Member {
    task: Waker,
    is_in_line: AtomicBool,
}

/// It has an usher whenever it is not empty.
#[derive(Default)]
struct Line(Mutex<VecDeque<Arc<Member>>>);

/// One connection's place in the lines of others, and the line of those that it has woken.
pub struct Place {
    own: Arc<Member>,
    line: Option<Arc<Line>>,
}

/// While it lasts, wakes on this thread count as one connection's.
pub struct Gathering(());

impl Drop for Gathering {
    fn drop(&mut self) {
        TURN.take();
    }
}

impl Place {
    pub fn new(task: Waker) -> Place {
        Place { own: Arc::new(Member { task, is_in_line: false.into() }), line: None }
    }

    /// The waker for the session.
    pub fn waker(&self) -> Waker {
        self.own.clone().into()
    }

    /// Whether it should take no turn until it is called, whatever else wakes it.
    pub fn is_waiting(&self) -> bool {
        self.own.is_in_line.load(Acquire)
    }

    /// Call at the start of a turn.
    pub fn gather(&mut self) -> Gathering {
        let line = self.line.take().filter(|line| !line.0.lock().is_empty());
        let wakes_left = if line.is_some() { 0 } else { WOKEN_AT_ONCE };
        TURN.set(Some(Turn { taker: Arc::as_ptr(&self.own), wakes_left, line }));
        Gathering(())
    }

    /// Ends the turn, and takes the place in its own line that queueing this many bytes has earned.
    pub fn keep_pace(&mut self, _: Gathering, queued: usize) {
        self.line = TURN.take().and_then(|turn| turn.line);
        let Some(line) = &self.line else { return };
        let mut waiting = line.0.lock();
        let place = waiting.len().min(queued / BYTES_PER_PLACE);
        if place > 0 && !self.own.is_in_line.swap(true, AcqRel) {
            waiting.insert(place, self.own.clone());
        }
    }
}

impl Wake for Member {
    fn wake(self: Arc<Self>) {
        self.wake_by_ref();
    }

    fn wake_by_ref(self: &Arc<Self>) {
        TURN.with_borrow_mut(|turn| match turn.as_mut().filter(|turn| turn.taker != Arc::as_ptr(self)) {
            None => self.task.wake_by_ref(),
            Some(Turn { wakes_left: left @ 1.., .. }) => {
                *left -= 1;
                self.task.wake_by_ref();
            }
            Some(_) if self.is_in_line.swap(true, AcqRel) => {}
            Some(turn) => turn.line.get_or_insert_default().join(self.clone()),
        });
    }
}

impl Line {
    fn join(self: &Arc<Self>, member: Arc<Member>) {
        let mut waiting = self.0.lock();
        waiting.push_back(member);
        if waiting.len() == 1 {
            // A task of its own, since the publisher's may end, or block on another node.
            tokio::spawn(self.clone().usher());
        }
    }

    async fn usher(self: Arc<Self>) {
        USHERS.fetch_add(1, Relaxed);
        let (mut mark, mut has_more) = (Mark::now(), true);
        while has_more {
            let began = Instant::now();
            // With several threads `yield_now` may come back ahead of those that were called, who would then pile up.
            if Handle::current().runtime_flavor() == RuntimeFlavor::MultiThread {
                go_to_the_back().await;
            }
            tokio::task::yield_now().await;
            let share = mark.advance().turns_for_crowds(began.elapsed()) / USHERS.load(Relaxed);
            has_more = self.call(share.max(LEAST_CALLED));
        }
        USHERS.fetch_sub(1, Relaxed);
    }

    /// Returns whether any are left.
    fn call(&self, count: usize) -> bool {
        let mut waiting = self.0.lock();
        let count = count.min(waiting.len());
        for member in waiting.drain(..count) {
            member.is_in_line.store(false, Release);
            member.task.wake_by_ref();
        }
        if waiting.is_empty() {
            // Its publisher may keep it through a long silence.
            waiting.shrink_to_fit();
        }
        !waiting.is_empty()
    }
}

/// Lets all tasks that are ready on this thread go first.
async fn go_to_the_back() {
    let mut has_waited = false;
    poll_fn(|cx| {
        if std::mem::replace(&mut has_waited, true) {
            return Poll::Ready(());
        }
        cx.waker().wake_by_ref();
        Poll::Pending
    })
    .await;
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Notes when it was last woken, and how often.
    struct Task {
        clock: Arc<AtomicUsize>,
        woken_at: AtomicUsize,
        wakes: AtomicUsize,
    }

    impl Wake for Task {
        fn wake(self: Arc<Self>) {
            self.woken_at.store(self.clock.fetch_add(1, Relaxed), Relaxed);
            self.wakes.fetch_add(1, Relaxed);
        }
    }

    fn connections(count: usize) -> Vec<(Place, Arc<Task>)> {
        let clock = Arc::new(AtomicUsize::new(0));
        let task = || Arc::new(Task { clock: clock.clone(), woken_at: 0.into(), wakes: 0.into() });
        (0..count).map(|_| task()).map(|task| (Place::new(task.clone().into()), task)).collect()
    }

    fn woken(connections: &[(Place, Arc<Task>)]) -> usize {
        connections.iter().map(|(_, task)| task.wakes.load(Relaxed)).sum()
    }

    fn publish(publisher: &mut Place, queued: usize, subscribers: &[(Place, Arc<Task>)]) {
        let gathering = publisher.gather();
        subscribers.iter().for_each(|(place, _)| place.waker().wake());
        publisher.keep_pace(gathering, queued);
    }

    async fn until_all_are_called(connections: &[(Place, Arc<Task>)]) {
        while connections.iter().any(|(place, _)| place.is_waiting()) {
            tokio::task::yield_now().await;
        }
    }

    #[tokio::test]
    async fn a_crowd_is_called_once_each_and_in_order_even_if_its_publisher_has_gone() {
        let mut all = connections(1001);
        let (mut publisher, _) = all.pop().unwrap();
        publish(&mut publisher, 1, &all);
        publish(&mut publisher, 1, &all[WOKEN_AT_ONCE..]);
        let line = publisher.line.clone().unwrap();
        assert_eq!(woken(&all), WOKEN_AT_ONCE);
        drop(publisher);
        until_all_are_called(&all).await;
        assert_eq!((woken(&all), line.0.lock().capacity()), (1000, 0));
        assert!(all.iter().map(|(_, task)| task.woken_at.load(Relaxed)).eq(0..1000));
    }

    #[tokio::test]
    async fn a_quiet_client_passes_the_line_and_the_publisher_waits_for_its_share_of_it() {
        let mut all = connections(1003 + WOKEN_AT_ONCE);
        let [(mut flood, flood_task), (mut quiet, _)] = [(); 2].map(|()| all.pop().unwrap());
        let (listener, crowd) = all.split_at(1);
        publish(&mut flood, 250 * BYTES_PER_PLACE, crowd);
        publish(&mut quiet, BYTES_PER_PLACE, listener);
        assert!(flood.is_waiting() && !quiet.is_waiting());

        until_all_are_called(&all).await;
        assert_eq!(listener[0].1.woken_at.load(Relaxed), WOKEN_AT_ONCE);
        assert_eq!(flood_task.woken_at.load(Relaxed), WOKEN_AT_ONCE + 1 + 250);
    }

    #[test]
    fn no_more_are_called_until_the_last_have_had_their_turns() {
        let runtime = tokio::runtime::Builder::new_multi_thread().worker_threads(1).event_interval(1).build().unwrap();
        let publishing = runtime.spawn(async {
            let members = Arc::new(Mutex::new(Vec::<Arc<Member>>::new()));
            let (mut tasks, served) = (tokio::task::JoinSet::new(), Arc::new(AtomicUsize::new(0)));
            for _ in 0..100 {
                let (members, served, mut has_joined) = (members.clone(), served.clone(), false);
                tasks.spawn(poll_fn(move |cx| {
                    if !std::mem::replace(&mut has_joined, true) {
                        members.lock().push(Place::new(cx.waker().clone()).own);
                        return Poll::Pending;
                    }
                    let called = members.lock().iter().filter(|member| !member.is_in_line.load(Acquire)).count();
                    Poll::Ready(called - served.fetch_add(1, Relaxed))
                }));
            }
            while members.lock().len() < 100 {
                go_to_the_back().await;
            }
            let mut publisher = Place::new(Waker::noop().clone());
            let gathering = publisher.gather();
            members.lock().iter().for_each(Wake::wake_by_ref);
            publisher.keep_pace(gathering, 0);
            tasks.join_all().await.into_iter().max()
        });
        assert_eq!(runtime.block_on(publishing).unwrap(), Some(WOKEN_AT_ONCE));
    }
}
