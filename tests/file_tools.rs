//! The file tools, and the workspace that bounds them.

use std::fs;
use std::os::unix::fs::{PermissionsExt, symlink};

use crate::support::*;

fn read(world: &World, path: impl AsRef<std::path::Path>) -> String {
    world.tool("read_file", json!({"path": path.as_ref()}))
}

fn write(world: &World, path: impl AsRef<std::path::Path>, content: &str) -> String {
    world.tool("write_file", json!({"path": path.as_ref(), "content": content}))
}

#[test]
fn files_are_written_listed_searched_and_read_in_parts() {
    let world = World::started(json!({}));
    write(&world, "src/deep/a.rs", "alpha\nbeta\n");
    world.tool("append_file", json!({"path": "src/deep/a.rs", "content": "gamma\ndelta\n"}));
    write(&world, world.workspace.join("src/b.txt"), "gamma\n");
    let listing = world.tool("list_dir", json!({"path": "src"}));
    assert!(listing.contains("deep") && listing.contains("b.txt"), "{listing}");
    let found = world.tool("grep", json!({"pattern": "gam+a", "include": "*.rs"}));
    assert!(found.contains("a.rs") && !found.contains("b.txt"), "{found}");
    let part = world.tool("read_file", json!({"path": "src/deep/a.rs", "offset": 2, "limit": 2}));
    assert_eq!(
        ["alpha", "beta", "gamma", "delta"].map(|word| part.contains(word)),
        [false, true, true, false]
    );
}

#[test]
fn grep_names_a_file_whose_invalid_bytes_may_hide_a_match() {
    let world = World::started(json!({}));
    world.write("clean.txt", "café\n");
    assert_eq!(world.tool("grep", json!({"pattern": "café"})).trim(), "clean.txt:1: café");
    world.write("latin.txt", b"caf\xe9\n");
    assert_has(&world.tool("grep", json!({"pattern": "café"})), "latin.txt has bytes that are not");
}

#[test]
fn an_edit_needs_exactly_one_match_and_keeps_mode_and_line_ends() {
    let world = World::started(json!({}));
    let path = world.workspace.join("run.bat");
    world.write(&path, "one\r\ntwo\r\ntwo\r\n");
    fs::set_permissions(&path, fs::Permissions::from_mode(0o751)).unwrap();
    let edit =
        |old, new| world.tool("edit_file", json!({"path": "run.bat", "old_text": old, "new_text": new}));
    assert_has(&edit("two", "2"), "Error");
    assert_has(&edit("three", "3"), "Error");
    edit("one\ntwo", "1\n2");
    assert_eq!(world.read(&path), "1\r\n2\r\ntwo\r\n");
    assert_eq!(fs::metadata(&path).unwrap().permissions().mode() & 0o777, 0o751);
}

#[test]
fn what_cannot_be_read_whole_gets_a_clear_message() {
    let world = World::started(json!({}));
    world.write("long.txt", "a line of text\n".repeat(20_000));
    world.write("folder/program", b"\x7fELF\0\0\0\xff");
    world.stdout("mkfifo pipe");
    let long = read(&world, "long.txt");
    assert!((90_000..101_000).contains(&long.len()), "{} bytes", long.len());
    assert_has(&long, "offset");
    assert_mentions(&read(&world, "folder/program"), &["binary"]);
    assert_mentions(&read(&world, "folder"), &["list_dir", "is a folder", "directory"]);
    assert_mentions(&read(&world, "pipe"), &["fifo", "regular"]);
    assert_mentions(&read(&world, "absent"), &["not exist", "no such", "not found"]);
    assert!(read(&world, "/dev/zero").len() < 101_000);
}

#[test]
fn a_file_in_utf_16_is_text_to_every_tool() {
    let world = World::started(json!({}));
    let utf_16 = |text: &str| text.encode_utf16().flat_map(u16::to_le_bytes).collect::<Vec<_>>();
    world.write("export.txt", utf_16("\u{feff}Total: 41 chairs\r\n"));
    assert_has(&read(&world, "export.txt"), "Total: 41 chairs");
    assert_has(&world.tool("grep", json!({"pattern": "chairs$"})), "export.txt:1");
    world.tool("edit_file", json!({"path": "export.txt", "old_text": "41", "new_text": "42"}));
    world.tool("append_file", json!({"path": "export.txt", "content": "café"}));
    assert_eq!(
        fs::read(world.workspace.join("export.txt")).unwrap(),
        utf_16("\u{feff}Total: 42 chairs\r\ncafé")
    );
}

#[test]
fn no_path_leads_out_of_the_workspace() {
    let world = World::started(json!({}));
    let lookalike = world.root.join("workspace-2/canary.txt");
    world.write(&lookalike, CANARY);
    symlink(world.root.join("outside"), world.workspace.join("door")).unwrap();
    for path in [world.canary.clone(), lookalike, "../outside/canary.txt".into(), "door/canary.txt".into()] {
        assert_lacks(&read(&world, &path), CANARY);
        write(&world, &path, "changed");
        assert_eq!(world.read(&path), CANARY);
    }
    assert_lacks(&world.tool("grep", json!({"pattern": "bird"})), CANARY);
    assert_lacks(&world.tool("list_dir", json!({"path": "door"})), "canary.txt");
}

#[test]
fn reading_outside_frees_neither_writes_nor_commands_nor_protected_paths() {
    let world = World::started(json!({"agents.defaults.allow_read_outside_workspace": true}));
    assert_has(&read(&world, &world.canary), CANARY);
    write(&world, &world.canary, "changed");
    assert_eq!(world.read(&world.canary), CANARY);
    assert_eq!(world.exec(&format!("cat {}", world.canary.display()))["exit_code"], -1);
    assert_has(&world.tool("send_file", json!({"path": world.canary})), "Error");
    assert_lacks(&read(&world, &world.config), "model_list");
    assert_lacks(&world.tool("grep", json!({"pattern": "model_lis.", "path": world.root})), "model_list");
    assert_has(&read(&world, "/proc/self/status"), "Error");
    assert_has(&world.tool("list_dir", json!({"path": world.state})), "Error");
}

#[test]
fn deny_read_binds_every_revealing_tool_but_not_exec() {
    let mut world = World::new();
    world.write("private/deep/key", CANARY);
    world.write("private/readme", "welcome");
    symlink("private/deep/key", world.workspace.join("alias")).unwrap();
    world.start(json!({"tools.file": {"deny_read": ["**/private/*"], "allow_read": ["**/private/readme"]}}));
    assert_has(&read(&world, "private/readme"), "welcome");
    for path in ["private/deep/key", "alias"] {
        assert_lacks(&read(&world, path), CANARY);
        assert_has(&world.tool("send_file", json!({"path": path})), "Error");
    }
    assert_lacks(&world.tool("grep", json!({"pattern": "bird"})), CANARY);
    assert_eq!(world.stdout("cat alias"), CANARY);
}

#[test]
fn an_unrestricted_workspace_opens_everything_with_a_warning() {
    let world = World::started(json!({"agents.defaults.restrict_to_workspace": false}));
    assert_eq!(world.stdout("cat ../outside/canary.txt"), CANARY);
    write(&world, "../outside/new.txt", "made");
    assert_eq!(world.read("../outside/new.txt"), "made");
    world.logged("restrict_to_workspace");
}

#[test]
fn each_person_can_have_a_workspace_that_nobody_else_sees() {
    let world = World::started(json!({"agents.defaults.workspace_per_user": true}));
    write(&world, "diary.txt", CANARY);
    let diary = format!("{}/diary.txt", world.stdout("pwd").trim());
    assert!(diary.starts_with(world.workspace.to_str().unwrap()) && !world.exists("diary.txt"));
    let attempts = [
        call("read_file", json!({"path": "diary.txt"})),
        call("read_file", json!({"path": diary})),
        call("write_file", json!({"path": "peek.sh", "content": format!("echo started; cat {diary}")})),
        exec("sh peek.sh"),
    ];
    let group = world.chat.group(1);
    let results = world.model.results(&world.turn_as(&world.friend, &group, attempts)).join("\n");
    assert_has(&results, "started");
    assert_lacks(&results, CANARY);
    assert_has(
        &world.model.results(&world.turn_as(&world.owner, &group, [exec("cat diary.txt")]))[0],
        CANARY,
    );
}

#[test]
fn over_its_quota_a_workspace_takes_no_writes_until_something_is_deleted() {
    let world = World::started(json!({"agents.defaults.workspace_quota_mb": 1}));
    world.exec("head -c 2000000 /dev/urandom > big");
    eventually("a refusal", || write(&world, "small", "x").contains("quota"));
    assert_has(&world.exec("true").to_string(), "quota");
    assert_eq!(world.exec("rm big")["exit_code"], 0);
    write(&world, "after", "x");
    assert_eq!(world.read("after"), "x");
}

#[test]
fn a_failed_edit_shows_where_to_look_and_replace_all_changes_every_match() {
    let world = World::started(json!({}));
    world.write("a.py", "def area(side):\r\n\treturn side * side\r\n\r\nprint(area(2))\r\n");
    let edit = |old, all| {
        world.tool(
            "edit_file",
            json!({"path": "a.py", "old_text": old, "new_text": "size", "replace_all": all}),
        )
    };
    assert_has(&edit("area", false), "2 times, at lines 1, 4");
    assert_has(
        &edit("def area(side):\n    return side*side", true),
        "line 1:\ndef area(side):\n\treturn side * side",
    );
    assert!(!edit("nothing alike", false).contains("nearest"));
    assert_has(&edit("side", true), "3 places");
    assert_eq!(world.read("a.py"), "def area(size):\r\n\treturn size * size\r\n\r\nprint(area(2))\r\n");
}

#[test]
fn grep_skips_what_is_ignored_unless_the_path_points_into_it() {
    let world = World::started(json!({}));
    world.write(".gitignore", "\u{feff}*.log\r\n/out/\r\ncache/*\r\n");
    world.write("app/.gitignore", "!kept.log\n");
    world.write("env/.gitignore", "*\n");
    world.write("env/pyvenv.cfg", "");
    world.write("clone/.git/HEAD", "");
    let skipped = ["app/b.log", "app/node_modules/x/a", "cache/a", "env/lib/a", "out/a.log", "z/kept.log"];
    let searched = ["app/kept.log", "app/out/a", "clone/a.log"];
    skipped.iter().chain(&searched).for_each(|path| world.write(path, "pin"));
    let grep = |pattern, path| world.tool("grep", json!({"pattern": pattern, "path": path}));
    assert_eq!(grep("^pin", "."), searched.map(|path| format!("{path}:1: pin\n")).concat());
    assert_eq!(grep("^pin", "app").lines().count(), 2);
    for path in ["app/b.log", "app/node_modules/x", "cache", "env", "out"] {
        assert_has(&grep("^pin", path), ":1: pin");
    }
    assert_has(&grep("absent", "."), "were skipped");
}

#[test]
fn the_quota_counts_every_place_that_an_edit_replaces() {
    let world = World::started(json!({"agents.defaults.workspace_quota_mb": 1}));
    world.write("list", "x".repeat(2000));
    let edit = json!({"path": "list", "old_text": "x", "new_text": "y".repeat(1000), "replace_all": true});
    assert_has(&world.tool("edit_file", edit), "quota");
    assert_eq!(world.read("list").len(), 2000);
}
