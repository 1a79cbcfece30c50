//! What the broker keeps through stops, crashes, damage and a failing disk.

mod backlog;
pub mod bulk;
mod crashes;
mod damage;
pub mod failing_disk;
mod files;
mod fixture;
mod refusals;
mod restarts;
mod space;
