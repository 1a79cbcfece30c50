//! What passes between nodes, and whom they refuse.

use crate::clients::amqp::{Amqp, persistent, table};
use crate::clients::http::Http;
use crate::harness::{Cluster, Launch, SECRET, eventually, node_address, soon};
use memchr::memmem;
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::{TcpListener, TcpStream};

#[tokio::test]
async fn the_wire_shows_neither_the_secret_nor_messages() {
    let mut cluster = Cluster::start_proxied(3).await;
    let (queue, body) = (cluster.queue_led_by(1, "confidential").await, "for your eyes only ".repeat(10_000));
    let (sender, receiver) = (Amqp::connect(cluster.node(0)).await, Amqp::connect(cluster.node(2)).await);
    sender.queue(&queue, table! {}).await;
    sender.publish_with("", &queue, &body, persistent()).await;
    assert_eq!(receiver.consume(&queue).await.texts(1).await, [body.as_str()]);

    let traffic = cluster.traffic();
    assert!(traffic.len() > 3 * body.len() && memmem::find(&traffic, b"TRIVLINK").is_some());
    for text in [SECRET, "for your eyes only", "confidential"] {
        assert_eq!(memmem::find(&traffic, text.as_bytes()), None, "{text:?} crossed in the clear");
    }
}

#[tokio::test]
async fn a_wrong_secret_another_cluster_and_another_wire_version_are_refused_by_name() {
    let mut cluster = Cluster::start(1).await;
    let operator = Http::guest(cluster.node(0));
    let add = async |address: &str| operator.send("PUT", &format!("cluster/nodes/{address}"), "").await;

    let mistaken = cluster.spawn(|launch| launch.env("TRIVIUM_CLUSTER_SECRET", "another secret entirely"));
    for node in [0, mistaken] {
        cluster.node(node).logs("a different cluster secret").await;
        assert!(!cluster.node(node).log().contains(SECRET) && !cluster.node(node).log().contains("entirely"));
    }
    add(cluster.address(mistaken)).await.assert_refused(400, "a different cluster secret");
    assert!(cluster.node(mistaken).is_starting());

    let address = node_address().to_string();
    let mut foreigner = Launch::new().member(&address, std::slice::from_ref(&address)).spawn();
    foreigner.ready().await;
    add(&address).await.assert_refused(400, "another cluster");
    foreigner.logs("it belongs to another cluster").await;

    let from_the_future = async |mut socket: TcpStream| {
        socket.write_all(b"TRIVLINK\0\0\0\x63").await.unwrap();
        let mut said = Vec::new();
        soon(socket.read_to_end(&mut said)).await.unwrap();
        assert_eq!(said, b"TRIVLINK\0\0\0\x03");
    };
    from_the_future(TcpStream::connect(cluster.address(0)).await.unwrap()).await;
    cluster.node(0).logs("it has wire version 99").await;
    let listener = TcpListener::bind(node_address()).await.unwrap();
    let address = listener.local_addr().unwrap().to_string();
    let (answer, ()) = tokio::join!(add(&address), async { from_the_future(listener.accept().await.unwrap().0).await });
    answer.assert_refused(400, "wire version 99");

    assert_eq!(cluster.status(0).await["nodes"].as_array().unwrap().len(), 1);
}

#[tokio::test]
async fn a_copy_of_a_member_is_refused_and_a_member_that_has_moved_is_found() {
    let mut cluster = Cluster::start(3).await;
    let copy = tempfile::tempdir().unwrap();
    cluster.terminate(2);
    for file in std::fs::read_dir(cluster.node(2).data_dir()).unwrap().map(Result::unwrap) {
        std::fs::copy(file.path(), copy.path().join(file.file_name())).unwrap();
    }
    cluster.restart(2).await;
    cluster.settle().await;
    let twin = cluster.spawn(|launch| launch.env("TRIVIUM_DATA_DIR", copy.path().to_str().unwrap()));
    let (operator, path) = (Http::guest(cluster.node(0)), format!("cluster/nodes/{}", cluster.address(twin)));
    cluster.node(twin).logs("two processes claim").await;
    operator.send("PUT", &path, "").await.assert_refused(400, "two processes claim");
    cluster.kill(twin);

    cluster.terminate(2);
    let data = cluster.node(2).data_dir();
    let moved = cluster.spawn(|launch| launch.env("TRIVIUM_DATA_DIR", data.to_str().unwrap()));
    let path = format!("cluster/nodes/{}", cluster.address(moved));
    eventually("it is given its new address", async || operator.status("PUT", &path, "").await < 300).await;
    cluster.settle().await;
    assert_eq!(cluster.status(0).await["nodes"].as_array().unwrap().len(), 3);
}
