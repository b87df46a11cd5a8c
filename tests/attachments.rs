//! Files from people to the workspace, and back.

use std::path::{Path, PathBuf};

use crate::support::*;

const JPEG: &[u8] = b"\xff\xd8\xff\xe0\0\x10JFIF\0\x01\x01\0\0\x01\0\x01\0\0\xff\xd9";

/// Every file under `inbox/`.
fn inbox(world: &World) -> Vec<PathBuf> {
    fn walk(path: &Path) -> Vec<PathBuf> {
        match std::fs::read_dir(path) {
            Ok(entries) => entries.flat_map(|entry| walk(&entry.unwrap().path())).collect(),
            Err(_) => Vec::from_iter(path.is_file().then(|| path.to_owned())),
        }
    }
    walk(&world.workspace.join("inbox"))
}

/// A whole turn whose message carries `file`.
#[track_caller]
fn turn_with(world: &World, file: File) -> String {
    let job = world.model.script([]);
    world.chat.send(Message { file: Some(file), ..world.message(&job) });
    world.done(&job);
    job
}

on_every_platform!(
    a_file_is_saved_under_a_safe_name_and_an_image_is_shown,
    what_the_bot_cannot_take_gets_a_clear_answer,
    a_download_outlasts_a_short_outage,
    send_file_reaches_the_thread_that_asked: Threads + Uploads,
);

/// The headers of an Ogg file that plays for two seconds.
fn ogg(codec: &[u8]) -> Vec<u8> {
    let page = |samples: u64| [&b"OggS\0\0"[..], &samples.to_le_bytes(), &[0; 14]].concat();
    [page(0), codec.into(), page(96_000)].concat()
}

#[test]
fn pictures_and_voice_notes_are_sent_as_such_and_files_that_only_look_like_them_as_files() {
    for platform in [Platform::Feishu, Platform::DingTalk, Platform::WhatsApp] {
        let mut world = World::on(platform);
        world.start(json!({}));
        let send = |name: &str, bytes: Vec<u8>| {
            world.write(name, &bytes);
            let shown = world.shown([call("send_file", json!({"path": name, "caption": "For May"}))]);
            assert_eq!(shown.iter().filter(|post| post.text == "For May").count(), 1);
            let post = shown.into_iter().find(|post| post.file.is_some()).unwrap();
            assert_eq!(post.file.unwrap().bytes, bytes);
            post.extra
        };
        assert_eq!(send("plot.PNG", samples::png(3, 2))["is_photo"], true);
        let voice = send("note.ogg", ogg(b"OpusHead"));
        assert_eq!(voice["is_voice"], true);
        assert_ne!(send("song.ogg", ogg(b"\x01vorbis\0"))["is_voice"], true);
        if platform != Platform::WhatsApp {
            assert_eq!(voice["millis"], "2000");
            assert_eq!(send("plot.png", "not an image".into())["is_photo"], false);
        }
    }
}

fn a_file_is_saved_under_a_safe_name_and_an_image_is_shown(mut world: World) {
    world.start(json!({}));
    let jobs = ["first", "second"]
        .map(|text| turn_with(&world, File::new("../../my notes.txt", "text/plain", text)));
    let saved = inbox(&world);
    assert_eq!(saved.len(), 2, "{saved:?}");
    for (job, text) in jobs.iter().zip(["first", "second"]) {
        let path = saved
            .iter()
            .find(|path| world.read(path) == text)
            .unwrap()
            .strip_prefix(&world.workspace)
            .unwrap();
        assert_has(world.model.asked(job).last_message(), path.to_str().unwrap());
    }
    let request = world.model.asked(&turn_with(&world, File::new("photo.jpg", "image/jpeg", JPEG)));
    assert_eq!(request.entries.iter().map(|entry| entry.images).sum::<usize>(), 1);
    assert_has(&request.raw, "image/jpeg");
}

fn what_the_bot_cannot_take_gets_a_clear_answer(mut world: World) {
    world.start(json!({}));
    let answer = |file| world.chat.answer_to(Message { file: Some(file), ..world.message("") }).text;
    assert_has(&answer(File::new("huge.bin", "application/zip", vec![0; 21 << 20])), "20 MB");
    // Where an event names no size, only the download's headers show it.
    let knows_size = !matches!(world.chat.platform, Platform::Feishu | Platform::DingTalk);
    assert_eq!((world.chat.look(|scene| scene.downloads == 0), inbox(&world).len()), (knows_size, 0));
    assert_mentions(&answer(File::new("note.ogg", "audio/ogg", "OggS")), &["voice"]);
}

fn a_download_outlasts_a_short_outage(mut world: World) {
    world.start(json!({}));
    let downloads = world.chat.platform.download_path();
    world.chat.change(|scene| scene.hang_up_on = Some(downloads));
    let (job, bytes) = (world.model.script([]), b"\0\xff of no known kind");
    world.chat.send(Message { file: Some(File::new("a.xyz", "x/y", bytes)), ..world.message(&job) });
    world.chat.until("an attempt to download", |scene| scene.turned_away > 0);
    world.chat.change(|scene| scene.hang_up_on = None);
    world.done(&job);
    assert_eq!(inbox(&world).iter().map(|path| std::fs::read(path).unwrap()).collect::<Vec<_>>(), [bytes]);
}

fn send_file_reaches_the_thread_that_asked(mut world: World) {
    world.write("out/report.csv", b"a,b\n\xff");
    world.start(json!({}));
    let thread = world.chat.thread(&world.chat.group(1), 1);
    world.turn_as(&world.owner, &thread, [call("send_file", json!({"path": "out/report.csv"}))]);
    let file = world.chat.post_where(&thread, "a file", |post| post.file.is_some()).file.unwrap();
    assert_eq!((file.name.as_str(), &file.bytes[..]), ("report.csv", &b"a,b\n\xff"[..]));
}

#[test]
fn send_file_tells_the_model_what_cannot_be_sent() {
    let mut world = World::on(Platform::Discord);
    world.write("huge.bin", vec![0; 11 << 20]);
    world.write("empty.txt", "");
    world.start(json!({}));
    for path in ["huge.bin", "empty.txt", "absent.txt", "../outside/canary.txt"] {
        assert_has(&world.tool("send_file", json!({"path": path})), "Error");
    }
    assert!(world.chat.posts(&world.direct).iter().all(|post| post.file.is_none()));
}

#[test]
fn a_sticker_and_a_story_get_a_clear_answer() {
    let world = World::started(json!({}));
    let answer = |extra| world.chat.answer_to(Message { extra, ..world.message("") }).text;
    let sticker = json!({"sticker": {
        "file_id": "1", "file_unique_id": "u1", "type": "regular", "width": 1, "height": 1,
        "is_animated": false, "is_video": false,
    }});
    assert_mentions(&answer(sticker), &["sticker"]);
    assert_mentions(&answer(json!({"story": {"id": 1}})), &["cannot", "can't", "only"]);
}

#[test]
fn a_discord_sticker_and_a_file_that_slack_does_not_keep_get_a_clear_answer() {
    for (platform, extra, name) in [
        (
            Platform::Discord,
            json!({"sticker_items": [{"id": "1", "name": "wave", "format_type": 1}]}),
            "sticker",
        ),
        (
            Platform::Slack,
            json!({"files": [{"id": "F1", "name": "plan.doc", "is_external": true}]}),
            "plan.doc",
        ),
    ] {
        let mut world = World::on(platform);
        world.start(json!({}));
        assert_has(&world.chat.answer_to(Message { extra, ..world.message("") }).text, name);
        assert!(world.model.requests().is_empty());
    }
}

#[test]
fn a_telegram_album_is_one_turn() {
    let mut world = World::new();
    let (group, job) = (world.chat.group(1), world.model.script([]));
    let (file, extra) = (Some(File::new("", "image/jpeg", JPEG)), json!({"media_group_id": "77"}));
    let photo = Message { file, extra, ..Message::new(&world.owner, &group, "") };
    world.chat.send(Message { mention: true, text: job.clone(), ..photo.clone() });
    world.chat.send(photo.clone());
    world.chat.send(photo);
    world.start(json!({}));
    world.done_in(&group, &job);
    assert_eq!(world.model.asked(&job).entries.iter().map(|entry| entry.images).sum::<usize>(), 3);
    assert_eq!(inbox(&world).len(), 3);
}

#[test]
fn an_inbox_that_links_outside_takes_no_file() {
    let world = World::started(json!({}));
    std::os::unix::fs::symlink(world.root.join("outside"), world.workspace.join("inbox")).unwrap();
    world.chat.answer_to(Message { file: Some(File::new("a.txt", "text/plain", "a")), ..world.message("") });
    assert_eq!(std::fs::read_dir(world.root.join("outside")).unwrap().count(), 1);
}

#[test]
fn with_a_workspace_each_a_group_never_shows_a_private_image_of_the_same_name() {
    let world = World::started(json!({"agents.defaults.workspace_per_user": true}));
    let photo = || File::new("photo.jpg", "image/jpeg", JPEG);
    turn_with(&world, photo());
    let (group, job) = (world.chat.group(1), world.model.script([]));
    world.chat.send(Message {
        mention: true,
        file: Some(photo()),
        ..Message::new(&world.friend, &group, &job)
    });
    world.done_in(&group, &job);
    let images = |job: &str| world.model.asked(job).entries.iter().map(|entry| entry.images).sum::<usize>();
    assert_eq!(
        [&job, &world.turn_as(&world.owner, &group, []), &world.ping()].map(|job| images(job)),
        [1, 0, 1]
    );
}

#[test]
fn a_sent_file_keeps_its_name_however_its_path_ends() {
    let world = World::started(json!({}));
    world.write("out/tides.txt", "high at noon");
    let shown = world.shown([call("send_file", json!({"path": "out/tides.txt/"}))]);
    assert_eq!(shown[0].file.as_ref().map(|file| file.name.as_str()), Some("tides.txt"));
}

#[test]
fn a_file_is_judged_and_audited_as_a_write_under_the_name_that_it_gets() {
    let rule = |action| json!({"permissions.rules": [{"tool": "write_file", "args": {"path": r"^inbox/.*\.sh$"}, "action": action}]});
    for settings in [json!({"sandbox.default_profile": "readonly"}), rule("deny"), rule("ask")] {
        let world = World::started(settings);
        let file = Some(File::new("../run.sh.", "text/plain", "true"));
        assert_has(&world.chat.answer_to(Message { file, ..world.message("") }).text, "not allowed");
        assert!(inbox(&world).is_empty());
        let row: Value = serde_json::from_str(&world.cli(&["audit", "--json"]).stdout).unwrap();
        assert_eq!([&row["tool"], &row["outcome"]], ["write_file", "refused"]);
        assert_has(&row["arguments"].to_string(), "inbox/run.sh");
    }
    let world = World::started(rule("deny"));
    turn_with(&world, File::new("notes.txt", "text/plain", "a"));
    let row: Value = serde_json::from_str(&world.cli(&["audit", "--json"]).stdout).unwrap();
    assert_eq!([&row["sender"], &row["outcome"]], [&format!("telegram:{}", world.owner), "ok"]);
}

#[test]
fn stalled_downloads_hold_up_neither_text_nor_small_files() {
    let stalled = std::sync::Arc::new(tokio::sync::Semaphore::new(0));
    let counted = std::sync::Arc::clone(&stalled);
    let server = server::Server::start(axum::Router::new().fallback(move || async move {
        counted.add_permits(1);
        std::future::pending::<()>().await
    }));
    let mut world = World::on(Platform::Discord);
    world.start(json!({}));
    for n in 1..=5 {
        let url = format!("{}/large.bin", server.url);
        let file =
            json!({"id": "1", "filename": "large.bin", "size": 20 << 20, "url": url, "proxy_url": url});
        let message = Message::new(&world.owner, &world.chat.group(n), "");
        world.chat.send(Message { mention: true, extra: json!({"attachments": [file]}), ..message });
    }
    eventually("the downloads to start", || stalled.available_permits() == 2);
    turn_with(&world, File::new("small.bin", "application/zip", vec![1; 900_000]));
    assert_eq!((inbox(&world).len(), stalled.available_permits()), (1, 2));
}

#[test]
fn a_file_that_the_store_cannot_take_ends_in_an_error() {
    let world = World::started(json!({}));
    let refuse = "CREATE TRIGGER full BEFORE INSERT ON file_chunks WHEN NEW.position > 0
                  BEGIN SELECT RAISE(ABORT, 'no room'); END";
    rusqlite::Connection::open(world.state.join("operator.db")).unwrap().execute_batch(refuse).unwrap();
    world.write("large.bin", vec![1; 2 << 20]);
    assert_has(&world.tool("send_file", json!({"path": "large.bin"})), "was not sent");
    world.chat.post_with(&world.direct, "could not send");
    assert_has(&world.cli(&["audit", "--json"]).stdout, "failed: ");
}

on_every_platform!(a_file_whose_caption_is_a_command_is_saved_first: Captions);

fn a_file_whose_caption_is_a_command_is_saved_first(mut world: World) {
    world.start(json!({}));
    let file = Some(File::new("tides.txt", "text/plain", "high at noon"));
    world.chat.send(Message { file, ..world.message("!run cat inbox/tides.txt") });
    world.chat.post_with(&world.direct, "high at noon");
    assert_eq!(world.chat.count(&world.direct, "Saved"), 1);
}
