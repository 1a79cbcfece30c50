//! Messages that cross from one protocol to another.
