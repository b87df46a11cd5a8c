//! What a model writes that is not meant for the chat.

use std::time::Duration;

use crate::support::*;

#[test]
fn reasoning_in_the_text_is_left_out_and_an_answer_about_it_is_not() {
    let world = World::started(json!({}));
    for text in ["<mm:think>hm</mm:think>Twelve.", "I add them.\n</think>\n\nTwelve.", "Twelve.\n\nNO_REPLY"]
    {
        assert_eq!(world.told([say(text)]), "Twelve.");
    }
    assert_lacks(&world.told([say("First I add them, then").cut_off_at_length_limit()]), "First");
    let about = "They write <think> first and </think> last.";
    assert_eq!(world.told([say(about)]), about);
}

#[test]
fn a_call_written_as_text_is_neither_shown_nor_run() {
    let world = World::started(json!({}));
    let written = r#"{"name": "exec", "arguments": {"command": "touch made"}}"#;
    for text in [format!("<tool_call>\n{written}\n</tool_call>"), written.into()] {
        let told = world.told([say(&text)]);
        assert_has(&told, "wrote a tool call as text");
        assert_lacks(&told, "touch");
    }
    assert!(!world.exists("made"));
}

/// Each answer stalls before its last word, so the preview that stands then is the one for all the rest.
#[test]
fn a_preview_shows_only_what_the_answer_will() {
    for (earlier, text) in [
        ("Hi.", "<thinking>private notes</thinking> Visible words. NO_REPLY end"),
        ("Hi.", "Visible words.\n<tool_call> private end"),
        ("notes</think>Hi.", &format!("{}</think>\n\nVisible words. end", "private ".repeat(30))),
    ] {
        let world = World::started(json!({}));
        world.told([say(earlier)]);
        let before = world.chat.posts(&world.direct).len();
        let pace = if text.len() > 100 { 60 } else { 1 };
        world.begin([say(text).paced(Duration::from_millis(pace)).held()]);
        let mut shown = String::new();
        world.chat.until("the whole preview", |scene| {
            shown = scene.posts(&world.direct).skip(before).map(|post| post.text.clone()).collect();
            assert!("Visible words.".starts_with(shown.trim()), "{shown}");
            shown.contains("words")
        });
    }
}
