//! Brace expansion: `a{b,c}` is `ab ac`. Sequences such as `{1..9}` spell no path or option and are kept.

use super::{Arg, MAX_DEPTH, Unparsed, Word};

/// An open brace: the words before it, and its alternatives so far.
struct Open {
    before: Vec<String>,
    alternatives: Vec<String>,
}

impl Word {
    /// The words that this one expands to. Their bytes are taken from `budget`.
    pub(crate) fn expand(self, budget: &mut usize) -> Result<Vec<Arg>, Unparsed> {
        if !self.braces.iter().any(|&at| self.arg.text[at..].starts_with(',')) {
            return Ok(vec![self.arg]);
        }
        let texts = alternatives(&self.arg.text, &self.braces, budget)
            .ok_or_else(|| Unparsed::new("Its braces expand to too much", &self.arg.raw))?;
        if texts.len() == 1 {
            return Ok(vec![self.arg]);
        }
        let arg = |text: String| Arg { raw: text.clone(), text, span: self.arg.span.clone() };
        Ok(texts.into_iter().filter(|text| !text.is_empty()).map(arg).collect())
    }
}

fn alternatives(text: &str, braces: &[usize], budget: &mut usize) -> Option<Vec<String>> {
    let mut stack: Vec<Open> = Vec::new();
    let mut current = vec![String::new()];
    let mut done = 0;
    for &at in braces {
        let mark = &text[at..=at];
        if mark != "{" && stack.is_empty() {
            continue;
        }
        current = product(&current, &[&text[done..at]], budget)?;
        done = at + 1;
        let finished = std::mem::replace(&mut current, vec![String::new()]);
        match mark {
            "{" if stack.len() == MAX_DEPTH => return None,
            "{" => stack.push(Open { before: finished, alternatives: Vec::new() }),
            "," => stack.last_mut()?.alternatives.extend(finished),
            _ => {
                let Open { before, mut alternatives } = stack.pop()?;
                if alternatives.is_empty() {
                    alternatives.extend(finished.iter().map(|inner| format!("{{{inner}}}")));
                } else {
                    alternatives.extend(finished);
                }
                current = product(&before, &alternatives, budget)?;
            }
        }
    }
    if stack.is_empty() { product(&current, &[&text[done..]], budget) } else { Some(vec![text.into()]) }
}

fn product(heads: &[String], tails: &[impl AsRef<str>], budget: &mut usize) -> Option<Vec<String>> {
    let pairs = heads.iter().flat_map(|head| tails.iter().map(move |tail| [head, tail.as_ref()].concat()));
    pairs.map(|word| budget.checked_sub(word.len() + 1).map(|left| *budget = left).map(|()| word)).collect()
}
