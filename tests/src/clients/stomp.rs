//! A STOMP client.
