//! Searches in text as short as a header line, where a call to `memchr` costs more than the search.

/// Where `needle` first is, looking at eight bytes at a time.
#[inline(always)]
pub fn find(needle: u8, text: &[u8]) -> Option<usize> {
    const ONES: u64 = u64::from_le_bytes([1; 8]);
    let mut rest = text;
    while let Some((word, after)) = rest.split_first_chunk() {
        let difference = u64::from_le_bytes(*word) ^ (ONES * u64::from(needle));
        // The lowest bit that is set marks the first byte that is zero.
        let zeros = difference.wrapping_sub(ONES) & !difference & (ONES << 7);
        if zeros != 0 {
            return Some(text.len() - rest.len() + zeros.trailing_zeros() as usize / 8);
        }
        rest = after;
    }
    rest.iter().position(|byte| *byte == needle).map(|at| text.len() - rest.len() + at)
}

pub struct ByteSet([bool; 256]);

impl ByteSet {
    /// `bytes`, and every byte outside ASCII.
    pub const fn non_ascii_and(mut bytes: &[u8]) -> ByteSet {
        let mut members = [false; 256];
        *members.last_chunk_mut().expect("the upper half") = [true; 128];
        while let [byte, rest @ ..] = bytes {
            members[*byte as usize] = true;
            bytes = rest;
        }
        ByteSet(members)
    }

    pub const fn and_controls(mut self) -> ByteSet {
        *self.0.first_chunk_mut().expect("the lowest bytes") = [true; 32];
        self.0[0x7F] = true;
        self
    }

    #[inline(always)]
    pub fn has(&self, byte: u8) -> bool {
        self.0[usize::from(byte)]
    }

    #[inline(always)]
    pub fn occurs_in(&self, text: &[u8]) -> bool {
        let mut found = false;
        for byte in text {
            found |= self.has(*byte);
        }
        found
    }
}
