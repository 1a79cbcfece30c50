use super::answer_to;
use crate::clients::stomp::Stomp;
use crate::harness::{Broker, soon};
use futures_util::{SinkExt, StreamExt};
use std::net::SocketAddr;
use tokio::io::AsyncWriteExt;
use tokio::net::TcpStream;
use tokio_websockets::{ClientBuilder, CloseCode, Message, WebSocketStream};

type Socket = WebSocketStream<TcpStream>;

/// Returns the subprotocol too, if the broker chose one.
pub async fn open(address: SocketAddr, host_and_path: &str, headers: &[(&str, &str)]) -> (Socket, Option<String>) {
    let mut builder = ClientBuilder::new().uri(&format!("ws://{host_and_path}")).unwrap();
    for (name, value) in headers {
        builder = builder.add_header(name.parse().unwrap(), value.parse().unwrap()).unwrap();
    }
    let (socket, response) = soon(builder.connect_on(TcpStream::connect(address).await.unwrap())).await.unwrap();
    (socket, response.headers().get("sec-websocket-protocol").map(|name| name.to_str().unwrap().into()))
}

pub struct WebStomp(Socket);

impl WebStomp {
    pub async fn connect(broker: &Broker) -> WebStomp {
        let (client, answer) = WebStomp::greet(broker, "localhost/ws", &[]).await;
        assert!(answer.starts_with("CONNECTED\n"), "{answer}");
        client
    }

    async fn greet(broker: &Broker, host_and_path: &str, headers: &[(&str, &str)]) -> (WebStomp, String) {
        WebStomp::greet_with(broker, host_and_path, headers, "login:guest\npasscode:guest\n").await
    }

    /// `login` is the lines of the CONNECT frame that say who it is.
    pub async fn greet_with(
        broker: &Broker,
        host_and_path: &str,
        headers: &[(&str, &str)],
        login: &str,
    ) -> (WebStomp, String) {
        let mut client = WebStomp(open(broker.web_stomp(), host_and_path, headers).await.0);
        client.send(&format!("CONNECT\naccept-version:1.2\n{login}\n\0")).await;
        let answer = client.text().await;
        (client, answer)
    }

    pub async fn send(&mut self, text: &str) {
        soon(self.0.send(Message::text(text.to_owned()))).await.unwrap();
    }

    pub async fn next(&mut self) -> Message {
        soon(self.0.next()).await.unwrap().unwrap()
    }

    pub async fn text(&mut self) -> String {
        self.next().await.as_text().unwrap().into()
    }
}

#[tokio::test]
async fn any_path_is_served_and_an_offered_subprotocol_is_echoed() {
    let broker = Broker::start();
    let cases = [
        (broker.web_mqtt(), "mqtt", "mqtt"),
        (broker.web_mqtt(), "chat, mqttv3.1", "mqttv3.1"),
        (broker.web_stomp(), "v10.stomp,v11.stomp, v12.stomp", "v12.stomp"),
        (broker.web_stomp(), "v10.stomp", "v10.stomp"),
    ];
    for (address, offered, echoed) in cases {
        let (_, chosen) = open(address, "localhost/any/path?x=1", &[("sec-websocket-protocol", offered)]).await;
        assert_eq!(chosen.as_deref(), Some(echoed));
    }
    assert_eq!(open(broker.web_mqtt(), "localhost/", &[]).await.1, None);
}

#[tokio::test]
async fn a_bad_handshake_is_told_why() {
    let broker = Broker::start();
    let upgrade = "GET / HTTP/1.1\r\nUpgrade: websocket\r\nConnection: keep-alive, Upgrade\r\nSec-WebSocket-Version:";
    let cases = [
        ("CONNECT\n\n\0".into(), "is not HTTP"),
        ("GET / HTTP/1.1\r\n\r\n".into(), "asks for no upgrade"),
        (format!("{upgrade} 8\r\n\r\n"), "version is 13"),
        (format!("{upgrade} 13\r\n\r\n"), "no Sec-WebSocket-Key"),
        (format!("{upgrade} 13\r\nSec-WebSocket-Key: k\r\nSec-WebSocket-Protocol: mqtt\r\n\r\n"), "are v12.stomp"),
        (format!("GET /{}", "a".repeat(100_000)), "longer than"),
    ];
    for (request, why) in cases {
        let answer = answer_to(broker.web_stomp(), request).await;
        assert!(answer.starts_with("HTTP/1.1 400") && answer.contains(why), "{answer}");
    }
}

#[tokio::test]
async fn guest_is_refused_through_a_proxy_and_from_a_foreign_page() {
    let broker = Broker::start();
    let cases: [(_, &[_], _); 5] = [
        ("127.0.0.1:15674/", &[("origin", "http://localhost:3000")], "CONNECTED"),
        ("localhost/", &[("origin", "https://shop.example")], "ERROR"),
        ("rebound.example/", &[], "ERROR"),
        ("localhost/", &[("x-forwarded-for", "192.0.2.1")], "ERROR"),
        ("localhost/", &[("forwarded", "for=192.0.2.1")], "ERROR"),
    ];
    for (host, headers, command) in cases {
        let (_, answer) = WebStomp::greet(&broker, host, headers).await;
        assert!(answer.starts_with(command), "{host} {headers:?}: {answer}");
    }
}

#[tokio::test]
async fn each_stomp_frame_is_a_message_of_text_or_else_binary() {
    let broker = Broker::start();
    let mut browser = WebStomp::connect(&broker).await;
    let bodies: [&[u8]; 4] = ["é".as_bytes(), b"\xff\0", &[b'x'; 300], &[0xfe; 300_000]];
    let mut publisher = Stomp::connect(&broker).await;
    for body in bodies {
        publisher.send("/queue/a", &[], body).await;
    }
    browser.send("SUBSCRIBE\nid:1\ndesti").await;
    browser.send("nation:/queue/a\n\n\0").await;
    for body in bodies {
        let message = browser.next().await;
        assert_eq!(message.is_text(), str::from_utf8(body).is_ok());
        let frame = message.as_payload().trim_ascii_end();
        assert!(frame.starts_with(b"MESSAGE\n") && frame.ends_with(&[b"\n\n", body, b"\0"].concat()));
    }
}

#[tokio::test]
async fn mqtt_packets_may_be_split_and_joined() {
    let broker = Broker::start();
    let (mut socket, _) = open(broker.web_mqtt(), "localhost/mqtt", &[]).await;
    for piece in [&b"\x10\x0d\0\x04MQ"[..], b"", b"TT\x04\x02\0\0\0\x01a\xc0\0\xc0", b"\0"] {
        socket.send(Message::binary(piece)).await.unwrap();
    }
    let (connack_and_two_pongs, mut received) = (b"\x20\x02\0\0\xd0\0\xd0\0", Vec::new());
    while received.len() < connack_and_two_pongs.len() {
        let message = soon(socket.next()).await.unwrap().unwrap();
        assert!(message.is_binary());
        received.extend_from_slice(message.as_payload());
    }
    assert_eq!(received, connack_and_two_pongs);
}

#[tokio::test]
async fn an_error_arrives_before_the_close() {
    let broker = Broker::start();
    let mut browser = WebStomp::connect(&broker).await;
    browser.send("SUBSCRIBE\nid:1\ndestination:/exchange/missing/a\n\n\0").await;
    assert!(browser.text().await.starts_with("ERROR\n"));
    assert_eq!(browser.next().await.as_close().unwrap().0, CloseCode::NORMAL_CLOSURE);
}

#[tokio::test]
async fn a_ping_and_a_close_are_answered() {
    let broker = Broker::start();
    let mut browser = WebStomp::connect(&broker).await;
    browser.0.send(Message::ping("there?")).await.unwrap();
    let pong = browser.next().await;
    assert!(pong.is_pong() && **pong.as_payload() == *b"there?");
    browser.0.send(Message::close(None, "")).await.unwrap();
    assert!(browser.next().await.is_close());
}

#[tokio::test]
async fn a_broken_frame_closes_with_the_reason() {
    let broker = Broker::start();
    let mut browser = WebStomp::connect(&broker).await;
    browser.0.get_mut().write_all(b"\x81\x01x").await.unwrap();
    assert_eq!(browser.next().await.as_close(), Some((CloseCode::PROTOCOL_ERROR, "a frame is not masked")));
}
