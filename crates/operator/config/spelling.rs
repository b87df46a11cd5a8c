//! Tells a misspelt or misplaced name, which is an error, from one that belongs to a feature we lack.

use super::shape::{Shape, join};

/// Names that any product may use in any section. They count as misplaced only just above or below
/// the section that has them.
const COMMON_KEYS: &str = "api_base api_key app_token args backend base_url bot_token command concurrency \
    context_window credentials defaults enabled env file headers host max_concurrent max_tokens model \
    model_name port profile proxy root servers streaming temperature timeout_seconds timezone token tool \
    url workspace";

fn is_common(key: &str) -> bool {
    COMMON_KEYS.split(' ').any(|common| common.eq_ignore_ascii_case(key))
}

fn letters(name: &str) -> String {
    name.chars().filter(|c| c.is_alphanumeric()).flat_map(char::to_lowercase).collect()
}

/// The known name that differs only in case, separators and a slip or two.
pub(super) fn nearest<'a>(name: &str, known: impl IntoIterator<Item = &'a str>) -> Option<&'a str> {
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
pub(super) struct Homes(Vec<Home>);

struct Home {
    section: String,
    key: String,
    letters: String,
    is_object: bool,
}

impl Homes {
    pub(super) fn of(root: &Shape) -> Self {
        let mut homes = Self(Vec::new());
        homes.add(root, "");
        homes
    }

    fn add(&mut self, shape: &Shape, path: &str) {
        match shape {
            Shape::List(item) => self.add(item, &format!("{path}[]")),
            Shape::Map(item) => self.add(item, &format!("{path}.NAME")),
            Shape::Section(section) => {
                for (key, shape) in &section.keys {
                    let is_object = shape.is_object();
                    self.0.push(Home {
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
    pub(super) fn find(&self, section: &str, key: &str, is_object: bool) -> Vec<String> {
        let dotted = key.contains('.');
        let name = letters(key.rsplit('.').next().unwrap_or(key));
        let in_line = |home: &Home| {
            section.starts_with(&home.section)
                || home.section.starts_with(section) && !home.section.ends_with("NAME")
        };
        let named = self.0.iter().filter(|home| home.letters == name && home.is_object == is_object);
        let (close, far): (Vec<_>, Vec<_>) = named.partition(|home| in_line(home));
        let homes = if close.is_empty() { far } else { close };
        let homes = homes.into_iter().filter(|home| dotted || in_line(home) || !is_common(&home.key));
        homes.map(|home| join(&home.section, &home.key)).collect()
    }
}

/// Whether `name` is the variable of `key` with some sections left out, as `TELEGRAM_ALLOW_FROM` is.
pub(super) fn lacks_sections(name: &str, variable: &str, key: &str) -> bool {
    let mut words = variable.split('_');
    name.ends_with(&key.to_ascii_uppercase())
        && !is_common(name)
        && name.split('_').all(|word| words.any(|known| known == word))
}
