//! Splits a script into operators, reserved words and placeholders: `if w0 w1 ; then w2 ; fi`.

use super::{MAX_DEPTH, Reader, Script, Simple, Unparsed, Word, grammar};
use crate::listed;

const OPERATORS: &[&str] = &[";;&", ";;", ";&", ";", "&&", "&", "||", "|&", "|", "(", ")"];

/// What may come next. Bash knows a reserved word only by its position.
#[derive(Clone, Copy, Default, PartialEq)]
enum Expect {
    #[default]
    Command,
    Argument,
    /// A compound command has just ended.
    Terminator,
    FunctionName,
    LoopName,
    LoopIn,
    LoopValue,
    CaseSubject,
    CaseIn,
    CasePattern,
    /// Inside `[[ ]]`, where operators are operands.
    Condition,
}

#[derive(Default)]
struct Outline {
    text: String,
    /// What each placeholder stands for.
    pieces: Vec<Simple>,
    /// The pieces whose here-documents start on the next line.
    heredocs: Vec<usize>,
    expect: Expect,
    open_brackets: usize,
    open_cases: usize,
}

impl Outline {
    fn write(&mut self, text: &str, next: Expect) {
        self.text.extend([text, " "]);
        self.expect = next;
    }

    fn place(&mut self, piece: Simple, next: Expect) {
        self.write(&format!("w{}", self.pieces.len()), next);
        self.pieces.push(piece);
    }

    fn redirect(&mut self, piece: Simple) {
        if piece.redirects.iter().any(|redirect| redirect.awaits_body()) {
            self.heredocs.push(self.pieces.len());
        }
        // In a simple command it passes for a word, or the grammar would hang it on the whole pipeline.
        if self.expect == Expect::Terminator {
            self.write(">", Expect::Terminator);
            self.place(piece, Expect::Terminator);
        } else {
            self.place(piece, Expect::Argument);
        }
    }

    /// Returns false if the word cannot stand here.
    fn word(&mut self, word: Word) -> bool {
        let raw = word.arg.raw.replace("\\\n", "");
        let data = |word: Word| Simple { scripts: word.scripts, ..Simple::default() };
        let argument = |word| Simple { words: vec![word], ..Simple::default() };
        match (self.expect, raw.as_str()) {
            (Expect::Command | Expect::Terminator | Expect::CasePattern, "esac") if self.open_cases > 0 => {
                self.open_cases -= 1;
                self.write("esac", Expect::Terminator);
            }
            (Expect::Terminator | Expect::LoopIn, _) if listed("then elif else fi do done }", &raw) => {
                self.write(";", Expect::Command);
                return self.word(word);
            }
            (Expect::Command, "if" | "then" | "elif" | "else" | "while" | "until" | "do" | "{") => {
                self.write(&raw, Expect::Command);
            }
            (Expect::Command, "fi" | "done" | "}") => self.write(&raw, Expect::Terminator),
            (Expect::Command, "for" | "select") => self.write(&raw, Expect::LoopName),
            (Expect::Command, "function") => self.write(&raw, Expect::FunctionName),
            (Expect::Command, "case") => self.write(&raw, Expect::CaseSubject),
            (Expect::Command | Expect::Condition, "[[") => self.place(argument(word), Expect::Condition),
            (Expect::Condition, "]]") => self.place(argument(word), Expect::Argument),
            (Expect::Condition, _) => self.place(argument(word), Expect::Condition),
            (Expect::Command | Expect::Argument, _) => self.place(argument(word), Expect::Argument),
            (Expect::FunctionName, _) => self.place(argument(word), Expect::Command),
            (Expect::LoopName, _) => self.place(data(word), Expect::LoopIn),
            (Expect::LoopIn, "in") => {
                self.write("in", Expect::LoopValue);
                // The grammar wants at least one value.
                self.place(Simple::default(), Expect::LoopValue);
            }
            (Expect::LoopValue, _) => {
                self.place(Simple { values: vec![word], ..Simple::default() }, Expect::LoopValue);
            }
            (Expect::CaseSubject, _) => self.place(data(word), Expect::CaseIn),
            (Expect::CaseIn, "in") => {
                self.open_cases += 1;
                self.write("in", Expect::CasePattern);
            }
            (Expect::CasePattern, _) => self.place(data(word), Expect::CasePattern),
            (Expect::Terminator | Expect::LoopIn | Expect::CaseIn, _) => return false,
        }
        true
    }

    /// Returns false if the operator cannot stand here.
    fn operator(&mut self, operator: &str) -> bool {
        match (self.expect, operator) {
            (Expect::CasePattern, "(" | "|") => self.write(operator, Expect::CasePattern),
            (Expect::CasePattern, ")") => self.write(operator, Expect::Command),
            (_, ";;" | ";&" | ";;&") if self.open_cases > 0 => self.write(";;", Expect::CasePattern),
            (Expect::Command, "(") => {
                self.open_brackets += 1;
                self.write(operator, Expect::Command);
            }
            (_, ")") if self.open_brackets > 0 => {
                self.open_brackets -= 1;
                self.write(operator, Expect::Terminator);
            }
            (_, ";" | "&") => self.write(operator, Expect::Command),
            (_, "&&" | "||") => self.write("&&", Expect::Command),
            (_, "|" | "|&") => self.write(grammar::PIPE, Expect::Command),
            _ => return false,
        }
        true
    }

    fn newline(&mut self) {
        if matches!(self.expect, Expect::Argument | Expect::Terminator | Expect::LoopValue) {
            self.write(";", Expect::Command);
        }
    }
}

impl Reader<'_> {
    /// Reads to the end of the source, or to the `)` that ends a substitution.
    pub(super) fn script(&mut self, in_substitution: bool) -> Result<Script, Unparsed> {
        let start = self.at;
        let mut outline = Outline::default();
        loop {
            self.skip_blanks();
            let bracket_is_free = !matches!(outline.expect, Expect::CasePattern | Expect::Condition);
            if in_substitution && outline.open_brackets == 0 && bracket_is_free && self.eat(")") {
                break;
            } else if self.rest().is_empty() {
                if in_substitution || outline.expect == Expect::Condition {
                    return Err(self.error("A bracket is not closed", start));
                }
                break;
            } else if self.eat("\n") {
                self.bare_newline = true;
                outline.newline();
                for index in outline.heredocs.drain(..) {
                    self.heredoc(&mut outline.pieces[index], in_substitution)?;
                }
            } else {
                self.checked_token(&mut outline)?;
            }
        }
        grammar::parse(&outline.text, outline.pieces).ok_or_else(|| {
            self.error("A command is incomplete, or a keyword or operator is misplaced", start)
        })
    }

    fn checked_token(&mut self, outline: &mut Outline) -> Result<(), Unparsed> {
        let start = self.at;
        if !self.token(outline)? {
            return Err(self.error("This cannot stand here without quotes", start));
        }
        if outline.open_brackets > MAX_DEPTH {
            return Err(Unparsed::too_deep(self.source));
        }
        Ok(())
    }

    /// Adds the next token to the outline. Returns false if it cannot stand here.
    fn token(&mut self, outline: &mut Outline) -> Result<bool, Unparsed> {
        let start = self.at;
        if outline.expect == Expect::Condition {
            return if self.at_word() { Ok(outline.word(self.word()?)) } else { Ok(self.next().is_some()) };
        }
        if outline.expect == Expect::Command && self.pipeline_prefix() {
            return Ok(true);
        }
        if matches!(outline.expect, Expect::Command | Expect::LoopName)
            && let Some(scripts) = self.arithmetic()?
        {
            let mut piece = Simple { scripts, ..Simple::default() };
            if outline.expect == Expect::LoopName {
                outline.place(piece, Expect::LoopIn);
            } else {
                let arg = self.arg(start..self.at, "((".into());
                piece.words.push(Word { arg, ..Word::default() });
                outline.place(piece, Expect::Terminator);
            }
        } else if let Some(piece) = self.redirect()? {
            outline.redirect(piece);
        } else if self.at_word() {
            return Ok(outline.word(self.word()?));
        } else if self.function_brackets() {
            outline.write("( )", Expect::Command);
        } else {
            return Ok(self.eat_any(OPERATORS).is_some_and(|operator| outline.operator(operator)));
        }
        Ok(true)
    }

    /// Skips `!` and `time`, which change nothing about what runs. With other options `time` is a wrapper.
    fn pipeline_prefix(&mut self) -> bool {
        let start = self.at;
        let found = self.eat_any(&["!", "time -p", "time"]).is_some()
            && self.rest().starts_with([' ', '\t', '('])
            && !self.rest().trim_start().starts_with('-');
        if !found {
            self.at = start;
        }
        found
    }

    fn function_brackets(&mut self) -> bool {
        let inside = self.rest().strip_prefix('(').map(|rest| rest.trim_start_matches([' ', '\t']));
        let Some(rest) = inside.and_then(|rest| rest.strip_prefix(')')) else { return false };
        self.at = self.source.len() - rest.len();
        true
    }

    /// Skips blanks, continued lines and a comment.
    pub(super) fn skip_blanks(&mut self) {
        while let Some(blank) = self.eat_any(&[" ", "\t", "\\\n"]) {
            self.bare_newline |= blank.ends_with('\n');
        }
        if self.eat("#") {
            self.eat_while(|c| c != '\n');
        }
    }
}
