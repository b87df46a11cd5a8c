//! Taking values from variables, and secrets from the files that variables name.

use std::collections::{BTreeMap, BTreeSet};
use std::path::{Path, PathBuf};

use super::check::Checker;
use super::document::{self, Node};
use super::report::Report;
use super::shape::{Format, Shape};
use super::variables::{self, PREFIX, variable};
use super::{Layer, Origin, Schema, secret, unknown_variables, variable_value};

pub(crate) struct Environment<'a> {
    schema: &'a Schema,
    /// Every secret file that a variable names, read or not.
    pub(crate) secret_files: Vec<PathBuf>,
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
    pub(super) fn new(schema: &'a Schema) -> Self {
        Self { schema, secret_files: Vec::new(), used: BTreeSet::new(), overridden: BTreeMap::new() }
    }

    /// One layer for each variable that is set, the weakest first.
    pub(super) fn layers(&mut self, file: &Layer, report: &mut Report) -> Vec<Layer> {
        let known = variables::keys(&self.schema.shape, &file.values);
        unknown_variables::report(self.schema, &known, report);
        let mut layers = Vec::new();
        for key in &known {
            let path = key.path.join(".");
            if self.schema.skips(&path) {
                // Its files are still protected, though they are not read.
                if key.takes_file() {
                    self.files_for(&format!("{PREFIX}{}", key.name));
                }
                continue;
            }
            let second = self.schema.second_variables.iter().find(|(key, _)| *key == path);
            let mut candidates = self.candidates(&format!("{PREFIX}{}", key.name), key.takes_file());
            if let Some((_, name)) = second {
                candidates.extend(self.candidates(name, key.takes_file()));
            }
            let in_file = key.path.iter().fold(&file.values, |inner, key| &inner[key]).as_str();
            if let Some(text) = in_file
                && !candidates.is_empty()
                && let Some(origin) = file.origin_of(&path)
                && !text.contains("${")
            {
                candidates.push(Candidate { origin, text: Ok(text.into()) });
            }
            if let Some((origin, node)) = self.read(candidates, key.shape, &path, report) {
                layers.push(Checker::new(self.schema, origin, report).layer(&node, key.shape, &key.path));
            }
        }
        layers
    }

    /// The secret for `path` from a variable of the usual name, such as `OPENAI_API_KEY`.
    pub(crate) fn secret(&mut self, name: &str, path: &str, report: &mut Report) -> Option<String> {
        if self.schema.skips(path) {
            return None;
        }
        let (candidates, shape) = (self.candidates(name, true), Shape::Text(Format::Token));
        let (origin, node) = self.read(candidates, &shape, path, report)?;
        let layer = Checker::new(self.schema, origin, report).layer(&node, &shape, &[path]);
        report.set_origin(path, layer.origin_of(path)?);
        layer.values[path].as_str().map(String::from)
    }

    /// Fills a secret that is unset, or still a placeholder, from the variable `name`.
    pub(crate) fn fill_secret(
        &mut self,
        value: &mut Option<String>,
        name: &str,
        path: &str,
        report: &mut Report,
    ) {
        let Some(own) = value.clone().filter(|value| !secret::is_placeholder(value)) else {
            *value = self.secret(name, path, report).or(value.take());
            return;
        };
        if let Some(origin) = report.origin(path) {
            let others = self.candidates(name, true);
            self.compare(&Candidate { origin: origin.into(), text: Ok(own) }, &others, path);
        }
    }

    /// The value for `${name}`, which can come from a file as a secret's can.
    pub(crate) fn referenced(&mut self, name: &str) -> Option<Result<String, String>> {
        let candidates = self.candidates(name, true);
        let (first, others) = candidates.split_first()?;
        self.compare(first, others, &format!("${{{name}}}"));
        Some(first.text.clone().map_err(|problem| format!("{}: {problem}", first.origin)))
    }

    /// A secret that lost for one key is no mistake if it serves another, as a provider's key may.
    pub(crate) fn warn_of_unused_secrets(&self, report: &mut Report) {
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
    pub(crate) fn files_for(&mut self, name: &str) -> Vec<(String, PathBuf)> {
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

    /// Parses the first of `candidates` as the value of `path`.
    fn read(
        &mut self,
        candidates: Vec<Candidate>,
        shape: &Shape,
        path: &str,
        report: &mut Report,
    ) -> Option<(Origin, Node)> {
        let (first, others) = candidates.split_first()?;
        if matches!(shape, Shape::Text(Format::Token | Format::PrivateKey)) {
            self.compare(first, others, path);
        }
        let Candidate { origin, text } = candidates.into_iter().next()?;
        let node = text.and_then(|text| variable_value::parse(&text, shape));
        let node = node.map_err(|message| report.refuse(&origin, path, message)).ok()?;
        Some((Origin::Named(origin), node))
    }
}

/// The path is not quoted: people put the secret itself there by mistake.
fn read_secret_file(file: &Path) -> Result<String, String> {
    let text = document::read_text(file).map_err(|problem| format!("the file {problem}"))?;
    if text.trim().is_empty() { Err("the file is empty".into()) } else { Ok(text) }
}
