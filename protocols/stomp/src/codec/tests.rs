use super::escape::binary;
use super::*;
use proptest::collection::vec;
use proptest::prelude::*;
use proptest::test_runner::RngSeed;

const RULES: Rules = Rules { version: Version::V1_2, max_head: 8192, max_body: 64 };

type Owned = (Command, Vec<(Vec<u8>, Vec<u8>)>, Vec<u8>);

/// The frames in `stream`, when it arrives `step` bytes at a time.
fn frames(stream: &[u8], step: usize, rules: Rules) -> Result<Vec<Owned>, Malformed> {
    let (mut framer, mut frame, mut found, mut used) = (Framer::default(), Frame::default(), Vec::new(), 0);
    for arrived in (step..stream.len()).step_by(step).chain([stream.len()]) {
        loop {
            used += line_ends(&stream[used..arrived]);
            if !framer.next(&stream[used..arrived], rules, &mut frame)? {
                break;
            }
            let text = |raw| frame.unescape(raw).into_owned();
            let headers = frame.headers.iter().map(|header| (text(header.name), text(header.value))).collect();
            found.push((frame.command, headers, frame.body.to_vec()));
            used += frame.size;
        }
    }
    Ok(found)
}

fn written(version: Version, write: impl FnOnce(&mut HeaderWriter<'_>)) -> Vec<u8> {
    let mut out = b"SEND\n".to_vec();
    write(&mut HeaderWriter { out: &mut out, version });
    [&out[..], b"\n\0"].concat()
}

#[test]
fn frames_are_the_same_however_they_arrive() {
    let stream = b"\n\r\nSEND\r\na:b\r\ncontent-length:3\r\n\r\n\0\n\0\0\nACK\n\n\0SEND\nc:\n\nbody\0";
    let whole = frames(stream, stream.len(), RULES).unwrap();
    let bodies: Vec<_> = whole.iter().map(|(_, _, body)| &body[..]).collect();
    assert_eq!(bodies, [&b"\0\n\0"[..], b"", b"body"]);
    assert_eq!(whole[0].1[0], (b"a".to_vec(), b"b".to_vec()));
    for step in 1..stream.len() {
        assert_eq!(frames(stream, step, RULES).unwrap(), whole, "{step} bytes at a time");
    }
}

#[test]
fn faults_are_named_however_they_arrive() {
    let cases = [
        ("send\n\n\0".to_owned(), Malformed::UnknownCommand("send".into())),
        ("SEND\nplain\n\n\0".into(), Malformed::BadHeader("plain".into())),
        ("SEND\n:v\n\n\0".into(), Malformed::BadHeader(":v".into())),
        ("SEND\na:\\t\n\n\0".into(), Malformed::BadEscape(Version::V1_2)),
        ("SEND\na:b\\\n\n\0".into(), Malformed::BadEscape(Version::V1_2)),
        ("SEND\na:b\n\0".into(), Malformed::NulInHead),
        ("SEND\na:\0\n\n\0".into(), Malformed::NulInHead),
        ("SEND\ncontent-length:-1\n\n\0".into(), Malformed::BadLength("-1".into())),
        ("SEND\ncontent-length:1\n\nab\0".into(), Malformed::Unterminated(1)),
        ("SEND\ncontent-length:65\n\n".into(), Malformed::BodyTooLarge(64)),
        (format!("SEND\n\n{}", "x".repeat(65)), Malformed::BodyTooLarge(64)),
        (format!("SEND\na:{}", "x".repeat(8192)), Malformed::HeadTooLarge(8192)),
        (format!("SEND\n{}\n\0", "a:b\n".repeat(1025)), Malformed::TooManyHeaders),
    ];
    for (stream, fault) in cases {
        for step in [1, 7, stream.len()] {
            assert_eq!(frames(stream.as_bytes(), step, RULES), Err(fault.clone()), "{step} bytes at a time");
        }
    }
}

#[test]
fn a_partial_frame_is_not_parsed_again_until_it_may_be_whole() {
    for (start, more) in [("SEND\na:b\n", "c:d\n"), ("SEND\na:b\n\n", "\n\n"), ("SEND\ncontent-length:9\n\n", "\0")] {
        let (stream, mut framer) = (format!("{start}{more}"), Framer::default());
        assert_eq!(framer.next(start.as_bytes(), RULES, &mut <Frame>::default()), Ok(false));
        let mut untouched = <Frame>::default();
        assert_eq!(framer.next(stream.as_bytes(), RULES, &mut untouched), Ok(false));
        assert!(untouched.headers.is_empty(), "{start:?}");
    }
}

#[test]
fn destinations_take_rabbitmq_forms() {
    let queue = |name: &'static str| Ok(Destination::Queue(name.as_bytes().into()));
    let address = |name: &'static str| Ok(Destination::Address(name.as_bytes().into()));
    let exchange = |name: &'static str, key: &'static str| {
        Ok(Destination::Exchange { name: name.as_bytes().into(), key: key.as_bytes().into() })
    };
    let cases = [
        ("/queue/a%2fb", queue("a/b")),
        ("jobs", queue("jobs")),
        ("/amq/queue/q", address("q")),
        ("/reply-queue/a/b", address("a/b")),
        ("/topic/a%20b.%C3%A9.100%", exchange("amq.topic", "a%20b.é.100%")),
        ("/exchange/x", exchange("x", "")),
        ("/exchange/x/", exchange("x", "")),
        ("/exchange//q", exchange("", "q")),
        ("/temp-queue/t", Ok(Destination::TempQueue)),
        ("", Err(BadDestination::Empty)),
        ("/topic/", Err(BadDestination::Empty)),
        ("/exchange/", Err(BadDestination::Empty)),
        ("/topic/a/b", Err(BadDestination::Slash)),
        ("/exchange/x/a/b", Err(BadDestination::Slash)),
        ("/", Err(BadDestination::UnknownForm)),
    ];
    for (text, expected) in cases {
        assert_eq!(Destination::parse(text.as_bytes()), expected, "{text}");
    }
}

fn awkward_bytes() -> impl Strategy<Value = Vec<u8>> {
    vec(prop_oneof![9 => proptest::sample::select(&b"\n\r:\\%/2Fnrc "[..]), 1 => any::<u8>()], 1..12)
}

proptest! {
    #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(61613), ..ProptestConfig::default() })]

    #[test]
    fn a_search_finds_the_first(text in vec(proptest::sample::select(&b"\n\x0B\x8A\0\xFFabcdefgh"[..]), 0..40)) {
        prop_assert_eq!(scan::find(b'\n', &text), text.iter().position(|byte| *byte == b'\n'));
    }

    #[test]
    fn any_header_is_one_legal_line_and_whole_in_1_2(name in awkward_bytes(), value in awkward_bytes()) {
        for version in Version::NEWEST_FIRST {
            let stream = written(version, |headers| headers.any(&name, &value));
            prop_assert!(str::from_utf8(&stream).is_ok());
            let headers = frames(&stream, 1, Rules { version, ..RULES }).unwrap().remove(0).1;
            prop_assert_eq!(headers.len(), 1);
            if version == Version::V1_2 {
                let restored = |text: &Vec<u8>| binary(text).unwrap_or_else(|| text.clone());
                prop_assert_eq!((&restored(&headers[0].0), &restored(&headers[0].1)), (&name, &value));
            }
        }
    }

    #[test]
    fn any_exchange_and_key_survive_a_destination(name in awkward_bytes(), key in awkward_bytes()) {
        for version in Version::NEWEST_FIRST {
            let stream = written(version, |headers| headers.destination("to", destination::EXCHANGE, &[&name, &key]));
            let text = frames(&stream, 1, Rules { version, ..RULES }).unwrap().remove(0).1.remove(0).1;
            let expected = Destination::Exchange { name: (&name).into(), key: (&key).into() };
            prop_assert_eq!(Destination::parse(&text), Ok(expected));
        }
    }

    #[test]
    fn noise_is_accepted_or_refused_alike_at_any_pace(
        pieces in vec(proptest::sample::select(&["SEND\n", "\n", "\r", "\0", "a:", "\\", "content-length:", "1"][..]), 0..24),
    ) {
        let stream = format!("SEND\n{}\n\n\0", pieces.concat());
        prop_assert_eq!(frames(stream.as_bytes(), 1, RULES).ok(), frames(stream.as_bytes(), stream.len(), RULES).ok());
    }
}
