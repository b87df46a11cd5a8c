//! The model's Markdown as messages in a platform's own markup, in time and memory linear in its length.
//!
//! `literal` hides what only looks like Markdown, `parse` turns the rest into a flat `document`,
//! `split` cuts that into ranges, and `write` spells each range in a platform's [`Markup`].

mod cost;
mod document;
mod literal;
mod markup;
mod parse;
mod signs;
mod split;
pub(crate) mod standard;
mod table;
mod write;

pub(crate) use document::Mark;
pub(crate) use markup::{Limit, Markup, part_backticks, push_entities};

use crate::Part;

pub(crate) fn render(markup: &dyn Markup, markdown: &str) -> Vec<Part> {
    split::into_parts(&parse::parse(markdown, markup), markup)
}
