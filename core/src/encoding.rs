//! The encoding of everything that is stored, apart from messages: postcard, whose wire format is stable.

use serde::Serialize;

pub(crate) fn append(value: &impl Serialize, out: &mut Vec<u8>) {
    *out = postcard::to_extend(value, std::mem::take(out)).expect("stored types have known lengths");
}

pub(crate) fn to_bytes(value: &impl Serialize) -> Vec<u8> {
    let mut out = Vec::new();
    append(value, &mut out);
    out
}
