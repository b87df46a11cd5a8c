//! JSON and TOML text as one tree that keeps line numbers, repeated keys and every digit of a number.

use std::fs::File;
use std::io::Read;
use std::path::Path;

use jsonc_parser::ast;
use jsonc_parser::common::Ranged;
use jsonc_parser::errors::ParseErrorKind;
use toml::de::{DeTable, DeValue};

const MAX_BYTES: u64 = 1024 * 1024;
const MAX_DEPTH: usize = 64;
const TOO_DEEP: &str = "nested over 64 deep";

pub(crate) struct Node {
    pub(crate) line: usize,
    pub(crate) data: Data,
}

pub(crate) enum Data {
    Null,
    Bool(bool),
    Number(String),
    Text(String),
    List(Vec<Node>),
    Object(Vec<(String, Node)>),
}

/// Never quotes a value, which could be a secret.
pub(crate) struct SyntaxError {
    pub(crate) line: usize,
    pub(crate) message: String,
}

impl Node {
    pub(crate) fn text(text: &str) -> Self {
        Self { line: 1, data: Data::Text(text.into()) }
    }

    pub(crate) fn as_bool(&self) -> Option<bool> {
        match &self.data {
            Data::Bool(value) => Some(*value),
            Data::Text(text) => match text.trim().to_ascii_lowercase().as_str() {
                "true" | "1" | "yes" | "on" => Some(true),
                "false" | "0" | "no" | "off" => Some(false),
                _ => None,
            },
            _ => None,
        }
    }
}

/// Reads UTF-8, or UTF-16 with a byte-order mark.
pub(crate) fn read_text(path: &Path) -> Result<String, String> {
    let mut bytes = Vec::new();
    File::open(path)
        .and_then(|file| file.take(MAX_BYTES + 1).read_to_end(&mut bytes))
        .map_err(|error| format!("cannot be read: {error}"))?;
    if bytes.len() as u64 > MAX_BYTES {
        return Err("is too large: the limit is 1 MB".into());
    }
    let (text, _, malformed) = encoding_rs::UTF_8.decode(&bytes);
    match text.find(|c| c == '\0' || malformed && c == char::REPLACEMENT_CHARACTER) {
        Some(at) => Err(format!("is not UTF-8 text at line {}; save it as UTF-8", Lines::of(&text).at(at))),
        None => Ok(text.into_owned()),
    }
}

/// Mistakes that leave the rest of the file readable go to `duplicates`.
pub(crate) fn parse(path: &Path, text: &str, duplicates: &mut Vec<SyntaxError>) -> Result<Node, SyntaxError> {
    if is_json(path, text) { parse_json(text) } else { parse_toml(text, duplicates) }
}

/// What can be read in spite of syntax errors, such as a missing comma or a bad escape.
pub(crate) fn parse_leniently(path: &Path, text: &str) -> Option<Node> {
    let lines = Lines::of(text);
    if is_json(path, text) {
        let parsed = jsonc_parser::parse_to_ast(text, &Default::default(), &Default::default());
        from_json(parsed.ok()?.value?, &lines, 0).ok()
    } else {
        let table = DeTable::parse_recoverable(text).0.into_inner();
        from_toml(&toml::Spanned::new(0..0, DeValue::Table(table)), &lines, 0).ok()
    }
}

/// The extension decides the language, or else the first character.
fn is_json(path: &Path, text: &str) -> bool {
    match path.extension().map(|extension| extension.to_ascii_lowercase()) {
        Some(extension) if extension == "toml" => false,
        Some(extension) if extension == "json" => true,
        _ => text.trim_start().starts_with(['{', '/']),
    }
}

pub(crate) fn parse_json(text: &str) -> Result<Node, SyntaxError> {
    // The extended escapes would read the pattern "\s" as "s".
    let options = jsonc_parser::ParseOptions {
        allow_comments: true,
        allow_trailing_commas: true,
        allow_loose_object_property_names: false,
        allow_missing_commas: false,
        allow_single_quoted_strings: false,
        allow_hexadecimal_numbers: false,
        allow_unary_plus_numbers: false,
        allow_bare_decimal_point_numbers: false,
        allow_non_finite_numbers: false,
        allow_extended_string_escapes: false,
    };
    let parsed = jsonc_parser::parse_to_ast(text, &Default::default(), &options).map_err(|error| {
        let place = format!("invalid JSON at column {}", error.column_display());
        let message = match error.kind() {
            ParseErrorKind::NestingDepthExceeded => TOO_DEEP.into(),
            kind @ ParseErrorKind::String(_) => format!(r"{place}: {kind} (a backslash is written \\)"),
            kind => format!("{place}: {kind}"),
        };
        SyntaxError { line: error.line_display(), message }
    })?;
    match parsed.value {
        Some(value) => from_json(value, &Lines::of(text), 0),
        None => Ok(Node { line: 1, data: Data::Null }),
    }
}

fn from_json(value: ast::Value, lines: &Lines, depth: usize) -> Result<Node, SyntaxError> {
    let line = lines.at(value.start());
    let data = match value {
        ast::Value::NullKeyword(_) => Data::Null,
        ast::Value::BooleanLit(literal) => Data::Bool(literal.value),
        ast::Value::NumberLit(literal) => Data::Number(literal.value.into()),
        ast::Value::StringLit(literal) => Data::Text(literal.value.into_owned()),
        ast::Value::Array(array) => {
            let depth = deeper(depth, line)?;
            let items = array.elements.into_iter().map(|item| from_json(item, lines, depth));
            Data::List(items.collect::<Result<_, _>>()?)
        }
        ast::Value::Object(object) => {
            let depth = deeper(depth, line)?;
            let entries = object.properties.into_iter();
            let entries =
                entries.map(|entry| Ok((entry.name.into_string(), from_json(entry.value, lines, depth)?)));
            Data::Object(entries.collect::<Result<_, _>>()?)
        }
    };
    Ok(Node { line, data })
}

fn parse_toml(text: &str, duplicates: &mut Vec<SyntaxError>) -> Result<Node, SyntaxError> {
    let lines = Lines::of(text);
    let (table, errors) = DeTable::parse_recoverable(text);
    for error in errors {
        let span = error.span().unwrap_or_default();
        let line = lines.at(span.start);
        if error.message().starts_with("duplicate key") {
            let message = format!("{}: duplicate key; keep one", text.get(span).unwrap_or_default());
            duplicates.push(SyntaxError { line, message });
        } else if error.message().contains("recurs") {
            return Err(SyntaxError { line, message: TOO_DEEP.into() });
        } else {
            return Err(SyntaxError { line, message: format!("invalid TOML: {}", error.message()) });
        }
    }
    from_toml(&toml::Spanned::new(0..0, DeValue::Table(table.into_inner())), &lines, 0)
}

fn from_toml(value: &toml::Spanned<DeValue>, lines: &Lines, depth: usize) -> Result<Node, SyntaxError> {
    let line = lines.at(value.span().start);
    let data = match value.get_ref() {
        DeValue::Boolean(value) => Data::Bool(*value),
        DeValue::Integer(number) => Data::Number(
            i128::from_str_radix(number.as_str(), number.radix())
                .map_or(number.to_string(), |n| n.to_string()),
        ),
        DeValue::Float(number) => Data::Number(number.as_str().into()),
        DeValue::String(text) => Data::Text(text.to_string()),
        DeValue::Datetime(time) => Data::Text(time.to_string()),
        DeValue::Array(array) => {
            let depth = deeper(depth, line)?;
            Data::List(array.iter().map(|item| from_toml(item, lines, depth)).collect::<Result<_, _>>()?)
        }
        DeValue::Table(table) => {
            let depth = deeper(depth, line)?;
            let entries = table
                .iter()
                .map(|(key, value)| Ok((key.get_ref().to_string(), from_toml(value, lines, depth)?)));
            Data::Object(entries.collect::<Result<_, _>>()?)
        }
    };
    Ok(Node { line, data })
}

fn deeper(depth: usize, line: usize) -> Result<usize, SyntaxError> {
    if depth < MAX_DEPTH { Ok(depth + 1) } else { Err(SyntaxError { line, message: TOO_DEEP.into() }) }
}

/// The offsets of a text's line ends.
struct Lines(Vec<usize>);

impl Lines {
    fn of(text: &str) -> Self {
        Self(text.match_indices('\n').map(|(offset, _)| offset).collect())
    }

    fn at(&self, offset: usize) -> usize {
        self.0.partition_point(|&end| end < offset) + 1
    }
}
