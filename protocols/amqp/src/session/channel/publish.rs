//! Messages on their way in.

use super::modes::Mode;
use super::{Channel, direct_reply};
use crate::FORMAT_ID;
use crate::codec::{BasicProperties, Envelope, Headers, Publish, Reply, table};
use crate::session::assembly::Content;
use crate::session::connection::Link;
use crate::session::exception::{Code, Result};
use crate::translate::{Remarks, is_reserved, parse_expiration};
use trivium_core::session::Output;
use trivium_core::{Draft, Error, FormatId, Label, Message, is_directive};

impl Channel {
    #[inline(always)]
    pub fn publish(&mut self, publish: Publish<'_>, content: Content<'_>, link: &Link, output: &mut Output) -> Result {
        if publish.immediate {
            return Err(Code::NotImplemented.because("immediate=true"));
        }
        let mut properties = BasicProperties::default();
        properties.read(content.properties)?;
        let (mut has_directives, mut has_reserved) = (false, false);
        table::check(properties.encoded_headers(), |name| {
            has_directives |= is_directive(name);
            has_reserved |= is_reserved(name);
        })?;
        let lacks_reply_field = properties.reply_to.is_none();
        if let Some(user) = properties.user_id {
            link.client.check_user_id(user)?;
        }
        let label = Label {
            exchange: publish.exchange,
            key: publish.key,
            persistent: properties.delivery_mode == Some(BasicProperties::PERSISTENT),
            priority: properties.priority.unwrap_or(0),
            ttl: properties.expiration.map(time_to_live).transpose()?,
            ..Label::default()
        };
        let rewritten;
        let (format, properties) = if has_reserved || wants_direct_reply(&properties) {
            rewritten = self.rewrite(content.properties, has_reserved)?;
            (FORMAT_ID, &rewritten[..])
        } else if content.properties == BasicProperties::NONE {
            (FormatId::NONE, &[][..])
        } else {
            (FORMAT_ID, content.properties)
        };
        let draft = Draft {
            label,
            format,
            properties,
            body: content.body,
            own_body: content.own_body,
            has_directives,
            lacks_reply_field,
            delay: None,
        };
        self.submit(&draft, publish.mandatory, link, output)
    }

    #[inline]
    pub fn has_staged_its_share(&self, channels: usize) -> bool {
        self.core.has_staged_its_share(channels)
    }

    #[inline(always)]
    fn submit(&mut self, draft: &Draft<'_>, mandatory: bool, link: &Link, output: &mut Output) -> Result {
        let token = match &mut self.mode {
            Mode::Plain => None,
            Mode::Confirming { published } => {
                *published += 1;
                Some(*published)
            }
            Mode::Transactional(open) => {
                self.core.publish_in(&mut open.transaction, draft)?;
                open.mandatory.push(mandatory);
                return Ok(());
            }
        };
        match self.core.publish(draft, token) {
            Ok(false) if mandatory => self.send_return(draft, link, output),
            Ok(_) => {}
            Err(Error::Exhausted(_) | Error::NoMajority) if let Some(tag) = token => {
                Reply::Nack { tag, multiple: false }.write(output.buffer(), self.number);
            }
            Err(error) => return Err(error.into()),
        }
        Ok(())
    }

    #[inline(never)]
    fn send_return(&self, draft: &Draft<'_>, link: &Link, output: &mut Output) {
        link.encoder(self.number).write(&Envelope::NoRoute, &Message::new(draft, 0), Remarks::default(), output);
    }

    /// Puts in the real reply address, and takes out headers that would pass for the broker's.
    #[inline(never)]
    fn rewrite(&self, encoded: &[u8], has_reserved: bool) -> Result<Vec<u8>> {
        let mut properties = BasicProperties::parse(encoded)?;
        if wants_direct_reply(&properties) {
            properties.reply_to = Some(self.reply_address()?.as_bytes());
        }
        let mut headers;
        if has_reserved {
            headers = table::parse(properties.encoded_headers())?;
            headers.0.retain(|(name, _)| !is_reserved(name));
            properties.headers = Some(Headers::Decoded(&headers));
        }
        let mut rewritten = Vec::with_capacity(encoded.len() + 32);
        properties.write(&mut rewritten);
        Ok(rewritten)
    }
}

#[inline]
fn wants_direct_reply(properties: &BasicProperties<'_>) -> bool {
    properties.reply_to == Some(direct_reply::PSEUDO_QUEUE.as_bytes())
}

fn time_to_live(expiration: &[u8]) -> Result<u64> {
    parse_expiration(expiration).map_err(|why| {
        Code::PreconditionFailed.because(format_args!("invalid expiration '{}': {why}", expiration.escape_ascii()))
    })
}
