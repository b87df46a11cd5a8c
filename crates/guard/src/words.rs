//! Between a command's text and its words, for commands that need no shell.

use crate::listed;
use crate::shell::{MAX_BYTES, is_assignment, is_builtin};

const RESERVED: &str = "if then elif else fi for select in while until do done case esac function ]]";
/// Builtins that every system also has as programs.
const ALSO_PROGRAMS: &str = "echo true false";

/// The words of `command`, if it is one external program with literal arguments, so that starting it
/// without a shell means the same.
pub fn plain_words(command: &str) -> Option<Vec<String>> {
    if command.len() > MAX_BYTES || !is_literal(command) {
        return None;
    }
    let words = split_words(command).ok()?;
    let program = words.first()?;
    let is_builtin = is_builtin(program) && !listed(ALSO_PROGRAMS, program);
    let needs_shell = is_builtin || listed(RESERVED, program) || is_assignment(program);
    (!needs_shell && !program.is_empty() && !program.starts_with('%')).then_some(words)
}

/// Whether the shell would do nothing to `command` but split it and remove its quotes.
fn is_literal(command: &str) -> bool {
    let mut quote = None;
    let mut previous = ' ';
    command.chars().all(|c| {
        let before = std::mem::replace(&mut previous, c);
        match (quote, c) {
            (_, '\0') | (Some('"'), '$' | '`' | '\\') => return false,
            (Some(closer), _) => quote = quote.filter(|_| c != closer),
            (None, '\'' | '"') => quote = Some(c),
            // `HEAD~1` is literal; `~/a` and `a=~/b` are not.
            (None, '~') => return before.is_alphanumeric(),
            (None, _) => return !c.is_ascii() || c.is_ascii_alphanumeric() || " \t_-+=./:,@%^".contains(c),
        }
        true
    })
}

/// Splits `text` by the shell's quoting rules. Nothing is expanded, and operators are ordinary characters.
pub fn split_words(text: &str) -> Result<Vec<String>, String> {
    if text.contains('\0') {
        return Err("it holds a NUL character".into());
    }
    // The library would drop `#12` and all after it as a comment, so a NUL stands in for each `#`.
    let words = shell_words::split(&text.replace('#', "\0")).map_err(|_| "a quote is not closed")?;
    Ok(words.iter().map(|word| word.replace('\0', "#")).collect())
}

/// Joins words into text that a shell reads as the same words, with quotes only where they are needed.
pub fn quote_words(words: &[String]) -> String {
    let quoted = words.iter().enumerate().map(|(index, word)| {
        let is_special = index == 0 && (is_assignment(word) || listed(RESERVED, word));
        if !is_special && !word.is_empty() && !word.contains([' ', '\t', '\'', '"']) && is_literal(word) {
            word.clone()
        } else {
            format!("'{}'", word.replace('\'', r"'\''"))
        }
    });
    quoted.collect::<Vec<_>>().join(" ")
}
