//! A STOMP client that shares no code with the broker. It fails the test on any frame that is not legal.

use crate::harness::{Broker, soon};
use std::collections::VecDeque;
use std::net::SocketAddr;
use tokio::io::{AsyncBufReadExt, AsyncReadExt, AsyncWriteExt, BufReader};
use tokio::net::TcpStream;

pub type Headers<'a> = &'a [(&'a str, &'a str)];

#[derive(Clone, Debug)]
pub struct Frame {
    pub command: String,
    pub headers: Vec<(String, String)>,
    pub body: Vec<u8>,
}

impl Frame {
    pub fn all(&self, name: &str) -> Vec<&str> {
        self.headers.iter().filter(|(found, _)| found == name).map(|(_, value)| value.as_str()).collect()
    }

    pub fn header(&self, name: &str) -> Option<&str> {
        self.all(name).first().copied()
    }

    pub fn text(&self) -> &str {
        str::from_utf8(&self.body).unwrap()
    }
}

impl std::ops::Index<&str> for Frame {
    type Output = str;

    fn index(&self, name: &str) -> &str {
        self.header(name).unwrap_or_else(|| panic!("no header {name} in {self:?}"))
    }
}

pub struct Stomp {
    socket: BufReader<TcpStream>,
    version: String,
    /// Those that came while it waited for something else.
    messages: VecDeque<Frame>,
    last_id: u32,
}

impl Stomp {
    /// A socket on which nothing has been said.
    pub async fn open(address: SocketAddr) -> Stomp {
        let socket = TcpStream::connect(address).await.unwrap();
        socket.set_nodelay(true).unwrap();
        Stomp { socket: BufReader::new(socket), version: "1.0".into(), messages: VecDeque::new(), last_id: 0 }
    }

    /// Logs in as guest, with STOMP 1.2.
    pub async fn connect(broker: &Broker) -> Stomp {
        Stomp::speaking(broker, "1.2").await
    }

    pub async fn speaking(broker: &Broker, version: &str) -> Stomp {
        let (client, answer) = Stomp::greet(broker, &[("accept-version", version)]).await;
        assert_eq!((answer.command.as_str(), answer.header("version")), ("CONNECTED", Some(version)));
        client
    }

    /// Sends CONNECT, and returns the answer too.
    pub async fn greet(broker: &Broker, headers: Headers<'_>) -> (Stomp, Frame) {
        let mut client = Stomp::open(broker.stomp()).await;
        client.write("CONNECT", headers, b"").await;
        let answer = client.frame().await;
        client.version = answer.header("version").unwrap_or("1.0").into();
        (client, answer)
    }

    pub async fn write_raw(&mut self, bytes: impl AsRef<[u8]>) {
        soon(self.socket.write_all(bytes.as_ref())).await.unwrap();
    }

    /// Writes a frame, and waits for nothing.
    pub async fn write(&mut self, command: &str, headers: Headers<'_>, body: impl AsRef<[u8]>) {
        let (mut head, body) = (format!("{command}\n"), body.as_ref());
        for (name, value) in headers {
            head += &format!("{}:{}\n", self.escape(name), self.escape(value));
        }
        if body.contains(&0) {
            head += &format!("content-length:{}\n", body.len());
        }
        self.write_raw([head.as_bytes(), b"\n", body, b"\0"].concat()).await;
    }

    /// Writes a frame that asks for a receipt, and returns the RECEIPT or ERROR that carries its id.
    pub async fn ask(&mut self, command: &str, headers: Headers<'_>, body: impl AsRef<[u8]>) -> Frame {
        let id = self.new_id();
        self.write(command, &[&[("receipt", id.as_str())], headers].concat(), body).await;
        let answer = self.answer().await;
        assert_eq!(answer.header("receipt-id"), Some(id.as_str()), "{answer:?}");
        answer
    }

    /// Writes a frame with no body, and waits for its receipt.
    pub async fn call(&mut self, command: &str, headers: Headers<'_>) {
        expect(self.ask(command, headers, b"").await, "RECEIPT");
    }

    /// Publishes, and waits for the receipt.
    pub async fn send(&mut self, destination: &str, headers: Headers<'_>, body: impl AsRef<[u8]>) {
        expect(self.ask("SEND", &[&[("destination", destination)], headers].concat(), body).await, "RECEIPT");
    }

    /// Subscribes, and waits for the receipt. The id is the destination, unless `headers` has one.
    pub async fn subscribe(&mut self, destination: &str, headers: Headers<'_>) {
        self.call("SUBSCRIBE", &[headers, &[("destination", destination), ("id", destination)]].concat()).await;
    }

    /// Sends ACK or NACK for a message as this version does, and waits for the receipt.
    pub async fn settle(&mut self, command: &str, message: &Frame, headers: Headers<'_>) {
        let ids = match self.version.as_str() {
            "1.2" => vec![("id", &message["ack"])],
            "1.1" => vec![("message-id", &message["message-id"]), ("subscription", &message["subscription"])],
            _ => vec![("message-id", &message["message-id"])],
        };
        self.call(command, &[&ids, headers].concat()).await;
    }

    pub async fn disconnect(mut self) {
        self.call("DISCONNECT", &[]).await;
        self.expect_closed().await;
    }

    pub async fn message(&mut self) -> Frame {
        match self.messages.pop_front() {
            Some(message) => message,
            None => expect(self.frame().await, "MESSAGE"),
        }
    }

    /// The bodies of the next `count` messages.
    pub async fn texts(&mut self, count: usize) -> Vec<String> {
        let mut texts = Vec::new();
        while texts.len() < count {
            texts.push(self.message().await.text().to_owned());
        }
        texts
    }

    /// The next frame that is not a MESSAGE.
    pub async fn answer(&mut self) -> Frame {
        loop {
            match self.frame().await {
                message if message.command == "MESSAGE" => self.messages.push_back(message),
                answer => return answer,
            }
        }
    }

    pub async fn error(&mut self) -> Frame {
        expect(self.answer().await, "ERROR")
    }

    /// Checks that no message is waiting for this client. Any would come between the receipts of two round trips.
    pub async fn expect_no_message(&mut self) {
        for command in ["BEGIN", "ABORT"] {
            self.call(command, &[("transaction", "round-trip")]).await;
        }
        assert!(self.messages.is_empty(), "{:?}", self.messages);
    }

    pub async fn expect_closed(&mut self) {
        let frame = soon(self.read_frame()).await;
        assert!(frame.is_none(), "{frame:?}");
    }

    /// The next frame on the socket.
    pub async fn frame(&mut self) -> Frame {
        soon(self.read_frame()).await.expect("the broker closed the connection")
    }

    /// The next byte on the socket, which may be a heart-beat.
    pub async fn byte(&mut self) -> u8 {
        soon(self.socket.read_u8()).await.unwrap()
    }

    async fn read_frame(&mut self) -> Option<Frame> {
        let mut command = String::new();
        while command.is_empty() {
            command = self.read_line().await?;
        }
        assert!(["CONNECTED", "MESSAGE", "RECEIPT", "ERROR"].contains(&command.as_str()), "{command:?}");
        let mut frame = Frame { command, headers: Vec::new(), body: Vec::new() };
        while let line = self.read_line().await.unwrap()
            && !line.is_empty()
        {
            let (name, value) = line.split_once(':').filter(|(name, _)| !name.is_empty()).expect(&line);
            frame.headers.push((self.unescape(name), self.unescape(value)));
        }
        if let Some(length) = frame.header("content-length") {
            frame.body = vec![0; length.parse::<usize>().unwrap() + 1];
            self.socket.read_exact(&mut frame.body).await.unwrap();
        } else {
            self.socket.read_until(0, &mut frame.body).await.unwrap();
        }
        assert_eq!(frame.body.pop(), Some(0));
        Some(frame)
    }

    async fn read_line(&mut self) -> Option<String> {
        let mut line = Vec::new();
        self.socket.read_until(b'\n', &mut line).await.ok()?;
        assert_eq!(line.pop()?, b'\n');
        assert!(!line.contains(&0), "a NUL in the line {}", line.escape_ascii());
        Some(String::from_utf8(line).unwrap())
    }

    fn new_id(&mut self) -> String {
        self.last_id += 1;
        format!("receipt-{}", self.last_id)
    }

    /// Each character that this version escapes, with the letter after the backslash.
    fn escapes(&self) -> &'static [(char, char)] {
        const ALL: [(char, char); 4] = [('\\', '\\'), ('\n', 'n'), (':', 'c'), ('\r', 'r')];
        match self.version.as_str() {
            "1.2" => &ALL,
            "1.1" => &ALL[..3],
            _ => &[],
        }
    }

    fn escape(&self, text: &str) -> String {
        self.escapes().iter().fold(text.into(), |text, (plain, letter)| text.replace(*plain, &format!("\\{letter}")))
    }

    fn unescape(&self, raw: &str) -> String {
        let (mut text, mut characters) = (String::new(), raw.chars());
        while let Some(character) = characters.next() {
            if self.escapes().iter().all(|(plain, _)| *plain != character) {
                text.push(character);
                continue;
            }
            assert_eq!(character, '\\', "not escaped in {raw:?}");
            let letter = characters.next();
            text.push(self.escapes().iter().find(|escape| Some(escape.1) == letter).expect(raw).0);
        }
        text
    }
}

fn expect(frame: Frame, command: &str) -> Frame {
    assert_eq!(frame.command, command, "{:?} {}", frame.headers, frame.body.escape_ascii());
    frame
}
