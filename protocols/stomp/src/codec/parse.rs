//! The grammar of a frame.

use super::escape::has_only_valid_escapes;
use super::scan::find;
use super::{Frame, Header, Version, Vocabulary};
use memchr::{memchr, memchr2};
use nom::character::complete::u64 as digits;
use nom::combinator::all_consuming;
use nom::{IResult, Needed, Parser};

const MAX_HEADERS: usize = 1024;

/// What a connection may send.
#[derive(Clone, Copy, Debug)]
pub struct Rules {
    pub version: Version,
    /// The most bytes before the body.
    pub max_head: usize,
    pub max_body: usize,
}

#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum Malformed {
    #[error("'{0}' is not a STOMP command")]
    UnknownCommand(String),
    #[error("the header line '{0}' is not of the form name:value")]
    BadHeader(String),
    #[error("a header has an escape sequence that STOMP {} does not define", .0.name())]
    BadEscape(Version),
    #[error("a NUL comes before the empty line that ends the headers")]
    NulInHead,
    #[error("content-length '{0}' is not a number of bytes")]
    BadLength(String),
    #[error("no NUL follows the {0} bytes that content-length announces")]
    Unterminated(usize),
    #[error("a frame may have at most {MAX_HEADERS} headers")]
    TooManyHeaders,
    #[error("the headers of a frame may have at most {0} bytes")]
    HeadTooLarge(usize),
    #[error("the body is larger than configured max size {0}")]
    BodyTooLarge(usize),
}

/// What a frame still lacks.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Missing {
    EndOfHead,
    /// The NUL after a body of unknown length, which may not come later than `at_most`.
    Nul {
        at_most: usize,
    },
    /// The frame has this many bytes in all.
    Bytes(usize),
}

/// Parses the frame at the start of `input` into `frame`, unless something is missing. After an error `frame` has the
/// headers that came before it.
#[inline]
pub fn frame<'a, C: Vocabulary>(
    input: &'a [u8],
    rules: Rules,
    frame: &mut Frame<'a, C>,
) -> Result<Option<Missing>, Malformed> {
    let allowed = &input[..input.len().min(rules.max_head)];
    let Some(head_size) = head(allowed, frame)? else {
        return match memchr(0, allowed) {
            Some(_) => Err(Malformed::NulInHead),
            None if input.len() >= rules.max_head => Err(Malformed::HeadTooLarge(rules.max_head)),
            None => Ok(Some(Missing::EndOfHead)),
        };
    };
    let (head, rest) = input.split_at(head_size);
    frame.has_escapes = memchr2(b'\\', 0, head).is_some() && check_escapes(head, rules.version)?;

    let length = match frame.raw("content-length") {
        Some(text) => number(text).ok_or_else(|| Malformed::BadLength(excerpt(text)))?,
        None => memchr(0, rest).unwrap_or(rest.len()),
    };
    if length > rules.max_body {
        return Err(Malformed::BodyTooLarge(rules.max_body));
    }
    frame.size = head_size.saturating_add(length).saturating_add(1);
    match rest.get(length) {
        Some(0) => frame.body = &rest[..length],
        Some(_) => return Err(Malformed::Unterminated(length)),
        None if frame.raw("content-length").is_some() => return Ok(Some(Missing::Bytes(frame.size))),
        None => return Ok(Some(Missing::Nul { at_most: head_size.saturating_add(rules.max_body) })),
    }
    Ok(None)
}

/// Reads the command and the headers, and returns their size if the empty line after them has come.
#[inline]
fn head<'a, C: Vocabulary>(input: &'a [u8], frame: &mut Frame<'a, C>) -> Result<Option<usize>, Malformed> {
    frame.headers.clear();
    let Ok((mut rest, name)) = line(input) else { return Ok(None) };
    frame.command = C::named(name).ok_or_else(|| Malformed::UnknownCommand(excerpt(name)))?;
    loop {
        if let [b'\n', body @ ..] | [b'\r', b'\n', body @ ..] = rest {
            return Ok(Some(input.len() - body.len()));
        }
        let Ok((after, line)) = line(rest) else { return Ok(None) };
        if frame.headers.len() == MAX_HEADERS {
            return Err(Malformed::TooManyHeaders);
        }
        frame.headers.push(Header::from_line(line).ok_or_else(|| Malformed::BadHeader(excerpt(line)))?);
        rest = after;
    }
}

/// A whole line, without its end.
#[inline(always)]
fn line(input: &[u8]) -> IResult<&[u8], &[u8], ()> {
    let end = find(b'\n', input).ok_or(nom::Err::Incomplete(Needed::Unknown))?;
    let line = &input[..end];
    Ok((&input[end + 1..], line.strip_suffix(b"\r").unwrap_or(line)))
}

/// For a head with a backslash or a NUL: whether it has escapes.
#[cold]
fn check_escapes(head: &[u8], version: Version) -> Result<bool, Malformed> {
    match version {
        _ if head.contains(&0) => Err(Malformed::NulInHead),
        Version::V1_0 => Ok(false),
        _ if has_only_valid_escapes(head, version) => Ok(true),
        _ => Err(Malformed::BadEscape(version)),
    }
}

/// A whole number with no sign, if it fits.
#[inline]
pub fn number<T: TryFrom<u64>>(text: &[u8]) -> Option<T> {
    all_consuming(digits::<_, ()>).parse(text).ok()?.1.try_into().ok()
}

/// A client's bytes as they are quoted in an error.
#[cold]
pub fn excerpt(bytes: &[u8]) -> String {
    bytes[..bytes.len().min(256)].escape_ascii().to_string()
}
