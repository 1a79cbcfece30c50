//! The broker's own threads. Each sleeps until it has work, and can be stepped by hand in tests.

mod keeper;
mod loader;
mod reserve;
mod scribe;
mod tidier;

pub(crate) use keeper::{Agenda, Keeper};
pub(crate) use loader::{LoadQueue, Loader};
pub(crate) use scribe::Scribe;
pub(crate) use tidier::{Tidier, Untidiness};
