//! A few low-priority threads for slow password hashes and tokens. They exist only while there is work.

use parking_lot::Mutex;
use std::collections::{BTreeMap, VecDeque};
use std::net::IpAddr;
use std::ops::Bound;
use std::sync::Arc;
use std::task::{Poll, Waker};
use std::thread;

/// Past this many waiting jobs, more are refused to whoever has one waiting, and at twice as many to all.
const MAX_WAITING: usize = 25_000;
/// Each holds 19 MiB while it checks a password.
const MAX_THREADS: usize = 4;
const NICENESS: i32 = 10;

/// Who a job is for: an address and a user name. They take turns, so that guesses at one account delay no other.
pub(super) type Asker = (Option<IpAddr>, Arc<str>);

type Job = Box<dyn FnOnce() + Send>;

#[derive(Default)]
pub(super) struct Pool(Arc<Mutex<Jobs>>);

#[derive(Default)]
struct Jobs {
    by_asker: BTreeMap<Asker, VecDeque<Job>>,
    last_served: Option<Asker>,
    waiting: usize,
    threads: usize,
}

/// A result that another thread may still be working on. Dropping it cancels work that has not begun.
pub struct Pending<T>(Arc<Mutex<(Option<T>, Waker)>>);

impl<T> Pending<T> {
    pub(super) fn new(value: Option<T>) -> Pending<T> {
        Pending(Arc::new(Mutex::new((value, Waker::noop().clone()))))
    }

    /// Once this is ready, it must not be called again.
    pub fn poll(&mut self, waker: &Waker) -> Poll<T> {
        let mut slot = self.0.lock();
        slot.1.clone_from(waker);
        slot.0.take().map_or(Poll::Pending, Poll::Ready)
    }
}

impl<T> Future for Pending<T> {
    type Output = T;

    fn poll(self: std::pin::Pin<&mut Self>, context: &mut std::task::Context<'_>) -> Poll<T> {
        Pending::poll(self.get_mut(), context.waker())
    }
}

impl Pool {
    /// `None` if too much is waiting.
    pub fn run<T: Send + 'static>(
        &self,
        asker: Asker,
        work: impl FnOnce() -> T + Send + 'static,
    ) -> Option<Pending<T>> {
        let pending = Pending::new(None);
        let slot = Arc::downgrade(&pending.0);
        let job = move || {
            let Some(slot) = slot.upgrade() else { return };
            let value = work();
            let mut slot = slot.lock();
            slot.0 = Some(value);
            slot.1.wake_by_ref();
        };
        let mut jobs = self.0.lock();
        if jobs.waiting >= if jobs.by_asker.contains_key(&asker) { MAX_WAITING } else { 2 * MAX_WAITING } {
            return None;
        }
        let most = thread::available_parallelism().map_or(1, |cores| cores.get() / 2).clamp(1, MAX_THREADS);
        if jobs.threads < most {
            let shared = self.0.clone();
            thread::Builder::new().name("trivium-login".into()).spawn(move || work_off(&shared)).ok()?;
            jobs.threads += 1;
        }
        jobs.waiting += 1;
        jobs.by_asker.entry(asker).or_default().push_back(Box::new(job));
        Some(pending)
    }
}

fn work_off(jobs: &Mutex<Jobs>) {
    // Only on Linux does this apply to the calling thread alone.
    if cfg!(target_os = "linux") {
        rustix::process::setpriority_process(None, NICENESS).ok();
    }
    while let Some(job) = { jobs.lock().next() } {
        job();
    }
}

impl Jobs {
    /// With `None`, the calling thread is counted out.
    fn next(&mut self) -> Option<Job> {
        let after = self.last_served.take().map_or(Bound::Unbounded, Bound::Excluded);
        let next = self.by_asker.range((after, Bound::Unbounded)).chain(&self.by_asker).next();
        let Some(asker) = next.map(|(asker, _)| asker.clone()) else {
            self.threads -= 1;
            return None;
        };
        let mut own = self.by_asker.remove(&asker)?;
        let job = own.pop_front();
        self.by_asker.extend((!own.is_empty()).then(|| (asker.clone(), own)));
        (self.last_served, self.waiting) = (Some(asker), self.waiting - 1);
        job
    }
}
