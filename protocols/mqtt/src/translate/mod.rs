//! A message's properties on their way into the broker, out of it, and across to the other protocols.
//!
//! What is stored is the property block of the PUBLISH, without its length and without what is for the broker alone.

mod inbound;
mod outbound;

pub use inbound::{Stored, read};
pub use outbound::{put_full_key, put_properties, unchanged_properties};

use trivium_core::FormatId;

pub const FORMAT_ID: FormatId = FormatId(2);

const FULL_KEY: &[u8] = b"x-full-routing-key";
const DELIVERY_COUNT: &[u8] = b"x-delivery-count";
const USER_ID: &[u8] = b"amqp-user-id";

/// Whether subscribers trust a user property of this name to come from the broker. No publisher can set one.
#[inline]
fn is_reserved(name: &[u8]) -> bool {
    matches!(name, FULL_KEY | DELIVERY_COUNT | USER_ID)
}
