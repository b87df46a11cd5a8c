//! People are known by a phone number, or by an id that is scoped to the business.

use crate::UserId;

pub(super) fn parse(word: &str) -> UserId {
    if is_scoped(word) {
        return UserId::Valid(word.into());
    }
    // Address books add other spaces, dashes and invisible direction marks. `(0)` is dialled only within the country.
    let digits: String = word.replace("(0)", "").chars().filter(|c| c.is_alphanumeric()).collect();
    if digits.is_empty() || !digits.bytes().all(|byte| byte.is_ascii_digit()) {
        return UserId::Other;
    }
    let number = digits.strip_prefix("00").unwrap_or(&digits);
    if number.starts_with('0') || !(7..=15).contains(&number.len()) {
        return UserId::Mistake(
            "write the whole phone number with its country code, as in \"+44 7700 900123\"",
        );
    }
    UserId::Valid(without_mobile_digit(number).unwrap_or_else(|| number.into()))
}

/// Such as `US.1349120865` or `US.ENT.1349120865`.
pub(super) fn is_scoped(word: &str) -> bool {
    word.split_once('.').is_some_and(|(country, rest)| {
        let id = rest.strip_prefix("ENT.").unwrap_or(rest);
        country.len() == 2
            && country.bytes().all(|byte| byte.is_ascii_uppercase())
            && (1..=128).contains(&id.len())
            && id.bytes().all(|byte| byte.is_ascii_alphanumeric())
    })
}

/// Mobile numbers in Mexico, Argentina and Brazil are written with and without one extra digit.
pub(super) fn without_mobile_digit(number: &str) -> Option<String> {
    let at = match number.as_bytes() {
        _ if number.len() != 13 || !number.is_ascii() => return None,
        [b'5', b'2', b'1', ..] | [b'5', b'4', b'9', ..] => 2,
        // With a lower digit after the nine, the shorter number would be somebody's landline.
        [b'5', b'5', _, _, b'9', b'6'..=b'9', ..] => 4,
        _ => return None,
    };
    Some([&number[..at], &number[at + 1..]].concat())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_spellings_of_one_number_are_one_id() {
        for (written, id) in [
            ("+1 (555) 010-0001", "15550100001"),
            ("\u{202a}+1\u{a0}555\u{2011}010.0001\u{202c}", "15550100001"),
            ("0044 (0)7700 900123", "447700900123"),
            ("5215500000001", "525500000001"),
            ("+54 9 11 0000-0001", "541100000001"),
            ("+55 11 98000-0001", "551180000001"),
            ("+55 11 93000-0001", "5511930000001"),
            ("US.15550100001", "US.15550100001"),
            ("US.ENT.1a", "US.ENT.1a"),
        ] {
            assert_eq!(parse(written), UserId::Valid(id.into()), "{written}");
        }
    }

    #[test]
    fn a_local_number_is_a_mistake_and_a_name_is_no_id() {
        assert!(matches!(parse("07700 900123"), UserId::Mistake(_)));
        assert_eq!(["sam15550100001", "us.15550100001", ""].map(parse), [const { UserId::Other }; 3]);
    }
}
