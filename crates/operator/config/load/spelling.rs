//! Tells a misspelt or misplaced name, which is an error, from one that belongs to a feature we lack.

use super::Schema;
use super::shape::{Shape, join};

pub(crate) fn letters(name: &str) -> String {
    name.chars().filter(|c| c.is_alphanumeric()).flat_map(char::to_lowercase).collect()
}

/// The known name that differs only in case, separators and a slip or two.
pub(crate) fn nearest<'a>(name: &str, known: impl IntoIterator<Item = &'a str>) -> Option<&'a str> {
    let name = letters(name);
    let distance = |candidate: &str| {
        let candidate = letters(candidate);
        let slips = if candidate.len() >= 8 { 2 } else { 1 };
        let comparable = candidate.len().abs_diff(name.len()) <= slips;
        comparable.then(|| strsim::osa_distance(&name, &candidate)).filter(|&distance| distance <= slips)
    };
    known
        .into_iter()
        .filter_map(|candidate| Some((distance(candidate)?, candidate)))
        .min()
        .map(|(_, name)| name)
}

/// Every key of the schema, to look up where a stray one belongs.
pub(crate) struct KeyIndex {
    keys: Vec<KnownKey>,
    is_common: fn(&str) -> bool,
}

struct KnownKey {
    section: String,
    key: String,
    letters: String,
    is_object: bool,
}

impl KeyIndex {
    pub(crate) fn of(schema: &Schema) -> Self {
        let mut index = Self { keys: Vec::new(), is_common: schema.is_common };
        index.add(&schema.shape, "");
        index
    }

    fn add(&mut self, shape: &Shape, path: &str) {
        match shape {
            Shape::List(item) => self.add(item, &format!("{path}[]")),
            Shape::Map(item) => self.add(item, &format!("{path}.NAME")),
            Shape::Section(section) => {
                // Other products give the names of our bare switches to sections of their own.
                let is_common = self.is_common;
                let is_switch = |shape: &Shape| matches!(shape, Shape::Section(it) if it.keys.iter().all(|(key, shape)| is_common(key) && matches!(shape, Shape::Bool)));
                for (key, shape) in section.keys.iter().filter(|(_, shape)| !is_switch(shape)) {
                    let is_object = shape.is_object();
                    self.keys.push(KnownKey {
                        section: path.into(),
                        key: key.clone(),
                        letters: letters(key),
                        is_object,
                    });
                    self.add(shape, &join(path, key));
                }
            }
            _ => {}
        }
    }

    /// The paths at which a key that was found in `section` is known, the closest ones only.
    pub(crate) fn find(&self, section: &str, key: &str, is_object: bool) -> Vec<String> {
        let dotted = key.contains('.');
        let name = letters(key.rsplit('.').next().unwrap_or(key));
        let is_above_or_below = |known: &KnownKey| {
            section.starts_with(&known.section)
                || known.section.starts_with(section) && !known.section.ends_with("NAME")
        };
        // A long key is still recognised with one slip in it.
        let is_named = |known: &KnownKey| {
            let may_slip =
                !is_object && known.letters.len() >= 9 && known.letters.len().abs_diff(name.len()) <= 1;
            known.letters == name || may_slip && strsim::osa_distance(&known.letters, &name) == 1
        };
        let named = self.keys.iter().filter(|known| is_named(known) && known.is_object == is_object);
        let (close, far): (Vec<_>, Vec<_>) = named.partition(|known| is_above_or_below(known));
        let keys = if close.is_empty() { far } else { close };
        let keys = keys
            .into_iter()
            .filter(|known| dotted || is_above_or_below(known) || !(self.is_common)(&known.key));
        keys.map(|known| join(&known.section, &known.key)).collect()
    }
}

/// Whether `name` is the `variable` of `key` with some sections left out, as `TELEGRAM_ALLOW_FROM` is.
pub(crate) fn lacks_sections(name: &str, variable: &str, key: &str) -> bool {
    let mut words = variable.split('_');
    sections_before(name, key)
        .is_some_and(|sections| sections.split_terminator('_').all(|word| words.any(|known| known == word)))
}

/// Whether `name` puts `key` right under one of `sections`.
pub(crate) fn stands_under(name: &str, key: &str, sections: &[&str]) -> bool {
    sections_before(name, key).is_some_and(|section| sections.contains(&section))
}

/// What stands before `key` in a variable that ends in it, with or without the key's own underscores.
fn sections_before<'a>(name: &'a str, key: &str) -> Option<&'a str> {
    let key = letters(key);
    let mut ends = name.match_indices('_').map(|(end, _)| end).chain([0]);
    ends.find(|&end| letters(&name[end..]) == key).map(|end| &name[..end])
}
