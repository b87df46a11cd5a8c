//! How particular pieces of Markdown come out.

use operator_channels::Platform::{self, Discord, Slack, Telegram, Terminal};
use operator_channels::{Part, render};

const CHATS: [Platform; 3] = [Telegram, Discord, Slack];

fn only_part(platform: Platform, markdown: &str) -> Part {
    let [part] = render(platform, markdown).try_into().expect("one part");
    part
}

#[track_caller]
fn assert_markup(markdown: &str, expected: [&str; 3]) {
    assert_eq!(CHATS.map(|platform| only_part(platform, markdown).markup), expected);
}

#[test]
fn only_blank_input_gives_no_part() {
    for platform in [Telegram, Discord, Slack, Terminal] {
        assert!(render(platform, " \n\t").is_empty());
        for syntax in ["#", "```", ">", "[]()"] {
            assert_eq!(only_part(platform, syntax).plain, syntax);
        }
    }
    assert_eq!(only_part(Terminal, "**a**\n").markup, "**a**\n");
}

#[test]
fn styles_are_native() {
    assert_markup(
        "# Title\n**bold *both* `x`** ~~gone~~\nnext",
        [
            "<b>Title</b>\n\n<b>bold <i>both</i> <code>x</code></b> <s>gone</s>\nnext",
            "**Title**\n\n**bold *both* `x`** ~~gone~~\nnext",
            "*Title*\n\n*bold _both_ `x`* ~gone~\nnext",
        ],
    );
    assert_markup(
        "***a***, **b**/**c**",
        ["<b><i>a</i></b>, <b>b</b>/<b>c</b>", "***a***, **b**/**c**", "*_a_*, *b*/*c*"],
    );
    assert_markup("un**believ**able", ["un<b>believ</b>able", "un**believ**able", "unbelievable"]);
}

#[test]
fn lists_and_quotes_keep_their_shape() {
    assert_markup(
        "3. a\n   - [x] b\n7. c\n\n> d\n>\n> e\n\nf",
        [
            "3. a\n    • ☑ b\n7. c\n\n<blockquote>d\n\ne</blockquote>\n\nf",
            "3. a\n  - ☑ b\n7. c\n\n> d\n> \n> e\n\nf",
            "3. a\n    • ☑ b\n7. c\n\n> d\n> \n> e\n\nf",
        ],
    );
}

#[test]
fn what_only_looks_like_markdown_arrives_as_written() {
    for text in [
        "a < b && c > d &amp; &copy; 👨‍👩‍👧",
        "snake_case_name __init__.py 2*3*4 x**2 + y**2 (a+b)*c*d",
        "<div>\nVec<T> <!-- note -->\n</div>",
        r"C:\Users\_me\.config\*.txt \\server\share D:\",
        "src/**/*.rs and lib/*/mod.rs ~/a:~/b",
        "https://example.test/_a_/*b*/__c__?x_id=1&copy=2",
        "[1]: https://example.test",
    ] {
        for platform in CHATS {
            assert_eq!(only_part(platform, text).plain, text);
        }
    }
}

#[test]
fn signs_in_text_do_not_become_styles() {
    assert_markup(
        r"__init__ a_b \*c\* 2 * 3",
        ["__init__ a_b *c* 2 * 3", r"\_\_init\_\_ a_b \*c\* 2 \* 3", "`__init__` a_b `*c*` 2 * 3"],
    );
}

#[test]
fn addresses_arrive_intact() {
    assert_markup(
        "[doc](https://example.test/a_b_c) **https://example.test/?x_id=1&y_id=2**.",
        [
            "<a href=\"https://example.test/a_b_c\">doc</a> <b>https://example.test/?x_id=1&amp;y_id=2</b>.",
            "[doc](<https://example.test/a_b_c>) **<https://example.test/?x_id=1&y_id=2>**.",
            "<https://example.test/a_b_c|doc> *<https://example.test/?x_id=1&amp;y_id=2>*.",
        ],
    );
    assert_eq!(only_part(Slack, "![cat](https://example.test/c)").plain, "cat (https://example.test/c)");
}

#[test]
fn only_web_addresses_become_links() {
    let expected = "a (javascript:go) b (docs/b.md) c (tg://user?id=1) d (!channel)";
    assert_markup("[a](javascript:go) [b](docs/b.md) [c](tg://user?id=1) [d](!channel)", [expected; 3]);
}

#[test]
fn mentions_are_text() {
    assert_markup(
        "<!channel> <@U1>",
        ["&lt;!channel&gt; &lt;@U1&gt;", r"\<!channel> \<@U1>", "&lt;!channel&gt; &lt;@U1&gt;"],
    );
}

#[test]
fn code_cannot_leave_its_block() {
    assert_markup(
        "````sh\nls\n```\n**safe** </pre>\n````",
        [
            "<pre><code class=\"language-sh\">ls\n```\n**safe** &lt;/pre&gt;</code></pre>",
            "```sh\nls\n``\u{200b}`\n**safe** </pre>\n```",
            "```\nls\n``\u{200b}`\n**safe** &lt;/pre&gt;\n```",
        ],
    );
    assert_markup("`` `a` ``", ["<code>`a`</code>", "`` `a` ``", "```\n`a`\n```"]);
}

#[test]
fn a_table_is_a_grid_or_records() {
    let grid = only_part(Discord, "| a | b |\n|-|-|\n| 語語 | 1 | extra |").markup;
    assert_eq!(grid, "```\na    | b\n-----+----------\n語語 | 1 | extra\n```");
    let long = "x".repeat(70);
    let records = only_part(Slack, &format!("| a | b |\n|-|-|\n| 1 | {long} |\n| 2 | y |")).markup;
    assert_eq!(records, format!("*a:* 1\n*b:* {long}\n\n*a:* 2\n*b:* y"));
}

#[test]
fn styles_need_no_space_beside_cjk_punctuation() {
    for (markdown, html) in [
        ("**天气：**明天有雨", "<b>天气：</b>明天有雨"),
        ("これは**「重要」**です。*（注）*も", "これは<b>「重要」</b>です。<i>（注）</i>も"),
        ("**스크립트(script)**는 ~~(옛)~~것", "<b>스크립트(script)</b>는 <s>(옛)</s>것"),
        ("**一**，**二：**3个，用**`ls`**看", "<b>一</b>，<b>二：</b>3个，用<b><code>ls</code></b>看"),
        ("见**https://example.test/a**的说明", "见<b>https://example.test/a</b>的说明"),
        ("`甲**，乙` 丙*丁", "<code>甲**，乙</code> 丙*丁"),
    ] {
        assert_eq!(only_part(Telegram, markdown).markup, html);
    }
    assert_markup("**天气：**明天", ["<b>天气：</b>明天", "**天气：**明天", "天气：明天"]);
}

#[test]
fn a_break_in_a_cell_begins_a_line() {
    let grid = only_part(Telegram, "| a | b |\n|-|-|\n| 1<BR/>2 | x <br> y<br />`<br>` |").plain;
    assert_eq!(grid, "a | b\n--+-----\n1 | x\n2 | y\n  | <br>");
    let long = "x".repeat(70);
    let records = only_part(Slack, &format!("| a | b |\n|-|-|\n| 1<br>2 | {long} |")).markup;
    assert_eq!(records, format!("*a:* 1\n2\n*b:* {long}"));
}

#[test]
fn a_telegram_message_ends_before_its_101st_entity() {
    let markdown: String =
        (0..70).map(|n| format!("- **n** `f` [see](https://example.test/{n})\n")).collect();
    let links = |part: &Part| part.markup.matches("<a href").count();
    assert_eq!(render(Telegram, &markdown).iter().map(links).collect::<Vec<_>>(), [33, 33, 4]);
}

#[test]
fn no_shape_grows_far_beyond_its_source() {
    let head = |heading: &str| format!("|{}\n|{}\n", format!("{heading}|").repeat(200), "-|".repeat(200));
    let wide = "h".repeat(60);
    for markdown in [
        (head("h") + &"x|\n".repeat(1300) + "\n").repeat(8),
        head(&wide) + &("x|".repeat(200) + "\n").repeat(50),
        head(&wide) + &("|".repeat(200) + "x\n").repeat(100),
        head(&wide) + &"|".repeat(200) + &"x<br>".repeat(4000),
        "- ".repeat(20_000) + "x" + &"\n".repeat(40_000) + "x",
        ">".repeat(20_000) + &"x\n".repeat(20_000),
        "*x* ".repeat(5000),
    ] {
        let shown: String = render(Telegram, &markdown).into_iter().map(|part| part.plain).collect();
        assert!(shown.len() < 4 * markdown.len(), "{} bytes from {markdown:.40}", shown.len());
        assert_eq!(shown.matches('x').count(), markdown.matches('x').count());
    }
}

#[test]
fn a_long_block_is_cut_at_line_ends_and_reopened() {
    let lines: Vec<String> = (0..300).map(|n| format!("  line_{n} <a & b> 語😀")).collect();
    let code = lines.join("\n");
    for (platform, opening) in
        CHATS.into_iter().zip(["<pre><code class=\"language-py\">", "```py\n", "```\n"])
    {
        let parts = render(platform, &format!("```py\n{code}\n```"));
        assert!((2..=5).contains(&parts.len()) && parts.iter().all(|part| part.markup.starts_with(opening)));
        assert_eq!(parts.into_iter().map(|part| part.plain).collect::<Vec<_>>().join("\n"), code);
    }
}

#[test]
fn parts_are_full_and_end_at_the_best_break() {
    let lengths = |text: String| render(Discord, &text).iter().map(|p| p.markup.len()).collect::<Vec<_>>();
    let x = |count| "x".repeat(count);
    assert_eq!(lengths(x(4001)), [2000, 2000, 1]);
    assert_eq!(lengths(format!("{}\n\n{}\n{}", x(1500), x(300), x(300))), [1500, 601]);
    assert_eq!(lengths(format!("{}\n{} {}", x(500), x(900), x(900))), [500, 1801]);
    assert_eq!(lengths(format!("**{} {}**", x(1500), x(1500))), [1504, 1504]);
    assert!(render(Discord, &"👨‍👩‍👧x".repeat(700)).iter().all(|part| part.plain.ends_with(['👧', 'x'])));
}

#[test]
fn deep_nesting_does_not_overflow_the_stack() {
    for (opening, closing) in [(">", ""), ("*", "*"), ("- ", ""), ("![", "](a)")] {
        let markdown = format!("{}core{}", opening.repeat(100_000), closing.repeat(100_000));
        assert!(render(Telegram, &markdown).iter().any(|part| part.plain.contains("core")));
    }
}
