//! What every list can do: filter by name, sort, page, and leave out columns.

use super::error::{ApiError, Result};
use super::extract::Query;
use super::json;
use axum::Json;
use axum::extract::FromRequestParts;
use axum::http::StatusCode;
use axum::http::request::Parts;
use axum::response::{IntoResponse, Response};
use serde::de::{IgnoredAny, MapAccess, Visitor};
use serde::{Deserialize, Deserializer, Serialize, Serializer};

use serde_json::{Map, Value};

use std::fmt;

pub const MAX_PAGE_SIZE: usize = 500;
const DEFAULT_PAGE_SIZE: usize = 100;
const MAX_COLUMNS: usize = 200;

pub trait Row: Serialize {
    /// The texts in which `name=` searches.
    fn names(&self) -> impl IntoIterator<Item = &str>;
}

#[derive(Default, Deserialize)]
#[serde(default)]
pub struct Listing {
    page: Option<usize>,
    page_size: Option<usize>,
    name: String,
    #[serde(deserialize_with = "json::loose")]
    use_regex: bool,
    sort: String,
    #[serde(deserialize_with = "json::loose")]
    sort_reverse: bool,
    columns: String,
}

impl<S: Send + Sync> FromRequestParts<S> for Listing {
    type Rejection = ApiError;

    async fn from_request_parts(parts: &mut Parts, state: &S) -> Result<Listing> {
        let Query(listing) = Query::<Listing>::from_request_parts(parts, state).await?;
        let reason =
            if listing.page == Some(0) || listing.page_size.is_some_and(|size| !(1..=MAX_PAGE_SIZE).contains(&size)) {
                format!("pages count from 1, and have 1 to {MAX_PAGE_SIZE} items")
            } else if listing.columns.split([',', '.']).count() > MAX_COLUMNS {
                format!("columns may name at most {MAX_COLUMNS} fields")
            } else {
                return Ok(listing);
            };
        Err(ApiError::new(StatusCode::BAD_REQUEST, "invalid_pagination_parameters", reason))
    }
}

#[derive(Serialize)]
struct Page<T> {
    items: T,
    page: usize,
    page_count: usize,
    page_size: usize,
    item_count: usize,
    filtered_count: usize,
    total_count: usize,
}

impl Listing {
    /// `rows` are in the order that they keep unless another is asked for.
    pub fn answer<R: Row>(&self, rows: impl IntoIterator<Item = R>) -> Result<Response> {
        let all: Vec<R> = rows.into_iter().collect();
        let mut rows = self.filter(&all)?;
        if !self.sort.is_empty() {
            rows.sort_by_cached_key(|row| sort_key(field(&pick(row, &self.sort), &self.sort)));
        }
        if self.sort_reverse {
            rows.reverse();
        }
        let Some(page) = self.page else { return Ok(Json(self.project(&rows)).into_response()) };
        let page_size = self.page_size.unwrap_or(DEFAULT_PAGE_SIZE);
        let (total_count, filtered_count, page_count) = (all.len(), rows.len(), rows.len().div_ceil(page_size));
        if page > page_count.max(1) {
            let reason = format!("there is no page {page}: {filtered_count} items make {page_count} pages");
            return Err(ApiError::new(StatusCode::BAD_REQUEST, "page_out_of_range", reason));
        }
        let shown = rows.chunks(page_size).nth(page - 1).unwrap_or_default();
        let (items, item_count) = (self.project(shown), shown.len());
        Ok(Json(Page { items, page, page_count, page_size, item_count, filtered_count, total_count }).into_response())
    }

    /// Answers with one object, of which `columns` can be asked for as well.
    pub fn answer_one(&self, row: impl Serialize) -> Result<Response> {
        Ok(Json(Projected { row: &row, columns: &self.columns }).into_response())
    }

    fn filter<'a, R: Row>(&self, rows: &'a [R]) -> Result<Vec<&'a R>> {
        if self.name.is_empty() {
            return Ok(rows.iter().collect());
        }
        let pattern = if self.use_regex { self.name.as_str().into() } else { fancy_regex::escape(&self.name) };
        let regex = fancy_regex::RegexBuilder::new(&format!("(?i){pattern}")).backtrack_limit(10_000).build();
        let regex = regex.map_err(|why| ApiError::bad_request(format!("name is no regular expression: {why}")))?;
        let matches = |row: &&R| row.names().into_iter().any(|name| regex.is_match(name).unwrap_or(false));
        Ok(rows.iter().filter(matches).collect())
    }

    fn project<'a, R>(&'a self, rows: &[&'a R]) -> Vec<Projected<'a, R>> {
        rows.iter().map(|row| Projected { row: *row, columns: &self.columns }).collect()
    }
}

/// A row with only these columns, or whole if there are none.
struct Projected<'a, R> {
    row: &'a R,
    columns: &'a str,
}

impl<R: Serialize> Serialize for Projected<'_, R> {
    fn serialize<S: Serializer>(&self, out: S) -> Result<S::Ok, S::Error> {
        if self.columns.is_empty() {
            return self.row.serialize(out);
        }
        let (whole, mut kept) = (pick(self.row, self.columns), Value::Object(Map::new()));
        for column in self.columns.split(',').map(str::trim) {
            if let Some(value) = field(&whole, column) {
                *column.split('.').fold(&mut kept, |parent, name| &mut parent[name]) = value.clone();
            }
        }
        kept.serialize(out)
    }
}

/// An object with only those fields of `row` that the comma-separated `paths` start with. Going through its text is
/// several times faster than making values of all of them.
fn pick(row: &impl Serialize, paths: &str) -> Value {
    struct Picker<'a>(&'a str);

    impl<'de> Visitor<'de> for Picker<'_> {
        type Value = Value;

        fn expecting(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
            out.write_str("an object")
        }

        fn visit_map<A: MapAccess<'de>>(self, mut fields: A) -> std::result::Result<Value, A::Error> {
            let mut picked = Map::new();
            while let Some(name) = fields.next_key::<&str>()? {
                if self.0.split(',').any(|path| path.trim().split('.').next() == Some(name)) {
                    picked.insert(name.into(), fields.next_value()?);
                } else {
                    fields.next_value::<IgnoredAny>()?;
                }
            }
            Ok(picked.into())
        }
    }

    let text = serde_json::to_string(row).unwrap_or_default();
    serde_json::Deserializer::from_str(&text).deserialize_map(Picker(paths)).unwrap_or_default()
}

/// Follows a path such as `message_stats.publish`.
fn field<'a>(row: &'a Value, path: &str) -> Option<&'a Value> {
    path.split('.').try_fold(row, |parent, name| parent.get(name))
}

/// Numbers sort by their thousandths, and all else by its text.
fn sort_key(value: Option<&Value>) -> (i128, String) {
    match value {
        Some(Value::Number(number)) => ((number.as_f64().unwrap_or_default() * 1000.0) as i128, String::new()),
        Some(Value::String(text)) => (0, text.clone()),
        other => (0, other.map(Value::to_string).unwrap_or_default()),
    }
}
