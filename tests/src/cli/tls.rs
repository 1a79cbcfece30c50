//! The commands over TLS.

use super::trivium;
use crate::harness::Launch;
use rcgen::{CertificateParams, DnType, KeyPair};
use std::fs;

#[test]
fn every_secure_scheme_checks_the_broker_and_can_show_a_certificate() {
    let folder = tempfile::tempdir().unwrap();
    let [server, client] = ["localhost", "guest"].map(|name| {
        let (key, mut params) = (KeyPair::generate().unwrap(), CertificateParams::new([name.into()]).unwrap());
        params.distinguished_name.push(DnType::CommonName, name);
        let path = folder.path().join(name).to_str().unwrap().to_owned();
        fs::write(&path, params.self_signed(&key).unwrap().pem() + &key.serialize_pem()).unwrap();
        path
    });
    let tls = ["--tls-certificate", &server, "--tls-client-ca", &client, "--tls-client-certificate", "required"];
    let listeners = ["AMQPS", "MQTTS", "STOMPS", "WEB_MQTTS", "WEB_STOMPS", "HTTPS"];
    let free_port = |launch: Launch, name| launch.env(&format!("TRIVIUM_{name}"), "127.0.0.1:0");
    let broker = listeners.into_iter().fold(Launch::new().args(&tls), free_port).start();
    let url = |scheme, listener| format!("{scheme}://localhost:{}", broker.address(listener).port());
    let trusting = |arguments: String| trivium(&arguments).env("TRIVIUM_CA_FILE", &server);
    let known = |arguments| trusting(arguments).env("TRIVIUM_CERT_FILE", &client).env("TRIVIUM_KEY_FILE", &client);

    let (amqps, https) = (url("amqps", "amqps"), url("https", "https"));
    for (scheme, listener) in
        [("mqtts", "mqtts"), ("stomps", "stomps"), ("mqtt+wss", "web-mqtts"), ("stomp+wss", "web-stomps")]
    {
        assert_eq!(known(format!("perf {} {amqps} -n 500 --size 1KiB", url(scheme, listener))).json()["received"], 500);
        assert_eq!(known(format!("perf {amqps} {} -n 500 --size 1KiB", url(scheme, listener))).json()["received"], 500);
    }
    assert_eq!(known(format!("users --url {https}")).json()[0]["name"], "guest");
    trusting(format!("publish t x --via {amqps}")).fails_with("CertificateRequired");
    trivium(&format!("health --url {https}")).fails_with("--ca-file");
}
