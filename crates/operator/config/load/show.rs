//! Each effective value and where it came from, with secrets masked.

use serde_json::{Value, json};

use super::Loader;
use super::secret::{MASK, looks_secret, redact};
use super::shape::{Format, Shape, join};

/// One line for each key of `settings`.
pub(crate) fn lines(loader: &Loader, settings: &Value) -> Vec<String> {
    let mut printer = Printer { loader, lines: Vec::new() };
    printer.show(settings, &loader.schema.shape, "", "");
    printer.lines
}

struct Printer<'a> {
    loader: &'a Loader<'a>,
    lines: Vec<String>,
}

impl Printer<'_> {
    /// `name` is the value's name in a map, if it is in one.
    fn show(&mut self, value: &Value, shape: &Shape, path: &str, name: &str) {
        match (shape, value) {
            (Shape::Section(section), _) => {
                for (key, shape) in &section.keys {
                    self.show(&value[key], shape, &join(path, key), "");
                }
            }
            (Shape::Map(item), Value::Object(entries)) if !entries.is_empty() => {
                for (name, entry) in entries {
                    self.show(entry, item, &join(path, name), name);
                }
            }
            (Shape::List(item), Value::Array(entries)) if item.is_object() && !entries.is_empty() => {
                for (index, entry) in entries.iter().enumerate() {
                    self.show(entry, item, &format!("{path}[{index}]"), "");
                }
            }
            _ if self.loader.schema.aliases.iter().any(|it| path == join(it.section, it.alias)) => {}
            _ => {
                let value = self.masked(value, shape, name);
                let origin = self.loader.report.origin(path).unwrap_or("default");
                self.lines.push(redact(&format!("{path} = {value}  # {origin}")).into_owned());
            }
        }
    }

    /// `name` is the variable or option that a plain string is the value of, if any.
    fn masked(&self, value: &Value, shape: &Shape, name: &str) -> Value {
        match (shape, value) {
            (Shape::Text(Format::Token | Format::PrivateKey | Format::MaybeSecret), Value::String(_)) => {
                json!(MASK)
            }
            (Shape::Text(Format::Path), Value::String(path)) => {
                json!(self.loader.base.path(path).to_string_lossy())
            }
            (Shape::Text(Format::Url), Value::String(url)) => json!(without_credentials(url)),
            (Shape::Text(Format::Plain), Value::String(text)) => match text.split_once('=') {
                _ if !name.is_empty() && looks_secret(name, text) => json!(MASK),
                _ if text.contains("://") => json!(without_credentials(text)),
                Some((option, value)) if looks_secret(option, value) => json!(format!("{option}={MASK}")),
                _ => json!(text),
            },
            (Shape::List(item), Value::Array(items)) => {
                let options = items.iter().map(|item| item.as_str().filter(|word| word.starts_with('-')));
                let preceding = std::iter::once(None).chain(options);
                items
                    .iter()
                    .zip(preceding)
                    .map(|(value, name)| self.masked(value, item, name.unwrap_or_default()))
                    .collect()
            }
            _ => value.clone(),
        }
    }
}

/// Works on the text, since the URL of a disabled channel or server need not be valid.
fn without_credentials(url: &str) -> String {
    let url = match url.rsplit_once('@') {
        Some((start, rest)) => {
            format!("{}{MASK}@{rest}", start.find("://").map_or("", |end| &start[..end + 3]))
        }
        None => url.into(),
    };
    url.split_once('?').map_or_else(|| url.clone(), |(address, _)| format!("{address}?{MASK}"))
}
