//! Taking a turn's changes back: `changes`, `undo` and `redo`.

mod crashes;
mod on_a_worker;

use std::collections::BTreeMap;
use std::fs;
use std::os::unix::ffi::OsStringExt;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use crate::support::*;

fn confined(mut settings: Value) -> Value {
    settings["tools.exec.preset"] = "confined".into();
    settings
}

/// Each path's mode, and its bytes or its link's target.
fn picture(root: &Path) -> BTreeMap<PathBuf, (u32, Vec<u8>)> {
    let (mut picture, mut paths) = (BTreeMap::new(), vec![root.to_owned()]);
    while let Some(path) = paths.pop() {
        let metadata = path.symlink_metadata().unwrap();
        if metadata.is_dir() {
            paths.extend(fs::read_dir(&path).unwrap().map(|entry| entry.unwrap().path()));
        }
        let target = fs::read_link(&path).map(|target| target.into_os_string().into_vec());
        picture
            .insert(path.clone(), (metadata.mode(), target.or_else(|_| fs::read(&path)).unwrap_or_default()));
    }
    picture
}

/// Waits until the turns so far are over, with their last scans and what follows from those.
#[track_caller]
fn settle(world: &World) -> u64 {
    let sent = world.chat.send(world.message("!model"));
    world
        .chat
        .post_where(&world.direct, "the model", |post| post.id > sent && post.text.starts_with("Model: "))
        .id
}

/// All that a chat command is answered with, files included.
#[track_caller]
fn command(world: &World, words: &str) -> String {
    let first = settle(world);
    world.chat.send(world.message(&format!("!{words}")));
    let last = settle(world);
    let posts = world.chat.posts(&world.direct).into_iter().filter(|post| first < post.id && post.id < last);
    let file =
        |post: &Message| post.file.as_ref().map(|file| String::from_utf8_lossy(&file.bytes).into_owned());
    posts.map(|post| format!("{}\n{}\n", post.text, file(&post).unwrap_or_default())).collect()
}

on_every_platform!(a_script_is_shown_taken_back_and_brought_back);

fn a_script_is_shown_taken_back_and_brought_back(mut world: World) {
    for path in ["kept.txt", "deep/gone.txt", "tool.sh", "*odd* `name`"] {
        world.write(path, "first line\n");
    }
    world.write(
        "script.sh",
        "echo second line >> kept.txt; rm -r deep ./*odd*; chmod +x tool.sh; ln -s kept.txt link",
    );
    let before = picture(&world.workspace);
    world.start(confined(json!({})));
    let told = world.told([exec("bash script.sh")]);
    assert_has(told.lines().last().unwrap(), "removed 2 files");
    assert_has(told.lines().last().unwrap(), "undo");
    let after = picture(&world.workspace);
    let requests = world.model.requests().len();
    let changes = command(&world, "changes");
    ["deep/gone.txt", "link", "+second line", "*odd*"].iter().for_each(|part| assert_has(&changes, part));
    assert_has(&command(&world, "undo"), "deep/gone.txt");
    assert_eq!(picture(&world.workspace), before);
    command(&world, "redo");
    assert_eq!(picture(&world.workspace), after);
    assert_eq!(world.model.requests().len(), requests);
}

#[test]
fn undo_goes_back_turn_by_turn_is_audited_and_the_model_is_told() {
    let world = World::started(confined(json!({})));
    world.tool("write_file", json!({"path": "a.txt", "content": "one"}));
    command(&world, "run printf two > a.txt; touch by-run");
    world.tool("read_file", json!({"path": "a.txt"}));
    assert_has(&command(&world, "undo the last two"), "Nothing was changed");
    command(&world, "undo");
    assert_eq!((world.read("a.txt").as_str(), world.exists("by-run")), ("one", false));
    let request = world.model.asked(&world.ping());
    let note = request.entries.iter().find(|entry| entry.text.contains("chat command undo")).unwrap();
    assert_has(&note.text, "by-run");
    command(&world, "UNDO");
    assert!(!world.exists("a.txt"));
    assert_has(&command(&world, "undo"), "nothing to undo");
    assert_eq!(world.cli(&["audit", "--tool", "undo"]).stdout.matches("action").count(), 3);
}

#[test]
fn turns_that_cannot_write_save_nothing() {
    let rules = json!([{"tool": "exec", "profile": "readonly"}]);
    let world = World::started(json!({"sandbox.rules": rules}));
    world.write("a.txt", "text");
    world.turn([call("read_file", json!({"path": "a.txt"})), exec("cat a.txt")]);
    settle(&world);
    assert!(!world.state.join("undo").exists());
}

#[test]
fn a_later_edit_is_replaced_only_on_request_and_is_never_lost() {
    let world = World::started(confined(json!({})));
    world.write("a", "old");
    world.exec("printf turn > a");
    settle(&world);
    world.write("a", "later");
    assert_has(&command(&world, "undo"), "undo all");
    assert_eq!(world.read("a"), "later");
    command(&world, "undo all");
    assert_eq!(world.read("a"), "old");
    world.write("a", "latest");
    assert_has(&command(&world, "redo"), "redo all");
    assert_eq!(world.read("a"), "latest");
    command(&world, "redo all");
    assert_eq!(world.read("a"), "later");
    command(&world, "undo");
    assert_eq!(world.read("a"), "latest");
}

#[test]
fn what_changes_during_an_approval_is_left_alone_even_across_a_restart() {
    let rules = json!([{"tool": "write_file", "action": "ask"}]);
    let mut world = World::started(confined(json!({"permissions.rules": rules})));
    let job =
        world.begin([exec("touch first"), call("write_file", json!({"path": "second", "content": "x"}))]);
    let prompt = world.chat.prompt(&world.direct, "second");
    world.write("mine", "by hand");
    world.restart();
    world.chat.press(&world.owner, &prompt, "Approve");
    world.done(&job);
    assert_has(&command(&world, "undo"), "mine");
    assert_eq!(["first", "second", "mine"].map(|path| world.exists(path)), [false, false, true]);
}

#[test]
fn other_work_in_mid_turn_is_left_alone_even_across_a_reload() {
    let mut world = World::started(confined(json!({})));
    let job = world.begin([exec("touch first"), exec("touch second").held()]);
    eventually("the second request", || world.model.requests_for(&job).len() == 2);
    world.configure(confined(json!({"agents.defaults.undo_mb": 500})));
    world.daemon().signal(Signal::HUP);
    world.logged("reloaded the settings");
    let (friend, theirs) = (&world.friend, world.chat.direct(&world.friend));
    world.turn_as(friend, &theirs, [exec("touch theirs")]);
    let (upload, file) = (world.model.script([]), File::new("in.txt", "text/plain", b"upload".to_vec()));
    world.chat.send(Message { file: Some(file), ..Message::new(friend, &theirs, &upload) });
    world.done_in(&theirs, &upload);
    world.model.release();
    world.done(&job);
    command(&world, "undo all");
    assert_eq!(["first", "second", "theirs"].map(|path| world.exists(path)), [false, false, true]);
    assert_eq!(fs::read_dir(world.workspace.join("inbox")).unwrap().count(), 1);
}

#[test]
fn a_long_diff_goes_as_a_file_and_shows_no_denied_file() {
    let world = World::started(confined(json!({"tools.file.deny_read": ["*.key"]})));
    world.write("a.key", CANARY);
    world.write("b.key", format!("{CANARY} too"));
    world.script("seq 5000 > long; echo >> a.key; mv b.key moved; touch file-{1..30}");
    let changes = command(&world, "changes");
    ["a.key", "+4999\n", "file-9"].iter().for_each(|part| assert_has(&changes, part));
    assert_lacks(&changes, CANARY);
    assert!(world.chat.posts(&world.direct).iter().all(|post| !post.text.contains("+4999")));
}

#[test]
fn rules_and_the_readonly_profile_apply() {
    let mut world = World::started(json!({}));
    world.tool("write_file", json!({"path": "a", "content": "text"}));
    world.start(json!({"sandbox.default_profile": "readonly"}));
    assert_has(&command(&world, "undo"), "readonly");
    assert_has(&command(&world, "changes"), "+text");
    world.start(json!({"permissions.rules": [
        {"tool": "undo", "args": {"action": "_all$"}, "action": "deny"},
        {"tool": "undo", "args": {"action": "^undo$"}, "action": "ask"},
    ]}));
    assert_has(&command(&world, "undo all"), "denied by rule");
    world.chat.send(world.message("!undo"));
    let prompt = world.chat.prompt(&world.direct, "undo");
    assert!(world.exists("a"));
    world.chat.press(&world.owner, &prompt, "Approve");
    world.chat.post_with(&world.direct, "I took back");
    assert!(!world.exists("a"));
}

#[test]
fn a_workspace_that_does_not_fit_is_reported_once_and_zero_turns_undo_off() {
    let mut world = World::started(confined(json!({"agents.defaults.undo_mb": 1})));
    world.write("large", vec![7; 3 << 20]);
    assert_has(&world.told([exec("touch a")]), "cannot be undone");
    assert_lacks(&world.told([exec("touch b")]), "cannot be undone");
    world.start(confined(json!({"agents.defaults.undo_mb": 0})));
    assert_lacks(&world.told([exec("rm a")]), "undo");
    assert_has(&command(&world, "undo"), "undo_mb");
    eventually("the saved contents to go", || fs::read_dir(world.state.join("undo")).unwrap().count() == 0);
}

#[test]
fn commands_cannot_reach_the_saved_contents() {
    let world = World::started(confined(json!({})));
    world.write("a", CANARY);
    world.exec("rm a");
    // The next turn waits for this one's last scan, whose temporary files come and go.
    world.ping();
    let saved = world.state.join("undo");
    assert!(picture(&saved).values().any(|(_, bytes)| String::from_utf8_lossy(bytes).contains(CANARY)));
    assert_lacks(&world.script(&format!("cat {}/*/*", saved.display())).to_string(), CANARY);
}
