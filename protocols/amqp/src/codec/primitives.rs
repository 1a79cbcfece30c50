//! Numbers, strings and packed bits.

use super::Malformed;
use nom::error::{ErrorKind, ParseError};
use nom::{IResult, Parser};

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

impl From<nom::Err<Malformed>> for Malformed {
    #[inline]
    fn from(error: nom::Err<Malformed>) -> Malformed {
        match error {
            nom::Err::Error(why) | nom::Err::Failure(why) => why,
            nom::Err::Incomplete(_) => Malformed::Truncated,
        }
    }
}

/// The value of a parser that has to use up its input.
#[inline]
pub fn whole<T>(parsed: Parsed<'_, T>) -> Result<T, Malformed> {
    match parsed? {
        ([], value) => Ok(value),
        _ => Err(Malformed::Trailing),
    }
}

#[inline]
fn bytes(input: &[u8], length: usize) -> Parsed<'_, &[u8]> {
    input.split_at_checked(length).map_or(refuse(Malformed::Truncated), |(taken, rest)| Ok((rest, taken)))
}

/// Reads a number with one load, where nom's parsers take it byte by byte.
#[inline]
fn number<const N: usize, T>(input: &[u8], from_bytes: fn([u8; N]) -> T) -> Parsed<'_, T> {
    input.split_first_chunk().map_or(refuse(Malformed::Truncated), |(bytes, rest)| Ok((rest, from_bytes(*bytes))))
}

#[inline]
pub fn octet(input: &[u8]) -> Parsed<'_, u8> {
    number(input, u8::from_be_bytes)
}

#[inline]
pub fn short(input: &[u8]) -> Parsed<'_, u16> {
    number(input, u16::from_be_bytes)
}

#[inline]
pub fn long(input: &[u8]) -> Parsed<'_, u32> {
    number(input, u32::from_be_bytes)
}

#[inline]
pub fn long_long(input: &[u8]) -> Parsed<'_, u64> {
    number(input, u64::from_be_bytes)
}

#[inline]
pub fn short_string(input: &[u8]) -> Parsed<'_, &[u8]> {
    let (input, length) = octet(input)?;
    bytes(input, length.into())
}

#[inline]
pub fn long_string(input: &[u8]) -> Parsed<'_, &[u8]> {
    let (input, length) = long(input)?;
    bytes(input, length as usize)
}

pub fn name(input: &[u8]) -> Parsed<'_, &str> {
    let (rest, name) = short_string(input)?;
    str::from_utf8(name).map_or(refuse(Malformed::Name), |name| Ok((rest, name)))
}

/// Flags that share an octet, the lowest first.
#[inline]
pub fn bits<const N: usize>(input: &[u8]) -> Parsed<'_, [bool; N]> {
    octet.map(|flags| std::array::from_fn(|index| flags >> index & 1 == 1)).parse(input)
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
