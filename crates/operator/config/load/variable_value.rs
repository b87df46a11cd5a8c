//! Reading a variable's text as a string, a list or JSON, by the shape of its key.

use super::document::{self, Data, Node};
use super::shape::{Format, Shape};

pub(super) fn parse(text: &str, shape: &Shape) -> Result<Node, String> {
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
            Shape::Text(Format::Id | Format::Path | Format::Host | Format::Url)
                if !text.trim().starts_with('[') =>
            {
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
