//! Mosquitto's password file: `USER:HASH` on each line. No message quotes a line, which may hold a password.

use super::{Notes, Users, lines};
use crate::http::definitions::HashText;
use anyhow::{Context, Result, ensure};

const FORMS: [&str; 3] = ["$6$", "$7$", "$argon2id$"];

pub fn parse(text: &str, notes: &mut Notes) -> Result<Users> {
    let mut users = Users::new();
    for (number, line) in lines(text) {
        let parts = line.split_once(':').filter(|(name, _)| !name.is_empty());
        let (name, hash) = parts.with_context(|| format!("line {number} is not of the form USER:HASH"))?;
        let name = name.trim_ascii_end();
        let hash = read_hash(name, hash.trim_ascii()).map_err(|why| {
            notes.push(format!("line {number}: the password of '{name}' is left out: {why}"));
        });
        ensure!(users.insert(name.into(), hash.ok()).is_none(), "line {number}: '{name}' is there twice; delete one");
    }
    Ok(users)
}

fn read_hash(name: &str, text: &str) -> Result<HashText, String> {
    if !FORMS.iter().any(|form| text.starts_with(form)) {
        return Err("it is not hashed; `mosquitto_passwd -U` hashes a file of plain passwords".into());
    }
    let hash = HashText { password_hash: Some(text.into()), hashing_algorithm: None }.read()?;
    hash.iter().try_for_each(|hash| hash.check(name)).map_err(|why| why.to_string())?;
    Ok(HashText::of(hash.as_ref()))
}
