//! The variable of each key, secrets from files, and variables that are misspelt.

use std::collections::{BTreeMap, BTreeSet};
use std::ffi::OsString;
use std::path::{Path, PathBuf};

use serde_json::{Value, json};

use super::check::{Checker, UNKNOWN_CHANNEL};
use super::document::{self, Data, Node};
use super::report::{Report, Source};
use super::shape::{Format, Shape};
use super::{Role, secret, spelling};

const PREFIX: &str = "OPERATOR_";

/// Variables that stand for no key, without the prefix.
const OTHER_VARIABLES: [&str; 4] = ["CONFIG", "HOME", "LOG_LEVEL", "LOG_FORMAT"];

/// Second names, which yield to the `OPERATOR_` ones.
const WORKER_VARIABLES: [(&str, &str); 4] = [
    ("worker.token", "WORKER_INTERNAL_TOKEN"),
    ("worker.port", "WORKER_HEALTH_PORT"),
    ("worker.root", "WORKSPACE_VOLUME_PATH"),
    ("worker.concurrency", "WORKER_CONCURRENCY"),
];

/// A variable that is set and not empty.
pub(super) fn variable(name: &str) -> Option<OsString> {
    std::env::var_os(name).filter(|value| !value.as_encoded_bytes().trim_ascii().is_empty())
}

struct Key<'a> {
    path: Vec<&'a str>,
    /// Its variable, without the prefix.
    name: String,
    shape: &'a Shape,
}

/// Every section and key, parents first. An entry of a map has variables once the file names it.
fn keys<'a>(shape: &'a Shape, file: &'a Value, path: &[&'a str], found: &mut Vec<Key<'a>>) {
    let children: Vec<(&String, &Shape)> = match (shape, file) {
        (Shape::Section(section), _) => section.keys.iter().collect(),
        (Shape::Map(item), Value::Object(entries)) => entries.keys().map(|name| (name, &**item)).collect(),
        _ => return,
    };
    for (key, shape) in children {
        let path = [path, &[key.as_str()]].concat();
        let name = path.join("_").to_ascii_uppercase().replace(|c: char| !c.is_ascii_alphanumeric(), "_");
        found.push(Key { path: path.clone(), name, shape });
        keys(shape, &file[key], &path, found);
    }
}

pub(super) struct Environment<'a> {
    root: &'a Shape,
    role: Role,
    /// Every secret file that a variable names, read or not.
    pub(super) secret_files: Vec<PathBuf>,
    /// The origins whose secret some key has taken.
    used: BTreeSet<String>,
    /// A warning for each origin whose secret lost to a different one.
    overridden: BTreeMap<String, String>,
}

/// One of the places that a variable's value can come from.
struct Candidate {
    origin: String,
    text: Result<String, String>,
}

impl<'a> Environment<'a> {
    pub(super) fn new(root: &'a Shape, role: Role) -> Self {
        Self { root, role, secret_files: Vec::new(), used: BTreeSet::new(), overridden: BTreeMap::new() }
    }

    /// One layer for each variable that is set, the weakest first.
    pub(super) fn layers(&mut self, file: &Value, report: &mut Report) -> Vec<Value> {
        let mut known = Vec::new();
        keys(self.root, file, &[], &mut known);
        report_unknown(&known, report);
        let mut layers = Vec::new();
        for key in &known {
            let path = key.path.join(".");
            if self.role.ignores(&path) {
                // Its files are still protected, though they are not read.
                if takes_file(key.shape) {
                    self.files_for(&format!("{PREFIX}{}", key.name));
                }
                continue;
            }
            let second = WORKER_VARIABLES.iter().find(|(key, _)| *key == path);
            let mut candidates = self.candidates(&format!("{PREFIX}{}", key.name), takes_file(key.shape));
            if let Some((_, name)) = second {
                candidates.extend(self.candidates(name, takes_file(key.shape)));
            }
            let in_file = key.path.iter().fold(file, |inner, key| &inner[key]).as_str();
            if let Some((text, origin)) = in_file.zip(report.origin(&path))
                && !candidates.is_empty()
                && !text.contains("${")
            {
                candidates.push(Candidate { origin: origin.into(), text: Ok(text.into()) });
            }
            let value = self.read(candidates, key.shape, &path, report);
            layers.extend(
                value.map(|value| key.path.iter().rev().fold(value, |inner, key| json!({ *key: inner }))),
            );
        }
        layers
    }

    /// The secret for `path` from a variable of the usual name, such as `OPENAI_API_KEY`.
    pub(super) fn secret(&mut self, name: &str, path: &str, report: &mut Report) -> Option<String> {
        if self.role.ignores(path) {
            return None;
        }
        let candidates = self.candidates(name, true);
        self.read(candidates, &Shape::Text(Format::Token), path, report)?.as_str().map(String::from)
    }

    /// The value for `${name}`, which can come from a file as a secret's can.
    pub(super) fn referenced(&mut self, name: &str) -> Option<Result<String, String>> {
        let candidates = self.candidates(name, true);
        let (first, others) = candidates.split_first()?;
        self.compare(first, others, &format!("${{{name}}}"));
        Some(first.text.clone().map_err(|problem| format!("{}: {problem}", first.origin)))
    }

    /// Notes that `path` has a secret of its own, which takes precedence over the variable `name`.
    pub(super) fn note_override(&mut self, name: &str, path: &str, own: &str, report: &Report) {
        if let Some(origin) = report.origin(path) {
            let others = self.candidates(name, true);
            self.compare(&Candidate { origin: origin.into(), text: Ok(own.into()) }, &others, path);
        }
    }

    /// A secret that lost for one key is no mistake if it serves another, as a provider's key may.
    pub(super) fn warn_of_unused_secrets(&self, report: &mut Report) {
        let unused = self.overridden.iter().filter(|(origin, _)| !self.used.contains(*origin));
        unused.for_each(|(_, warning)| report.warn(warning));
    }

    fn compare(&mut self, winner: &Candidate, others: &[Candidate], path: &str) {
        let Ok(value) = &winner.text else { return };
        self.used.insert(winner.origin.clone());
        for Candidate { origin, text } in others {
            match text.as_deref().map(str::trim) {
                Ok(text) if text == value.trim() => drop(self.used.insert(origin.clone())),
                Ok(text) if !secret::is_placeholder(text) => {
                    let warning = format!(
                        "{path} is taken from {}, but {origin} holds a different secret; remove the outdated one",
                        winner.origin
                    );
                    self.overridden.insert(origin.clone(), warning);
                }
                _ => {}
            }
        }
    }

    /// The files that can stand in for a variable, each with the variable that leads to it.
    pub(super) fn files_for(&mut self, name: &str) -> Vec<(String, PathBuf)> {
        let named = format!("{name}_FILE");
        let named = variable(&named).map(|path| (named, PathBuf::from(path)));
        let credential = variable("CREDENTIALS_DIRECTORY").map(|folder| Path::new(&folder).join(name));
        let credential = credential.filter(|path| path.exists());
        let credential = credential.map(|path| (format!("$CREDENTIALS_DIRECTORY/{name}"), path));
        let files: Vec<_> = named.into_iter().chain(credential).collect();
        self.secret_files.extend(files.iter().map(|(_, path)| path.clone()));
        files
    }

    /// Everything that is set for the variable `name`, in order of precedence.
    fn candidates(&mut self, name: &str, with_files: bool) -> Vec<Candidate> {
        let direct = variable(name).map(|value| Candidate {
            origin: name.into(),
            text: value.into_string().map_err(|_| "is not UTF-8 text".into()),
        });
        let files = if with_files { self.files_for(name) } else { Vec::new() };
        let files =
            files.into_iter().map(|(origin, file)| Candidate { origin, text: read_secret_file(&file) });
        direct.into_iter().chain(files).collect()
    }

    /// Checks the first of `candidates` as the value of `path`.
    fn read(
        &mut self,
        candidates: Vec<Candidate>,
        shape: &Shape,
        path: &str,
        report: &mut Report,
    ) -> Option<Value> {
        let (first, others) = candidates.split_first()?;
        if matches!(shape, Shape::Text(Format::Token)) {
            self.compare(first, others, path);
        }
        let Candidate { origin, text } = candidates.into_iter().next()?;
        let node = text.and_then(|text| parse(&text, shape));
        let node = node.map_err(|message| report.refuse(&origin, path, message)).ok()?;
        Checker::new(self.root, self.role, Source::Variable(&origin), report).key(&node, shape, path)
    }
}

/// Not a whole section: `OPERATOR_TOOLS_FILE` stands for `tools.file`.
fn takes_file(shape: &Shape) -> bool {
    !matches!(shape, Shape::Section(_)) && shape.holds_secrets()
}

/// The path is not quoted: people put the secret itself there by mistake.
fn read_secret_file(file: &Path) -> Result<String, String> {
    let text = document::read_text(file).map_err(|problem| format!("the file {problem}"))?;
    if text.trim().is_empty() { Err("the file is empty".into()) } else { Ok(text) }
}

fn parse(text: &str, shape: &Shape) -> Result<Node, String> {
    let json = || {
        document::parse_json(text)
            .map_err(|error| format!("expected {}; {}", shape.expectation(), error.message))
    };
    let list = |items: Vec<&str>| {
        Ok(Node { line: 1, data: Data::List(items.into_iter().map(Node::text).collect()) })
    };
    match shape {
        Shape::List(item) => match **item {
            Shape::Text(Format::Regex) if !looks_like_json(text) => list(vec![text]),
            Shape::Text(Format::Glob) if !looks_like_json(text) => list(split_commas(text)),
            Shape::Text(Format::Id | Format::Path | Format::Host) if !text.trim().starts_with('[') => {
                list(split_commas(text))
            }
            _ => json(),
        },
        Shape::Map(_) | Shape::Section(_) => json(),
        _ => Ok(Node::text(text)),
    }
}

/// A pattern may begin with a class, as `[a-z]+` does, but a broken list must not pass for one.
fn looks_like_json(text: &str) -> bool {
    let inside = text.trim().strip_prefix('[');
    // In `[a-z]+[0-9]` the first bracket closes before the end.
    let closes_early =
        |rest: &str| rest.find(']').zip(rest.find('[')).is_some_and(|(close, open)| close < open);
    inside.is_some_and(|rest| {
        rest.ends_with(']') && !closes_early(rest) || rest.trim_start().starts_with(['"', '\''])
    })
}

/// Splits at commas, but not inside a glob's `{a,b}`.
fn split_commas(text: &str) -> Vec<&str> {
    let mut depth = 0usize;
    let is_separator = |c| {
        match c {
            '{' | '[' => depth += 1,
            '}' | ']' => depth = depth.saturating_sub(1),
            _ => {}
        }
        c == ',' && depth == 0
    };
    text.trim_end_matches([',', ' ']).split(is_separator).collect()
}

fn report_unknown(known: &[Key], report: &mut Report) {
    let variables = std::env::vars_os().filter_map(|(name, value)| Some((name.into_string().ok()?, value)));
    let ours = variables.filter(|(name, _)| name.to_ascii_uppercase().starts_with(PREFIX));
    for (variable, value) in ours.collect::<BTreeMap<_, _>>() {
        let value = value.to_string_lossy();
        let name = variable.strip_prefix(PREFIX).unwrap_or_default();
        let is_file_of = |key: &Key| name.strip_suffix("_FILE") == Some(&key.name) && takes_file(key.shape);
        if value.trim().is_empty() {
            if spelling::letters(&variable).ends_with("allowfrom") {
                report.error_at(&variable, "is empty; list the ids for allow_from, or * to admit everyone");
            }
        } else if !OTHER_VARIABLES.contains(&name)
            && !known.iter().any(|key| key.name == name || is_file_of(key))
        {
            match mistake(&variable[PREFIX.len()..].to_ascii_uppercase(), &value, known) {
                Some(message) => report.error_at(&variable, message),
                None => report.warn(format!("{variable} is not a variable of this program and is ignored")),
            }
        }
    }
}

/// Why an unknown variable is an error, if it is one.
fn mistake(name: &str, value: &str, known: &[Key]) -> Option<String> {
    let names = || known.iter().map(|key| key.name.as_str()).chain(OTHER_VARIABLES);
    let stem = name.strip_suffix("_FILE").unwrap_or(name);
    let shortened =
        |key: &&Key| key.path.last().is_some_and(|last| spelling::lacks_sections(stem, &key.name, last));
    let mut meant: Vec<&str> = match spelling::nearest(stem, names()) {
        Some(right) => vec![right],
        None => known.iter().filter(shortened).map(|key| key.name.as_str()).collect(),
    };
    let sections = known.iter().filter(|key| matches!(key.shape, Shape::Section(_)));
    let sections: Vec<_> = sections.map(|section| section.name.as_str()).collect();
    let misplaced = |key: &&Key| {
        !key.shape.is_object()
            && key.path.last().is_some_and(|last| spelling::stands_under(stem, last, &sections))
    };
    if meant.is_empty() {
        meant.extend(known.iter().filter(misplaced).map(|key| key.name.as_str()));
    }
    if !meant.is_empty() {
        return Some(format!(
            "unknown variable; did you mean {PREFIX}{}?",
            meant.join(&format!(" or {PREFIX}"))
        ));
    }
    let is_closed = |key: &&Key| matches!(key.shape, Shape::Section(section) if section.closed);
    let holds =
        |key: &Key, name: &str| name.strip_prefix(&key.name).is_some_and(|rest| rest.starts_with('_'));
    if let Some(section) = known.iter().filter(is_closed).find(|section| holds(section, name)) {
        let inside = names().filter(|name| holds(section, name)).map(|name| format!("{PREFIX}{name}"));
        return Some(format!("unknown variable; expected one of {}", inside.collect::<Vec<_>>().join(", ")));
    }
    let channel = name.strip_prefix("CHANNELS_").and_then(|rest| rest.strip_suffix("_ENABLED"));
    let is_ours = known.iter().any(|key| key.path.len() == 2 && holds(key, name));
    (channel.is_some() && !is_ours && Node::text(value).as_bool() == Some(true))
        .then(|| UNKNOWN_CHANNEL.into())
}
