//! Rewrites RE2's syntax where the regex crate refuses it or reads it differently.

/// `pattern` for the regex crate. What both refuse is left for it to report.
pub(crate) fn translate(pattern: &str) -> String {
    let (mut out, mut rest) = (String::new(), pattern);
    while let Some(c) = rest.chars().next() {
        rest = if let Some(quoted) = rest.strip_prefix(r"\Q") {
            let (literal, after) = quoted.split_once(r"\E").unwrap_or((quoted, ""));
            out += &regex::escape(literal);
            after
        } else if c == '\\' {
            escape(rest, &mut out)
        } else if c == '[' {
            class(rest, &mut out)
        } else {
            // A brace that begins no count is literal, as in `-exec rm {}`.
            if c == '{' && !rest[1..].starts_with(|next: char| next.is_ascii_digit() || next == ',') {
                out.push('\\');
            }
            copy(rest, c.len_utf8(), &mut out)
        };
    }
    out
}

fn copy<'a>(text: &'a str, length: usize, out: &mut String) -> &'a str {
    *out += &text[..length];
    &text[length..]
}

/// Copies the escape that `text` starts with, and returns what follows it.
fn escape<'a>(text: &'a str, out: &mut String) -> &'a str {
    match text[1..].chars().next() {
        // These are word boundaries to the regex crate.
        Some('<' | '>') => copy(&text[1..], 1, out),
        Some('p' | 'P' | 'x') if text[2..].starts_with('{') => {
            copy(text, text.find('}').map_or(text.len(), |end| end + 1), out)
        }
        escaped => copy(text, 1 + escaped.map_or(0, char::len_utf8), out),
    }
}

/// Copies the class that `text` starts with. RE2 has no nested classes, and no `&&` or `~~` between them.
fn class<'a>(text: &'a str, out: &mut String) -> &'a str {
    let opening = ["[^]", "[^", "[]"].into_iter().find(|opening| text.starts_with(opening)).unwrap_or("[");
    let mut rest = copy(text, opening.len(), out);
    while let Some(c) = rest.chars().next().filter(|&c| c != ']') {
        let follows_set = [r"\w", r"\d", r"\s", r"\W", r"\D", r"\S"].iter().any(|set| out.ends_with(set));
        rest = if c == '\\' {
            escape(rest, out)
        } else if let Some(end) = rest.strip_prefix("[:").and_then(|name| name.find(":]")) {
            copy(rest, end + "[::]".len(), out)
        } else {
            if "[&~".contains(c) || (c == '-' && follows_set) {
                out.push('\\');
            }
            copy(rest, c.len_utf8(), out)
        };
    }
    rest
}
