//! Run with `cargo bench -p trivium-benches`. Each figure is for one message.

mod bench;
mod codecs;
mod queue;
mod router;
mod store;

#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

fn main() {
    divan::main();
}
