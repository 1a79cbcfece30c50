//! A stream gives the same data, ending and ping however it is cut.

#![no_main]

use trivium_fuzz::websocket::{Decoder, Ending};

libfuzzer_sys::fuzz_target!(|input: &[u8]| {
    if let Some((&piece, stream)) = input.split_first() {
        assert_eq!(decode(stream, usize::from(piece) + 1), decode(stream, usize::MAX));
    }
});

fn decode(stream: &[u8], piece: usize) -> (Vec<u8>, Result<(), Ending>, Option<Vec<u8>>) {
    let (mut decoder, mut data) = (Decoder::default(), Vec::new());
    let ending = stream.chunks(piece).try_for_each(|piece| {
        let start = data.len();
        data.extend_from_slice(piece);
        decoder.decode(&mut data, start)
    });
    (data, ending, decoder.take_ping())
}
