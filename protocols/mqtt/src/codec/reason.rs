//! Reason codes, and the faults that carry one.

use std::borrow::Cow;

/// A reason code of version 5. The encoder maps it for older clients.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Reason(pub u8);

impl Reason {
    pub const SUCCESS: Reason = Reason(0x00);
    pub const NO_MATCHING_SUBSCRIBERS: Reason = Reason(0x10);
    pub const NO_SUBSCRIPTION_EXISTED: Reason = Reason(0x11);
    pub const UNSPECIFIED: Reason = Reason(0x80);
    pub const MALFORMED: Reason = Reason(0x81);
    pub const PROTOCOL_ERROR: Reason = Reason(0x82);
    pub const IMPLEMENTATION_SPECIFIC: Reason = Reason(0x83);
    pub const UNSUPPORTED_VERSION: Reason = Reason(0x84);
    pub const CLIENT_ID_INVALID: Reason = Reason(0x85);
    pub const BAD_LOGIN: Reason = Reason(0x86);
    pub const NOT_AUTHORIZED: Reason = Reason(0x87);
    pub const SERVER_UNAVAILABLE: Reason = Reason(0x88);
    pub const SHUTTING_DOWN: Reason = Reason(0x8B);
    pub const BAD_AUTHENTICATION_METHOD: Reason = Reason(0x8C);
    pub const KEEP_ALIVE_TIMEOUT: Reason = Reason(0x8D);
    pub const TAKEN_OVER: Reason = Reason(0x8E);
    pub const TOPIC_NAME_INVALID: Reason = Reason(0x90);
    pub const TOPIC_ALIAS_INVALID: Reason = Reason(0x94);
    pub const PACKET_TOO_LARGE: Reason = Reason(0x95);
    pub const QUOTA_EXCEEDED: Reason = Reason(0x97);
    pub const ADMINISTRATIVE_ACTION: Reason = Reason(0x98);

    pub fn is_failure(self) -> bool {
        self.0 >= 0x80
    }

    pub fn because(self, cause: impl Into<Cow<'static, str>>) -> Fault {
        Fault(Box::new((self, cause.into())))
    }
}

/// Why a packet is refused or a connection ends. Boxed, so that results on the hot path stay small.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Fault(Box<(Reason, Cow<'static, str>)>);

impl Fault {
    #[cold]
    pub fn malformed(cause: &'static str) -> Fault {
        Reason::MALFORMED.because(cause)
    }

    #[cold]
    pub fn protocol(cause: &'static str) -> Fault {
        Reason::PROTOCOL_ERROR.because(cause)
    }

    pub fn reason(&self) -> Reason {
        self.0.0
    }

    pub fn cause(&self) -> &str {
        &self.0.1
    }
}
