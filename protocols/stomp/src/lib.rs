//! STOMP for Trivium.
