use crate::bench::{BATCH, Bench, draft, queue};
use divan::Bencher;
use trivium_core::{AckMode, TOPIC_EXCHANGE};

/// Each message has another key, so that no look-up is reused.
#[divan::bench(args = [1, 1000, 100_000])]
fn topic_among_bindings(bencher: Bencher<'_, '_>, bindings: usize) {
    let mut bench = Bench::new();
    bench.consume(queue("q"), AckMode::Auto);
    (0..bindings).for_each(|index| bench.bind("q", &format!("site.{index}.*")));
    let keys: Vec<_> = (0..BATCH).map(|index| format!("site.{}.{index}", index * 7919 % bindings)).collect();
    bench.time(bencher, 1, |index| draft(TOPIC_EXCHANGE, &keys[index], &[0; 16]));
}

#[divan::bench(args = [10, 1000])]
fn fan_out(bencher: Bencher<'_, '_>, queues: usize) {
    let mut bench = Bench::new();
    for name in (0..queues).map(|index| index.to_string()) {
        bench.consume(queue(&name), AckMode::Auto);
        bench.bind(&name, "news");
    }
    bench.time(bencher, queues, |_| draft(TOPIC_EXCHANGE, "news", &[0; 16]));
}
