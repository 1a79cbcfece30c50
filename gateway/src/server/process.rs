//! What there is one of in the process: the log, the allocator, the limit on open files and the runtime.

use super::log_ration::Rationed;
use crate::config::LogFormat;
use std::num::NonZeroUsize;
use std::time::Duration;
use std::{io, thread};
use tokio::runtime::{Builder, Runtime};
use tracing::level_filters::LevelFilter;
use tracing_subscriber::filter::Targets;
use tracing_subscriber::prelude::*;
use tracing_subscriber::{Registry, reload};

/// Descriptors that clients can't take, so that the store can always open its next file.
const RESERVED_FILES: u64 = 256;
const RETURN_MEMORY_EVERY: Duration = Duration::from_millis(500);
/// Turns between two looks at the sockets. A turn can be a whole batch, so tokio's 61 would keep quiet clients waiting.
const EVENT_INTERVAL: u32 = 16;

pub struct Log(reload::Handle<LevelFilter, Registry>);

impl Log {
    pub fn start(level: LevelFilter, format: LogFormat) -> Log {
        let (filter, handle) = reload::Layer::new(level);
        // Raft's own lines are for its developers. What operators need of it, the cluster logs itself.
        let without_raft = Targets::new().with_default(LevelFilter::TRACE).with_target("openraft", LevelFilter::OFF);
        let log = tracing_subscriber::registry().with(filter).with(without_raft);
        let lines = tracing_subscriber::fmt::layer().with_writer(Rationed::default()).log_internal_errors(false);
        match format {
            LogFormat::Text => log.with(lines.with_target(false)).init(),
            LogFormat::Json => log.with(lines.json().flatten_event(true)).init(),
        }
        Log(handle)
    }

    pub fn set_level(&self, level: LevelFilter) {
        self.0.reload(level).expect("the log lasts as long as the process");
    }
}

/// The allocator gives memory back only in the course of other work, so a burst before a silence would stay resident.
pub fn start_returning_memory() -> io::Result<()> {
    // Only its owner can release a page, and that thread may be asleep. So each may take back only a few full ones.
    mimalloc::option_set(mimalloc::sys::mi_option_page_max_reclaim, 2);
    let give_back = || {
        loop {
            thread::sleep(RETURN_MEMORY_EVERY);
            mimalloc::collect(true);
        }
    };
    thread::Builder::new().name("trivium-memory".into()).spawn(give_back).map(drop)
}

/// Returns how many connections fit in the new limit.
pub fn raise_file_limit() -> io::Result<usize> {
    let limit = rlimit::increase_nofile_limit(u64::MAX)?;
    Ok((limit - RESERVED_FILES.min(limit / 2)).try_into().unwrap_or(usize::MAX))
}

/// A cluster's connections block now and then, which only the runtime for several threads can work around.
pub fn runtime(threads: Option<NonZeroUsize>, is_clustered: bool) -> io::Result<Runtime> {
    let threads = threads.map_or_else(thread::available_parallelism, Ok)?.get();
    let mut builder =
        if threads == 1 && !is_clustered { Builder::new_current_thread() } else { Builder::new_multi_thread() };
    builder.worker_threads(threads).thread_name("trivium-serve").event_interval(EVENT_INTERVAL).enable_all().build()
}
