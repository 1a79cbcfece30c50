//! The quick check of a table agrees with its parser, and properties that were read can be written and read again.

#![no_main]

use trivium_fuzz::amqp::*;

libfuzzer_sys::fuzz_target!(|input: &[u8]| {
    _ = Frame::parse(input, 4096);
    if let Ok((id, arguments)) = MethodId::split(input) {
        _ = (ConnectionRequest::parse(id, arguments), ChannelRequest::parse(id, arguments));
        _ = (Publish::parse(arguments), Settle::parse(id, arguments));
    }
    assert_eq!(table::check(input, |_| {}), table::parse(input).map(drop));

    let Ok(header) = ContentHeader::parse(input) else { return };
    let Ok(properties) = BasicProperties::parse(header.properties) else { return };
    assert_eq!(written(&properties), header.properties);
    if let Ok(once) = rewritten(header.properties) {
        assert_eq!(rewritten(&once).as_ref(), Ok(&once));
    }
});

fn written(properties: &BasicProperties<'_>) -> Vec<u8> {
    let mut out = Vec::new();
    properties.write(&mut out);
    out
}

/// By way of decoded headers, which gives some types another letter.
fn rewritten(encoded: &[u8]) -> Result<Vec<u8>, Malformed> {
    let properties = BasicProperties::parse(encoded)?;
    let headers = table::parse(properties.encoded_headers())?;
    Ok(written(&BasicProperties { headers: Some(Headers::Decoded(&headers)), ..properties }))
}
