use crate::bench::{Bench, draft, queue};
use divan::Bencher;
use trivium_core::{AckMode, QueueSpec, Value};

#[divan::bench(args = [AckMode::Auto, AckMode::Manual])]
fn plain(bencher: Bencher<'_, '_>, ack: AckMode) {
    let mut bench = Bench::new();
    bench.consume(queue("q"), ack);
    bench.time(bencher, 1, |_| draft("", "q", &[0; 256]));
}

#[divan::bench(args = ["x-message-ttl", "x-max-length", "x-max-priority"])]
fn with_argument(bencher: Bencher<'_, '_>, argument: &'static str) {
    let mut bench = Bench::new();
    let value = Value::U32(if argument == "x-max-priority" { 10 } else { 1_000_000 });
    bench.consume(QueueSpec { arguments: [(argument, value)].into_iter().collect(), ..queue("q") }, AckMode::Manual);
    bench.time(bencher, 1, |_| draft("", "q", &[0; 256]));
}
