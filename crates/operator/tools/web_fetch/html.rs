//! HTML as readable text, in one pass over its tokens. There is no tree, so nesting costs nothing.

use std::time::{Duration, Instant};

use html5gum::{StartTag, State, Token, Tokenizer};
use url::Url;

pub(super) const MAX_TEXT_BYTES: usize = 50_000;
/// Each link is resolved against the page's URL, which may be thousands of bytes long.
const TIME_LIMIT: Duration = Duration::from_secs(5);
const MAX_LINK_BYTES: usize = 500;

/// Stops soon after `max_bytes`.
pub(super) fn to_text(html: &str, url: &Url, max_bytes: usize) -> String {
    let mut page = Page { url, text: String::new(), link: None, in_code: false, unseen: 0, preformatted: 0 };
    let (mut tokenizer, started) = (Tokenizer::new(html), Instant::now());
    while let Some(Ok(token)) = tokenizer.next() {
        if page.text.len() > max_bytes {
            // Offsets count from the same start wherever the text stops.
            return page.text.trim_start().to_owned();
        }
        if started.elapsed() > TIME_LIMIT {
            return page.text + "\n[truncated: the rest is too slow to read]";
        }
        let state = match token {
            Token::StartTag(tag) => page.tag(&String::from_utf8_lossy(&tag.name), Some(&tag)),
            Token::EndTag(tag) => page.tag(&String::from_utf8_lossy(&tag.name), None),
            Token::String(text) if !page.in_code && page.unseen == 0 => {
                page.write(&String::from_utf8_lossy(&text));
                None
            }
            _ => None,
        };
        if let Some(state) = state {
            tokenizer.set_state(state);
        }
    }
    page.text.trim().to_owned()
}

struct Page<'a> {
    url: &'a Url,
    text: String,
    /// The open link's target, and where its text begins.
    link: Option<(Url, usize)>,
    /// Inside a script or the like, which only its own end tag closes.
    in_code: bool,
    /// How many open elements hide their content.
    unseen: usize,
    preformatted: usize,
}

impl Page<'_> {
    /// `start` is None for an end tag. Returns how to read what follows, if that is not markup.
    fn tag(&mut self, name: &str, start: Option<&StartTag<()>>) -> Option<State> {
        let step = if start.is_some() { 1 } else { -1 };
        match name {
            "script" | "style" | "iframe" | "svg" | "template"
                if start.is_some_and(|tag| tag.self_closing) => {}
            "script" | "style" | "iframe" => {
                self.in_code = start.is_some();
                return start.map(|_| if name == "script" { State::ScriptData } else { State::RawText });
            }
            "svg" | "template" => self.unseen = self.unseen.saturating_add_signed(step),
            _ if self.unseen > 0 => {}
            "pre" => {
                self.preformatted = self.preformatted.saturating_add_signed(step);
                self.break_lines(2);
            }
            _ => self.lay_out(name, start),
        }
        None
    }

    fn lay_out(&mut self, name: &str, start: Option<&StartTag<()>>) {
        let opens = start.is_some();
        let attribute = |name: &str| str::from_utf8(start?.attributes.get(name.as_bytes())?).ok();
        match name {
            "a" => {
                self.close_link();
                let target = attribute("href").filter(|href| !href.starts_with('#'));
                self.link =
                    target.and_then(|href| self.url.join(href).ok()).map(|url| (url, self.text.len()));
            }
            "img" => {
                if let Some(alt) = attribute("alt").filter(|alt| !alt.trim().is_empty()) {
                    self.write(&format!("[{alt}]"));
                }
            }
            "h1" | "h2" | "h3" | "h4" | "h5" | "h6" if opens => {
                self.break_lines(2);
                self.write(&format!("{} ", "#".repeat(name[1..].parse().unwrap_or(1))));
            }
            "li" if opens => {
                self.break_lines(1);
                self.write("- ");
            }
            "td" | "th" if opens && !self.text.ends_with('\n') => self.write(" | "),
            "button" | "label" | "option" => self.write(" "),
            "h1" | "h2" | "h3" | "h4" | "h5" | "h6" | "p" | "title" | "table" | "blockquote" | "hr" => {
                self.break_lines(2);
            }
            "br" | "div" | "tr" | "ul" | "ol" | "dl" | "dt" | "dd" | "section" | "article" | "header"
            | "footer" | "nav" | "main" | "aside" | "form" | "caption" | "figcaption" | "summary"
            | "details" | "address" => {
                self.break_lines(1);
            }
            _ => {}
        }
    }

    fn close_link(&mut self) {
        let Some((target, start)) = self.link.take() else { return };
        let useful =
            matches!(target.scheme(), "http" | "https" | "mailto") && target.as_str().len() <= MAX_LINK_BYTES;
        if useful && self.text.len() > start {
            self.write(&format!(" ({target})"));
        }
    }

    fn write(&mut self, text: &str) {
        for c in text.chars().filter(|&c| c != '\0') {
            if self.preformatted > 0 || !c.is_whitespace() {
                self.text.push(c);
            } else if !self.text.ends_with([' ', '\n']) {
                self.text.push(' ');
            }
        }
    }

    /// Makes the text end in at least `count` line feeds. A list item's first block stays beside its dash.
    fn break_lines(&mut self, count: usize) {
        if self.text.ends_with("\n- ") {
            return;
        }
        self.text.truncate(self.text.trim_end_matches(' ').len());
        let present = self.text.bytes().rev().take(count).take_while(|&byte| byte == b'\n').count();
        self.text.extend(std::iter::repeat_n('\n', count - present));
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn text(html: &str) -> String {
        to_text(html, &Url::parse("https://site.test/docs/").unwrap(), MAX_TEXT_BYTES)
    }

    #[test]
    fn structure_stays_and_markup_goes() {
        let html = "<title>T</title><style>p{}</style><script>if (a<b) x('<p>')</script><h2>A &amp; B</h2>
            <p>one\n  <b>two</b> <a href=next>on</a><svg><text>no</text></svg><ul><li><p>x</li><li>y</ul>
            <table><tr><th>k<th>v<tr><td>1<td>2</table><pre>a\n  b</pre><!-- no -->";
        let expected =
            "T\n\n## A & B\n\none two on (https://site.test/docs/next)\n- x\n- y\n\nk | v\n1 | 2\n\na\n  b";
        assert_eq!(text(html), expected);
    }

    #[test]
    fn code_ends_only_at_its_own_end_tag() {
        assert_eq!(
            text("<SCRIPT src>a('</p><!--')</script >b<style>c<i></STYLE>&eacute;&#x8a9e;&copy"),
            "bé語©"
        );
    }

    #[test]
    fn depth_is_no_obstacle() {
        assert_eq!(text(&format!("{}deep", "<div><i>".repeat(30_000))), "deep");
    }

    #[test]
    fn white_space_counts_towards_the_cap() {
        let text = text(&format!("<pre>first{}last", " <b>".repeat(MAX_TEXT_BYTES * 2)));
        assert!(text.len() < MAX_TEXT_BYTES + 10 && !text.contains("last"));
    }

    #[test]
    fn any_jumble_keeps_what_came_before_it() {
        let parts: Vec<_> =
            "<|>|</|a href=é|li|pre|svg|script|<!--|-->|&|&#x|h1|td|\"| |\n|\0|語".split('|').collect();
        let mut random = fastrand::Rng::with_seed(7);
        for _ in 0..500 {
            let jumble: String = (0..60).map(|_| parts[random.usize(..parts.len())]).collect();
            assert!(text(&format!("first{jumble}")).starts_with("first"), "{jumble:?}");
        }
    }
}
