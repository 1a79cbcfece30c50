//! One model of who may do what, for every protocol and for HTTP.

mod account;
mod login;
mod password;
mod pattern;
mod pool;
mod principal;
mod rights;

pub(crate) use account::{Account, Accounts, Counted, Usage};
pub use account::{Limits, Permission, TopicPermission, UserSpec};
pub(crate) use login::GUEST;
pub use login::{Credentials, Login, Token, TokenVerifier, User};
pub use password::{Digest, PasswordHash};
pub(crate) use pattern::Matcher;
pub use pattern::as_levels;
pub use pool::Pending;
pub(crate) use principal::{Binder, DEFAULT_EXCHANGE, Keys, Principal};
pub(crate) use rights::Rights;
pub use rights::{Action, Scope};
