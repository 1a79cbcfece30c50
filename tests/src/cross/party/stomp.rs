//! Fields are headers.

use super::{Field, Letter, field};
use crate::clients::stomp::Stomp;
use crate::harness::Broker;

pub struct Page(pub Stomp);

impl Page {
    pub async fn connect(broker: &Broker) -> Page {
        Page(Stomp::connect(broker).await)
    }

    pub async fn subscribe(&mut self, pattern: &str, wants_retained: bool) {
        self.0.subscribe(&format!("/topic/{pattern}"), &[("retained", &wants_retained.to_string())]).await;
    }

    pub async fn publish(&mut self, fields: &[Field], body: &[u8]) {
        let headers: Vec<_> = fields.iter().map(|(name, value)| (name.as_str(), value.as_str())).collect();
        let answer = self.0.ask("SEND", &headers, body).await;
        assert_eq!(answer.command, "RECEIPT", "{}", answer.text());
    }

    /// Leaves out the headers that are about the delivery, after checking that nothing poses as one of them.
    pub async fn receive(&mut self) -> Letter {
        let mut message = self.0.message().await;
        for name in ["subscription", "message-id", "redelivered", "content-length"] {
            assert!(message.all(name).len() <= 1, "{message:?}");
            message.headers.retain(|(found, _)| found != name);
        }
        Letter { fields: message.headers, body: message.body }
    }

    pub async fn return_address(&mut self) -> Field {
        field("reply-to", "/temp-queue/replies")
    }
}
