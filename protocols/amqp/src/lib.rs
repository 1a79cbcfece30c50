//! AMQP for Trivium.
