//! An MQTT client.
