//! An AMQP client.
