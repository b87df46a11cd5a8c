//! Variables with our prefix that stand for no key: an error where one is misspelt, and else a warning.

use std::collections::BTreeMap;

use super::report::Report;
use super::shape::Shape;
use super::variables::{Key, PREFIX};
use super::{Schema, spelling};

/// Variables that stand for no key, without the prefix.
const OTHER_VARIABLES: [&str; 5] = ["CONFIG", "HOME", "LOG_LEVEL", "LOG_FORMAT", "PRIVATE_TMP"];

pub(super) fn report(schema: &Schema, known: &[Key], report: &mut Report) {
    let variables = std::env::vars_os().filter_map(|(name, value)| Some((name.into_string().ok()?, value)));
    let ours = variables.filter(|(name, _)| name.to_ascii_uppercase().starts_with(PREFIX));
    for (variable, value) in ours.collect::<BTreeMap<_, _>>() {
        let value = value.to_string_lossy();
        let name = variable.strip_prefix(PREFIX).unwrap_or_default();
        let is_file_of = |key: &Key| name.strip_suffix("_FILE") == Some(&key.name) && key.takes_file();
        let in_capitals = variable[PREFIX.len()..].to_ascii_uppercase();
        let known_mistake = (schema.known_variable_mistake)(&in_capitals, &value);
        if value.trim().is_empty() {
            if let Some(message) = known_mistake {
                report.error_at(&variable, message);
            }
        } else if !OTHER_VARIABLES.contains(&name)
            && !known.iter().any(|key| key.name == name || is_file_of(key))
        {
            match misspelling(schema, &in_capitals, known).or(known_mistake.map(String::from)) {
                Some(message) => report.error_at(&variable, message),
                None => report.warn(format!("{variable} is not a variable of this program and is ignored")),
            }
        }
    }
}

/// Why an unknown variable is an error, if it is one.
fn misspelling(schema: &Schema, name: &str, known: &[Key]) -> Option<String> {
    let names = || known.iter().map(|key| key.name.as_str()).chain(OTHER_VARIABLES);
    let stem = name.strip_suffix("_FILE").unwrap_or(name);
    let shortened = |key: &&Key| {
        !(schema.is_common)(stem)
            && key.path.last().is_some_and(|last| spelling::lacks_sections(stem, &key.name, last))
    };
    let mut meant: Vec<&str> = match spelling::nearest(stem, names()) {
        Some(right) => vec![right],
        None => known.iter().filter(shortened).map(|key| key.name.as_str()).collect(),
    };
    let sections = known.iter().filter(|key| matches!(key.shape, Shape::Section(_)));
    let sections: Vec<_> = sections.map(|section| section.name.as_str()).collect();
    let misplaced = |key: &&Key| {
        !key.shape.is_object()
            && key.path.last().is_some_and(|last| {
                !(schema.is_common)(last) && spelling::stands_under(stem, last, &sections)
            })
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
    let section = known.iter().filter(is_closed).find(|section| holds(section, name))?;
    let inside = names().filter(|name| holds(section, name)).map(|name| format!("{PREFIX}{name}"));
    Some(format!("unknown variable; expected one of {}", inside.collect::<Vec<_>>().join(", ")))
}
