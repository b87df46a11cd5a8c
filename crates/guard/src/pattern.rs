//! The owner's deny and allow patterns.

use std::ops::Range;

use regex::{Regex, RegexBuilder};

use crate::commands::{Command, Line};
use crate::re2;
use crate::verdict::{Refusal, Verdict};

/// A custom deny or allow pattern: an RE2-style regex that ignores letter case.
#[derive(Clone, Debug)]
pub struct Pattern(Regex);

impl Pattern {
    pub fn new(pattern: &str) -> Result<Self, String> {
        if pattern.trim().is_empty() {
            return Err("the pattern is empty, so it would match every command".into());
        }
        compile(pattern, true).map(Self)
    }
}

/// Compiles a regex from the configuration. An error is one line.
pub(crate) fn compile(pattern: &str, ignore_case: bool) -> Result<Regex, String> {
    if let Some(control) = pattern.chars().find(|c| c.is_control()) {
        return Err(format!(
            r#"the pattern holds the control character U+{:04X}; in a JSON or TOML string double each backslash ("\\b", not "\b")"#,
            u32::from(control)
        ));
    }
    RegexBuilder::new(&re2::translate(pattern)).case_insensitive(ignore_case).build().map_err(|error| {
        let error = error.to_string();
        let cause = error.lines().last().unwrap_or_default().trim_start_matches("error: ");
        format!("`{pattern}` is not a valid regex: {cause}")
    })
}

/// What is left of a line for the preset and the custom denies, once the allow patterns have had their say.
pub(crate) struct Remainder<'a> {
    pub line: &'a Line<'a>,
    /// The commands that are not exempt.
    pub commands: Vec<&'a Command>,
    /// The line with the exempt commands blanked out, then each other command that was blanked with them.
    pub texts: Vec<String>,
    /// For each command of the line, whether it is exempt.
    pub exempt: Vec<bool>,
}

impl<'a> Remainder<'a> {
    pub(crate) fn new(line: &'a Line, allow: &[Pattern]) -> Self {
        let mut rest = Self { line, commands: Vec::new(), texts: Vec::new(), exempt: Vec::new() };
        let (mut blanked, mut exempt_spans) = (Vec::new(), Vec::new());
        for command in &line.commands {
            let exempt = !allow.is_empty() && is_exempt(command, allow);
            let inside_exempt = command.context.parent.is_some_and(|parent| blanked[parent]);
            blanked.push(exempt || inside_exempt);
            rest.exempt.push(exempt);
            if exempt {
                exempt_spans.extend(spans(command));
                continue;
            } else if inside_exempt {
                rest.texts.push(command.written());
            }
            rest.commands.push(command);
        }
        rest.texts.insert(0, blank_out(line.text, exempt_spans));
        rest
    }

    /// The first match of a custom deny pattern.
    pub(crate) fn denied_by(&self, deny: &[Pattern]) -> Option<Verdict> {
        if deny.is_empty() {
            return None;
        }
        let mut texts = self.texts.clone();
        for (index, command) in self.line.commands.iter().enumerate() {
            // The words of a wrapper include those of the exempt command that follows it.
            let wraps_exempt = !command.wrapped.is_empty() && self.exempt.get(index + 1) == Some(&true);
            if wraps_exempt && !self.exempt[index] {
                texts.push(format!("{} ", command.name));
            } else if !self.exempt[index] {
                texts.extend(command.all_spellings());
            }
        }
        deny.iter().enumerate().find_map(|(index, Pattern(regex))| {
            let found = texts.iter().find_map(|text| regex.find(text))?;
            let advice =
                format!("The owner forbids `{regex}`. Do it another way, or ask the owner to allow it.");
            let rule = format!("custom_deny_patterns[{index}]");
            Some(Verdict::deny(Refusal::Dangerous, &rule, found.as_str(), &advice))
        })
    }
}

fn is_exempt(command: &Command, allow: &[Pattern]) -> bool {
    let from_start = |text: &String| {
        allow.iter().any(|Pattern(regex)| regex.find(text).is_some_and(|found| found.start() == 0))
    };
    !command.words.is_empty()
        && (command.exact_spellings().iter().any(from_start) || from_start(&command.written()))
}

fn spans(command: &Command) -> impl Iterator<Item = Range<usize>> {
    let inputs = command.redirects.iter().filter_map(|redirect| redirect.input.as_ref());
    command.parts().chain(inputs).filter_map(|arg| arg.span.clone())
}

/// Writes each byte once, however many spans hold it: all words of a brace expansion share one.
fn blank_out(text: &str, mut spans: Vec<Range<usize>>) -> String {
    let (mut bytes, mut done) = (text.as_bytes().to_vec(), 0);
    spans.sort_unstable_by_key(|span| span.start);
    for span in spans {
        let start = span.start.max(done);
        done = span.end.max(done);
        bytes[start..done].fill(b'_');
    }
    String::from_utf8_lossy(&bytes).into_owned()
}
