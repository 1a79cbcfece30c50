use super::{column, start};
use crate::clients::http::Http;
use serde_json::json;

#[tokio::test]
async fn a_login_is_asked_for_unless_the_page_has_its_own() {
    let (broker, _) = start();
    for client in [Http::anonymous(&broker), Http::login(&broker, "guest", "wrong")] {
        let answer = client.send("GET", "overview", "").await;
        assert_eq!((answer.status, answer.header("www-authenticate").is_some()), (401, true));
        let answer = client.with("x-requested-with", "fetch").send("GET", "overview", "").await;
        assert_eq!((answer.status, answer.header("www-authenticate")), (401, None));
    }
}

#[tokio::test]
async fn guest_and_open_metrics_are_for_this_machine_only() {
    let (broker, api) = start();
    assert_eq!(Http::anonymous(&broker).status("GET", "/metrics", "").await, 200);
    for (name, value) in [("x-forwarded-for", "192.0.2.1"), ("host", "a.example"), ("origin", "http://a.example")] {
        api.with(name, value).send("GET", "whoami", "").await.assert_refused(401, "only connect from this machine");
        assert_eq!(Http::anonymous(&broker).with(name, value).status("GET", "/metrics", "").await, 401);
    }
}

#[tokio::test]
async fn another_sites_page_changes_nothing() {
    let (_broker, api) = start();
    for (name, value) in [("origin", "http://localhost:3000"), ("origin", "null"), ("sec-fetch-site", "same-site")] {
        api.with(name, value).send("PUT", "vhosts/new", "").await.assert_refused(403, "another site");
    }
    assert_eq!(api.with("origin", "http://localhost").status("PUT", "vhosts/new", "").await, 201);
}

#[tokio::test]
async fn each_tag_opens_its_own_paths() {
    let (broker, api) = start();
    api.put("vhosts/other", json!({})).await;
    let policy = json!({"pattern": "x", "definition": {"max-length": 1}});
    let requests = [
        ("GET", "queues/%2F"),
        ("PUT", "policies/%2F/p"),
        ("GET", "nodes"),
        ("GET", "/metrics"),
        ("GET", "definitions"),
        ("GET", "queues/other"),
    ];
    let tags = [
        ("", "000000"),
        ("management", "100000"),
        ("policymaker", "110000"),
        ("monitoring", "101100"),
        ("administrator", "111111"),
    ];
    for (tag, expected) in tags {
        let secret = api.put("users/ann", json!({"tags": tag, "generate_password": true})).await;
        api.put("permissions/%2F/ann", json!({"configure": "^own", "write": "", "read": ""})).await;
        let ann = Http::login(&broker, "ann", secret["password"].as_str().unwrap());
        for ((method, path), is_open) in requests.iter().zip(expected.chars()) {
            let status =
                ann.status(method, path, if *method == "PUT" { policy.to_string() } else { String::new() }).await;
            assert!(if is_open == '1' { status < 300 } else { status == 401 }, "{tag}: {path} gave {status}");
        }
        assert_eq!(ann.status("PUT", "queues/%2F/foreign", "").await, 401);
    }
}

#[tokio::test]
async fn users_survive_a_crash_with_a_password_or_without() {
    let (mut broker, api) = start();
    api.put("users/ann", json!({"password": "secret", "tags": ""})).await;
    api.put("users/ann", json!({"tags": ["monitoring"]})).await;
    api.put("users/bob", json!({"password_hash": "", "tags": "management"})).await;
    api.put("user-limits/bob/max-connections", json!({"value": 2.0})).await;
    api.put("users/bob", json!({"limits": {"max-channels": "3"}})).await;
    broker.kill();
    broker.restart();
    assert_eq!(Http::login(&broker, "ann", "secret").get("whoami").await["tags"], json!(["monitoring"]));
    assert_eq!(Http::login(&broker, "bob", "").status("GET", "whoami", "").await, 401);
    let api = Http::guest(&broker);
    assert_eq!(api.get("users/bob").await["limits"], json!({"max-connections": 2, "max-channels": 3}));
    api.post("users/bulk-delete", json!({"users": ["ann", "bob", "nobody"]})).await;
    assert_eq!(column(&api.get("users/").await, "name"), ["guest"]);
}
