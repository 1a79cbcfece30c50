use super::start;
use crate::clients::http::Http;
use serde_json::{Value, json};

/// The hash is of the salt `salt` and the password `pw`.
fn from_rabbitmq() -> Value {
    let hash = "c2FsdO9vb2oDE9U+Xe0lDChrbTioQLo3z/gJQ/kH1HNEG0nOKs8qZdWoM+4WzryKnTspKDuOnvIBKnPsoFTnoiGd+vc=";
    json!({
        "rabbit_version": "4.2.5",
        "users": [{"name": "ann", "password_hash": hash, "hashing_algorithm": "rabbit_password_hashing_sha512", "tags": ["management"], "limits": {}}],
        "vhosts": [{"name": "shop", "metadata": {"description": "Sales", "tags": [], "default_queue_type": "classic"}}],
        "permissions": [{"user": "ann", "vhost": "shop", "configure": "", "write": ".*", "read": ".*"}],
        "global_parameters": [{"name": "internal_cluster_id", "value": "x"}, {"name": "cluster_name", "value": "y"}],
        "parameters": [{"vhost": "shop", "component": "vhost-limits", "name": "limits", "value": {"max-queues": 9}}],
        "policies": [{"vhost": "shop", "name": "p", "pattern": ".", "apply-to": "queues", "definition": {"max-length": 5}, "priority": 1}],
        "queues": [{"name": "orders", "vhost": "shop", "durable": true, "auto_delete": false, "type": "quorum", "arguments": {"x-queue-type": "quorum"}}],
        "bindings": [{"source": "amq.match", "vhost": "shop", "destination": "orders", "destination_type": "queue", "routing_key": "", "arguments": {"n": 1, "x-match": "any"}}],
    })
}

#[tokio::test]
async fn a_file_from_rabbitmq_comes_out_as_it_went_in() {
    let (broker, api) = start();
    let file = from_rabbitmq();
    api.post("definitions", format!("\u{feff}{file:#}").replace('\n', "\r\n")).await;
    assert_eq!(Http::login(&broker, "ann", "pw").get("queues/shop/orders").await["policy"], "p");
    let exported = api.get("definitions").await;
    for section in ["users", "permissions", "parameters", "policies", "queues", "bindings"] {
        assert_eq!(exported[section][0], file[section][0], "{section}");
    }
}

#[tokio::test]
async fn what_rabbitmq_lacks_is_pointed_out_and_comes_back_here() {
    let (_first, api) = start();
    api.post("definitions", from_rabbitmq()).await;
    api.put("users/ann", json!({"password": "new", "limits": {"max-queues": 3}})).await;
    let exported = api.get("definitions").await;
    assert_eq!((&exported["users"][0]["password_hash"], &exported["users"][0]["limits"]), (&json!(""), &json!({})));
    assert!(exported["warnings"][0].as_str().unwrap().contains("'ann'"));

    let (second, api) = start();
    api.post("definitions", &exported).await;
    assert_eq!(api.get("definitions").await, exported);
    Http::login(&second, "ann", "new").get("whoami").await;
}

#[tokio::test]
async fn a_refused_file_lists_every_problem_and_changes_nothing() {
    let (_broker, api) = start();
    let (before, mut file) = (api.get("definitions").await, from_rabbitmq());
    file["queues"][0]["arguments"]["x-queue-type"] = "stream".into();
    file["parameters"][0]["component"] = "shovel".into();
    file["policies"][0]["definition"]["federation-upstream"] = "all".into();
    file["Queues"] = json!([{}]);
    let answer = api.send("POST", "definitions", file).await;
    for cause in ["stream", "shovel", "federation-upstream", "'Queues'"] {
        answer.assert_refused(400, cause);
    }
    assert_eq!(api.get("definitions").await, before);
}

#[tokio::test]
async fn one_vhosts_definitions_go_into_another() {
    let (_broker, api) = start();
    api.post("definitions", from_rabbitmq()).await;
    let shop = api.get("definitions/shop").await;
    api.post("definitions/%2F", &shop).await;
    assert_eq!(api.get("definitions/%2F").await, shop);
}

#[tokio::test]
async fn a_whole_export_is_not_squeezed_into_one_vhost() {
    let (_broker, api) = start();
    let whole = api.get("definitions").await;
    api.send("POST", "definitions/%2F", whole).await.assert_refused(400, "without a vhost");
}
