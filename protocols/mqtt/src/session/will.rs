//! The message that is published for a client that goes without saying so.

use super::connection::Connection;
use super::publish::apply_prefix;
use crate::codec::{self, Fault, properties as property};
use crate::translate::Stored;
use trivium_core::{Completion, DeleteIf, Draft, Message};

pub struct Will {
    message: Message,
    has_directives: bool,
    /// Seconds.
    delay: u32,
    /// Whether the delay ends with the session. As in Mosquitto, it does not for a client that says nothing of its
    /// session's expiry, since its delay could then never take effect.
    ends_with_session: bool,
}

impl Will {
    pub fn new(will: &codec::Will<'_>, has_stated_expiry: bool) -> Result<Box<Will>, Fault> {
        let mut spare = Vec::new();
        let draft = Stored::select(will.properties, &mut spare).draft(&will.key, will.qos, will.retain, will.payload);
        apply_prefix(&mut { draft })?;
        let delay = will.properties.number(property::WILL_DELAY).unwrap_or(0);
        let (message, has_directives) = (Message::new(&draft, 0), draft.has_directives);
        Ok(Box::new(Will { message, has_directives, delay, ends_with_session: has_stated_expiry }))
    }

    pub fn draft(&self) -> Result<Draft<'_>, Fault> {
        let (label, body, has_directives) = (self.message.label(), self.message.body(), self.has_directives);
        let (format, properties) = self.message.untouched_properties().unwrap_or_default();
        let mut draft = Draft { label, format, properties, body, has_directives, ..Draft::default() };
        apply_prefix(&mut draft).map(|()| draft)
    }
}

impl Connection {
    fn will_queue(&self) -> String {
        format!("mqtt-will-{}", self.client_id)
    }

    pub fn publish_will(&mut self) -> Result<(), Fault> {
        let Some(will) = self.will.take() else { return Ok(()) };
        match if will.ends_with_session { will.delay.min(self.expiry) } else { will.delay } {
            0 => drop(self.channel.publish(&will.draft()?, None)?),
            seconds => self.channel.publish_later(&self.will_queue(), &will.draft()?, u64::from(seconds) * 1000)?,
        }
        Ok(())
    }

    /// Deals with the delayed will of the last connection, if there is one. A client that is back in time cancels
    /// it, unless it ends the session of a connection that was still there.
    pub fn settle_last_will(&mut self, ends_live_session: bool) -> Result<Completion, Fault> {
        let name = self.will_queue();
        if ends_live_session {
            self.channel.publish_early(&name)?;
            return Ok(Completion::DONE);
        }
        Ok(self.channel.delete_queue(&name, DeleteIf::default())?.1)
    }
}
