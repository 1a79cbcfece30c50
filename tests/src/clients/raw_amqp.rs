//! AMQP frame by frame, for what a well-behaved client hides or would never send. The codec is amq-protocol's.

use crate::harness::{Broker, soon};
use amq_protocol::frame::{AMQPContentHeader, AMQPFrame, gen_frame, parse_frame};
use amq_protocol::protocol::{AMQPClass, BasicProperties, channel, connection};
use tokio::io::{AsyncReadExt, AsyncWriteExt, BufReader};
use tokio::net::TcpStream;

pub const PROTOCOL_HEADER: &[u8] = b"AMQP\x00\x00\x09\x01";
pub const METHOD: u8 = 1;
pub const HEADER: u8 = 2;
pub const BODY: u8 = 3;
pub const HEARTBEAT: u8 = 8;

/// A method, with defaults for the fields that are left out: `method!(basic::Get { queue: "q" })`.
macro_rules! method {
    (@class connection) => { amq_protocol::protocol::AMQPClass::Connection };
    (@class channel) => { amq_protocol::protocol::AMQPClass::Channel };
    (@class access) => { amq_protocol::protocol::AMQPClass::Access };
    (@class exchange) => { amq_protocol::protocol::AMQPClass::Exchange };
    (@class queue) => { amq_protocol::protocol::AMQPClass::Queue };
    (@class basic) => { amq_protocol::protocol::AMQPClass::Basic };
    (@class confirm) => { amq_protocol::protocol::AMQPClass::Confirm };
    (@class tx) => { amq_protocol::protocol::AMQPClass::Tx };
    ($class:ident::$name:ident $({ $($field:ident: $value:expr),* })?) => {{
        #[allow(clippy::needless_update)]
        let fields = amq_protocol::protocol::$class::$name { $($($field: $value.into(),)*)? ..Default::default() };
        method!(@class $class)(amq_protocol::protocol::$class::AMQPMethod::$name(fields))
    }};
}
pub(crate) use method;

pub fn frame(kind: u8, channel: u16, payload: &[u8]) -> Vec<u8> {
    [&[kind][..], &channel.to_be_bytes(), &(payload.len() as u32).to_be_bytes(), payload, &[0xCE]].concat()
}

fn encode(frame: &AMQPFrame) -> Vec<u8> {
    gen_frame(frame)(Vec::new().into()).unwrap().write
}

pub fn method_frame(channel: u16, method: AMQPClass) -> Vec<u8> {
    encode(&AMQPFrame::Method(channel, method))
}

pub fn header_frame(channel: u16, body_size: usize, properties: BasicProperties) -> Vec<u8> {
    encode(&AMQPFrame::Header(channel, AMQPContentHeader { class_id: 60, body_size: body_size as u64, properties }))
}

/// The frames of a publish to a queue.
pub fn publish_frames(channel: u16, queue: &str, body: &[u8], properties: BasicProperties) -> Vec<u8> {
    let method = method_frame(channel, method!(basic::Publish { routing_key: queue }));
    [method, content_frames(channel, body, properties)].concat()
}

pub fn content_frames(channel: u16, body: &[u8], properties: BasicProperties) -> Vec<u8> {
    let body_frames = body.chunks(4088).map(|chunk| frame(BODY, channel, chunk));
    let header = header_frame(channel, body.len(), properties);
    [header].into_iter().chain(body_frames).collect::<Vec<_>>().concat()
}

pub struct RawAmqp {
    socket: BufReader<TcpStream>,
    /// No frame from the broker may be larger.
    frame_max: usize,
}

impl RawAmqp {
    /// Connects, and sends nothing.
    pub async fn connect(broker: &Broker) -> RawAmqp {
        let socket = TcpStream::connect(broker.amqp()).await.unwrap();
        socket.set_nodelay(true).unwrap();
        RawAmqp { socket: BufReader::new(socket), frame_max: 131_072 }
    }

    /// Goes as far as `connection.start`, and returns that.
    pub async fn start(broker: &Broker) -> (RawAmqp, AMQPClass) {
        let mut raw = RawAmqp::connect(broker).await;
        raw.write(PROTOCOL_HEADER).await;
        let start = raw.method_on(0).await;
        (raw, start)
    }

    /// Goes as far as `connection.tune`.
    pub async fn log_in(broker: &Broker) -> RawAmqp {
        let (mut raw, _) = RawAmqp::start(broker).await;
        raw.call(0, method!(connection::StartOk { mechanism: "PLAIN", response: "\0guest\0guest" })).await;
        raw
    }

    /// Opens the connection, and channel 1.
    pub async fn open(broker: &Broker) -> RawAmqp {
        RawAmqp::open_tuned(broker, 131_072, 0).await
    }

    pub async fn open_tuned(broker: &Broker, frame_max: u32, heartbeat: u16) -> RawAmqp {
        let mut raw = RawAmqp::log_in(broker).await;
        raw.frame_max = frame_max as usize;
        raw.send(0, method!(connection::TuneOk { channel_max: 2047u16, frame_max: frame_max, heartbeat: heartbeat }))
            .await;
        assert_eq!(raw.call(0, method!(connection::Open { virtual_host: "/" })).await, method!(connection::OpenOk));
        raw.open_channel(1).await;
        raw
    }

    pub async fn open_channel(&mut self, channel: u16) {
        assert_eq!(self.call(channel, method!(channel::Open)).await, method!(channel::OpenOk));
    }

    pub async fn write(&mut self, bytes: &[u8]) {
        soon(self.socket.write_all(bytes)).await.unwrap();
    }

    pub async fn send(&mut self, channel: u16, method: AMQPClass) {
        self.write(&method_frame(channel, method)).await;
    }

    /// Sends a method, and returns the next one that comes.
    pub async fn call(&mut self, channel: u16, method: AMQPClass) -> AMQPClass {
        self.send(channel, method).await;
        self.method_on(channel).await
    }

    /// The next frame's bytes.
    pub async fn read_frame(&mut self) -> Vec<u8> {
        let mut bytes = vec![0; 7];
        soon(self.socket.read_exact(&mut bytes)).await.unwrap();
        let size = 8 + u32::from_be_bytes(bytes[3..].try_into().unwrap()) as usize;
        assert!(size <= self.frame_max, "a frame of {size} bytes is over the frame_max");
        bytes.resize(size, 0);
        soon(self.socket.read_exact(&mut bytes[7..])).await.unwrap();
        bytes
    }

    pub async fn frame(&mut self) -> AMQPFrame {
        parse_frame(&self.read_frame().await[..]).unwrap().1
    }

    pub async fn method_on(&mut self, channel: u16) -> AMQPClass {
        match self.frame().await {
            AMQPFrame::Method(found, method) if found == channel => method,
            other => panic!("expected a method on channel {channel}, got {other:?}"),
        }
    }

    /// The properties and the body that follow a method.
    pub async fn content(&mut self) -> (BasicProperties, Vec<u8>) {
        let AMQPFrame::Header(_, header) = self.frame().await else { panic!("expected a content header") };
        let mut body = Vec::new();
        while body.len() as u64 != header.body_size {
            let AMQPFrame::Body(_, part) = self.frame().await else { panic!("expected a content body") };
            body.extend(part);
        }
        (header.properties, body)
    }

    /// Expects `channel.close`, answers it, and returns the class and method that it blames.
    pub async fn expect_channel_close(&mut self, channel: u16, code: u16, text: &str) -> (u16, u16) {
        let method = self.method_on(channel).await;
        let AMQPClass::Channel(channel::AMQPMethod::Close(close)) = method else { panic!("not a close: {method:?}") };
        assert!(close.reply_code == code && close.reply_text.as_str().contains(text), "{close:?}");
        self.send(channel, method!(channel::CloseOk)).await;
        (close.class_id, close.method_id)
    }

    /// Expects `connection.close`, answers it, and expects the socket to close.
    pub async fn expect_close(mut self, code: u16, text: &str) {
        let method = self.method_on(0).await;
        let AMQPClass::Connection(connection::AMQPMethod::Close(close)) = method else {
            panic!("not a close: {method:?}")
        };
        assert!(close.reply_code == code && close.reply_text.as_str().contains(text), "{close:?}");
        // The broker does not always wait for the answer.
        let _ = self.socket.write_all(&method_frame(0, method!(connection::CloseOk))).await;
        assert_eq!(self.read_to_end().await, b"");
    }

    /// All that comes until the socket is closed or reset.
    pub async fn read_to_end(mut self) -> Vec<u8> {
        let mut bytes = Vec::new();
        let _ = soon(self.socket.read_to_end(&mut bytes)).await;
        bytes
    }
}
