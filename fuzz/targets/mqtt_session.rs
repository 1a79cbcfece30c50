#![no_main]

use trivium_fuzz::{Wire, script};

libfuzzer_sys::fuzz_target!(|input: &[u8]| script::play(Wire::Mqtt, input));
