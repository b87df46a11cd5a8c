//! Flattens a command line into every simple command that it would run, each with its working folder.

use std::ops::Range;
use std::path::Path;
use std::rc::Rc;

use crate::options;
use crate::scope::Scope;
use crate::shell::{
    Arg, MAX_BYTES, MAX_DEPTH, Reader, Redirect, Script, Simple, Step, Unparsed, is_assignment,
};
use crate::wrappers::{self, Inner};

/// A `cd` to a longer path is not followed, so that resolving a word has a bounded cost.
const MAX_FOLDER_BYTES: usize = 1024;

#[derive(Clone, Copy, Default, PartialEq)]
pub(crate) enum Pipe {
    #[default]
    None,
    /// Something around the command reads from a pipe.
    Inherited,
    Direct,
}

pub(crate) struct Command {
    /// The program without its folder, in lower case.
    pub name: String,
    /// The program and its arguments, with those of any command that it wraps.
    pub words: Vec<Arg>,
    /// The ranges of `args()` that belong to wrapped commands.
    pub wrapped: Vec<Range<usize>>,
    /// Assignments before the program, or the values of a `for` loop.
    pub values: Vec<Arg>,
    pub redirects: Vec<Redirect>,
    /// See [`Simple::fragment`].
    pub fragment: bool,
    /// It is a shell that takes its commands from standard input.
    pub runs_stdin: bool,
    pub context: Context,
}

/// What a command takes from its surroundings.
#[derive(Clone)]
pub(crate) struct Context {
    pub folder: Rc<Path>,
    /// The index of the command that wraps or substitutes this one.
    pub parent: Option<usize>,
    pub pipe: Pipe,
    /// It runs beside other commands: in a pipeline or in the background.
    pub concurrent: bool,
    /// The function whose body it is in.
    pub function: Option<Rc<str>>,
    previous_folder: Rc<Path>,
    depth: usize,
}

impl Command {
    pub(crate) fn args(&self) -> &[Arg] {
        self.words.get(1..).unwrap_or_default()
    }

    pub(crate) fn output_redirects(&self) -> impl Iterator<Item = &Redirect> {
        self.redirects.iter().filter(|redirect| redirect.operator.text.contains('>'))
    }

    /// Everything that is written in the command, but for the bodies of here-documents.
    pub(crate) fn parts(&self) -> impl Iterator<Item = &Arg> {
        let redirects = self.redirects.iter().flat_map(|redirect| [&redirect.operator, &redirect.target]);
        self.values.iter().chain(&self.words).chain(redirects)
    }

    /// As written, with assignments and redirects.
    pub(crate) fn written(&self) -> String {
        as_written(self.parts())
    }

    /// The spellings that may grant something: from the program on, as written and unquoted.
    pub(crate) fn exact_spellings(&self) -> [String; 3] {
        let unquoted = join(self.words.iter().map(|arg| &arg.text));
        [as_written(self.parts().skip(self.values.len())), as_written(self.words.iter()), unquoted]
    }

    /// Unquoted, and without the program's folder.
    pub(crate) fn normalised(&self) -> String {
        join([&self.name].into_iter().chain(self.args().iter().map(|arg| &arg.text)))
    }

    /// The spellings that may forbid something.
    pub(crate) fn all_spellings(&self) -> Vec<String> {
        [self.written(), self.normalised()].into_iter().chain(self.exact_spellings()).collect()
    }
}

/// Joins words with one space, or with none where they touch, as in `2>&1`.
fn as_written<'a>(args: impl Iterator<Item = &'a Arg>) -> String {
    let mut text = String::new();
    let mut end = None;
    for arg in args {
        let touches = arg.span.as_ref().is_some_and(|span| end == Some(span.start));
        text.extend([if touches || text.is_empty() { "" } else { " " }, &arg.raw]);
        end = arg.span.as_ref().map(|span| span.end);
    }
    text
}

fn join<'a>(words: impl Iterator<Item = &'a String>) -> String {
    words.map(String::as_str).collect::<Vec<_>>().join(" ")
}

/// A whole command line, parsed.
pub(crate) struct Line<'a> {
    pub text: &'a str,
    /// Each comes before the commands that it wraps or substitutes.
    pub commands: Vec<Command>,
    pub bare_newline: bool,
    /// The bytes that expansions and wrappers may still add. It keeps the work linear.
    budget: usize,
}

impl<'a> Line<'a> {
    pub(crate) fn parse(text: &'a str, scope: &Scope) -> Result<Self, Unparsed> {
        if text.len() > MAX_BYTES {
            return Err(Unparsed::new("It is over 64 KB long", text));
        } else if text.contains('\0') {
            return Err(Unparsed::new("It holds a NUL character", text));
        }
        let mut reader = Reader::new(text, Some(0), 0);
        let script = reader.parse()?;
        let budget = MAX_BYTES + 8 * text.len();
        let mut line = Self { text, commands: Vec::new(), bare_newline: reader.bare_newline, budget };
        let folder: Rc<Path> = scope.folder().into();
        let mut context = Context {
            previous_folder: folder.clone(),
            folder,
            parent: None,
            pipe: Pipe::None,
            concurrent: false,
            function: None,
            depth: 0,
        };
        line.script(script, &mut context, scope)?;
        Ok(line)
    }

    fn script(&mut self, script: Script, context: &mut Context, scope: &Scope) -> Result<(), Unparsed> {
        let mut outer = Vec::new();
        let mut defined = None;
        for step in script {
            match step {
                Step::Run(simple) => self.simple(simple, context, scope)?,
                Step::Define(name) => defined = Some(Rc::from(name)),
                Step::Enter { subshell, piped } => {
                    let mut inner = self.deeper(context)?;
                    if piped {
                        (inner.pipe, inner.concurrent) = (Pipe::Inherited, true);
                    }
                    inner.function = defined.take().or(inner.function);
                    outer.push((std::mem::replace(context, inner), subshell));
                }
                Step::Leave => {
                    let Some((mut restored, subshell)) = outer.pop() else { continue };
                    if !subshell {
                        restored.move_like(context);
                    }
                    *context = restored;
                }
            }
        }
        Ok(())
    }

    fn deeper(&self, context: &Context) -> Result<Context, Unparsed> {
        if context.depth >= MAX_DEPTH {
            return Err(Unparsed::too_deep(self.text));
        }
        let pipe = if context.pipe == Pipe::None { Pipe::None } else { Pipe::Inherited };
        Ok(Context { depth: context.depth + 1, pipe, ..context.clone() })
    }

    fn simple(&mut self, simple: Simple, context: &mut Context, scope: &Scope) -> Result<(), Unparsed> {
        let Simple { words, redirects, values, mut scripts, fragment, piped, forked } = simple;
        let assignments = values.len() + words.iter().take_while(|word| is_assignment(&word.arg.raw)).count();
        let (mut assigned, mut args) = (Vec::new(), Vec::new());
        for (index, mut word) in values.into_iter().chain(words).enumerate() {
            scripts.append(&mut word.scripts);
            let list = if index < assignments { &mut assigned } else { &mut args };
            list.extend(word.expand(&mut self.budget)?);
        }
        let mut own = context.clone();
        own.concurrent |= piped || forked;
        if piped {
            own.pipe = Pipe::Direct;
        }
        let index = self.commands.len();
        self.run(args, redirects, &mut own, scope)?;
        (self.commands[index].values, self.commands[index].fragment) = (assigned, fragment);
        for script in scripts {
            let mut inner = Context { parent: Some(index), ..self.deeper(context)? };
            self.script(script, &mut inner, scope)?;
        }
        if !piped && !forked {
            context.move_like(&own);
        }
        Ok(())
    }

    /// Adds a command and all that it wraps. `context` follows it if it changes the folder.
    fn run(
        &mut self,
        words: Vec<Arg>,
        redirects: Vec<Redirect>,
        context: &mut Context,
        scope: &Scope,
    ) -> Result<(), Unparsed> {
        let program = words.first().map_or("", |program| &program.text);
        let name = program.rsplit('/').next().unwrap_or_default().to_ascii_lowercase();
        let inners = wrappers::inner(&name, words.get(1..).unwrap_or_default());
        let index = self.commands.len();
        self.commands.push(Command {
            name,
            words,
            wrapped: Vec::new(),
            values: Vec::new(),
            redirects,
            fragment: false,
            runs_stdin: false,
            context: context.clone(),
        });
        context.follow(&self.commands[index], scope);
        for inner in inners {
            let mut inside = Context { parent: Some(index), ..self.deeper(context)? };
            self.look_through(index, inner, &mut inside, scope)?;
            if matches!(self.commands[index].name.as_str(), "eval" | "command" | "builtin") {
                context.move_like(&inside);
            }
        }
        Ok(())
    }

    fn look_through(
        &mut self,
        index: usize,
        inner: Inner,
        inside: &mut Context,
        scope: &Scope,
    ) -> Result<(), Unparsed> {
        let wrapper = &mut self.commands[index];
        let (source, origin) = match inner {
            Inner::Words(range) => {
                let words = wrapper.args()[range.clone()].to_vec();
                wrapper.wrapped.push(range);
                // These three keep standard input for themselves.
                let keeps_input = matches!(wrapper.name.as_str(), "xargs" | "find" | "parallel");
                inside.pipe = if keeps_input { Pipe::None } else { wrapper.context.pipe };
                self.spend(words.iter().map(|word| word.raw.len() + 1).sum())?;
                return self.run(words, Vec::new(), inside, scope);
            }
            Inner::Source(range, source) => {
                let origin = wrapper.args().get(range.start).and_then(|arg| arg.origin_of(&source));
                wrapper.wrapped.push(range);
                (source, origin)
            }
            Inner::Stdin => {
                wrapper.runs_stdin = true;
                let Some(input) = self.input_of(index) else { return Ok(()) };
                (input.text.clone(), input.origin_of(&input.text))
            }
        };
        self.spend(source.len())?;
        let script = Reader::new(&source, origin, inside.depth).parse()?;
        self.script(script, inside, scope)
    }

    /// The here-document or here-string that a command, or a wrapper around it, is given.
    fn input_of(&self, index: usize) -> Option<&Arg> {
        let command = &self.commands[index];
        let own = command.redirects.iter().rev().find_map(|redirect| redirect.input.as_ref());
        let wrapper =
            command.context.parent.filter(|&parent| parent + 1 == index && !self.commands[parent].runs_stdin);
        own.or_else(|| self.input_of(wrapper?))
    }

    fn spend(&mut self, bytes: usize) -> Result<(), Unparsed> {
        let left = self.budget.checked_sub(bytes);
        self.budget =
            left.ok_or_else(|| Unparsed::new("It wraps too much text too many times", self.text))?;
        Ok(())
    }
}

impl Context {
    fn move_like(&mut self, other: &Self) {
        (self.folder, self.previous_folder) = (other.folder.clone(), other.previous_folder.clone());
    }

    /// Follows `cd`, `pushd` and `popd`. A name that is known only at run time counts as one level down.
    fn follow(&mut self, command: &Command, scope: &Scope) {
        if !matches!(command.name.as_str(), "cd" | "pushd" | "popd") {
            return;
        }
        let target = options::operands(&options::read(command.args(), &[])).next();
        let folder = match target {
            None if command.name == "cd" => scope.workspace().into(),
            None | Some("-" | "${OLDPWD}") => self.previous_folder.clone(),
            Some(target) => scope.resolve(&self.folder, target).into(),
        };
        if folder.as_os_str().len() <= MAX_FOLDER_BYTES {
            self.previous_folder = std::mem::replace(&mut self.folder, folder);
        }
    }
}
