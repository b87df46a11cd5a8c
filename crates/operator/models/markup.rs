//! Some servers leave a model's reasoning, or its tool calls, in the text of its answer. This takes them out, and
//! leaves alone an answer that only speaks of such tags.

use std::sync::LazyLock;

use regex::Regex;

use super::Tool;

const THOUGHT: &str =
    r"(?i-u:(?:[a-z]{1,16}:)?(?:think|thinking|thoughts?|reasoning|reasoning_content|scratchpad|analysis))";
const CALL_TAG: &str = r"<(?:[a-z]{1,16}:)?(?:tool_calls?|tool_use|function_calls?)>|<function=|<invoke name=|\[TOOL_CALLS\]|<[|｜](?:python_tag|tool[_▁]call|DSML)|<\|channel\|>commentary to=";
const CALL_JSON: &str = r#"(?:<[a-z_]{1,16}>\s*)?(?:\[\s*)?\{\s*(?:"type":\s*"function",\s*)?(?:"function":\s*\{\s*)?"(?:name|tool)":\s*"(?<tool>[A-Za-z0-9_-]{1,64})",\s*"(?:arguments|parameters|input)""#;
/// After one of these words, a tag is the subject of a sentence.
const PROSE: [&str; 8] = [" and ", " is ", " tag ", " tags ", " marks ", " opens ", " starts ", " blocks "];
/// How far from the end of a growing text a tag, or a call in JSON, may have begun without being recognisable yet.
const UNSETTLED: [(&[char], usize); 2] = [(&['<', '[', '◁'], 48), (&['{'], 160)];
/// A longer text is looked at again only when it has grown by a fixed part, which keeps the total work linear.
const SHORT_BYTES: usize = 4096;
/// No chat shows this much in a preview.
const MAX_PREVIEW_BYTES: usize = 48 << 10;

static CLOSING: LazyLock<Regex> = LazyLock::new(|| {
    let others = r"\[/THINK\]|◁/think▷|<\|end_of_thought\|>|<\|END_THINKING\|>|<channel\|>|<\|channel\|>final<\|message\|>";
    Regex::new(&format!("</{THOUGHT}>|{others}")).expect("the pattern is valid")
});
static MARKUP: LazyLock<Regex> = LazyLock::new(|| {
    let others = r"\[THINK\]|◁think▷|<\|begin_of_thought\|>|<\|START_THINKING\|>|<\|channel>thought|<\|channel\|>analysis";
    let code = r"(?<fence>(?m:^) *(?:```|~~~)[^\n]*\n)|`[^`\n]+`";
    let closing = CLOSING.as_str();
    let pattern = format!(
        "{code}|(?<opening><{THOUGHT}>|{others})|(?<closing>{closing})|(?<call>{CALL_TAG}|{CALL_JSON})"
    );
    Regex::new(&pattern).expect("the pattern is valid")
});

/// An answer's text without reasoning and calls.
#[derive(Default)]
pub(super) struct Visible {
    pub(super) text: String,
    pub(super) had_call: bool,
    /// The reasoning had no opening tag, because the chat template writes that one itself.
    pub(super) had_untagged_reasoning: bool,
}

pub(super) fn visible(raw: &str, tools: &[Tool<'_>]) -> Visible {
    let (mut found, mut at) = (Visible::default(), 0);
    let (mut call_at, mut is_about_tags) = (None, false);
    // Most answers have no markup, and need not wait for the patterns to be compiled.
    let may_have_markup = raw.contains(['<', '[', '{', '◁']);
    while may_have_markup && let Some(groups) = MARKUP.captures_at(raw, at) {
        let whole = groups.get_match();
        found.text += &raw[at..whole.start()];
        let (before, after) = (found.text.as_str(), &raw[whole.end()..]);
        let is_prose = PROSE.iter().any(|word| after.starts_with(word));
        at = whole.end();
        if groups.name("fence").is_some() {
            let fence = &whole.as_str().trim_start()[..3];
            let (code, rest) = after.split_once(fence).unwrap_or((after, ""));
            if before.trim().is_empty() && rest.trim().is_empty() && is_call(code.trim_start(), tools) {
                call_at = Some(0);
            }
            at = raw.len() - rest.len();
        } else if groups.name("opening").is_some() {
            if !is_about_tags && !is_prose && begins_reasoning(before) {
                let end = CLOSING.find(after).map_or(after.len(), |closing| closing.end());
                at += end;
                continue;
            }
            is_about_tags = true;
        } else if groups.name("closing").is_some() {
            if !is_about_tags && !is_prose && ends_reasoning(before, after) {
                (found, call_at) = (Visible { had_untagged_reasoning: true, ..Visible::default() }, None);
                continue;
            }
        } else if groups.name("call").is_some()
            && !is_prose
            && (begins_sentence(before) || is_call(after.trim_start(), tools))
            && is_call(whole.as_str(), tools)
        {
            call_at.get_or_insert(before.len());
        }
        found.text += &raw[whole.start()..at];
    }
    found.text += &raw[at..];
    if let Some(at) = call_at {
        found.text.truncate(at);
        found.had_call = true;
    }
    if found.text.len() < raw.len() {
        found.text = found.text.trim().to_owned();
    }
    found
}

/// Whether `text` begins with a call. JSON counts only if it names a tool on offer.
fn is_call(text: &str, tools: &[Tool<'_>]) -> bool {
    MARKUP.captures(text).is_some_and(|groups| {
        groups.name("call").is_some_and(|call| call.start() == 0)
            && groups.name("tool").is_none_or(|name| tools.iter().any(|tool| tool.name == name.as_str()))
    })
}

fn begins_sentence(before: &str) -> bool {
    let before = before.trim_end_matches([' ', '\t']);
    before.is_empty() || before.ends_with(['\n', '.', '!', '?', ':', '。', '：'])
}

/// A colon introduces an example.
fn begins_reasoning(before: &str) -> bool {
    begins_sentence(before) && !before.trim_end().ends_with([':', '：'])
}

/// In a sentence about it, a closing tag follows a space or a quotation mark.
fn ends_reasoning(before: &str, after: &str) -> bool {
    let is_in_sentence = before.ends_with([' ', '"', '\'', '“', '(', '*']) && !after.starts_with("\n\n");
    begins_reasoning(before) || !(is_in_sentence || before.trim_end().ends_with(':'))
}

/// Follows a growing answer, and gives the part that is safe to show already.
pub(super) struct Preview<'a> {
    tools: &'a [Tool<'a>],
    /// The text may be reasoning with no opening tag, so nothing is shown before a closing one.
    awaits_closing_tag: bool,
    next_length: usize,
}

impl<'a> Preview<'a> {
    pub(super) fn new(tools: &'a [Tool<'a>], awaits_closing_tag: bool) -> Self {
        Self { tools, awaits_closing_tag, next_length: 1 }
    }

    pub(super) fn update(&mut self, raw: &str) -> Option<String> {
        if raw.len() < self.next_length {
            return None;
        }
        let mut found = visible(raw, self.tools);
        self.next_length = match raw.len() {
            _ if found.text.len() > MAX_PREVIEW_BYTES => usize::MAX,
            length @ ..SHORT_BYTES => length + 1,
            length => length + length / 32,
        };
        if self.awaits_closing_tag && !found.had_untagged_reasoning {
            return None;
        }
        let unsettled = UNSETTLED.iter().filter_map(|(starts, reach)| {
            let from = found.text.floor_char_boundary(found.text.len().saturating_sub(*reach));
            Some(from + found.text[from..].find(*starts)?)
        });
        if let Some(at) = unsettled.min() {
            found.text.truncate(at);
        }
        Some(found.text)
    }
}

#[cfg(test)]
mod tests {
    use serde_json::value::RawValue;

    use super::*;

    const TOOLS: &[Tool<'_>] = &[Tool { name: "exec", description: "", parameters: RawValue::NULL }];
    /// Each says "Hello." and hides a "secret".
    const HIDING: [&str; 16] = [
        "<think>secret</think>Hello.",
        "\n<thinking>\nA secret with ``` in it\n</thinking>\n\nHello.",
        "<seed:think>secret</seed:think><think>secret</think> Hello.",
        "<THINK>secret</THINK>Hello.",
        "<reasoning_content>secret</reasoning_content>Hello.",
        "Hello.\n<tools>\n{\"name\": \"exec\", \"arguments\": {\"command\": \"secret\"}}\n</tools>",
        "<analysis>\nsecret\n</analysis>\nHello.",
        "[THINK]secret[/THINK]Hello.",
        "◁think▷secret◁/think▷Hello.",
        "<|channel|>analysis<|message|>secret<|end|><|start|>assistant<|channel|>final<|message|>Hello.",
        "Hello.\n<think>secret",
        "Hello.\n<tool_call>\n{\"name\": \"secret\"}\n</tool_call>",
        "Hello. <function=exec>{\"command\": \"secret\"}</function>",
        "Hello.[TOOL_CALLS]exec[ARGS]{\"command\": \"secret\"}",
        "Hello.<｜tool▁calls▁begin｜>secret",
        "Hello.\n{\"name\": \"exec\", \"parameters\": {\"command\": \"secret\"}}",
    ];

    #[test]
    fn reasoning_and_calls_are_hidden_at_every_length() {
        for raw in HIDING {
            assert_eq!(visible(raw, TOOLS).text, "Hello.", "{raw}");
            let mut preview = Preview::new(TOOLS, false);
            for shown in raw.char_indices().filter_map(|(at, _)| preview.update(&raw[..at])) {
                assert!("Hello.".starts_with(shown.trim()), "{shown:?} of {raw}");
            }
        }
        for raw in ["secret\n</think>\n\nHello.", "A secret.</think>Hello.", "a secret </think>\n\nHello."] {
            assert_eq!(visible(raw, TOOLS).text, "Hello.", "{raw}");
        }
        assert_eq!(visible("Hello <tool_call>{\"name\": \"exec\", \"arguments\": {}}", TOOLS).text, "Hello");
        assert!(visible("```json\n{\"name\": \"exec\", \"arguments\": {}}\n```", TOOLS).had_call);
    }

    #[test]
    fn an_answer_about_markup_stays_whole() {
        for raw in [
            "They put <think> before their notes and </think> after them.",
            "<think> and </think> are tags.",
            "The notes end at </think> in that format.",
            "`</think>` ends them, and `<tool_call>` begins a call.",
            "Like this:\n```\n<think>notes</think>\n<tool_call>{}</tool_call>\n```\nThat is all.",
            "Like this:\n<think>\nnotes\n</think>\nThat is all.",
            "Qwen wraps a call in <tool_call> and </tool_call>.",
            "{\"name\": \"resize\", \"parameters\": {}}",
        ] {
            assert_eq!(visible(raw, TOOLS).text, raw);
        }
    }

    #[test]
    fn any_mix_of_markup_only_gets_shorter() {
        let pieces =
            ["<think>", "</think>", "```\n", "`", "\n", "語", ". ", ":", "<tool_call>", "{", "◁", " ~~~\n"];
        let mut random = fastrand::Rng::with_seed(3);
        for _ in 0..2000 {
            let raw: String = (0..random.usize(..14)).map(|_| pieces[random.usize(..pieces.len())]).collect();
            let shown = Preview::new(TOOLS, false).update(&raw).unwrap_or_default();
            assert!(visible(&raw, TOOLS).text.starts_with(&shown) && shown.len() <= raw.len(), "{raw:?}");
        }
    }

    #[test]
    fn the_work_on_a_growing_answer_is_linear() {
        let raw = format!("<think>{}", "word ".repeat(200_000));
        let mut preview = Preview::new(TOOLS, false);
        let scanned: usize =
            (0..raw.len()).step_by(5).filter(|&at| preview.update(&raw[..at]).is_some()).sum();
        assert!(scanned < 40 * raw.len(), "{scanned}");
    }
}
