//! Bindings. Among those between two things, each is known by its `properties_key`.

use super::exchanges::real_name;
use super::{at_each, queues};
use crate::http::Api;
use crate::http::auth::Operator;
use crate::http::definitions::BindingItem;
use crate::http::error::{ApiError, Result};
use crate::http::extract::{Body, Named, Path, Vhosts};
use crate::http::listing::{Listing, Row};
use axum::Router;
use axum::extract::State;
use axum::http::StatusCode;
use axum::http::header::LOCATION;
use axum::response::{IntoResponse, Response};
use axum::routing::get;
use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, percent_encode};
use serde::{Deserialize, Serialize};
use trivium_core::{Binding, BindingView, Destination, Table, Value};

const ESCAPED: &AsciiSet = &NON_ALPHANUMERIC.remove(b'-').remove(b'.').remove(b'_');
const ESCAPED_IN_PATH: &AsciiSet = &ESCAPED.remove(b'~');

pub fn routes() -> Router<Api> {
    at_each(&["/bindings", "/bindings/{vhost}"], get(list))
        .route("/queues/{vhost}/{name}/bindings", get(to_queue))
        .route("/exchanges/{vhost}/{name}/bindings/source", get(from_exchange))
        .route("/exchanges/{vhost}/{name}/bindings/destination", get(to_exchange))
        .route("/bindings/{vhost}/e/{source}/{kind}/{destination}", get(between).post(add))
        .route("/bindings/{vhost}/e/{source}/{kind}/{destination}/{key}", get(show).delete(delete))
}

#[derive(Serialize)]
struct BindingRow {
    #[serde(flatten)]
    item: BindingItem,
    properties_key: String,
}

impl Row for BindingRow {
    fn names(&self) -> impl IntoIterator<Item = &str> {
        [&*self.item.source, &self.item.destination, &self.item.routing_key]
    }
}

fn row(vhost: &str, binding: Binding) -> BindingRow {
    BindingRow { properties_key: properties_key(&binding), item: BindingItem::of(vhost, binding) }
}

fn rows(vhost: &str, bindings: impl IntoIterator<Item = Binding>) -> impl Iterator<Item = BindingRow> {
    bindings.into_iter().map(|binding| row(vhost, binding))
}

/// The escaped key, and after a `~` a digest of any arguments.
fn properties_key(binding: &Binding) -> String {
    let key = percent_encode(&binding.key, ESCAPED).to_string();
    if !binding.arguments.is_empty() {
        let arguments = Value::Table(binding.arguments.clone()).to_json().to_string();
        format!("{key}~{:.12}", sha1_smol::Sha1::from(arguments).digest().to_string())
    } else if key.is_empty() {
        "~".into()
    } else {
        key
    }
}

/// The binding that the default exchange has to each queue.
fn implied(queue: String) -> Binding {
    let (key, arguments) = (queue.clone().into_bytes(), Table::default());
    Binding { source: String::new(), destination: Destination::Queue(queue), key, arguments, filter: None }
}

fn all_implied(api: &Api, vhost: &str) -> impl Iterator<Item = Binding> + use<> {
    let mut names: Vec<_> = queues::of_vhost(api, vhost).map(|queue| queue.spec.name).collect();
    names.sort_unstable();
    names.into_iter().map(implied)
}

fn plain(views: Vec<BindingView>) -> impl Iterator<Item = Binding> {
    views.into_iter().map(|view| view.binding)
}

fn leading_to(api: &Api, vhost: &str, destination: Destination) -> Result<Vec<Binding>> {
    let made = api.broker.bindings_to(vhost, &destination)?;
    Ok(match destination {
        Destination::Queue(name) => [implied(name)].into_iter().chain(made).collect(),
        Destination::Exchange(_) => made,
    })
}

async fn list(State(api): State<Api>, Vhosts(vhosts): Vhosts, listing: Listing) -> Result<Response> {
    let of = |vhost: &str| all_implied(&api, vhost).chain(plain(api.broker.bindings(vhost).unwrap_or_default()));
    listing.answer(vhosts.iter().flat_map(|vhost| rows(vhost, of(vhost))))
}

async fn to_queue(State(api): State<Api>, Named { vhost, name }: Named, listing: Listing) -> Result<Response> {
    listing.answer(rows(&vhost, leading_to(&api, &vhost, Destination::Queue(name))?))
}

async fn to_exchange(State(api): State<Api>, Named { vhost, name }: Named, listing: Listing) -> Result<Response> {
    listing.answer(rows(&vhost, leading_to(&api, &vhost, Destination::Exchange(real_name(&name).into()))?))
}

async fn from_exchange(State(api): State<Api>, Named { vhost, name }: Named, listing: Listing) -> Result<Response> {
    match real_name(&name) {
        "" => listing.answer(rows(&vhost, all_implied(&api, &vhost))),
        name => listing.answer(rows(&vhost, api.broker.bindings_from(&vhost, name)?)),
    }
}

#[derive(Deserialize)]
struct Ends {
    vhost: String,
    source: String,
    kind: Kind,
    destination: String,
    #[serde(default)]
    key: String,
}

#[derive(Deserialize)]
enum Kind {
    #[serde(rename = "q")]
    Queue,
    #[serde(rename = "e")]
    Exchange,
}

impl Ends {
    fn destination(&self) -> Destination {
        match self.kind {
            Kind::Queue => Destination::Queue(self.destination.clone()),
            Kind::Exchange => Destination::Exchange(real_name(&self.destination).into()),
        }
    }

    fn bindings(&self, operator: &Operator) -> Result<Vec<Binding>> {
        operator.check_vhost(&self.vhost)?;
        let mut bindings = leading_to(&operator.api, &self.vhost, self.destination())?;
        bindings.retain(|binding| binding.source == real_name(&self.source));
        Ok(bindings)
    }

    /// Some clients give a plain routing key in place of the `properties_key`.
    fn binding(&self, operator: &Operator) -> Result<Binding> {
        let bindings = self.bindings(operator)?;
        let is_plain_match = |binding: &&Binding| binding.arguments.is_empty() && binding.key == self.key.as_bytes();
        let found = bindings.iter().find(|binding| properties_key(binding) == self.key);
        let found = found.or_else(|| bindings.iter().find(is_plain_match));
        found.cloned().ok_or_else(|| ApiError::not_found("there is no such binding"))
    }
}

async fn between(operator: Operator, Path(ends): Path<Ends>, listing: Listing) -> Result<Response> {
    listing.answer(rows(&ends.vhost, ends.bindings(&operator)?))
}

async fn show(operator: Operator, Path(ends): Path<Ends>, listing: Listing) -> Result<Response> {
    listing.answer_one(row(&ends.vhost, ends.binding(&operator)?))
}

async fn add(operator: Operator, Path(ends): Path<Ends>, Body(item): Body<BindingItem>) -> Result<Response> {
    let binding = item.between(real_name(&ends.source).into(), ends.destination()).map_err(ApiError::bad_request)?;
    let escape = |text: &str| percent_encode(text.as_bytes(), ESCAPED_IN_PATH).to_string();
    let location = format!("{}/{}", escape(&ends.destination), escape(&properties_key(&binding)));
    let bound = operator.channel(&ends.vhost)?.bind(binding)?;
    operator.api.stored(bound.completion).await;
    Ok((StatusCode::CREATED, [(LOCATION, location)]).into_response())
}

async fn delete(operator: Operator, Path(ends): Path<Ends>) -> Result<StatusCode> {
    let (_, stored) = operator.channel(&ends.vhost)?.unbind(&ends.binding(&operator)?)?;
    operator.api.changed(stored).await
}
