//! How an answer looks: markup, splitting, pings, previews and progress.

use std::time::Duration;

use crate::support::*;

on_every_platform!(
    markdown_becomes_the_platforms_own_markup,
    text_stays_text,
    a_long_code_block_arrives_whole,
    long_prose_is_split_between_paragraphs,
    more_than_ten_parts_go_as_a_file: Uploads,
    a_wait_shows_typing: Typing,
    long_tool_work_shows_what_is_running: Edits,
    a_slow_answer_grows_in_place: Edits,
);

fn markdown_becomes_the_platforms_own_markup(mut world: World) {
    world.start(json!({}));
    let shown = world
        .shown([say("**Bold** [doc](https://example.test/a_b_c)\n\n| Port | Tide |\n|-|-|\n| Oslo | low |")]);
    let [post] = &shown[..] else { panic!("a quick answer is one message: {shown:?}") };
    let expected = match world.chat.platform {
        Platform::Telegram => r#"<b>Bold</b> <a href="https://example.test/a_b_c">doc</a>"#,
        Platform::Discord => "**Bold** [doc](<https://example.test/a_b_c>)",
        Platform::Slack => "*Bold* <https://example.test/a_b_c|doc>",
        Platform::Feishu | Platform::DingTalk | Platform::Qq => "**Bold** [doc](https://example.test/a_b_c)",
        Platform::WhatsApp => "*Bold* doc (https://example.test/a_b_c)",
        Platform::Line | Platform::OneBot => "Bold doc (https://example.test/a_b_c)",
    };
    assert_has(&post.markup, expected);
    assert!(post.text.lines().any(|line| line.contains("Oslo") && line.contains("low")), "{}", post.text);
    assert!(post.edits.is_empty() && !post.link_previews);
}

/// The stand-ins count a mass ping as a broken rule.
fn text_stays_text(mut world: World) {
    world.start(json!({}));
    let pieces =
        ["@everyone @here <!channel> <@&42>", "a < b && c > d 😀", "https://example.test/?x_id=1&y_id=2"];
    let told = world.told([say(&format!("{} `<i>x_y_z</i>`", pieces.join(" and ")))]);
    pieces.into_iter().chain(["<i>x_y_z</i>"]).for_each(|piece| assert_has(&told, piece));
}

fn a_long_code_block_arrives_whole(mut world: World) {
    world.start(json!({}));
    let lines: Vec<_> = (0..200).map(|n| format!("row_{n:03} = *a <b> & 語😀😀😀 **c**")).collect();
    let parts = world.shown([say(&format!("```python\n{}\n```", lines.join("\n")))]);
    assert!(parts.len() > 1);
    // Outside a closed block, the stars would be read as marks.
    assert_eq!(parts.iter().flat_map(|part| part.text.lines()).collect::<Vec<_>>(), lines);
    let is_closed = |part: &Message| part.markup.ends_with("```") || part.markup.ends_with("</pre>");
    let has_markup = !matches!(world.chat.platform, Platform::Line | Platform::OneBot);
    assert!(parts.iter().all(|part| is_closed(part) == has_markup));
}

fn long_prose_is_split_between_paragraphs(mut world: World) {
    world.start(json!({}));
    let paragraphs: Vec<_> = (0..20).map(|n| format!("Part {n}:{}.", " 語😀 <&> word".repeat(30))).collect();
    let parts = world.shown([say(&paragraphs.join("\n\n"))]);
    assert!(parts.len() > 1);
    let lines = parts.iter().flat_map(|part| part.text.lines()).filter(|line| !line.is_empty());
    assert_eq!(lines.collect::<Vec<_>>(), paragraphs);
}

fn more_than_ten_parts_go_as_a_file(mut world: World) {
    world.start(json!({}));
    let text: String = (0..3000).map(|n| format!("This is line {n}.\n")).collect();
    let shown = world.shown([say(&text)]);
    let file = shown.iter().find_map(|post| post.file.as_ref()).expect("no file was sent");
    assert_eq!(String::from_utf8_lossy(&file.bytes).trim(), text.trim());
    assert!(shown.len() <= 2);
}

/// Turns streaming on where it is off by default.
fn streaming(world: &World) -> Value {
    if world.chat.platform == Platform::DingTalk { json!({"channel.streaming": true}) } else { json!({}) }
}

fn a_slow_answer_grows_in_place(mut world: World) {
    world.start(streaming(&world));
    let text = format!("{}@everyone", "word ".repeat(25));
    world.begin([say(&text).paced(Duration::from_millis(100)).held()]);
    let preview = world.chat.post_where(&world.direct, "a growing preview", |post| !post.edits.is_empty());
    world.model.release();
    let answer = world.chat.post_with(&world.direct, "@everyone");
    assert_eq!((answer.id, &answer.text, answer.link_previews), (preview.id, &text, false));
    // An edit may be late in arriving, so the one after it can seem a little early.
    let (edits, span) = (answer.edits.len() as u64, answer.edits[0].elapsed().as_secs());
    assert!(edits <= span + 3, "{edits} edits in {span} s");
    assert_eq!(world.chat.posts(&world.direct).len(), 1);
}

#[test]
fn refused_markup_goes_again_as_plain_text() {
    for platform in [Platform::Telegram, Platform::Slack] {
        let mut world = World::on(platform);
        world.start(json!({}));
        world.chat.change(|scene| scene.faults = [Fault::BadMarkup].into());
        let shown = world.shown([say("**bold** & <!channel>")]);
        let [post] = &shown[..] else { panic!("{shown:?}") };
        assert_eq!(post.text, "bold & <!channel>");
        assert!(post.markup.starts_with("bold &"), "{}", post.markup);
    }
}

/// In a thread if there are any, since Slack shows typing nowhere else.
fn a_wait_shows_typing(mut world: World) {
    world.start(json!({}));
    let has_threads = world.chat.platform.has(Ability::Threads);
    let chat = if has_threads { world.chat.thread(&world.chat.group(1), 1) } else { world.direct.clone() };
    world.begin_as(&world.owner, &chat, [say("at last").held()]);
    world.chat.until("typing", |scene| scene.typing.contains(&chat));
}

#[test]
fn slack_stops_typing_when_the_answer_is_an_edit() {
    let mut world = World::on(Platform::Slack);
    world.start(json!({}));
    let thread = world.chat.thread(&world.chat.group(1), 1);
    world.begin_as(&world.owner, &thread, [say("slow words").paced(Duration::from_millis(100)).held()]);
    world.chat.post_with(&thread, "slow");
    world.chat.until("typing", |scene| scene.typing.contains(&thread));
    world.model.release();
    world.chat.until("typing to end", |scene| scene.typing.is_empty());
}

#[test]
fn without_streaming_nothing_shows_before_the_end() {
    let world = World::started(json!({"channel.streaming": false}));
    let shown = world.shown([say(&"word ".repeat(20)).paced(Duration::from_millis(100))]);
    assert!(shown.len() == 1 && shown[0].edits.is_empty(), "{shown:?}");
}

fn long_tool_work_shows_what_is_running(mut world: World) {
    world.start(streaming(&world));
    let job = world.begin([exec("until test -e go; do sleep 0.05; done")]);
    world.chat.post_with(&world.direct, "until test -e go");
    world.write("go", "");
    world.done(&job);
    world.ping();
    assert_eq!(world.chat.count(&world.direct, "until test -e go"), 0, "the notice outlasts the work");
}

#[test]
fn a_scheduled_turn_that_fails_says_what_was_due() {
    let world = World::started(json!({}));
    let reminder = world.model.script([fail(401)]);
    world.turn([call("cron", json!({"action": "add", "at_seconds": 1, "message": reminder}))]);
    assert_has(&world.chat.post_with(&world.direct, "API key").text, &reminder);
}
