//! A stream gives the same frames however it is cut.

#![no_main]

use trivium_fuzz::stomp::*;

libfuzzer_sys::fuzz_target!(|input: &[u8]| {
    let Some((&choice, stream)) = input.split_first() else { return };
    let rules = Rules { version: Version::NEWEST_FIRST[usize::from(choice % 3)], max_head: 200, max_body: 100 };
    let (whole, is_refused) = read(stream, rules, stream.len().max(1));
    let (in_pieces, is_refused_in_pieces) = read(stream, rules, usize::from(choice / 3 % 8) + 1);
    assert_eq!(whole, in_pieces);
    // A bad line may go unnoticed until its head has ended.
    assert!(is_refused || !is_refused_in_pieces);
});

/// Returns the sizes of the frames and of their bodies, and whether an error followed.
fn read(stream: &[u8], rules: Rules, piece: usize) -> (Vec<(usize, usize)>, bool) {
    let (mut framer, mut sizes, mut start) = (Framer::default(), Vec::new(), 0);
    for end in (piece..stream.len() + piece).step_by(piece).map(|end| end.min(stream.len())) {
        loop {
            start += line_ends(&stream[start..end]);
            let mut frame = <Frame>::default();
            match framer.next(&stream[start..end], rules, &mut frame) {
                Ok(true) => start += frame.size,
                Ok(false) => break,
                Err(_) => return (sizes, true),
            }
            frame.headers.iter().for_each(|header| drop(Destination::parse(&frame.unescape(header.value))));
            sizes.push((frame.size, frame.body.len()));
        }
    }
    (sizes, false)
}
