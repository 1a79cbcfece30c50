//! MQTT, as its clients see it.
