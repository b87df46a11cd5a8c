//! Slack's escaping, in both directions.

use crate::translate::after_mention;

pub(super) fn escape(text: &str) -> String {
    text.replace('&', "&amp;").replace('<', "&lt;").replace('>', "&gt;")
}

/// The text as its author typed it, less mentions of `bot_id`, and whether it had one.
pub(super) fn as_typed(mut rest: &str, bot_id: &str) -> (String, bool) {
    let mut text = String::with_capacity(rest.len());
    let mut mentioned = false;
    while let Some((before, tail)) = rest.split_once('<')
        && let Some((token, after)) = tail.split_once('>')
    {
        text.push_str(before);
        rest = after;
        let (target, label) = token.split_once('|').unwrap_or((token, ""));
        if target.strip_prefix('@') == Some(bot_id) {
            mentioned = true;
            rest = after_mention(&text, after);
        } else {
            text.extend(spelled_out(target, label));
        }
    }
    text.push_str(rest);
    (text.trim().replace("&lt;", "<").replace("&gt;", ">").replace("&amp;", "&"), mentioned)
}

fn spelled_out<'a>(target: &'a str, label: &'a str) -> [&'a str; 4] {
    // Slack links a bare host name, address or number by itself, and keeps what was typed as the label.
    let linked_by_slack = target.split_once(':').is_some_and(|(scheme, address)| {
        scheme == "tel" || address.trim_start_matches('/') == label || target == label
    });
    match (target.split_at_checked(1), label) {
        (Some(("!", name)), "") => ["@", name, "", ""],
        (_, "") => [target, "", "", ""],
        (Some((sign @ ("@" | "#"), _)), _) => [sign, label, "", ""],
        (Some(("!", _)), _) => [label, "", "", ""],
        _ if linked_by_slack => [label, "", "", ""],
        _ => [label, " (", target, ")"],
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    use super::*;

    #[test]
    fn links_and_names_read_as_they_were_typed() {
        for (sent, typed) in [
            ("curl <https://example.test/?a=1&amp;b=2> &gt; f", "curl https://example.test/?a=1&b=2 > f"),
            ("cat <http://main.rs|main.rs> <mailto:a@b.test|a@b.test>", "cat main.rs a@b.test"),
            ("<https://example.test|the docs>", "the docs (https://example.test)"),
            ("<!here> <#C1|general> <@U1> <!subteam^S1|@ops>", "@here #general @U1 @ops"),
            ("&lt;@UBOT&gt; &amp;lt; <> <", "<@UBOT> &lt;  <"),
        ] {
            assert_eq!(as_typed(sent, "UBOT"), (typed.to_owned(), false));
        }
    }

    #[test]
    fn the_bots_mention_is_removed() {
        assert_eq!(as_typed("<@UBOT> ask <@UBOT|bot> now", "UBOT"), ("ask now".to_owned(), true));
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Default::default() })]

        #[test]
        fn escaping_is_undone(text in "(<|>|&|amp;|lt;|@U|\\||é| ){0,16}") {
            prop_assert_eq!(as_typed(&escape(&text), "U"), (text.trim().to_owned(), false));
        }
    }
}
