//! A small client for each protocol.

pub mod amqp;
pub mod http;
pub mod mqtt;
pub mod raw_amqp;
pub mod stomp;
