//! STOMP, as its clients see it.
