//! `trivium import mosquitto`: its password file and its ACL file, as users and their permissions.

mod acl;
mod keys;
mod passwords;

use super::manage::{self, ApiOptions};
use super::output;
use crate::http::definitions::HashText;
use acl::Acl;
use anyhow::{Context, Result, ensure};
use serde_json::{Value, json};
use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use trivium_core::TOPIC_EXCHANGE;

/// A session's own queues, and those of shared subscriptions. Other protocols have no client id, and so no session's.
const QUEUES: &str = "mqtt-(?:subscription-{client_id}qos1|will-{client_id}|share-.*)";

#[derive(clap::Args)]
pub struct Mosquitto {
    /// The password_file
    #[arg(long, value_name = "FILE", required_unless_present = "acl")]
    passwords: Option<PathBuf>,
    /// The acl_file [default: every user may use every topic]
    #[arg(long, value_name = "FILE")]
    acl: Option<PathBuf>,
    /// Make this user, for clients without a login [default: anonymous, if the ACL file has rules for them]
    #[arg(long, value_name = "NAME")]
    anonymous: Option<String>,
    /// Send the definitions to the broker, instead of printing them
    #[arg(long)]
    apply: bool,
    /// Give users that exist the files' passwords and permissions
    #[arg(long, requires = "apply")]
    replace: bool,
    #[command(flatten)]
    options: ApiOptions,
}

/// What did not carry over as it was.
type Notes = Vec<String>;

impl Mosquitto {
    pub async fn run(self) -> Result<()> {
        let mut notes = Notes::new();
        let mut users = read(self.passwords.as_deref(), |text| passwords::parse(text, &mut notes))?.unwrap_or_default();
        let acl = read(self.acl.as_deref(), Acl::parse)?;
        for name in acl.iter().flat_map(Acl::users) {
            users.entry(name.into()).or_insert_with(|| {
                notes.push(format!(
                    "'{name}' has rules but no password; as a new user it can log in only by certificate"
                ));
                None
            });
        }
        let has_anonymous_rules = acl.as_ref().is_some_and(Acl::has_anonymous_rules);
        let anonymous = self.anonymous.as_deref().or(has_anonymous_rules.then_some("anonymous"));
        if let Some(name) = anonymous {
            ensure!(users.insert(name.into(), None).is_none(), "'{name}' is a user; name another with --anonymous");
            notes.push(format!("clients without a login get their rules once --mqtt-anonymous-user is '{name}'"));
        }
        ensure!(
            !users.is_empty(),
            "there is no user to import{}",
            notes.iter().map(|note| format!("\n  {note}")).collect::<String>()
        );

        let definitions = self.definitions(&users, acl.as_ref(), anonymous);
        notes.iter().for_each(|note| output::note(format_args!("note: {note}")));
        if !self.apply {
            return output::print_json(&definitions);
        }
        let api = self.options.open()?;
        let existing = manage::existing_users(&api).await?;
        if let Some(name) = users.keys().find(|name| existing.contains(*name)) {
            ensure!(
                self.replace,
                "user '{name}' exists, so nothing was imported; --replace gives it what the files say"
            );
        }
        api.at(&["definitions"]).post(definitions).await?;
        api.show_done(format!("Imported {} user(s).", users.len()))
    }

    fn definitions(&self, users: &Users, acl: Option<&Acl>, anonymous: Option<&str>) -> Value {
        let vhost = self.options.access.vhost();
        let (configure, others) =
            (format!("^{QUEUES}$"), format!("^(?:{}|{QUEUES})$", fancy_regex::escape(TOPIC_EXCHANGE)));
        let user = |(name, hash): (&String, &Option<HashText>)| {
            let mut user = hash.as_ref().map_or(json!({}), |hash| json!(hash));
            user["name"] = json!(name);
            user
        };
        let permission =
            |name| json!({ "user": name, "vhost": vhost, "configure": configure, "write": others, "read": others });
        let topics = |name: &String| {
            let (write, read) = keys::of_user(acl?, Some(name.as_str()).filter(|name| Some(*name) != anonymous));
            Some(json!({ "user": name, "vhost": vhost, "exchange": TOPIC_EXCHANGE, "write": write, "read": read }))
        };
        json!({
            "vhosts": [{ "name": vhost }],
            "users": Value::from_iter(users.iter().map(user)),
            "permissions": Value::from_iter(users.keys().map(permission)),
            "topic_permissions": Value::from_iter(users.keys().filter_map(topics)),
        })
    }
}

type Users = BTreeMap<String, Option<HashText>>;

fn read<T>(path: Option<&Path>, parse: impl FnOnce(&str) -> Result<T>) -> Result<Option<T>> {
    path.map(|path| parse(&output::read_text(path)?).with_context(|| path.display().to_string())).transpose()
}

/// The lines that say something, with their numbers.
fn lines(text: &str) -> impl Iterator<Item = (usize, &str)> {
    let lines = text.lines().flat_map(|line| line.split('\r')).map(str::trim_ascii);
    (1..).zip(lines).filter(|(_, line)| !line.is_empty() && !line.starts_with('#'))
}
