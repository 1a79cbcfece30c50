//! Numbers, strings and packed bits.

use super::Malformed;
use nom::error::{ErrorKind, ParseError};
use nom::number::complete::{be_u8, be_u32};
use nom::{Finish, IResult, Parser};

pub const MAX_SHORT_STRING: usize = u8::MAX as usize;

pub type Parsed<'a, T> = IResult<&'a [u8], T, Malformed>;

impl ParseError<&[u8]> for Malformed {
    /// The parsers of nom's that this codec uses fail in one way only.
    #[inline]
    fn from_error_kind(_: &[u8], _: ErrorKind) -> Malformed {
        Malformed::Truncated
    }

    #[inline]
    fn append(_: &[u8], _: ErrorKind, cause: Malformed) -> Malformed {
        cause
    }
}

#[inline]
pub fn refuse<'a, T>(why: Malformed) -> Parsed<'a, T> {
    Err(nom::Err::Error(why))
}

/// The value of a parser that has to use up its input.
#[inline]
pub fn whole<T>(parsed: Parsed<'_, T>) -> Result<T, Malformed> {
    match parsed.finish()? {
        ([], value) => Ok(value),
        _ => Err(Malformed::Trailing),
    }
}

#[inline]
fn bytes(input: &[u8], length: usize) -> Parsed<'_, &[u8]> {
    input.split_at_checked(length).map_or(refuse(Malformed::Truncated), |(taken, rest)| Ok((rest, taken)))
}

#[inline]
pub fn short_string(input: &[u8]) -> Parsed<'_, &[u8]> {
    let (input, length) = be_u8(input)?;
    bytes(input, length.into())
}

#[inline]
pub fn long_string(input: &[u8]) -> Parsed<'_, &[u8]> {
    let (input, length) = be_u32(input)?;
    bytes(input, length as usize)
}

pub fn name(input: &[u8]) -> Parsed<'_, &str> {
    let (rest, name) = short_string(input)?;
    str::from_utf8(name).map_or(refuse(Malformed::Name), |name| Ok((rest, name)))
}

/// Flags that share an octet, the lowest first.
#[inline]
pub fn bits<const N: usize>(input: &[u8]) -> Parsed<'_, [bool; N]> {
    be_u8.map(|octet| std::array::from_fn(|index| octet >> index & 1 == 1)).parse(input)
}

pub trait Put {
    fn put(&mut self, bytes: impl AsRef<[u8]>);
    /// Cuts what does not fit.
    fn put_short_string(&mut self, text: impl AsRef<[u8]>);
    /// Writes `content` behind its length.
    fn put_sized(&mut self, content: impl FnOnce(&mut Self));

    #[inline]
    fn put_long_string(&mut self, text: impl AsRef<[u8]>) {
        self.put_sized(|out| out.put(text));
    }
}

impl Put for Vec<u8> {
    #[inline]
    fn put(&mut self, bytes: impl AsRef<[u8]>) {
        self.extend_from_slice(bytes.as_ref());
    }

    #[inline]
    fn put_short_string(&mut self, text: impl AsRef<[u8]>) {
        let text = text.as_ref();
        let length = text.len().min(MAX_SHORT_STRING);
        self.push(length as u8);
        if length > 0 {
            self.put(&text[..length]);
        }
    }

    #[inline]
    fn put_sized(&mut self, content: impl FnOnce(&mut Self)) {
        self.put([0; 4]);
        let start = self.len();
        content(self);
        let length = (self.len() - start) as u32;
        self[start - 4..start].copy_from_slice(&length.to_be_bytes());
    }
}
