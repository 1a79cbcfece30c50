//! AMQP 0-9-1, as its clients see it.
