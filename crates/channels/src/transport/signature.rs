//! Checks that a webhook came from its platform. All take constant time, and fail if the secret is empty.

use base64::prelude::{BASE64_STANDARD, Engine};
use ring::hmac::{self, HMAC_SHA256, Key, Tag};
use subtle::ConstantTimeEq;

/// Whether `signature` is the HMAC-SHA256 of `body`, in base64.
pub(crate) fn is_base64_hmac(secret: &str, body: &[u8], signature: &str) -> bool {
    !secret.is_empty() && is_same_secret(&BASE64_STANDARD.encode(sign(secret, body)), signature)
}

/// Whether `signature` is the HMAC-SHA256 of `body`, in hexadecimal.
pub(crate) fn is_hex_hmac(secret: &str, body: &[u8], signature: &str) -> bool {
    let expected: String = sign(secret, body).as_ref().iter().map(|byte| format!("{byte:02x}")).collect();
    !secret.is_empty() && is_same_secret(&expected, &signature.to_ascii_lowercase())
}

pub(crate) fn is_same_secret(expected: &str, given: &str) -> bool {
    !expected.is_empty() && bool::from(expected.as_bytes().ct_eq(given.as_bytes()))
}

fn sign(secret: &str, body: &[u8]) -> Tag {
    hmac::sign(&Key::new(HMAC_SHA256, secret.as_bytes()), body)
}

#[cfg(test)]
mod tests {
    use super::*;

    // Both were computed with OpenSSL.
    const BASE64: &str = "3EaYNVf+oSe0OvchRn65s/3iM4/j4U9RlSqoR4wT01U=";
    const HEX: &str = "dc46983557fea127b43af721467eb9b3fde2338fe3e14f51952aa8478c13d355";

    #[test]
    fn only_the_signature_of_this_body_with_this_secret_passes() {
        for (check, signature) in
            [(is_base64_hmac as fn(&str, &[u8], &str) -> bool, BASE64), (is_hex_hmac, HEX)]
        {
            assert!(check("secret", b"body", signature));
            assert!(!check("secret", b"body ", signature) && !check("other", b"body", signature));
            assert!(!check("secret", b"body", &signature[..20]) && !check("secret", b"body", ""));
        }
    }

    #[test]
    fn an_empty_secret_passes_nothing() {
        assert!(!is_base64_hmac("", b"body", &BASE64_STANDARD.encode(sign("", b"body"))));
        assert!(!is_same_secret("", ""));
    }
}
