//! Reads one word: quotes, escapes and expansions.

use std::ops::Range;

use super::{Reader, Script, Step, UNKNOWN, Unparsed, Word, is_assignment, is_name_char};

const UNCLOSED_QUOTE: &str = "A quote is not closed";
const UNCLOSED_BRACKET: &str = "A bracket is not closed";
/// How far to look for the `))` that tells arithmetic from two subshells.
const MAX_ARITHMETIC: usize = 4096;

impl Reader<'_> {
    pub(super) fn at_word(&self) -> bool {
        self.at_process_substitution() || self.rest().starts_with(|c| !" \t\n|&;()<>".contains(c))
    }

    pub(super) fn at_process_substitution(&self) -> bool {
        self.rest().starts_with("<(") || self.rest().starts_with(">(")
    }

    pub(super) fn word(&mut self) -> Result<Word, Unparsed> {
        let start = self.at;
        let mut word = Word::default();
        let mut assigns = false;
        loop {
            if self.at_word() {
                self.unquoted_part(&mut word)?;
            } else if self.rest().starts_with('(') && opens_list(&self.source[start..self.at], &mut assigns) {
                self.nested(|reader| reader.word_list(&mut word))?;
            } else {
                word.arg = self.arg(start..self.at, word.arg.text);
                return Ok(word);
            }
        }
    }

    fn unquoted_part(&mut self, word: &mut Word) -> Result<(), Unparsed> {
        if self.eat_any(&["<(", ">("]).is_some() {
            return self.substitution(word);
        }
        if self.eat("$'") {
            return self.ansi_quoted(&mut word.arg.text);
        }
        if self.eat_any(&["$\"", "\""]).is_some() {
            return self.double_quoted(word);
        }
        match self.next() {
            Some('\'') => {
                let range = self.single_quoted()?;
                word.arg.text += &self.source[range];
            }
            Some('\\') if self.eat("\n") => self.bare_newline = true,
            Some('\\') => word.arg.text.push(self.next().unwrap_or('\\')),
            Some('$') => self.dollar(word)?,
            Some('`') => self.backticks(word, "$`\\")?,
            Some(c @ ('{' | ',' | '}')) => {
                word.braces.push(word.arg.text.len());
                word.arg.text.push(c);
            }
            other => word.arg.text.extend(other),
        }
        Ok(())
    }

    /// Reads the brackets of an array or an extended glob.
    fn word_list(&mut self, word: &mut Word) -> Result<(), Unparsed> {
        let start = self.at;
        self.eat("(");
        loop {
            self.skip_blanks();
            if self.eat(")") {
                word.arg.text += UNKNOWN;
                return Ok(());
            } else if self.at_word() {
                word.scripts.extend(self.word()?.scripts);
            } else if self.eat_any(&["|", "\n"]).is_none() {
                return Err(self.error(UNCLOSED_BRACKET, start));
            }
        }
    }

    fn single_quoted(&mut self) -> Result<Range<usize>, Unparsed> {
        let start = self.at;
        self.eat_while(|c| c != '\'');
        if self.eat("'") { Ok(start..self.at - 1) } else { Err(self.error(UNCLOSED_QUOTE, start - 1)) }
    }

    fn double_quoted(&mut self, word: &mut Word) -> Result<(), Unparsed> {
        let (start, bare_newline) = (self.at - 1, self.bare_newline);
        while !self.eat("\"") {
            if self.rest().is_empty() {
                return Err(self.error(UNCLOSED_QUOTE, start));
            }
            self.expanding_part(word, "$`\\\"")?;
        }
        self.bare_newline = bare_newline;
        Ok(())
    }

    /// Reads text in which only `$`, backticks and a backslash before one of `escapable` are special.
    fn expanding_part(&mut self, word: &mut Word, escapable: &str) -> Result<(), Unparsed> {
        match self.next() {
            Some('\\') if self.eat("\n") => {}
            Some('\\') if self.rest().starts_with(|c| escapable.contains(c)) => {
                word.arg.text.extend(self.next())
            }
            Some('$') => self.dollar(word)?,
            Some('`') => self.backticks(word, escapable)?,
            other => word.arg.text.extend(other),
        }
        Ok(())
    }

    /// Reads a range that was already passed, as the body of an unquoted here-document is read.
    pub(super) fn expanding(&self, range: Range<usize>) -> Result<Word, Unparsed> {
        let origin = self.origin.map(|origin| origin + range.start);
        let mut reader = Reader::new(&self.source[range.clone()], origin, self.depth);
        let mut word = Word::default();
        while !reader.rest().is_empty() {
            reader.expanding_part(&mut word, "$`\\")?;
        }
        word.arg = self.arg(range, word.arg.text);
        Ok(word)
    }

    fn dollar(&mut self, word: &mut Word) -> Result<(), Unparsed> {
        while self.eat("\\\n") {}
        if let Some(scripts) = self.arithmetic()? {
            word.scripts.extend(scripts);
            word.arg.text += UNKNOWN;
        } else if self.eat("(") {
            self.substitution(word)?;
        } else if self.eat("{") {
            let name = self.eat_while(is_name_char);
            word.arg.text += &variable(name);
            self.nested(|reader| reader.expansion_until("}", word))?;
        } else if self.eat("[") {
            word.arg.text += UNKNOWN;
            self.nested(|reader| reader.expansion_until("]", word))?;
        } else if self.rest().starts_with(|c: char| c.is_ascii_digit() || "@*#?$!-".contains(c)) {
            self.next();
            word.arg.text += UNKNOWN;
        } else if self.rest().starts_with(is_name_char) {
            word.arg.text += &variable(self.eat_while(is_name_char));
        } else {
            word.arg.text.push('$');
        }
        Ok(())
    }

    /// Reads the rest of `${...}` or `$[...]`, of which only the substitutions matter.
    fn expansion_until(&mut self, closer: &str, word: &mut Word) -> Result<(), Unparsed> {
        let start = self.at;
        let mut inner = Word::default();
        while !self.eat(closer) {
            if self.rest().is_empty() {
                return Err(self.error(UNCLOSED_BRACKET, start));
            } else if self.eat("'") {
                // Inside double quotes, these quotes hide the closer but stop no substitution.
                let range = self.single_quoted()?;
                inner.scripts.extend(self.expanding(range)?.scripts);
            } else {
                self.unquoted_part(&mut inner)?;
            }
        }
        word.scripts.extend(inner.scripts);
        Ok(())
    }

    /// Reads `((...))` if it stands here, and returns the substitutions in it.
    pub(super) fn arithmetic(&mut self) -> Result<Option<Vec<Script>>, Unparsed> {
        let Some(length) = self.rest().strip_prefix("((").and_then(arithmetic_length) else {
            return Ok(None);
        };
        let range = self.at + 2..self.at + 2 + length;
        self.at = range.end + 2;
        Ok(Some(self.nested(|reader| reader.expanding(range))?.scripts))
    }

    fn substitution(&mut self, word: &mut Word) -> Result<(), Unparsed> {
        word.substitute(self.nested(|reader| reader.script(true))?);
        Ok(())
    }

    fn backticks(&mut self, word: &mut Word, escapable: &str) -> Result<(), Unparsed> {
        let start = self.at;
        let mut inner = String::new();
        while !self.eat("`") {
            match self.next() {
                None => return Err(self.error("A backtick is not closed", start - 1)),
                Some('\\') if self.rest().starts_with(|c| escapable.contains(c)) => inner.extend(self.next()),
                Some(c) => inner.push(c),
            }
        }
        let verbatim = inner.len() == self.at - 1 - start;
        let origin = self.origin.filter(|_| verbatim).map(|origin| origin + start);
        word.substitute(Reader::new(&inner, origin, self.depth).nested(Reader::parse)?);
        Ok(())
    }

    /// Reads the rest of `$'...'`.
    fn ansi_quoted(&mut self, text: &mut String) -> Result<(), Unparsed> {
        let start = self.at - 2;
        let mut decoded = String::new();
        loop {
            match self.next() {
                None => return Err(self.error(UNCLOSED_QUOTE, start)),
                Some('\'') => break,
                Some('\\') => self.ansi_escape(&mut decoded),
                Some(c) => decoded.push(c),
            }
        }
        // Bash drops what follows a NUL.
        text.extend(decoded.split('\0').next());
        Ok(())
    }

    fn ansi_escape(&mut self, text: &mut String) {
        let (radix, most) = match self.eat_any(&["x", "u", "U"]) {
            Some("x") => (16, 2),
            Some("u") => (16, 4),
            Some(_) => (16, 8),
            None => (8, 3),
        };
        let digits = self.rest().chars().take(most).take_while(|c| c.is_digit(radix)).count();
        if let Ok(code) = u32::from_str_radix(&self.rest()[..digits], radix) {
            self.at += digits;
            text.extend(char::from_u32(if radix == 8 { code & 0xff } else { code }));
        } else if radix == 8 {
            match self.next() {
                Some('n') => text.push('\n'),
                Some('t') => text.push('\t'),
                Some('r') => text.push('\r'),
                Some(c @ ('\\' | '\'' | '"' | '?')) => text.push(c),
                other => text.extend(std::iter::once('\\').chain(other)),
            }
        }
    }
}

impl Word {
    fn substitute(&mut self, script: Script) {
        let is_pwd = matches!(&script[..], [Step::Run(simple)]
            if simple.words.first().is_some_and(|program| program.arg.text == "pwd"));
        self.arg.text += if is_pwd { "${PWD}" } else { UNKNOWN };
        self.scripts.push(script);
    }
}

fn variable(name: &str) -> String {
    if name.is_empty() { UNKNOWN.into() } else { format!("${{{name}}}") }
}

/// Whether a `(` after this much of a word belongs to the word. `assigns` remembers that the word is an
/// assignment, so that its start is not read again for each bracket.
fn opens_list(so_far: &str, assigns: &mut bool) -> bool {
    if so_far.ends_with('=') {
        *assigns = *assigns || is_assignment(so_far);
        return *assigns;
    }
    so_far.ends_with(['?', '*', '+', '@', '!'])
}

/// The length of the text before the `))` that closes a `((`, if both brackets close together.
fn arithmetic_length(text: &str) -> Option<usize> {
    let (mut open, mut quote) = (0, None);
    let mut bytes = text.bytes().enumerate().take(MAX_ARITHMETIC);
    while let Some((at, byte)) = bytes.next() {
        match (byte, quote) {
            (b'\\', None | Some(b'"')) => _ = bytes.next(),
            (_, Some(closer)) => quote = quote.filter(|_| byte != closer),
            (b'\'' | b'"', _) => quote = Some(byte),
            (b'(', _) => open += 1,
            (b')', _) if open > 0 => open -= 1,
            (b')', _) => return text[at..].starts_with("))").then_some(at),
            _ => {}
        }
    }
    None
}
