//! Reads a command as bash will.
//!
//! tree-sitter-bash knows the grammar but misreads words: it overlooks backticks in here-documents, ends a
//! here-document at a prefix of its delimiter, and rejects valid text such as `grep a$|wc`. So `word` reads
//! each word, `outline` writes the command with a plain placeholder for it, and `grammar` parses that.

mod braces;
mod grammar;
mod outline;
mod redirect;
mod word;

use std::ops::Range;

use crate::listed;
use crate::verdict::{Refusal, Verdict};

pub(crate) const MAX_BYTES: usize = 64 * 1024;
pub(crate) const MAX_DEPTH: usize = 64;
/// Stands in a word's text for a value that is known only at run time.
pub(crate) const UNKNOWN: &str = "${_}";

const BUILTINS: &str = ". : [ [[ (( alias bg bind break builtin caller cd command compgen complete compopt \
    continue coproc declare dirs disown echo enable eval exec exit export false fc fg getopts hash help history \
    jobs kill let local logout mapfile popd printf pushd pwd read readarray readonly return set shift shopt \
    source suspend test time times trap true type typeset ulimit umask unalias unset wait";

pub(crate) fn is_builtin(program: &str) -> bool {
    listed(BUILTINS, program)
}

/// Whether a word, as written, has the form `NAME=value`, `NAME+=value` or `NAME[key]=value`.
pub(crate) fn is_assignment(raw: &str) -> bool {
    let after_name = raw.trim_start_matches(is_name_char);
    let subscript = after_name.strip_prefix('[').and_then(|rest| rest.split_once(']'));
    let operator = subscript.map_or(after_name, |(_, rest)| rest);
    raw.starts_with(|c: char| c.is_ascii_alphabetic() || c == '_')
        && (operator.starts_with('=') || operator.starts_with("+="))
}

pub(crate) fn is_name_char(c: char) -> bool {
    c.is_ascii_alphanumeric() || c == '_'
}

/// One word of a command.
#[derive(Clone, Default)]
pub(crate) struct Arg {
    /// Without quotes and escapes. A variable is spelled `${NAME}`, any other expansion [`UNKNOWN`].
    pub text: String,
    /// As written.
    pub raw: String,
    /// Where it stands in the whole command, unless it had to be unescaped out of another word.
    pub span: Option<Range<usize>>,
}

impl Arg {
    /// Where `inner` starts in the whole command, if this word holds it verbatim.
    pub(crate) fn origin_of(&self, inner: &str) -> Option<usize> {
        // A word that came out of braces has the span of them all.
        let span = self.span.as_ref().filter(|span| span.len() == self.raw.len())?;
        Some(span.start + self.raw.find(inner)?)
    }
}

/// A word before its expansion.
#[derive(Default)]
pub(crate) struct Word {
    pub arg: Arg,
    /// The command and process substitutions in it.
    pub scripts: Vec<Script>,
    /// The offsets in the text of each unquoted `{`, `,` and `}`.
    braces: Vec<usize>,
}

#[derive(Clone)]
pub(crate) struct Redirect {
    /// The operator with its descriptor, such as `2>>`.
    pub operator: Arg,
    pub target: Arg,
    /// The text of a here-document or here-string.
    pub input: Option<Arg>,
}

/// A simple command as it is written.
#[derive(Default)]
pub(crate) struct Simple {
    pub words: Vec<Word>,
    pub redirects: Vec<Redirect>,
    /// Words that a `for` loop assigns.
    pub values: Vec<Word>,
    /// Substitutions outside `words` and `values`.
    pub scripts: Vec<Script>,
    /// No command of its own, but a part of a compound one: `for` and `case` words, or a trailing redirect.
    pub fragment: bool,
    /// It stands right after a `|`.
    pub piped: bool,
    /// It stands right before a `|` or `&`.
    pub forked: bool,
}

pub(crate) enum Step {
    Run(Simple),
    /// A compound command begins. It lasts until the matching `Leave`.
    Enter {
        subshell: bool,
        piped: bool,
    },
    /// Names the function whose body is entered next.
    Define(String),
    Leave,
}

pub(crate) type Script = Vec<Step>;

pub(crate) struct Unparsed {
    problem: &'static str,
    near: String,
}

impl Unparsed {
    pub(crate) fn new(problem: &'static str, near: &str) -> Self {
        Self { problem, near: near.into() }
    }

    pub(crate) fn too_deep(near: &str) -> Self {
        Self::new("It is nested over 64 deep", near)
    }

    pub(crate) fn verdict(&self) -> Verdict {
        let advice =
            format!("{}. Send complete bash, or write a script to a file and run that.", self.problem);
        Verdict::deny(Refusal::Unparsed, "syntax", &self.near, &advice)
    }
}

/// A position in shell source. Its methods are spread over this module's files.
pub(crate) struct Reader<'a> {
    source: &'a str,
    at: usize,
    /// The offset of `source` in the whole command, if it is there verbatim.
    origin: Option<usize>,
    depth: usize,
    /// Whether a newline was met outside quotes.
    pub bare_newline: bool,
}

impl<'a> Reader<'a> {
    pub(crate) fn new(source: &'a str, origin: Option<usize>, depth: usize) -> Self {
        Self { source, at: 0, origin, depth, bare_newline: false }
    }

    pub(crate) fn parse(&mut self) -> Result<Script, Unparsed> {
        self.script(false)
    }

    fn rest(&self) -> &'a str {
        &self.source[self.at..]
    }

    fn next(&mut self) -> Option<char> {
        let c = self.rest().chars().next()?;
        self.at += c.len_utf8();
        Some(c)
    }

    fn eat(&mut self, text: &str) -> bool {
        let found = self.rest().starts_with(text);
        if found {
            self.at += text.len();
        }
        found
    }

    fn eat_any(&mut self, texts: &[&'static str]) -> Option<&'static str> {
        texts.iter().copied().find(|text| self.eat(text))
    }

    fn eat_while(&mut self, wanted: impl Fn(char) -> bool) -> &'a str {
        let rest = self.rest();
        let length = rest.find(|c| !wanted(c)).unwrap_or(rest.len());
        self.at += length;
        &rest[..length]
    }

    /// The source in `range`, as a word with the given text.
    fn arg(&self, range: Range<usize>, text: String) -> Arg {
        let span = self.origin.map(|origin| origin + range.start..origin + range.end);
        Arg { text, raw: self.source[range].into(), span }
    }

    fn error(&self, problem: &'static str, start: usize) -> Unparsed {
        Unparsed::new(problem, &self.source[start..])
    }

    /// Every recursion passes through here, which bounds the stack.
    fn nested<T>(&mut self, read: impl FnOnce(&mut Self) -> Result<T, Unparsed>) -> Result<T, Unparsed> {
        if self.depth >= MAX_DEPTH {
            return Err(Unparsed::too_deep(self.rest()));
        }
        self.depth += 1;
        let result = read(self);
        self.depth -= 1;
        result
    }
}
