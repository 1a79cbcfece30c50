//! How far a thread's writing is behind its reading.
//!
//! With equal turns, one subscriber could never keep up with many publishers. So a connection that has more to write
//! goes on until the thread has caught up, which makes the others wait at most about twice as long.

use std::cell::Cell;

/// What was read longer ago has found no subscriber, or a slow one.
const MAX_ARREARS: usize = 4 * 1024 * 1024;

thread_local!(static ARREARS: Cell<usize> = const { Cell::new(0) });

pub fn note_read(bytes: usize) {
    ARREARS.set(MAX_ARREARS.min(ARREARS.get() + bytes));
}

pub fn note_written(bytes: usize) {
    ARREARS.set(ARREARS.get().saturating_sub(bytes));
}

pub fn remain() -> bool {
    ARREARS.get() > 0
}
