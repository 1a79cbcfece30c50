//! The parts of the broker's frames.

use super::Version;
use super::destination::{self, EXCHANGE, QUEUE, TOPIC};
use super::escape::{Part, escape};
use trivium_core::TOPIC_EXCHANGE;
use trivium_core::session::Output;

/// Appends header lines as one version reads them. Names given as `str` are the adapter's own, and need no escapes.
pub struct HeaderWriter<'a> {
    pub out: &'a mut Vec<u8>,
    pub version: Version,
}

impl HeaderWriter<'_> {
    /// A header whose name and value may be any bytes.
    #[inline]
    pub fn any(&mut self, name: &[u8], value: &[u8]) {
        escape(name, Part::Name, self.version, self.out);
        self.out.push(b':');
        escape(value, Part::Value, self.version, self.out);
        self.out.push(b'\n');
    }

    #[inline(always)]
    pub fn text(&mut self, name: &str, value: &[u8]) {
        self.line(name, |out, version| escape(value, Part::Value, version, out));
    }

    /// A header whose value is legal as it is.
    #[inline(always)]
    pub fn raw(&mut self, name: &str, value: &[u8]) {
        self.line(name, |out, _| out.extend_from_slice(value));
    }

    #[inline(always)]
    pub fn number(&mut self, name: &str, value: impl itoa::Integer) {
        self.raw(name, itoa::Buffer::new().format(value).as_bytes());
    }

    /// A header whose value is a destination: `prefix`, then `names` with slashes between them.
    #[inline(always)]
    pub fn destination(&mut self, name: &str, prefix: &str, names: &[&[u8]]) {
        self.line(name, |out, version| {
            out.extend_from_slice(prefix.as_bytes());
            for (index, name) in names.iter().enumerate() {
                if index > 0 {
                    out.push(b'/');
                }
                destination::encode_name(name, version, out);
            }
        });
    }

    /// A header whose value is the destination of an exchange and a key.
    #[inline(always)]
    pub fn route(&mut self, name: &str, exchange: &[u8], key: &[u8]) {
        match (exchange, key) {
            ([], key) => self.destination(name, QUEUE, &[key]),
            (exchange, key) if exchange == TOPIC_EXCHANGE.as_bytes() => self.destination(name, TOPIC, &[key]),
            (exchange, []) => self.destination(name, EXCHANGE, &[exchange]),
            (exchange, key) => self.destination(name, EXCHANGE, &[exchange, key]),
        }
    }

    #[inline(always)]
    fn line(&mut self, name: &str, value: impl FnOnce(&mut Vec<u8>, Version)) {
        self.out.extend_from_slice(name.as_bytes());
        self.out.push(b':');
        value(self.out, self.version);
        self.out.push(b'\n');
    }
}

/// Follows a frame's body. The line end is for clients that read by lines.
#[inline]
pub fn end_frame(output: &mut Output) {
    output.buffer().extend_from_slice(b"\0\n");
    output.end_frame();
}
