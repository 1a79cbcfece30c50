//! The data types that packets are made of.

use super::{Fault, topic};
use nom::error::{ErrorKind, ParseError};
use nom::number::complete::{be_u8, be_u16};
use nom::{IResult, Parser};

pub type Parsed<'a, T> = IResult<&'a [u8], T, Fault>;

/// A packet is parsed only once it is whole, so all that nom itself can find is a field that overruns it.
impl ParseError<&[u8]> for Fault {
    fn from_error_kind(_: &[u8], _: ErrorKind) -> Fault {
        Fault::malformed("a field runs past the end of the packet")
    }

    fn append(_: &[u8], _: ErrorKind, other: Fault) -> Fault {
        other
    }
}

impl From<nom::Err<Fault>> for Fault {
    fn from(error: nom::Err<Fault>) -> Fault {
        match error {
            nom::Err::Error(fault) | nom::Err::Failure(fault) => fault,
            nom::Err::Incomplete(_) => Fault::from_error_kind(&[], ErrorKind::Eof),
        }
    }
}

#[inline]
pub fn require(holds: bool, otherwise: impl FnOnce() -> Fault) -> Result<(), nom::Err<Fault>> {
    if holds { Ok(()) } else { Err(nom::Err::Failure(otherwise())) }
}

#[inline]
pub fn end(rest: &[u8]) -> Result<(), nom::Err<Fault>> {
    require(rest.is_empty(), || Fault::malformed("the packet has bytes after its last field"))
}

#[inline]
pub fn variable_integer(mut input: &[u8]) -> Parsed<'_, u32> {
    let mut number = 0;
    for shift in [0, 7, 14, 21] {
        let byte;
        (input, byte) = be_u8(input)?;
        number |= u32::from(byte & 0x7F) << shift;
        if byte < 0x80 {
            require(byte != 0 || shift == 0, || Fault::malformed("a variable byte integer is padded"))?;
            return Ok((input, number));
        }
    }
    Err(nom::Err::Failure(Fault::malformed("a variable byte integer has more than four bytes")))
}

#[inline]
pub fn take(input: &[u8], length: usize) -> Parsed<'_, &[u8]> {
    nom::bytes::complete::take(length).parse(input)
}

#[inline]
pub fn binary(input: &[u8]) -> Parsed<'_, &[u8]> {
    let (input, length) = be_u16(input)?;
    take(input, length.into())
}

/// A string that names something, and so may have no control characters.
pub fn name(input: &[u8]) -> Parsed<'_, &str> {
    let (input, bytes) = binary(input)?;
    let text = topic::printable(bytes).ok_or_else(|| Fault::malformed("a name is not printable UTF-8"));
    Ok((input, text.map_err(nom::Err::Failure)?))
}

#[inline]
pub fn packet_id(input: &[u8]) -> Parsed<'_, u16> {
    let (input, id) = be_u16(input)?;
    require(id != 0, || Fault::protocol("the packet identifier is zero"))?;
    Ok((input, id))
}

#[inline]
pub fn put_variable_integer(out: &mut Vec<u8>, mut number: usize) {
    while number > 0x7F {
        out.push(number as u8 | 0x80);
        number >>= 7;
    }
    out.push(number as u8);
}

#[inline]
pub fn variable_integer_size(number: usize) -> usize {
    (number | 1).ilog2() as usize / 7 + 1
}

/// `bytes` must fit a field.
#[inline]
pub fn put_binary(out: &mut Vec<u8>, bytes: &[u8]) {
    out.extend_from_slice(&(bytes.len() as u16).to_be_bytes());
    out.extend_from_slice(bytes);
}
