//! Whatever the Markdown, every part is within the limit, its markup is valid, and nothing is lost.

use operator_channels::Platform::{
    self, DingTalk, Discord, Feishu, Line, OneBot, Qq, Slack, Telegram, WhatsApp,
};
use operator_channels::{Part, render};
use proptest::prelude::*;
use proptest::sample::select;
use proptest::test_runner::{Config, RngSeed};

#[rustfmt::skip]
const SYNTAX: &[&str] = &[
    " ", " ", "\n", "\n\n", "\r\n", "\t", "*", "**", "_", "__", "~~", "`", "``", "\n```\n", "\n````\n", "\n> ", "\n- ",
    "\n  - ", "\n# ", "\n---\n", "|", "\n|-|-|\n", "[", "]", "![", "\\", "<", ">", "&", "<!here>", "</b>",
    "](https://e.test/a_b?c&d)", " https://e.test/_a_ ", "\u{a0}", "<br>", "：",
];
/// Characters that are never syntax, so that each must come out.
const CONTENT: &[&str] = &["ж", "語", "😀", "é"];

fn any_markdown() -> impl Strategy<Value = String> {
    let content = (select(CONTENT), prop_oneof![30 => 1..8_usize, 1 => 300..2500_usize]);
    let token = prop_oneof![
        60 => select(SYNTAX).prop_map(str::to_owned),
        1 => select(SYNTAX).prop_map(|syntax| syntax.repeat(200)),
        40 => content.prop_map(|(text, count)| text.repeat(count)),
    ];
    prop::collection::vec(token, 0..120).prop_map(|tokens| tokens.concat())
}

/// Markdown that uses every style, and the words that a reader should see of it.
fn styled_markdown() -> impl Strategy<Value = (String, String)> {
    let enclosures = [("", ""), ("**", "**"), ("*", "*"), ("~~", "~~"), ("`", "`"), ("\n```\n", "\n```\n")];
    let words = prop::collection::vec(select(&["a<b", "c&&d", "e_f", "語😀g", "2*3", "h\ni"][..]), 1..150);
    prop::collection::vec((select(enclosures.to_vec()), words), 1..20).prop_map(|spans| {
        let marked = spans.iter().map(|((open, close), words)| format!("{open}{}{close} ", words.join(" ")));
        (marked.collect(), spans.iter().map(|(_, words)| words.concat()).collect())
    })
}

fn escaped(text: &str) -> String {
    text.replace('&', "&amp;").replace('<', "&lt;").replace('>', "&gt;")
}

/// The text of `html`, after checking that its tags are known and nested and all else is escaped.
fn telegram_text(html: &str) -> String {
    let mut open = Vec::new();
    let mut pieces = html.split('<');
    let mut raw = pieces.next().unwrap().to_owned();
    for piece in pieces {
        let (tag, text) = piece.split_once('>').unwrap();
        match tag.strip_prefix('/') {
            Some(name) => assert_eq!(open.pop(), Some(name)),
            None => open.extend(tag.split(' ').next()),
        }
        assert!(open.iter().all(|name| ["a", "b", "i", "s", "code", "pre", "blockquote"].contains(name)));
        raw.push_str(text);
    }
    let text = raw.replace("&lt;", "<").replace("&gt;", ">").replace("&amp;", "&");
    assert!(open.is_empty() && escaped(&text) == raw, "{html}");
    text
}

fn assert_sendable(platform: Platform, Part { markup, plain, .. }: &Part) {
    let units = |text: &str| text.encode_utf16().count();
    assert!(!markup.trim().is_empty() && !plain.trim().is_empty());
    match platform {
        Telegram => {
            assert!(units(&telegram_text(markup)) <= 4096 && units(plain) <= 4096);
            assert!(markup.matches('<').count() <= 2 * 100);
        }
        Discord => {
            assert!(units(markup) <= 2000 && units(plain) <= 2000);
            let fences = markup.lines().filter(|line| line.starts_with("```")).count();
            assert!(fences.is_multiple_of(2), "{markup}");
        }
        Feishu | DingTalk => {
            let json = |text: &str| serde_json::Value::from(text).to_string();
            let fits = |text: &str| match platform {
                Feishu => json(&json(text)).len() < 29_000,
                _ => json(text).len() < 15_000,
            };
            assert!([markup, plain].iter().all(|text| units(text) <= 4000 && fits(text)));
            let fences = markup.lines().filter(|line| line.starts_with("```")).count();
            assert!(fences.is_multiple_of(2), "{markup}");
        }
        WhatsApp => {
            assert!(units(markup) <= 4096 && units(plain) <= 4096);
            assert!(markup.matches("```").count().is_multiple_of(2), "{markup}");
        }
        OneBot => assert!(units(plain) <= 3000 && markup == plain),
        Qq => {
            assert!(units(markup) <= 4000 && units(plain) <= 4000);
            assert_eq!(markup.lines().filter(|line| line.starts_with("```")).count() % 2, 0, "{markup}");
        }
        Line => assert!(units(plain) <= 5000 && markup == plain),
        _ => {
            assert!([markup, &escaped(plain)].iter().all(|text| units(text) <= 3000 && text.len() <= 3900));
            assert!(markup.split('<').skip(1).all(|link| link.starts_with("https://") && link.contains('>')));
            assert!(markup.matches("```").count().is_multiple_of(2), "{markup}");
        }
    }
}

fn content_counts(text: &str) -> Vec<usize> {
    CONTENT.iter().map(|content| text.matches(content).count()).collect()
}

proptest! {
    #![proptest_config(Config { cases: 96, rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Config::default() })]

    #[test]
    fn any_markdown_is_sendable_and_whole(markdown in any_markdown()) {
        for platform in [Telegram, Discord, Slack, WhatsApp, Line, Feishu, DingTalk, Qq, OneBot] {
            let parts = render(platform, &markdown);
            prop_assert_eq!(parts.is_empty(), markdown.trim().is_empty());
            parts.iter().for_each(|part| assert_sendable(platform, part));
            let (markup, plain): (String, String) = parts.into_iter().map(|part| (part.markup, part.plain)).unzip();
            // A wide table repeats its headings.
            for shown in [content_counts(&markup), content_counts(&plain)] {
                prop_assert!(shown.iter().zip(content_counts(&markdown)).all(|(shown, written)| *shown >= written));
            }
        }
    }

    #[test]
    fn styled_words_arrive_once_and_in_order((markdown, words) in styled_markdown()) {
        let squeezed = |text: &str| text.split_whitespace().collect::<String>();
        for platform in [Telegram, Discord, Slack, WhatsApp, Line, Feishu, DingTalk, Qq, OneBot] {
            let parts = render(platform, &markdown);
            parts.iter().for_each(|part| assert_sendable(platform, part));
            prop_assert_eq!(parts.iter().map(|part| squeezed(&part.plain)).collect::<String>(), squeezed(&words));
            let unmarked = |text: &str| squeezed(text).replace(['*', '_', '~', '`', '\\'], "");
            let shown = parts.iter().map(|part| match platform {
                Telegram => telegram_text(&part.markup),
                Feishu => "<&*_".chars().fold(part.markup.clone(), |text, sign| {
                    text.replace(&format!("&#{};", u32::from(sign)), &sign.to_string())
                }),
                _ => part.markup.replace("&lt;", "<").replace("&amp;", "&"),
            });
            prop_assert_eq!(unmarked(&shown.collect::<String>()), unmarked(&words));
        }
    }
}
