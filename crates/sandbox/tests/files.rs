//! The file tools and profiles, on a workspace with a canary beside it.

use std::fs;
use std::os::unix::fs::{PermissionsExt, symlink};
use std::path::PathBuf;
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering};
use std::time::{Duration, SystemTime};

use operator_sandbox::FileErrorKind::{self, Forbidden, Invalid, NotFound, TooLarge};
use operator_sandbox::{FileError, Profile, TempFolder, Workspace};

fn scene() -> (tempfile::TempDir, Workspace, PathBuf) {
    let folder = tempfile::tempdir().unwrap();
    let outside = folder.path().canonicalize().unwrap().join("outside");
    fs::create_dir(&outside).and(fs::write(outside.join("canary"), "secret")).unwrap();
    let workspace = Workspace::open(&folder.path().join("workspace")).unwrap();
    (folder, workspace, outside)
}

fn kind<T>(result: Result<T, FileError>) -> Option<FileErrorKind> {
    result.err().map(|error| error.kind)
}

fn read(workspace: &Workspace, path: &str) -> String {
    workspace.read(path, None, None).unwrap()
}

fn found_in(workspace: &Workspace, pattern: &str, path: &str, include: Option<&str>) -> Vec<String> {
    let found = workspace.grep(pattern, path, include, 50).unwrap();
    found.matches.iter().map(|hit| format!("{}:{}", hit.file, hit.line)).collect()
}

#[test]
fn nothing_outside_is_reached() {
    let (_folder, workspace, outside) = scene();
    symlink(&outside, workspace.root().join("out")).unwrap();
    symlink(outside.join("new"), workspace.root().join("dangling")).unwrap();
    let absolute = format!("{}/canary", outside.display());
    for path in [&absolute, "../outside/canary", "a/../b", "..\\x", "..", "out/canary", "out/a/b", "dangling"]
    {
        let results = [
            kind(workspace.read(path, None, None)),
            kind(workspace.write(path, b"x")),
            kind(workspace.append(path, b"x")),
            kind(workspace.edit(path, "secret", "x")),
            kind(workspace.list(path, 9)),
            kind(workspace.grep("s", path, None, 9)),
            kind(workspace.resolve_dir(path)),
            kind(workspace.create_new(path, "a", b"x")),
        ];
        assert_eq!(results, [Some(Forbidden); 8], "{path}");
    }
    assert!(found_in(&workspace, "secret", ".", None).is_empty());
    assert_eq!((outside.read_dir().unwrap().count(), workspace.disk_usage() < 1000), (1, true));
}

#[test]
fn symlinks_that_stay_inside_work() {
    let (_folder, workspace, _) = scene();
    workspace.write("real/file", b"one").unwrap();
    symlink("real/file", workspace.root().join("relative")).unwrap();
    symlink(workspace.root().join("real"), workspace.root().join("absolute")).unwrap();
    workspace.write("relative", b"two").unwrap();
    assert_eq!(read(&workspace, "absolute/file"), "two");
    assert_eq!(workspace.resolve("./absolute/new"), workspace.root().join("real/new"));
    assert_eq!(workspace.resolve_dir("absolute").unwrap(), workspace.root().join("real"));
    let listing = workspace.list("", 2).unwrap();
    let entries: Vec<_> = listing.entries.iter().map(|entry| (entry.path.as_str(), entry.is_dir)).collect();
    assert_eq!((entries, listing.truncated), (vec![("absolute", true), ("real", true)], true));
}

#[test]
fn a_symlink_swapped_in_a_loop_lets_nothing_out() {
    let (_folder, workspace, outside) = scene();
    workspace.write("door/canary", b"plain").unwrap();
    let [door, link] = ["door", "link"].map(|name| workspace.root().join(name));
    symlink(&outside, &link).unwrap();
    let finished = AtomicBool::new(false);
    let mut seen = Vec::new();
    std::thread::scope(|scope| {
        scope.spawn(|| {
            use rustix::fs::{CWD, RenameFlags, renameat_with};
            while !finished.load(Ordering::Relaxed) {
                renameat_with(CWD, &door, CWD, &link, RenameFlags::EXCHANGE).unwrap();
            }
        });
        for _ in 0..500 {
            seen.extend(workspace.read("door/canary", None, None));
            seen.extend(workspace.grep("e", ".", None, 9).map(|found| format!("{found:?}")));
            _ = (workspace.write("door/new", b""), workspace.append("door/canary", b"!"));
            _ = workspace.edit("door/canary", "secret", "");
        }
        finished.store(true, Ordering::Relaxed);
    });
    assert!(!seen.concat().contains("secret"));
    assert_eq!(fs::read_to_string(outside.join("canary")).unwrap(), "secret");
    assert_eq!(outside.read_dir().unwrap().count(), 1);
}

#[test]
fn wider_access_keeps_its_limits() {
    let (_folder, workspace, outside) = scene();
    fs::write(outside.join("motd"), "no secret").unwrap();
    let [canary, motd] = ["canary", "motd"].map(|name| format!("{}/{name}", outside.display()));
    let reopen = || Workspace::open(workspace.root()).unwrap().protected_paths(&[canary.clone().into()]);
    let reader = reopen().read_outside();
    assert_eq!(found_in(&reader, "secret", "../outside", None), [format!("{motd}:1")]);
    assert_eq!(kind(reader.write(&motd, b"")), Some(Forbidden));
    assert_eq!(kind(reader.load(&canary, 99)), Some(Forbidden));
    assert_eq!(kind(reader.load("/proc/self/environ", 99)), Some(Forbidden));
    let allowed = reopen().allowed_paths(&[outside]);
    assert_eq!((kind(allowed.write(&motd, b"")), kind(allowed.write(&canary, b""))), (None, Some(Forbidden)));
    assert_eq!(read(&reopen().unrestricted(), &canary), "secret");
}

#[test]
fn read_only_paths_and_system_files_can_be_read_and_not_changed() {
    let (_folder, workspace, outside) = scene();
    let canary = format!("{}/canary", outside.display());
    symlink(&outside, workspace.root().join("link")).unwrap();
    let reopen = || Workspace::open(workspace.root()).unwrap();
    let redirected = reopen().read_only_paths(&[workspace.root().join("link")]);
    assert_eq!([kind(redirected.load(&canary, 99)), kind(redirected.list("/usr", 9))], [Some(Forbidden); 2]);

    let reader = reopen().read_only_paths(&[outside]).like_sandbox();
    assert_eq!(found_in(&reader, "secret", "link", None), [format!("{canary}:1")]);
    assert!(
        read(&reader, "/etc/passwd").contains("root") && !reader.list("/usr", 9).unwrap().entries.is_empty()
    );
    assert_eq!([kind(reader.write(&canary, b"")), kind(reader.edit(&canary, "s", ""))], [Some(Forbidden); 2]);
    assert_eq!(
        [kind(reader.load("/etc/shadow", 0)), kind(reader.load("/proc/meminfo", 0))],
        [Some(Forbidden); 2]
    );
    assert_eq!(reader.resolve("~/a"), reader.root().join("a"));
}

#[test]
fn the_temporary_folder_is_reached_by_each_of_its_names() {
    let (_folder, workspace, state) = scene();
    let [mine, other] = ["mine", "other"].map(|name| TempFolder::open(&state, name).unwrap());
    let reopen = |temp| {
        Workspace::open(workspace.root())
            .unwrap()
            .protected_paths(std::slice::from_ref(&state))
            .temp_folder(temp)
    };
    let plain = reopen(&mine);
    plain.write("$TMPDIR/a/note", b"kept").unwrap();
    assert_eq!(read(&plain, &format!("{}/a/note", mine.path().display())), "kept");
    assert_eq!(plain.disk_usage(), 4);
    for path in ["/tmp/a/note".into(), other.path().join("a"), state.join("canary")] {
        assert_eq!(kind(plain.load(path.to_str().unwrap(), 99)), Some(Forbidden), "{path:?}");
    }

    let as_tmp = mine.clone().replacing_tmp();
    let replaced = reopen(&as_tmp);
    symlink("/tmp/a", workspace.root().join("in")).and(symlink("/etc", mine.path().join("out"))).unwrap();
    assert_eq!([read(&replaced, "/tmp/a/note"), read(&replaced, "in/note")], ["kept"; 2]);
    assert_eq!(found_in(&replaced, "kept", "/tmp", None), ["/tmp/a/note:1"]);
    assert_eq!(kind(replaced.load("/tmp/out/passwd", 1 << 20)), Some(Forbidden));
    assert!(replaced.load(state.join("canary").to_str().unwrap(), 99).is_err());
}

#[test]
fn a_temporary_folder_is_removed_after_a_day_without_use() {
    let (_folder, _, parent) = scene();
    let [held, recent, old] = ["held", "recent", "old"].map(|name| TempFolder::open(&parent, name).unwrap());
    let paths = [&held, &recent, &old].map(|temp| temp.path().to_owned());
    drop((recent, old));
    for (name, hours) in [("held", 25), ("recent", 23), ("old", 25)] {
        let last_use = SystemTime::now() - Duration::from_secs(hours * 3600);
        fs::File::open(parent.join(name)).and_then(|folder| folder.set_modified(last_use)).unwrap();
    }
    // Another test's child process shares this one's locks until it starts its program.
    fs::File::open(parent.join("old")).and_then(|folder| folder.lock()).unwrap();
    TempFolder::remove_unused(&parent);
    assert_eq!(paths.map(|path| path.exists()), [true, true, false]);
    assert!(TempFolder::open(&parent, "../up").is_err());
    assert_eq!(TempFolder::declared_tmp().is_err(), std::env::temp_dir().starts_with("/tmp"));
}

#[test]
fn the_read_filter_binds_all_that_reveals() {
    let (_folder, workspace, _) = scene();
    let workspace =
        workspace.unrestricted().read_filter(|path| path.ends_with(".env").then(|| "hidden".into()));
    workspace.write(".env", b"key").unwrap();
    symlink(".env", workspace.root().join("alias")).unwrap();
    assert!(workspace.read("alias", None, None).unwrap_err().message.contains("hidden"));
    assert_eq!(kind(workspace.edit(".env", "key", "x")), Some(Forbidden));
    assert!(found_in(&workspace, "key", ".", None).is_empty());
    assert_eq!(workspace.list(".", 9).unwrap().entries.len(), 1);
}

#[test]
fn reads_are_paged() {
    let (_folder, workspace, _) = scene();
    workspace.write("short", b"a\nb\nc").unwrap();
    let page = |offset, limit| workspace.read("short", offset, limit);
    assert_eq!(page(Some(2), Some(1)).unwrap(), "b\n[truncated: showing lines 2-2; read on with offset=3]");
    assert_eq!(page(Some(2), Some(2)).unwrap(), "b\nc");
    assert!(page(Some(u64::MAX), None).unwrap_err().message.contains("has 3 lines"));
    workspace.write("long", "123456789\n".repeat(10_001).as_bytes()).unwrap();
    assert!(
        read(&workspace, "long")
            .ends_with("9\n[truncated: showing lines 1-10000; read on with offset=10001]")
    );
    workspace.write("wide", "€".repeat(50_000).as_bytes()).unwrap();
    assert!(read(&workspace, "wide").starts_with(&format!("{}\n[truncated", "€".repeat(33_333))));
    assert_eq!(kind(workspace.load("wide", 100)), Some(TooLarge));
}

#[test]
fn odd_files_get_a_clear_answer() {
    let (_folder, workspace, _) = scene();
    workspace.write("folder/binary", b"\0\x01").unwrap();
    symlink("loop", workspace.root().join("loop")).unwrap();
    assert!(
        std::process::Command::new("mkfifo").arg(workspace.root().join("fifo")).status().unwrap().success()
    );
    for (path, word) in
        [("folder", "folder"), ("folder/binary", "binary"), ("fifo", "FIFO"), ("loop", "symlink")]
    {
        let error = workspace.read(path, None, None).unwrap_err();
        assert!(error.kind == Invalid && error.message.contains(word), "{error}");
    }
    assert_eq!([kind(workspace.append("fifo", b"")), kind(workspace.write("a\0", b""))], [Some(Invalid); 2]);
    assert_eq!(kind(workspace.read("absent/file", None, None)), Some(NotFound));
    assert!(read(&workspace, "/dev/stdin").is_empty() && read(&workspace, "/dev/zero").len() < 2000);
    workspace.write("/dev/null", b"gone").unwrap();
}

#[test]
fn edits_keep_the_mode_and_the_line_ends() {
    let (_folder, workspace, _) = scene();
    let file = workspace.root().join("file");
    workspace.write("file", b"aaa\r\ntwo\r\n").unwrap();
    fs::set_permissions(&file, PermissionsExt::from_mode(0o751)).unwrap();
    workspace.edit("file", "a\ntwo", "a\n2").and(workspace.edit("file", "2", "2\n3")).unwrap();
    assert_eq!(read(&workspace, "file"), "aaa\r\n2\r\n3\r\n");
    assert_eq!(file.metadata().unwrap().permissions().mode() & 0o777, 0o751);
    for (old, cause) in [("aa", "2 times"), ("absent", "not found"), ("", "empty")] {
        assert!(workspace.edit("file", old, "x").unwrap_err().message.contains(cause));
    }
}

#[test]
fn grep_is_selective_and_bounded() {
    let (_folder, workspace, _) = scene();
    let wide = format!("{}hit", "x".repeat(1 << 20));
    for (path, text) in
        [("a.rs", "\nhit\r\n"), ("src/b.py", "hit"), (".git/c", "hit"), ("d", "hit\0"), ("e", &wide)]
    {
        workspace.write(path, text.as_bytes()).unwrap();
    }
    assert_eq!(found_in(&workspace, "h.t$", ".", None), ["a.rs:2", "e:1", "src/b.py:1"]);
    assert_eq!(found_in(&workspace, "hit", ".", Some("*.{py,go}")), ["src/b.py:1"]);
    let found = workspace.grep("x|hit", ".", None, 2).unwrap();
    assert!(found.truncated && found.matches[1].content.len() < 600);
    assert_eq!(kind(workspace.grep("(", ".", None, 1)), Some(Invalid));
    assert_eq!(workspace.disk_usage(), wide.len() as u64 + 16);
}

#[test]
fn grep_finds_matches_anywhere_in_a_long_line() {
    let (_folder, workspace, _) = scene();
    // This pattern is costly, so it is matched in windows of under a kilobyte.
    let pattern = r"\bneedle\b|^y|y$|z{20000}";
    let lines: String =
        (0..900).map(|pad| format!("x{} needle {}x\n", "y".repeat(pad), "y".repeat(9))).collect();
    workspace.write("moving", lines.as_bytes()).unwrap();
    assert_eq!(workspace.grep(pattern, "moving", None, 1000).unwrap().matches.len(), 900);
    workspace.write("none", format!("x{}x\nneedle", "yneedley".repeat(500)).as_bytes()).unwrap();
    assert_eq!(found_in(&workspace, pattern, "none", None), ["none:2"]);
    assert!(workspace.grep(pattern, "none", None, 9).unwrap().notes[0].contains("very long line"));
    assert_eq!(kind(workspace.grep(&"a".repeat(5000), ".", None, 1)), Some(Invalid));
}

#[test]
fn long_work_ends_when_it_is_cancelled() {
    let (_folder, workspace, _) = scene();
    let line = format!("{}c", "ab".repeat(125_000));
    workspace.write("line", line.as_bytes()).unwrap();
    // The file takes about 30 reads, so only a search that looks between its steps gets this far.
    let looks = AtomicUsize::new(0);
    let workspace = workspace.cancel_when(move || looks.fetch_add(1, Ordering::Relaxed) > 100);
    let found = workspace.grep("a[ab]{20000}d|c", "line", None, 9).unwrap();
    assert!(found.truncated && found.matches.is_empty());
    assert!(
        workspace.grep("c", ".", None, 9).unwrap().truncated && workspace.list(".", 9).unwrap().truncated
    );
    assert!(workspace.read("line", Some(2), None).unwrap_err().message.contains("took over"));
}

#[test]
fn the_size_of_a_tree_counts_every_depth() {
    let (_folder, workspace, _) = scene();
    for (path, size) in [("a/".repeat(1500) + "f", 1000), ("a/".repeat(200) + "b/f", 200), ("z/f".into(), 30)]
    {
        workspace.write(&path, &vec![b'x'; size]).unwrap();
    }
    fs::hard_link(workspace.root().join("z/f"), workspace.root().join("a/link")).unwrap();
    assert_eq!(workspace.disk_usage(), 1230);
}

#[test]
fn a_byte_order_mark_sets_the_encoding_of_reads_and_changes() {
    let (_folder, workspace, _) = scene();
    let encodings: [fn(&str) -> Vec<u8>; 3] = [
        |text| text.into(),
        |text| text.encode_utf16().flat_map(u16::to_le_bytes).collect(),
        |text| text.encode_utf16().flat_map(u16::to_be_bytes).collect(),
    ];
    let filler = "😀ş\r\n".repeat(3000);
    for encode in encodings {
        workspace.write("file", &encode(&format!("\u{feff}Total\r\n{filler}41 chairs\r\n"))).unwrap();
        assert_eq!(read(&workspace, "file"), format!("Total\r\n{filler}41 chairs\r\n"));
        assert_eq!(workspace.read("file", Some(3002), None).unwrap(), "41 chairs\r\n");
        assert_eq!(found_in(&workspace, "^Total$|chairs$", ".", None), ["file:1", "file:3002"]);
        workspace.edit("file", "41 chairs\n", "42 stühle\n").unwrap();
        workspace.append("file", "é".as_bytes()).unwrap();
        let expected = encode(&format!("\u{feff}Total\r\n{filler}42 stühle\r\né"));
        assert!(workspace.load("file", 1 << 20).unwrap() == expected);
    }
}

#[test]
fn invalid_bytes_are_reported_and_never_rewritten() {
    let (_folder, workspace, _) = scene();
    workspace.write("latin", b"plain\ncaf\xe9 1\n\x95\\\n").unwrap();
    assert!(read(&workspace, "latin").starts_with("plain\ncaf\u{fffd} 1\n"));
    assert!(read(&workspace, "latin").contains("not valid UTF-8"));
    assert!(!workspace.read("latin", None, Some(1)).unwrap().contains("not valid"));
    assert!(
        workspace.grep("café", ".", None, 9).unwrap().notes[0].starts_with("latin has bytes that are not")
    );
    workspace.edit("latin", " 1", " 2").and(workspace.append("latin", b"end")).unwrap();
    workspace.write("cut", b"\xff\xfea\0b").unwrap();
    assert!(read(&workspace, "cut").contains("not valid UTF-16LE"));
    for refused in [
        workspace.edit("latin", "plain", "naïve"),
        workspace.edit("latin", "caf\u{fffd}", "tea"),
        workspace.edit("latin", "\\", "/"),
        workspace.append("latin", "é".as_bytes()),
        workspace.edit("cut", "a", "b"),
        workspace.append("cut", b"c"),
    ] {
        assert!(refused.unwrap_err().message.contains("not valid"));
    }
    assert_eq!(workspace.load("latin", 99).unwrap(), b"plain\ncaf\xe9 2\n\x95\\\nend");
    assert_eq!(workspace.load("cut", 99).unwrap(), b"\xff\xfea\0b");
}

#[test]
fn names_keep_their_combining_marks() {
    let (_folder, workspace, _) = scene();
    for name in ["प्रस्ताव.txt", "ที่นี่.pdf", "re\u{301}sume\u{301}.doc", "نامه\u{200c}ها"]
    {
        assert_eq!(workspace.create_new("inbox", name, b"").unwrap(), format!("inbox/{name}"));
    }
    assert_eq!(workspace.create_new("inbox", "a\u{202e}b❤\u{fe0f}", b"").unwrap(), "inbox/a_b__");
}

#[test]
fn any_name_becomes_a_new_file_in_the_inbox() {
    let (_folder, workspace, _) = scene();
    assert_eq!(workspace.create_new("inbox", "../my report.pdf", b"").unwrap(), "inbox/my_report.pdf");
    assert_eq!(operator_sandbox::safe_file_name("../my report.pdf"), "my_report.pdf");
    let mut random = fastrand::Rng::with_seed(1);
    let parts = ["..", ".", "/", "\\", "-", "\0", "é", "a", " ", "$(", &"長".repeat(200)];
    for count in 2..200 {
        let name: String = (0..random.usize(..6)).map(|_| parts[random.usize(..parts.len())]).collect();
        let path = workspace.create_new("inbox", &name, b"").unwrap();
        assert!(!path.strip_prefix("inbox/").unwrap().starts_with(['.', '-']), "{path}");
        assert_eq!(workspace.root().join("inbox").read_dir().unwrap().count(), count);
    }
}

#[test]
fn a_broken_or_unknown_profile_is_an_error() {
    let (_folder, _, folder) = scene();
    let load = |text| {
        fs::write(folder.join("mine.json"), text).unwrap();
        Profile::load("mine", Some(&folder))
    };
    let profile = load(r#"{"write": ["{workspace}"], "network": true}"#).unwrap();
    assert!(profile.network() && profile.writes_workspace() && !profile.without_writes().writes_workspace());
    for (text, cause) in
        [("[]", "object"), (r#"{"netwrk": true}"#, "netwrk"), (r#"{"read": ["a"]}"#, "\"a\"")]
    {
        assert!(load(text).unwrap_err().contains(cause));
    }
    assert!(Profile::load("../outside/mine", Some(&folder)).unwrap_err().ends_with("workspace-write, mine"));
}
