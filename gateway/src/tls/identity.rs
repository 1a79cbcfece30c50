//! The user that a verified certificate names.

use crate::config::CertificateName;
use x509_cert::Certificate;
use x509_cert::der::Decode;
use x509_cert::ext::pkix::SubjectAltName;
use x509_cert::ext::pkix::name::GeneralName;

pub fn user_of(certificate: &[u8], from: CertificateName) -> Option<String> {
    let certificate = Certificate::from_der(certificate).ok()?;
    let facts = certificate.tbs_certificate();
    match from {
        CertificateName::CommonName => Some(facts.subject().common_name().ok()??.value().into_owned()),
        CertificateName::DistinguishedName => Some(facts.subject().to_string()),
        CertificateName::DnsName => {
            let (_, SubjectAltName(names)) = facts.get_extension().ok()??;
            names
                .iter()
                .find_map(|name| if let GeneralName::DnsName(name) = name { Some(name.to_string()) } else { None })
        }
    }
}
