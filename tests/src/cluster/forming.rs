//! How a cluster begins, and what becomes of the data that its nodes bring.

use crate::clients::amqp::{Amqp, table};
use crate::clients::mqtt::{Hello, Mqtt};
use crate::durability::bulk::{Bulk, expect_all};
use crate::harness::{Broker, Cluster, Launch};

const COUNT: usize = 3000;
const SIZE: usize = 500;

fn on_data_of(broker: &Broker, launch: Launch) -> Launch {
    launch.env("TRIVIUM_DATA_DIR", broker.data_dir().to_str().unwrap())
}

/// Never a node of a cluster, whatever `TRIVIUM_TEST_NODES` says.
async fn ready(launch: Launch) -> Broker {
    let mut broker = launch.spawn();
    broker.ready().await;
    broker
}

#[tokio::test]
async fn a_single_nodes_data_becomes_the_clusters_and_there_is_no_way_back() {
    let mut cluster = Cluster::plan(3).await;
    let mut single = ready(Launch::new()).await;
    Amqp::connect(&single).await.queue("backlog", table! {}).await;
    Bulk::connect(&single).await.fill("backlog", 0..COUNT, SIZE).await;
    let hello = Hello::persistent("device");
    let mut device = hello.connect(&single).await;
    device.subscribe("orders", 1).await;
    device.retain("state", "kept").await;
    device.disconnect().await;
    Mqtt::connect(&single).await.publish("orders", 1, "waiting").await;
    single.terminate();

    cluster.spawn(|launch| launch);
    cluster.spawn(|launch| on_data_of(&single, launch));
    cluster.node(1).logs(&format!("{}: it does not answer", cluster.address(2))).await;
    assert!(cluster.node(0).is_starting() && cluster.node(1).is_starting());
    let mut cluster = cluster.start_with(|_, launch| launch).await;

    cluster.terminate(1);
    expect_all(cluster.node(0), "backlog", 0..COUNT, SIZE).await;
    assert_eq!(Mqtt::subscriber(cluster.node(2), "state", 1).await.texts(1).await, ["kept"]);
    let mut device = hello.connect(cluster.node(2)).await;
    assert!(device.session_present);
    Mqtt::connect(cluster.node(0)).await.publish("orders", 1, "new").await;
    assert_eq!(device.texts(2).await, ["waiting", "new"]);

    let mut alone = on_data_of(&single, Launch::new()).spawn();
    assert!(!alone.wait().success());
    assert!(alone.log().contains("cluster_listen"), "{}", alone.log());
    cluster.restart(1).await;
}

#[tokio::test]
async fn two_nodes_with_data_are_refused_and_keep_it() {
    let mut cluster = Cluster::plan(2).await;
    let mut singles = [ready(Launch::new()).await, ready(Launch::new()).await];
    for single in &mut singles {
        Mqtt::connect(single).await.retain("state", "mine").await;
        single.terminate();
    }
    singles.iter().for_each(|single| _ = cluster.spawn(|launch| on_data_of(single, launch)));
    for (node, single) in singles.iter_mut().enumerate() {
        assert!(!cluster.node_mut(node).wait().success());
        assert!(cluster.node(node).log().contains("the data of one node only"));
        single.restart();
        assert_eq!(Mqtt::subscriber(single, "state", 1).await.texts(1).await, ["mine"]);
    }
}
