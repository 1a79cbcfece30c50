use super::*;
use futures_util::{FutureExt, SinkExt};
use proptest::collection::vec;
use proptest::prelude::*;
use proptest::test_runner::RngSeed;
use tokio_websockets::{ClientBuilder, Config, Message};

/// What an independent client sends, with a ping before each message.
fn sent_by_a_client(messages: &[Vec<u8>], frame_size: usize) -> Vec<u8> {
    let builder = ClientBuilder::new().config(Config::default().frame_size(frame_size));
    let mut client = builder.take_over(tokio::io::join(tokio::io::empty(), Vec::new()));
    for (number, message) in messages.iter().enumerate() {
        for message in [Message::ping(number.to_string()), Message::binary(message.clone())] {
            client.send(message).now_or_never().unwrap().unwrap();
        }
    }
    client.into_inner().into_inner().1
}

fn decode_in_pieces(decoder: &mut Decoder, wire: &[u8], piece: usize) -> (Vec<u8>, Result<(), Ending>) {
    let mut data = Vec::new();
    let result = wire.chunks(piece).try_for_each(|piece| {
        let start = data.len();
        data.extend_from_slice(piece);
        decoder.decode(&mut data, start)
    });
    (data, result)
}

proptest! {
    #![proptest_config(ProptestConfig { cases: 64, rng_seed: RngSeed::Fixed(1), ..ProptestConfig::default() })]

    #[test]
    fn data_survives_any_fragments_and_reads(
        lengths in vec(prop_oneof![0..300_usize, 65_530..65_540_usize], 1..5),
        frame_size in prop_oneof![1..200_usize, Just(1 << 20)],
        piece in prop_oneof![1..20_usize, 20..100_000_usize],
    ) {
        let messages: Vec<Vec<u8>> = lengths.iter().map(|&len| (0..len).map(|at| (at % 251) as u8).collect()).collect();
        let mut decoder = Decoder::default();
        let decoded = decode_in_pieces(&mut decoder, &sent_by_a_client(&messages, frame_size), piece);
        prop_assert_eq!(decoded, (messages.concat(), Ok(())));
        prop_assert_eq!(decoder.take_ping(), Some((messages.len() - 1).to_string().into_bytes()));
    }

    #[test]
    fn noise_gives_the_same_result_however_it_is_cut(
        noise in vec(prop_oneof![any::<u8>(), 0x80..0x8b_u8, Just(0), 0xfe..=0xff_u8], 0..60),
        piece in 1..9_usize,
    ) {
        let decode = |piece| decode_in_pieces(&mut Decoder::default(), &noise, piece);
        prop_assert_eq!(decode(piece), decode(usize::MAX));
    }
}

#[test]
fn a_violation_is_named_and_the_data_before_it_is_kept() {
    let cases: [(&[u8], &str); 6] = [
        (b"\xc2\x80", "a reserved bit is set"),
        (b"\x82\x00", "a frame is not masked"),
        (b"\x83\x80", "unknown opcode"),
        (b"\x09\x80", "a control frame is fragmented or too long"),
        (b"\x89\xfe\x00\x7e", "a control frame is fragmented or too long"),
        (b"\x80\x80\0\0\0\0", "the fragments of a message are out of order"),
    ];
    for (frame, why) in cases {
        let decoded = decode_in_pieces(&mut Decoder::default(), &[b"\x82\x82\0\0\0\0ok", frame].concat(), 100);
        assert_eq!(decoded, (b"ok".into(), Err(Ending::Violation(why))));
    }
}
