//! MQTT for Trivium.
