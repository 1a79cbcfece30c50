//! The settings that can change while the broker runs. SIGHUP reads them again.

use super::process::Log;
use crate::config::{Options, Source};
use crate::{Error, http, protocols, tls, tokens};
use std::sync::Arc;
use tokio::sync::watch;
use trivium_core::Broker;
use trivium_core::session::Entrance;

pub struct Live {
    pub source: Source,
    /// What the broker started with.
    pub first: Options,
    pub log: Log,
    pub broker: Broker,
    pub entrances: Arc<[Arc<Entrance>]>,
    pub tls: Option<watch::Sender<tls::Acceptor>>,
    /// The digest of the definitions file that was imported last.
    pub imported: parking_lot::Mutex<Vec<u8>>,
}

fn is_live(key: &str) -> bool {
    ["log_level", "definitions"].contains(&key)
        || key.starts_with("tls_")
        || key.starts_with("jwt_")
        || key.ends_with("_anonymous_user")
}

impl Live {
    /// Each part takes its new settings, or keeps its old ones and says why. Blocks.
    pub fn reload(&self) {
        let options = match self.source.read() {
            Ok(options) => options,
            Err(why) => return tracing::error!(%why, "the reload changed nothing"),
        };
        self.log.set_level(options.log_level);
        let mut kept: Vec<_> = options.differences(&self.first).filter(|key| !is_live(key)).collect();
        for key in &kept {
            tracing::error!(key, "this setting changes only at a restart, and keeps its old value");
        }
        let parts = [
            ("tls", self.renew_certificates(&options)),
            ("jwt", tokens::verifier(&options.jwt).map(|verifier| self.broker.set_token_verifier(verifier))),
            ("definitions", self.import_definitions(&options)),
        ];
        for (part, why) in parts.into_iter().filter_map(|(part, result)| Some((part, result.err()?))) {
            tracing::error!(part, %why, "this part of the reload failed, and keeps its old settings");
            kept.push(part);
        }
        self.name_anonymous_users(&options);
        match kept.is_empty() {
            true => tracing::info!("reloaded"),
            false => tracing::warn!(except = kept.join(", "), "reloaded"),
        }
    }

    fn renew_certificates(&self, options: &Options) -> Result<(), Error> {
        match (&self.tls, tls::Acceptor::load(&options.tls)?) {
            (Some(current), Some(new)) => drop(current.send_replace(new)),
            (None, None) => {}
            _ => return Err(Error::TlsNeedsRestart),
        }
        Ok(())
    }

    pub fn import_definitions(&self, options: &Options) -> Result<(), Error> {
        let Some(path) = &options.users.definitions else { return Ok(()) };
        http::import_file(&self.broker, path, &mut self.imported.lock()).map_err(Error::Definitions)
    }

    pub fn name_anonymous_users(&self, options: &Options) {
        for plan in protocols::listeners(options) {
            let Some(entrance) = self.entrances.iter().find(|entrance| entrance.name == plan.name) else { continue };
            let user = plan.anonymous_user.filter(|user| !user.is_empty());
            if let Some(user) = user.filter(|user| !self.broker.has_user(user)) {
                tracing::warn!(listener = plan.name, ?user, "the listener's anonymous user does not exist yet");
            }
            *entrance.anonymous_user.write() = user.map(Into::into);
        }
    }
}
