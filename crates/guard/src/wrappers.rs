//! Programs that run other commands, and where in their arguments those commands are.

use std::ops::Range;

use crate::listed;
use crate::options::{self, Item};
use crate::shell::{Arg, is_assignment};

pub(crate) const SHELLS: &str = "sh bash dash ash zsh ksh mksh";

/// The programs, their options that take a value, and how many operands come before the command.
#[rustfmt::skip]
const WRAPPERS: &[(&str, &str, usize)] = &[
    ("command builtin coproc nohup setsid busybox unbuffer fakeroot", "", 0),
    ("env", "-u -C -S -a --unset --chdir --split-string --argv0", 0),
    ("exec", "-a", 0),
    ("nice", "-n --adjustment", 0),
    ("ionice", "-c -n --class --classdata", 0),
    ("stdbuf", "-i -o -e --input --output --error", 0),
    ("time", "-f -o --format --output", 0),
    ("timeout", "-s -k --signal --kill-after", 1),
    ("taskset chrt", "", 1),
    ("flock", "-w -E --timeout --conflict-exit-code", 1),
    ("strace ltrace", "-e -o -p -s -u -E", 0),
    ("sudo doas", "-u -g -p -C -D -U --user --group --prompt --chdir", 0),
    ("watch", "-n --interval", 0),
    ("xargs", "-I -J -L -n -P -d -s -E -a --max-args --max-procs --max-chars --delimiter --arg-file \
      --process-slot-var", 0),
    ("parallel", "-j -n -N -I -d -a -S --jobs --colsep --delimiter --arg-file --joblog", 0),
];

/// A command that another one runs, with the range of arguments that it takes up.
pub(crate) enum Inner {
    Words(Range<usize>),
    /// Shell source.
    Source(Range<usize>, String),
    /// A shell that reads its commands from standard input.
    Stdin,
}

/// What `program` runs, given these arguments.
pub(crate) fn inner(program: &str, args: &[Arg]) -> Vec<Inner> {
    let inner = match program {
        "find" => return find_actions(args),
        "eval" => Some(source(args, 0..args.len())),
        "trap" => options::read(args, &[]).iter().find(is_operand).map(|item| one_source(args, item)),
        _ if listed(SHELLS, program) => shell(args),
        _ => wrapped(program, args),
    };
    inner.into_iter().collect()
}

fn is_operand(item: &&Item) -> bool {
    item.operand().is_some()
}

fn source(args: &[Arg], range: Range<usize>) -> Inner {
    let texts: Vec<&str> = args[range.clone()].iter().map(|arg| arg.text.as_str()).collect();
    Inner::Source(range, texts.join(" "))
}

fn one_source(args: &[Arg], item: &Item) -> Inner {
    source(args, item.index..item.index + 1)
}

fn shell(args: &[Arg]) -> Option<Inner> {
    let mut flags = String::new();
    let mut words = args.iter().map(|arg| arg.text.as_str()).enumerate();
    while let Some((index, word)) = words.next() {
        if !word.starts_with(['-', '+']) {
            if flags.contains('c') {
                return Some(source(args, index..index + 1));
            }
            return (flags.contains('s') || word == "/dev/stdin").then_some(Inner::Stdin);
        }
        let short = !word.starts_with("--");
        if short {
            flags += word;
        }
        if (short && word.contains(['o', 'O'])) || listed("--rcfile --init-file", word) {
            words.next();
        }
    }
    Some(Inner::Stdin)
}

fn wrapped(program: &str, args: &[Arg]) -> Option<Inner> {
    let &(_, valued, skipped) = WRAPPERS.iter().find(|(names, ..)| listed(names, program))?;
    let items = options::read(args, &[valued]);
    let is_setting = |word: &str| listed("env sudo", program) && (word == "-" || is_assignment(word));
    let mut operands = items.iter().filter(|item| item.operand().is_some_and(|word| !is_setting(word)));
    let start = operands.nth(skipped).map_or(args.len(), |item| item.index);
    let own = |names| items.iter().find(|item| item.index < start && item.is(names));
    match program {
        "command" if own("-v -V").is_some() => None,
        "env" if let Some(split) = own("-S --split-string") => {
            let rest = args[split.index + 1..].iter().map(|arg| arg.raw.as_str());
            let words: Vec<&str> = ["env"].into_iter().chain(split.value).chain(rest).collect();
            Some(Inner::Source(split.index..args.len(), words.join(" ")))
        }
        _ if start == args.len() => None,
        "flock" if own("-c --command").is_some() => Some(source(args, start..start + 1)),
        "watch" if own("-x --exec").is_none() => Some(source(args, start..args.len())),
        "parallel" => {
            let length = args[start..].iter().take_while(|arg| !arg.text.starts_with(":::")).count();
            let range = start..start + length;
            Some(if length == 1 { source(args, range) } else { Inner::Words(range) })
        }
        _ => Some(Inner::Words(start..args.len())),
    }
}

fn find_actions(args: &[Arg]) -> Vec<Inner> {
    let mut actions = Vec::new();
    let mut start = None;
    for (index, arg) in args.iter().enumerate() {
        match start {
            None if listed("-exec -execdir -ok -okdir", &arg.text) => start = Some(index + 1),
            Some(first) if arg.text == ";" || (arg.text == "+" && args[index - 1].text == "{}") => {
                actions.push(Inner::Words(first..index));
                start = None;
            }
            _ => {}
        }
    }
    actions.extend(start.map(|first| Inner::Words(first..args.len())));
    actions
}
