//! What all the commands share: their output, their errors and their help.

use super::trivium;
use crate::harness::Broker;
use std::io::{self, PipeWriter};

pub fn closed_pipe() -> PipeWriter {
    io::pipe().unwrap().1
}

#[test]
fn status_and_health_describe_the_broker() {
    let broker = Broker::start();
    let status = broker.cli("status").ok();
    assert!(status.contains(&format!("Trivium {}", env!("CARGO_PKG_VERSION"))), "{status}");
    assert!(status.contains(&format!("127.0.0.1 port {}", broker.mqtt().port())), "{status}");
    assert!(broker.cli("status").json()["nodes"][0]["mem_used"].as_u64() > Some(0));
    assert_eq!(broker.cli("health").login("nobody", "wrong").ok(), "ok\n");
}

#[test]
fn errors_say_what_to_do() {
    let broker = Broker::start();
    // Nothing can listen on port 0.
    trivium("health --url http://127.0.0.1:0").fails_with("start a broker with `trivium`, or name another with --url");
    broker.cli("queues").login("guest", "wrong").fails_with("Log in with --user and --password");
    broker.cli("queues --user ann").fails_with("TRIVIUM_PASSWORD");
    trivium(&format!("queues --url http://{}", broker.amqp())).fails_with("check the port in --url");
    trivium("queues --url http://127.0.0.1:99999").fails_with("the port is not a number");
    trivium(&format!("queues --url https://{} --ca-file missing.pem", broker.http())).fails_with("missing.pem");
}

#[test]
fn a_users_text_cannot_steer_the_terminal() {
    let (broker, name) = (Broker::start(), "a\u{1B}[2J\u{9B}\u{202E}z");
    let printed = [
        broker.cli("queues create").arg(name).ok(),
        broker.cli("publish --queue").arg(name).input(b"\x1B]0;x\x07\n\xFF").ok() + &broker.cli("queues").ok(),
        broker.cli("queues delete").arg(name).error(),
        broker.cli("queues show").arg(name).ok(),
        broker.cli("queues peek").arg(name).ok(),
        broker.cli("subscribe -n 1 --queue").arg(name).ok(),
    ];
    for text in &printed {
        assert!(text.contains(r"a\u{1b}[2J\u{9b}\u{202e}z") && text.is_ascii() && !text.contains('\x1B'), "{text:?}");
    }
    assert!(printed[5].ends_with(" \\u{1b}]0;x\\u{7}\\n\\xff\n"));
}

#[test]
fn a_closed_pipe_ends_a_command_quietly() {
    let broker = Broker::start();
    for arguments in ["exchanges", "definitions export", "completions bash"] {
        let mut run = broker.cli(arguments);
        run.command.stdout(closed_pipe());
        assert_eq!(run.start().ok().1, "");
    }
}

#[test]
fn completions_and_the_manual_cover_every_command() {
    let (help, completions) = (trivium("--help").ok(), trivium("completions fish").ok());
    let commands = help.lines().skip_while(|line| *line != "Commands:").skip(1);
    let commands: Vec<_> = commands.map_while(|line| line.split_whitespace().next()).collect();
    assert!(commands.contains(&"queues"));
    for command in commands.into_iter().filter(|command| *command != "help") {
        assert!(completions.contains(&format!("-a \"{command}\"")), "{command}");
        assert!(include_str!("../../../docs/command-line.md").contains(&format!("`{command}")), "{command}");
    }
}

#[test]
fn help_shows_no_secret() {
    let help = trivium("queues --help").login("ann", "hunter2").env("TRIVIUM_URL", "http://ann:hunter2@localhost").ok();
    assert!(help.contains("TRIVIUM_PASSWORD") && !help.contains("hunter2"), "{help}");
}
