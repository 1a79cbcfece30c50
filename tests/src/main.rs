//! Black-box tests: the real binary, driven by real clients. They link into one program, so that they build quickly.

mod clients;
mod harness;

mod access;
mod amqp;
mod api;
mod cli;
mod cluster;
mod console;
mod cross;
mod durability;
mod gateway;
mod hardening;
mod mqtt;
mod stomp;
