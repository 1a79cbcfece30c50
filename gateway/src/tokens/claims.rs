//! What a signed token says, and whether it is meant for this broker and this moment.

use super::scopes;
use crate::config::Jwt;
use serde_json::{Map, Value};
use std::time::SystemTime;
use trivium_core::Token;

/// How many seconds the issuer's clock may be ahead of ours.
const CLOCK_SKEW: f64 = 60.0;

pub type Claims = Map<String, Value>;

pub struct Expectations {
    audience: String,
    issuer: Option<String>,
    scope_prefix: String,
    scope_claim: Option<String>,
    user_claim: Option<String>,
}

impl Expectations {
    pub fn of(options: &Jwt) -> Expectations {
        Expectations {
            audience: options.jwt_audience.clone(),
            issuer: options.jwt_issuer.clone(),
            scope_prefix: options.jwt_scope_prefix.clone().unwrap_or_else(|| format!("{}.", options.jwt_audience)),
            scope_claim: options.jwt_scope_claim.clone(),
            user_claim: options.jwt_user_claim.clone(),
        }
    }

    pub fn check(&self, claims: &Claims) -> Result<Token, String> {
        let now = SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default().as_secs_f64();
        let time = |name| {
            claims
                .get(name)
                .map(|time| time.as_f64().ok_or_else(|| format!("the token's {name} is no number")))
                .transpose()
        };
        let (start, end) = (time("nbf")?, time("exp")?);
        if end.is_some_and(|end| end <= now) {
            return Err("the token has expired".into());
        }
        if start.is_some_and(|start| start > now + CLOCK_SKEW) {
            return Err("the token is not valid yet".into());
        }
        if !texts(claims, "aud").any(|audience| audience == self.audience) {
            return Err(format!("the token's audience is not '{}'", self.audience));
        }
        if let Some(issuer) = self.issuer.as_deref().filter(|issuer| !texts(claims, "iss").eq([*issuer])) {
            return Err(format!("the token's issuer is not '{issuer}'"));
        }
        let names = self.user_claim.as_deref().map_or(vec!["sub", "client_id"], |claim| vec![claim]);
        let user = names.iter().flat_map(|claim| texts(claims, claim)).find(|name| !name.is_empty());
        let user = user.ok_or_else(|| format!("the token has no {} to name its user", names[0]))?;

        let lists = self.scope_claim.as_deref().into_iter().chain(["scope"]).flat_map(|claim| texts(claims, claim));
        let ours = lists.flat_map(str::split_whitespace).filter_map(|scope| scope.strip_prefix(&self.scope_prefix));
        Ok(Token {
            user: user.into(),
            tags: ours.clone().filter_map(|scope| scope.strip_prefix("tag:")).map(Into::into).collect(),
            scopes: ours.filter_map(|scope| scopes::parse(scope, claims)).collect(),
            expires_at: end.map(|end| (end * 1000.0) as u64),
        })
    }
}

/// A claim that is a text or a list of them. With dots, a name that is no claim's leads into objects.
fn texts<'a>(claims: &'a Claims, name: &str) -> impl Iterator<Item = &'a str> + Clone + use<'a> {
    let nested = || {
        let mut steps = name.split('.');
        let outermost = claims.get(steps.next()?)?;
        steps.try_fold(outermost, |object, step| object.get(step))
    };
    let values = match claims.get(name).or_else(nested) {
        Some(Value::Array(list)) => list.as_slice(),
        other => other.map_or(&[][..], std::slice::from_ref),
    };
    values.iter().filter_map(Value::as_str)
}
