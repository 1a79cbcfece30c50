//! RabbitMQ's scopes: `read:VHOST/RESOURCE/KEY`, where `*` is any text and `%2F` is a slash.

use super::claims::Claims;
use fancy_regex::escape;
use percent_encoding::percent_decode_str;
use trivium_core::{Action, Scope, as_levels};

/// What the core fills in for each connection.
const VARIABLES: [&str; 3] = ["username", "client_id", "vhost"];

/// Returns nothing for a scope that is no permission.
pub fn parse(scope: &str, claims: &Claims) -> Option<Scope> {
    let (action, patterns) = scope.split_once(':')?;
    let action = match action {
        "configure" => Action::Configure,
        "write" => Action::Write,
        "read" => Action::Read,
        _ => return None,
    };
    let (vhost, resource, key) = match patterns.split('/').collect::<Vec<_>>()[..] {
        [vhost, resource] | [vhost, resource, "*"] => (vhost, resource, None),
        [vhost, resource, key] => (vhost, resource, Some(key)),
        _ => return None,
    };
    let claim = |name: &str| claims.get(name).filter(|_| name != "vhost")?.as_str();
    let variable = |name: &str| VARIABLES.contains(&name).then(|| format!("{{{name}}}"));
    let in_name = |name: &str| claim(name).map(as_text).or_else(|| variable(name));
    let in_key = |name: &str| claim(name).map(|text| as_text(&as_levels(text))).or_else(|| variable(name));
    Some(Scope {
        action,
        vhost: expression(vhost, |name| claim(name).map(as_text)),
        resource: expression(resource, in_name),
        key: key.map(|key| expression(key, in_key)),
    })
}

fn as_text(text: &str) -> String {
    escape(text).into_owned()
}

/// `fill` gives the expression for a name in braces.
fn expression(pattern: &str, fill: impl Fn(&str) -> Option<String>) -> String {
    let wildcards = |text: &str| {
        let pieces = text.split('*').map(|piece| as_text(&percent_decode_str(piece).decode_utf8_lossy()));
        pieces.collect::<Vec<_>>().join(".*")
    };
    let filled = pattern.split_inclusive('}').map(|part| {
        let variable = part.strip_suffix('}').and_then(|part| part.rsplit_once('{'));
        variable.and_then(|(before, name)| Some(wildcards(before) + &fill(name)?)).unwrap_or_else(|| wildcards(part))
    });
    format!("^{}$", filled.collect::<String>())
}

#[cfg(test)]
mod tests {
    use super::*;
    use serde_json::json;

    #[test]
    fn only_stars_and_variables_are_more_than_text() {
        let claims = json!({"sub": "a.*/{vhost}"});
        let scope = parse("write:%2F/x.{vhost}-%2A*/u.{sub}.{client_id}.{other}", claims.as_object().unwrap()).unwrap();
        assert_eq!(scope.vhost, "^/$");
        assert_eq!(scope.resource, r"^x\.{vhost}-\*.*$");
        assert_eq!(scope.key.unwrap(), r"^u\.a/\*\.\{vhost\}\.{client_id}\.\{other\}$");
    }

    #[test]
    fn other_scopes_allow_nothing() {
        for scope in ["read", "read:*", "read:*/*/*/*", "admin:*/*", "tag:management"] {
            assert_eq!(parse(scope, &Claims::new()), None, "{scope}");
        }
    }
}
