//! The tasks that a clean stop tells and waits for.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use tokio::sync::Notify;
use tokio::sync::futures::Notified;
use tokio_util::task::TaskTracker;

/// Unlike a cancellation token, this can be asked on every turn of every connection: that takes no lock.
#[derive(Clone, Default)]
pub struct Tasks(Arc<Shared>);

#[derive(Default)]
struct Shared {
    running: TaskTracker,
    is_stopping: AtomicBool,
    stop: Notify,
}

impl Tasks {
    /// Starts a task that ends by itself once the broker is stopping.
    pub fn spawn(&self, task: impl Future<Output = ()> + Send + 'static) {
        self.0.running.spawn(task);
    }

    /// Starts a task that is dropped once the broker is stopping.
    pub fn spawn_until_stop(&self, task: impl Future + Send + 'static) {
        let tasks = self.clone();
        self.spawn(async move { drop(tasks.unless_stopped(task).await) });
    }

    pub async fn unless_stopped<T>(&self, work: impl Future<Output = T>) -> Option<T> {
        let stop = self.next_stop();
        if self.is_stopping() {
            return None;
        }
        tokio::select! {
            () = stop => None,
            result = work => Some(result),
        }
    }

    pub fn count(&self) -> usize {
        self.0.running.len()
    }

    pub fn is_stopping(&self) -> bool {
        self.0.is_stopping.load(Ordering::SeqCst)
    }

    /// Misses a stop that has begun already, so ask [`Tasks::is_stopping`] afterwards.
    pub fn next_stop(&self) -> Notified<'_> {
        self.0.stop.notified()
    }

    pub async fn stop(&self) {
        self.0.is_stopping.store(true, Ordering::SeqCst);
        self.0.stop.notify_waiters();
        self.0.running.close();
        self.0.running.wait().await;
    }
}
