//! Whether an HTTP request that arrives over loopback really comes from this machine.

use axum::http::Uri;
use std::net::IpAddr;

/// Whether a header gives away a proxy, or a web page from elsewhere that a local browser is running.
pub fn is_from_elsewhere(name: &str, value: &[u8]) -> bool {
    match name.to_ascii_lowercase().as_str() {
        "host" | "origin" => !Uri::try_from(value).is_ok_and(|uri| uri.host().is_some_and(is_loopback)),
        "forwarded" | "via" | "x-real-ip" => true,
        name => name.starts_with("x-forwarded-"),
    }
}

/// Whether a web page makes the request, and it comes from another host than the one that it asks.
pub fn is_cross_site(origin: Option<&[u8]>, host: Option<&[u8]>) -> bool {
    let name = |value: &[u8]| Some(Uri::try_from(value).ok()?.host()?.to_ascii_lowercase());
    origin.is_some_and(|origin| name(origin).is_none_or(|origin| Some(origin) != host.and_then(name)))
}

fn is_loopback(host: &str) -> bool {
    is_loopback_address(host) || host.rsplit('.').next().is_some_and(|domain| domain.eq_ignore_ascii_case("localhost"))
}

pub fn is_loopback_address(host: &str) -> bool {
    host.trim_matches(['[', ']']).parse::<IpAddr>().is_ok_and(|address| address.to_canonical().is_loopback())
}

#[cfg(test)]
mod tests {
    use super::is_from_elsewhere;

    #[test]
    fn only_loopback_names_are_local() {
        for local in ["localhost", "LOCALHOST:1", "http://app.localhost:3000", "https://127.0.0.2", "[::1]:15674"] {
            assert!(!is_from_elsewhere("Origin", local.as_bytes()), "{local}");
        }
        for other in ["null", "", "http://localhost.example", "127.0.0.1.example", "http://localhost@a.example"] {
            assert!(is_from_elsewhere("Origin", other.as_bytes()), "{other}");
        }
    }
}
