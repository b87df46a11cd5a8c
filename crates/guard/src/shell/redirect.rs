//! Reads redirects, and the bodies of here-documents.

use std::ops::Range;

use super::{Reader, Redirect, Simple, Unparsed};

const OPERATORS: &[&str] = &["<<<", "<<-", "<<", "<&", "<>", "<", "&>>", "&>", ">>", ">&", ">|", ">"];

impl Redirect {
    pub(super) fn awaits_body(&self) -> bool {
        self.input.is_none() && self.operator.text.starts_with("<<")
    }

    /// Whether the target is a file name, as opposed to text.
    pub(crate) fn opens_file(&self) -> bool {
        !self.operator.text.starts_with("<<")
    }
}

impl Reader<'_> {
    /// Reads a redirect if one stands here, as a command that holds nothing else.
    pub(super) fn redirect(&mut self) -> Result<Option<Simple>, Unparsed> {
        let start = self.at;
        let numbered = !self.eat_while(|c| c.is_ascii_digit()).is_empty();
        let is_other = self.at_process_substitution() || (numbered && self.rest().starts_with('&'));
        let Some(operator) = self.eat_any(OPERATORS).filter(|_| !is_other) else {
            self.at = start;
            return Ok(None);
        };
        let operator = self.arg(start..self.at, operator.into());
        self.skip_blanks();
        if !self.at_word() {
            return Err(self.error("A redirect has no target", start));
        }
        let mut word = self.word()?;
        let scripts = std::mem::take(&mut word.scripts);
        let input = (operator.text == "<<<").then(|| word.arg.clone());
        let redirects = vec![Redirect { operator, target: word.arg, input }];
        Ok(Some(Simple { redirects, scripts, ..Simple::default() }))
    }

    /// Reads the body, which starts here, of the here-document that `holder` opened.
    pub(super) fn heredoc(&mut self, holder: &mut Simple, in_substitution: bool) -> Result<(), Unparsed> {
        for redirect in &mut holder.redirects {
            let quoted = redirect.target.raw.contains(['\'', '"', '\\']);
            let body = self.body(redirect, quoted, in_substitution);
            redirect.input = Some(if quoted {
                self.arg(body.clone(), self.source[body].into())
            } else {
                let word = self.expanding(body)?;
                holder.scripts.extend(word.scripts);
                word.arg
            });
        }
        Ok(())
    }

    fn body(&mut self, redirect: &Redirect, quoted: bool, in_substitution: bool) -> Range<usize> {
        let target = &redirect.target;
        // A delimiter is not expanded, so `$END` must keep its spelling.
        let expands = target.text.contains("${");
        let delimiter = if expands { target.raw.replace(['\'', '"', '\\'], "") } else { target.text.clone() };
        // Bash compares line by line, so a delimiter with a newline never matches.
        let may_end_at_bracket = in_substitution && !delimiter.contains('\n');
        let start = self.at;
        while !self.rest().is_empty() {
            let end = self.at;
            if redirect.operator.text == "<<-" {
                self.eat_while(|c| c == '\t');
            }
            if may_end_at_bracket
                && self.rest().strip_prefix(&delimiter).is_some_and(|rest| rest.starts_with(')'))
            {
                self.at += delimiter.len();
                return start..end;
            }
            if self.line(quoted) == delimiter {
                return start..end;
            }
        }
        start..self.at
    }

    /// Reads a line, and in an unquoted body the lines that a backslash joins to it.
    fn line(&mut self, quoted: bool) -> String {
        let mut line = String::new();
        loop {
            let part = self.eat_while(|c| c != '\n');
            let backslashes = part.len() - part.trim_end_matches('\\').len();
            line += part;
            if !self.eat("\n") || quoted || backslashes.is_multiple_of(2) {
                return line;
            }
            line.pop();
        }
    }
}
