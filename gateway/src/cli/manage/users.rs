//! `trivium users`

use super::Api;
use super::view::{Column, NAME, each};
use crate::cli::output;
use crate::http::definitions::HashText;
use anyhow::{Context, Result, bail, ensure};
use serde_json::{Value, json};
use std::collections::HashSet;
use std::io;
use std::path::PathBuf;
use trivium_core::PasswordHash;

#[derive(clap::Subcommand)]
pub enum Action {
    /// List the users (the default)
    List,
    /// Make a user, with a password that is asked for or is the first line of standard input
    Create {
        name: String,
        /// For a user that logs in by certificate, or is a listener's anonymous user
        #[arg(long)]
        no_password: bool,
        #[command(flatten)]
        rights: Rights,
    },
    /// Make users with generated secrets, which are quick to check, and print those once
    Generate {
        #[arg(required_unless_present = "from")]
        names: Vec<String>,
        /// A file with a name on each line, or - for standard input
        #[arg(long, value_name = "FILE")]
        from: Option<PathBuf>,
        /// Give new secrets to those that exist
        #[arg(long)]
        replace: bool,
        #[command(flatten)]
        rights: Rights,
    },
    /// Change a user's password, to one that is given as for `create`
    Password { name: String },
    /// Replace a user's tags; "" leaves it none
    Tags {
        name: String,
        #[arg(required = true)]
        tags: Vec<String>,
    },
    /// Delete users, and close their connections
    Delete {
        #[arg(required = true)]
        names: Vec<String>,
    },
}

#[derive(clap::Args, Default)]
pub struct Rights {
    /// Such as management, monitoring, policymaker or administrator
    #[arg(long, value_delimiter = ',')]
    tags: Option<Vec<String>>,
    /// Allow every queue and exchange in the virtual host
    #[arg(long)]
    full_access: bool,
    /// Copy this user's permissions and topic permissions
    #[arg(long, value_name = "USER", conflicts_with = "full_access")]
    like: Option<String>,
}

pub async fn run(api: &Api, action: Option<Action>) -> Result<()> {
    match action.unwrap_or(Action::List) {
        Action::List => {
            api.show_list(&api.at(&["users"]).get().await?, &[NAME, ("TAGS", "tags"), ("LIMITS", "limits")])
        }
        Action::Create { name, no_password, rights } => {
            ensure!(!existing(api).await?.contains(&name), "user '{name}' exists; see `trivium users password`");
            let password = (!no_password).then(|| new_password(&name)).transpose()?;
            store(api, vec![json!({ "name": name, "password": password })], &rights).await?;
            if !rights.full_access && rights.like.is_none() {
                output::note("It can use no virtual host until you allow that with `trivium permissions set`.");
            }
            api.show_done(format!("Made user '{name}'."))
        }
        Action::Generate { mut names, from, replace, rights } => {
            let listed = from.as_deref().map(output::read_text).transpose()?.unwrap_or_default();
            names.extend(listed.split(['\r', '\n']).map(str::trim).filter(|name| !name.is_empty()).map(Into::into));
            generate(api, &names, replace, &rights).await
        }
        Action::Password { name } => {
            api.at(&["users", &name]).get().await?;
            store(api, vec![json!({ "name": name, "password": new_password(&name)? })], &Rights::default()).await?;
            api.show_done(format!("Changed the password of '{name}'."))
        }
        Action::Tags { name, tags } => {
            api.at(&["users", &name]).get().await?;
            api.at(&["users", &name]).put(json!({ "tags": tags.join(",") })).await?;
            api.show_done(format!("Changed the tags of '{name}'."))
        }
        Action::Delete { names } => {
            let existing = existing(api).await?;
            if let Some(name) = names.iter().find(|name| !existing.contains(*name)) {
                bail!("there is no user '{name}', so none was deleted");
            }
            api.at(&["users", "bulk-delete"]).post(json!({ "users": names })).await?;
            api.show_done(format!("Deleted {} user(s).", names.len()))
        }
    }
}

pub async fn existing(api: &Api) -> Result<HashSet<String>> {
    let users = api.at(&["users"]).query("columns", Some("name")).get().await?;
    Ok(each(&users).filter_map(|user| Some(user["name"].as_str()?.into())).collect())
}

fn new_password(name: &str) -> Result<String> {
    let password = match output::ask_secret(&format!("New password for {name}"))? {
        Some(typed) => {
            ensure!(output::ask_secret("Again")?.as_ref() == Some(&typed), "the two passwords differ");
            typed
        }
        None => io::stdin().lines().next().transpose().context("cannot read the password")?.unwrap_or_default(),
    };
    ensure!(!password.is_empty(), "the password is empty; type it at a terminal, or give it on standard input");
    Ok(password)
}

/// The secrets are made here, so that a whole fleet takes one request, and only their hashes leave this machine.
async fn generate(api: &Api, names: &[String], replace: bool, rights: &Rights) -> Result<()> {
    const SECRETS: &[Column] = &[NAME, ("PASSWORD", "password")];
    let (existing, mut seen) = (existing(api).await?, HashSet::new());
    let (mut users, mut secrets) = (Vec::new(), Vec::new());
    for name in names {
        ensure!(seen.insert(name), "'{name}' is named twice");
        ensure!(replace || !existing.contains(name), "user '{name}' exists; --replace gives it a new secret");
        let (secret, hash) = PasswordHash::generate();
        let HashText { password_hash, hashing_algorithm } = HashText::of(Some(&hash));
        users.push(json!({ "name": name, "password_hash": password_hash, "hashing_algorithm": hashing_algorithm }));
        secrets.push(json!({ "name": name, "password": secret }));
    }
    store(api, users, rights).await?;
    api.show_list(&secrets.into(), SECRETS)
}

/// Stores the users with their rights, all or none.
async fn store(api: &Api, mut users: Vec<Value>, rights: &Rights) -> Result<()> {
    let (permissions, topic_permissions) = match &rights.like {
        Some(model) => (
            api.at(&["users", model, "permissions"]).get().await?,
            api.at(&["users", model, "topic-permissions"]).get().await?,
        ),
        None if rights.full_access => {
            (json!([{ "vhost": api.vhost, "configure": ".*", "write": ".*", "read": ".*" }]), Value::Null)
        }
        None => Default::default(),
    };
    let for_each_user = |grants: &Value| {
        let mut copies = Vec::new();
        for (user, grant) in users.iter().flat_map(|user| each(grants).map(move |grant| (user, grant))) {
            copies.push_mut(grant.clone())["user"] = user["name"].clone();
        }
        copies
    };
    let (permissions, topic_permissions) = (for_each_user(&permissions), for_each_user(&topic_permissions));
    users.iter_mut().for_each(|user| user["tags"] = json!(rights.tags));
    let definitions = json!({ "users": users, "permissions": permissions, "topic_permissions": topic_permissions });
    api.at(&["definitions"]).post(definitions).await.map(drop)
}
