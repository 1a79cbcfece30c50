//! Finds frames in a stream, looking at each byte a bounded number of times however slowly it arrives.

use super::parse::{self, Missing};
use super::{Frame, Malformed, Rules, Vocabulary};
use memchr::{memchr, memchr2_iter};

#[derive(Debug, Default)]
pub struct Framer {
    /// What the frame at the start of the input lacked, and how long the input was then.
    partial: Option<(Missing, usize)>,
}

impl Framer {
    /// Parses the frame at the start of `input` into `frame`, and returns whether it is whole. If not, the next call
    /// must offer the same bytes again.
    #[inline]
    pub fn next<'a, C: Vocabulary>(
        &mut self,
        input: &'a [u8],
        rules: Rules,
        frame: &mut Frame<'a, C>,
    ) -> Result<bool, Malformed> {
        let missing = match self.partial {
            _ if input.is_empty() => return Ok(false),
            Some((missing, seen)) if !may_have_come(missing, input, seen, rules) => Some(missing),
            _ => parse::frame(input, rules, frame)?,
        };
        self.partial = missing.map(|missing| (missing, input.len()));
        Ok(missing.is_none())
    }
}

/// Whether the bytes after the first `seen` supply what was missing, or break a limit.
fn may_have_come(missing: Missing, input: &[u8], seen: usize, rules: Rules) -> bool {
    // The empty line may have begun in the last two bytes seen.
    let fresh = input.get(seen.saturating_sub(2)..).unwrap_or_default();
    match missing {
        Missing::Bytes(size) => input.len() >= size,
        Missing::Nul { at_most } => input.len() > at_most || memchr(0, fresh).is_some(),
        Missing::EndOfHead => {
            let ends_head = |at: usize| matches!(fresh[at..], [0, ..] | [_, b'\n', ..] | [_, b'\r', b'\n', ..]);
            input.len() >= rules.max_head || memchr2_iter(b'\n', 0, fresh).any(ends_head)
        }
    }
}

/// How many bytes of heart-beats and padding come before the next frame.
#[inline]
pub fn line_ends(input: &[u8]) -> usize {
    input.iter().take_while(|byte| matches!(byte, b'\r' | b'\n')).count()
}
