//! Reads and checks the arguments of declarations.

use crate::{Error, Resource, Table, Value};
use std::ops::RangeInclusive;

/// An argument that can't be used, and why.
#[derive(Debug, thiserror::Error)]
#[error("invalid '{argument}': {why}")]
pub(crate) struct Invalid {
    argument: &'static str,
    why: String,
}

impl Invalid {
    pub fn new(argument: &'static str, why: impl Into<String>) -> Invalid {
        Invalid { argument, why: why.into() }
    }

    pub fn of(self, resource: Box<Resource>) -> Error {
        Error::InvalidArgument { resource, argument: self.argument, why: self.why }
    }
}

#[derive(Clone, Copy)]
pub(crate) struct Arguments<'a>(pub &'a Table<'a>);

impl<'a> Arguments<'a> {
    fn typed<T>(
        self,
        name: &'static str,
        expected: &str,
        read: impl FnOnce(&'a Value<'a>) -> Option<T>,
    ) -> Result<Option<T>, Invalid> {
        let Some(value) = self.0.get(name) else { return Ok(None) };
        read(value).map(Some).ok_or_else(|| Invalid::new(name, format!("expected {expected}, got {}", value.to_json())))
    }

    pub fn integer(self, name: &'static str) -> Result<Option<i128>, Invalid> {
        self.typed(name, "an integer", Value::as_integer)
    }

    pub fn number(self, name: &'static str, range: RangeInclusive<u64>) -> Result<Option<u64>, Invalid> {
        let check = |number: i128| match u64::try_from(number) {
            Ok(number) if range.contains(&number) => Ok(number),
            Ok(number) if number < *range.start() => Err(format!("{number} is less than {}", range.start())),
            Ok(number) => Err(format!("{number} is more than {}", range.end())),
            Err(_) => Err(format!("{{value_negative,{number}}}")),
        };
        self.integer(name)?.map(check).transpose().map_err(|why| Invalid::new(name, why))
    }

    pub fn factor(self, name: &'static str) -> Result<Option<f64>, Invalid> {
        self.typed(name, "a number of at least 1", |value| {
            value.to_string().parse().ok().filter(|factor| *factor >= 1.0)
        })
    }

    pub fn flag(self, name: &'static str) -> Result<bool, Invalid> {
        let flag =
            self.typed(name, "a boolean", |value| if let Value::Bool(flag) = value { Some(*flag) } else { None });
        Ok(flag?.unwrap_or(false))
    }

    pub fn bytes(self, name: &'static str) -> Result<Option<&'a [u8]>, Invalid> {
        self.typed(name, "a string", Value::as_bytes)
    }

    pub fn choice<T: Copy>(self, name: &'static str, choices: &[(&str, T)]) -> Result<Option<T>, Invalid> {
        if self.0.get(name).is_none() {
            return Ok(None);
        }
        let names: Vec<_> = choices.iter().map(|(name, _)| *name).collect();
        let find =
            |value: &Value<'_>| choices.iter().find(|(name, _)| value.as_str() == Some(name)).map(|found| found.1);
        self.typed(name, &format!("one of {}", names.join(", ")), find)
    }
}

/// Compares a second declaration with the first.
pub(crate) struct Comparison<'a> {
    pub resource: &'a dyn Fn() -> Box<Resource>,
}

impl Comparison<'_> {
    pub fn field<T: PartialEq + ToString>(&self, argument: &'static str, received: T, current: T) -> Result<(), Error> {
        let quoted = |value: T| format!("'{}'", value.to_string());
        if received == current { Ok(()) } else { Err(self.differs(argument, quoted(received), quoted(current))) }
    }

    pub fn arguments(&self, names: &[&'static str], received: &Table<'_>, current: &Table<'_>) -> Result<(), Error> {
        let quoted = |value: Option<&Value<'_>>| value.map_or("none".into(), |value| format!("'{value}'"));
        names.iter().try_for_each(|name| match (received.get(name), current.get(name)) {
            (None, None) => Ok(()),
            (Some(received), Some(current)) if received.is_equivalent(current) => Ok(()),
            (received, current) => Err(self.differs(name, quoted(received), quoted(current))),
        })
    }

    fn differs(&self, argument: &'static str, received: String, current: String) -> Error {
        Error::Inequivalent { resource: (self.resource)(), argument, received, current }
    }
}
