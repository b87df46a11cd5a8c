//! HTML as readable text, in one pass over its tokens. There is no tree, so nesting costs nothing.

use std::cell::RefCell;
use std::time::{Duration, Instant};

use html5ever::tokenizer::states::RawKind;
use html5ever::tokenizer::{BufferQueue, Tag, TagKind, Token, TokenSink, TokenSinkResult, Tokenizer};
use url::Url;

use super::MAX_TEXT_BYTES;

/// A tag with a great many attributes is slow to tokenize, so the clock is read between pieces.
const TIME_LIMIT: Duration = Duration::from_secs(5);
const PIECE_BYTES: usize = 4_096;
const MAX_LINK_BYTES: usize = 500;

/// Stops soon after `MAX_TEXT_BYTES`.
pub(super) fn to_text(mut html: &str, url: &Url) -> String {
    let page = Page { url, text: String::new(), link: None, in_code: false, unseen: 0, preformatted: 0 };
    let tokenizer = Tokenizer::new(Sink(RefCell::new(page)), Default::default());
    let (queue, started) = (BufferQueue::default(), Instant::now());
    while !html.is_empty() && tokenizer.sink.0.borrow().text.trim().len() <= MAX_TEXT_BYTES {
        if started.elapsed() > TIME_LIMIT {
            return tokenizer.sink.0.into_inner().text + "\n[truncated: the rest is too slow to read]";
        }
        let (piece, rest) = html.split_at(html.floor_char_boundary(PIECE_BYTES));
        queue.push_back(piece.into());
        let _ = tokenizer.feed(&queue);
        html = rest;
    }
    tokenizer.end();
    tokenizer.sink.0.into_inner().text.trim().to_owned()
}

struct Sink<'a>(RefCell<Page<'a>>);

impl TokenSink for Sink<'_> {
    type Handle = ();

    fn process_token(&self, token: Token, _line: u64) -> TokenSinkResult<()> {
        let mut page = self.0.borrow_mut();
        match token {
            Token::CharacterTokens(text) if !page.in_code && page.unseen == 0 => page.write(&text),
            Token::TagToken(tag) => return page.tag(&tag),
            _ => {}
        }
        TokenSinkResult::Continue
    }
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
    fn tag(&mut self, tag: &Tag) -> TokenSinkResult<()> {
        let opens = tag.kind == TagKind::StartTag;
        let step = if opens { 1 } else { -1 };
        match &*tag.name {
            "script" | "style" | "iframe" | "svg" | "template" if tag.self_closing => {}
            name @ ("script" | "style" | "iframe") => {
                self.in_code = opens;
                if opens {
                    let kind = if name == "script" { RawKind::ScriptData } else { RawKind::Rawtext };
                    return TokenSinkResult::RawData(kind);
                }
            }
            "svg" | "template" => self.unseen = self.unseen.saturating_add_signed(step),
            _ if self.unseen > 0 => {}
            "pre" => {
                self.preformatted = self.preformatted.saturating_add_signed(step);
                self.break_lines(2);
            }
            _ => self.lay_out(tag, opens),
        }
        TokenSinkResult::Continue
    }

    fn lay_out(&mut self, tag: &Tag, opens: bool) {
        let attribute =
            |name: &str| tag.attrs.iter().find(|each| &*each.name.local == name).map(|each| &*each.value);
        match &*tag.name {
            "a" => {
                self.close_link();
                let target = attribute("href").filter(|href| opens && !href.starts_with('#'));
                self.link =
                    target.and_then(|href| self.url.join(href).ok()).map(|url| (url, self.text.len()));
            }
            "img" => {
                if let Some(alt) = attribute("alt").filter(|alt| !alt.trim().is_empty()) {
                    self.write(&format!("[{alt}]"));
                }
            }
            name @ ("h1" | "h2" | "h3" | "h4" | "h5" | "h6") if opens => {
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
        for c in text.chars() {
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
        to_text(html, &Url::parse("https://site.test/docs/").unwrap())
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
    fn depth_is_no_obstacle() {
        assert_eq!(text(&format!("{}deep", "<div><i>".repeat(30_000))), "deep");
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
