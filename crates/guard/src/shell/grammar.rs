//! Parses an outline with tree-sitter and lists its commands in order.

use std::ops::ControlFlow;

use tree_sitter::{Node, ParseOptions, ParseState, Parser, Tree};

use super::{Script, Simple, Step};
use crate::listed;

/// How an outline writes a pipe. The grammar's own pipelines are ambiguous, and rejecting a long one
/// takes quadratic time. Its lists are not, and `&&` serves for both of their operators.
pub(super) const PIPE: &str = "||";
const COMPOUNDS: &str =
    "subshell compound_statement if_statement for_statement while_statement case_statement";

/// None if the outline is not valid bash.
pub(super) fn parse(outline: &str, pieces: Vec<Simple>) -> Option<Script> {
    let tree = tree(outline)?;
    let pieces = pieces.into_iter().map(Some).collect();
    let mut lister = Lister { outline, pieces, steps: Vec::new(), piped: false };
    // No recursion: the tree of `a && b && ...` is as deep as the list is long.
    let mut cursor = tree.walk();
    loop {
        if lister.enter(cursor.node())? && cursor.goto_first_child() {
            continue;
        }
        while !cursor.goto_next_sibling() {
            if !cursor.goto_parent() {
                // A word that the grammar passed over would go unjudged.
                return lister.pieces.iter().all(Option::is_none).then_some(lister.steps);
            }
            if listed(COMPOUNDS, cursor.node().kind()) {
                lister.steps.push(Step::Leave);
            }
        }
    }
}

fn tree(outline: &str) -> Option<Tree> {
    let mut parser = Parser::new();
    parser.set_language(&tree_sitter_bash::LANGUAGE.into()).ok()?;
    // Recovery from an error is slow, and its result would be thrown away.
    let mut stop_at_error = |state: &ParseState| {
        if state.has_error() { ControlFlow::Break(()) } else { ControlFlow::Continue(()) }
    };
    let options = ParseOptions::new().progress_callback(&mut stop_at_error);
    let mut read = |at: usize, _| outline.as_bytes().get(at..).unwrap_or_default();
    parser.parse_with_options(&mut read, None, Some(options)).filter(|tree| !tree.root_node().has_error())
}

struct Lister<'a> {
    outline: &'a str,
    pieces: Vec<Option<Simple>>,
    steps: Script,
    /// The last operator was a pipe.
    piped: bool,
}

impl Lister<'_> {
    /// Returns whether the node's children are still to be visited.
    fn enter(&mut self, node: Node) -> Option<bool> {
        match node.kind() {
            "command" => {
                let piped = std::mem::take(&mut self.piped);
                let simple = Simple { piped, ..self.take(node)? };
                self.steps.push(Step::Run(simple));
                return Some(false);
            }
            "word" | "variable_name" | "extglob_pattern" => {
                let mut piece = self.take(node)?;
                // Outside a command, only the name of a function is kept as a word.
                self.steps.push(match piece.words.pop() {
                    Some(name) => Step::Define(name.arg.text),
                    None => Step::Run(Simple { fragment: true, ..piece }),
                });
            }
            kind @ (PIPE | "&") => {
                self.piped = kind != "&";
                if let Some(Step::Run(last)) = self.steps.last_mut() {
                    last.forked = true;
                }
            }
            kind if listed(COMPOUNDS, kind) => {
                let piped = std::mem::take(&mut self.piped);
                self.steps.push(Step::Enter { subshell: piped || kind == "subshell", piped });
            }
            _ => {}
        }
        Some(true)
    }

    /// Joins the pieces that the node's placeholders stand for.
    fn take(&mut self, node: Node) -> Option<Simple> {
        let mut simple = Simple::default();
        for placeholder in self.outline.get(node.byte_range())?.split_ascii_whitespace() {
            let index: usize = placeholder.strip_prefix('w')?.parse().ok()?;
            let piece = self.pieces.get_mut(index)?.take()?;
            simple.words.extend(piece.words);
            simple.redirects.extend(piece.redirects);
            simple.values.extend(piece.values);
            simple.scripts.extend(piece.scripts);
        }
        Some(simple)
    }
}
