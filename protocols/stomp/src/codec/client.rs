//! The other end of the wire: the commands of the frames that a client reads.

use super::Vocabulary;

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Answer {
    #[default]
    Connected,
    Message,
    Receipt,
    Error,
}

impl Vocabulary for Answer {
    #[inline]
    fn named(name: &[u8]) -> Option<Answer> {
        Some(match name {
            b"MESSAGE" => Answer::Message,
            b"RECEIPT" => Answer::Receipt,
            b"CONNECTED" => Answer::Connected,
            b"ERROR" => Answer::Error,
            _ => return None,
        })
    }
}
