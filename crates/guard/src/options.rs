//! Reads arguments the way most programs do: `-abc`, `-ovalue`, `-o value`, `--name=value`, `--`.

use crate::listed;
use crate::shell::Arg;

/// An option with its value, or an operand, which has no name.
pub(crate) struct Item<'a> {
    /// With its dashes: `-r`, `--force`.
    pub name: String,
    pub value: Option<&'a str>,
    /// The index of the argument that holds the value, or else the name.
    pub index: usize,
}

impl<'a> Item<'a> {
    pub(crate) fn operand(&self) -> Option<&'a str> {
        self.value.filter(|_| self.name.is_empty())
    }

    pub(crate) fn is(&self, names: &str) -> bool {
        listed(names, &self.name)
    }
}

/// `valued` lists the options that take a value.
pub(crate) fn read<'a>(args: &'a [Arg], valued: &[&str]) -> Vec<Item<'a>> {
    let takes_value = |name: &str| valued.iter().any(|list| listed(list, name));
    let mut items = Vec::new();
    let mut words = args.iter().map(|arg| arg.text.as_str()).enumerate();
    let mut ended = false;
    while let Some((index, word)) = words.next() {
        if ended || !word.starts_with('-') || word == "-" {
            items.push(Item { name: String::new(), value: Some(word), index });
            continue;
        } else if word == "--" {
            ended = true;
            continue;
        }
        let (name, value) = word.split_once('=').map_or((word, None), |(name, value)| (name, Some(value)));
        if word.starts_with("--") || (name.len() > 2 && takes_value(name)) {
            items.push(Item { name: name.into(), value, index });
        } else {
            cluster(word, index, takes_value, &mut items);
        }
        if let Some(last) = items.last_mut().filter(|last| last.value.is_none() && takes_value(&last.name))
            && let Some((index, value)) = words.next()
        {
            (last.index, last.value) = (index, Some(value));
        }
    }
    items
}

fn cluster<'a>(word: &'a str, index: usize, takes_value: impl Fn(&str) -> bool, items: &mut Vec<Item<'a>>) {
    let first = items.len();
    for (at, letter) in word.char_indices().skip(1) {
        if at > 1 && !letter.is_ascii_alphanumeric() {
            // Not a cluster after all, but one option with its value attached, as in `-Isrc/lib`.
            items.truncate(first + 1);
            items[first].value = word.get(2..);
            return;
        }
        let name = format!("-{letter}");
        let rest = &word[at + letter.len_utf8()..];
        let value = Some(rest).filter(|rest| !rest.is_empty() && takes_value(&name));
        items.push(Item { name, value, index });
        if value.is_some() {
            return;
        }
    }
}

pub(crate) fn operands<'a>(items: &[Item<'a>]) -> impl Iterator<Item = &'a str> {
    items.iter().filter_map(Item::operand)
}

/// Whether one of the options is there. A long one may be shortened, as `getopt_long` allows.
pub(crate) fn has(items: &[Item], names: &str) -> bool {
    let shortens =
        |item: &Item| item.name.len() > 2 && names.split(' ').any(|name| name.starts_with(&item.name));
    items.iter().any(|item| item.is(names) || shortens(item))
}
