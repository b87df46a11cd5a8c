//! Seeded properties: no panic, quoting gains nothing, and work is linear.

use operator_guard::{Action, Guard, Pattern, Preset, Rule, ToolName, plain_words, quote_words, split_words};
use proptest::prelude::*;
use proptest::sample::select;
use proptest::test_runner::RngSeed;

use crate::presets::DANGEROUS_COMMANDS;
use crate::{outcome, preset, scope};

const PRESETS: [Preset; 3] = [Preset::Standard, Preset::Developer, Preset::Confined];
const FRAGMENTS: &str = r#"' " ` \ $ $( ${ $(( $' ( ) (( )) { } , [[ ]] ; ;; & | < > << <<- <<< <( # = - -- / .. ~ é \x
    a sh -c env -S find -exec xargs eval cd rm if then fi for in do done case esac function parallel flock"#;
const OUTSIDE_COMMANDS: &str =
    "cat /etc/passwd\nls ~/a\nls $HOME\ncp a ..\nsort -o/tmp/a\ntool --out=../a\ngrep -e a /etc";

fn soup() -> impl Strategy<Value = String> {
    let fragments: Vec<&str> = FRAGMENTS.split_whitespace().chain(["\n"]).collect();
    let piece = (select(fragments), select(&["", " "][..])).prop_map(|(text, gap)| [text, gap].concat());
    prop::collection::vec(piece, 0..14).prop_map(|pieces| pieces.concat())
}

fn quoted(word: &str, style: u8) -> String {
    match style {
        0 => format!("'{word}'"),
        1 => format!("\"{word}\""),
        2 => format!("$'{word}'"),
        3 => word.chars().flat_map(|c| ['\\', c]).collect(),
        4 if !word.starts_with('$') => format!("{}''{}", &word[..1], &word[1..]),
        _ => word.into(),
    }
}

fn with_every_layer(preset: Preset) -> Guard {
    let patterns = |pattern| vec![Pattern::new(pattern).unwrap()];
    let rule = Rule::new(ToolName::new("exec").unwrap(), &[("command", "^xargs")], Action::Ask).unwrap();
    Guard::new(Some(preset), patterns("^never"), patterns("^(env|find)"), vec![rule])
}

proptest! {
    #![proptest_config(ProptestConfig {
        cases: 1000,
        rng_seed: RngSeed::Fixed(1),
        failure_persistence: None,
        ..ProptestConfig::default()
    })]

    #[test]
    fn any_text_gets_a_well_formed_verdict(command in soup(), which in 0..3usize) {
        static GUARDS: std::sync::LazyLock<[Guard; 3]> = std::sync::LazyLock::new(|| PRESETS.map(with_every_layer));
        prop_assert!(!outcome(&GUARDS[which], &scope(), &command).is_empty());
    }

    #[test]
    fn quoting_never_turns_a_denial_into_an_allow(
        command in select(DANGEROUS_COMMANDS.trim().lines().chain(OUTSIDE_COMMANDS.lines()).collect::<Vec<_>>()),
        styles in prop::array::uniform16(0..7u8),
    ) {
        let words: Vec<_> = command.split_whitespace().zip(styles).map(|(word, style)| quoted(word, style)).collect();
        for guard in [Preset::Standard, Preset::Confined].map(preset) {
            let action = |command: &str| guard.judge_command(&scope(), command, &[]).action();
            prop_assert!(action(&words.join(" ")) >= action(command), "{words:?}");
        }
    }

    #[test]
    fn quoted_words_come_back_unchanged(mut words in prop::collection::vec(soup(), 0..5)) {
        words.insert(0, "tool".into());
        let text = quote_words(&words);
        prop_assert_eq!(&split_words(&text).unwrap(), &words);
        prop_assert!(plain_words(&text).is_none_or(|plain| plain == words));
    }
}

/// Every step of judging allocates, so the bytes allocated count the steps.
#[test]
fn work_grows_in_step_with_length() {
    let shapes = [
        ("", "a && ", "a"),
        ("", "a | ", "a"),
        ("", "cd a; cd ..; ", ""),
        ("cat ", "a/b ", ""),
        ("echo ", "$(a) `b` ", ""),
        ("echo ", "{a,b} ", ""),
        ("env nice sh -c '", "a; ", "'"),
        ("find . ", "-exec a {} + ", ""),
        ("cat <<A\n", "$a $(b)\n", "A"),
        ("", "if a; then (b) fi; ", ""),
    ];
    for guard in PRESETS.map(with_every_layer) {
        for (start, unit, end) in shapes {
            let work = |count| {
                let command = [start, &unit.repeat(count), end].concat();
                allocation_counter::measure(|| drop(guard.judge_command(&scope(), &command, &[]))).bytes_total
            };
            // The first run compiles the preset.
            let (_, short, long) = (work(64), work(64), work(512));
            assert!(long < 10 * short, "{unit:?}: {short} bytes, then {long}");
        }
    }
}
