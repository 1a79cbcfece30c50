use super::answer_to;
use crate::harness::{Broker, Launch, eventually};

async fn check(broker: &Broker, name: &str) -> String {
    let request = format!("GET /api/health/checks/{name} HTTP/1.1\r\nHost: localhost\r\nConnection: close\r\n\r\n");
    answer_to(broker.http(), request).await
}

#[tokio::test]
async fn a_healthy_broker_passes_its_checks() {
    let broker = Broker::start();
    for name in ["alarms", "ready-to-serve-clients"] {
        let answer = check(&broker, name).await;
        assert!(answer.starts_with("HTTP/1.1 200") && answer.ends_with(r#"{"status":"ok"}"#), "{answer}");
    }
    assert!(check(&broker, "other").await.starts_with("HTTP/1.1 404"));
}

#[tokio::test]
async fn a_shortage_fails_the_check_for_alarms() {
    let broker = Launch::new().config("memory_limit = 1").start();
    eventually("the check fails", async || {
        let answer = check(&broker, "alarms").await;
        answer.starts_with("HTTP/1.1 503") && answer.contains("low on memory")
    })
    .await;
}
