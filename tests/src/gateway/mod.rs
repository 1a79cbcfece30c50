//! Configuration, listeners, signals and the handling of sockets.
