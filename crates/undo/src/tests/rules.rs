//! What is taken back, and what is left alone.

use std::io::ErrorKind;

use super::*;

const REPOSITORY: &str =
    "mkdir -p .git/refs/node_modules; cd .git; echo 1 | tee HEAD index refs/node_modules/x > refs/main";

#[test]
fn undo_goes_back_turn_by_turn_and_skips_turns_without_changes() {
    let world = World::new("");
    for (id, script) in [("1", "echo one > a"), ("2", "echo two > a"), ("3", "touch a; echo x > b; rm b")] {
        world.turn(id, script);
    }
    assert_eq!(world.undo.undo("someone else", None, false).unwrap(), None);
    assert_eq!(world.undo().restored.items, ["a"]);
    assert_eq!(world.read("a"), "one");
    assert_eq!(world.undo().removed.items, ["a"]);
    assert_eq!(world.undo.undo("me", None, false).unwrap(), None);
    assert_eq!([world.redo().turn.id, world.redo().turn.id, world.read("a")], ["1", "2", "two"]);
    assert_eq!(world.undo.redo("me", false).unwrap(), None);
}

#[test]
fn a_named_turn_is_undone_alone() {
    let world = World::new("");
    world.turn("1", "echo 1 | tee a > both");
    world.turn("2", "echo 2 | tee b > both");
    let report = world.undo.undo("me", Some("1"), false).unwrap().unwrap();
    assert_eq!(left_alone(&report), [("both", Reason::ChangedLater)]);
    assert!(!world.has("a") && world.has("b"));
    assert_eq!(world.undo.undo("me", Some("1"), false).unwrap(), None);
    assert_eq!(world.undo.changes("me", Some("1"), |_| true).unwrap().unwrap().added.items, ["a", "both"]);
}

#[test]
fn later_work_is_left_alone_until_undo_all_and_redo_brings_it_back() {
    let world = World::new("echo old | tee a > b");
    world.turn("0", "echo earlier > earlier");
    world.turn("1", "mkdir d; echo turn | tee a b > d/c");
    world.sh("echo mine | tee b d/c > unrelated");
    let expected =
        [("b", Reason::ChangedLater), ("d/c", Reason::ChangedLater), ("d", Reason::FolderNotEmpty)];
    assert_eq!(left_alone(&world.undo()), expected);
    world.sh("echo since > a");
    let mine = world.picture();
    assert_eq!(left_alone(&world.undo_all()), []);
    assert_eq!([world.read("a"), world.read("b"), world.read("unrelated")], ["since", "old", "mine"]);
    assert!(!world.has("d") && world.has("earlier"));
    world.redo();
    assert_eq!(world.picture(), mine);
    assert_eq!(left_alone(&world.redo()), [("a", Reason::ChangedLater)]);
}

#[test]
fn what_a_redo_leaves_alone_stays_within_reach_and_so_does_the_later_edit() {
    let world = World::new("echo old | tee a > b");
    world.turn("1", "echo turn | tee a > b");
    world.undo();
    world.sh("echo since > a");
    assert_eq!(left_alone(&world.redo()), [("a", Reason::ChangedLater)]);
    assert_eq!(world.undo.redo("me", false).unwrap(), None);
    assert_eq!(left_alone(&world.undo.redo("me", true).unwrap().unwrap()), []);
    assert_eq!([world.read("a"), world.read("b")], ["turn", "turn"]);
    assert_eq!(world.undo.redo("me", true).unwrap(), None);
    world.undo();
    assert_eq!([world.read("a"), world.read("b")], ["since", "turn"]);
}

#[test]
fn a_rename_excuses_only_one_of_several_equal_files() {
    let world = World::new("echo same | tee a b c > d");
    assert_eq!(world.turn("1", "mv a renamed; rm b c; chmod +x d").removed_files, 2);
}

#[test]
fn only_undo_all_recreates_a_folder_that_was_removed_later() {
    let world = World::new("mkdir -p d/e; echo old > d/e/a");
    world.turn("1", "rm d/e/a");
    world.sh("rm -r d");
    assert_eq!(left_alone(&world.undo()), [("d/e/a", Reason::ChangedLater)]);
    world.undo_all();
    assert_eq!(world.read("d/e/a"), "old");
}

#[test]
fn changes_during_an_approval_are_left_alone() {
    let (mut world, me) = (World::new("echo old | tee a b c > d"), turn("me", "1"));
    world.call(&me, "echo turn | tee a > b");
    world.undo.pause(&me);
    world.undo = world.open(|_| ());
    world.sh("echo mine | tee b c > d");
    world.call(&me, "echo turn > c");
    world.undo.finish(&me);
    let expected =
        [("b", Reason::ChangedMeanwhile), ("c", Reason::ChangedMeanwhile), ("d", Reason::NotThisTurn)];
    assert_eq!(left_alone(&world.undo()), expected);
    assert_eq!(["a", "b", "c", "d"].map(|path| world.read(path)), ["old", "mine", "turn", "mine"]);
    world.undo_all();
    assert_eq!(["a", "b", "c", "d"].map(|path| world.read(path)), ["old", "old", "mine", "mine"]);
}

#[test]
fn changes_during_a_call_of_another_process_are_left_alone() {
    let (world, me, friend) = (World::new(""), turn("me", "1"), turn("friend", "1"));
    let other = world.open(|_| ());
    world.undo.before_call(&me);
    world.sh("echo 1 > before");
    other.before_call(&friend);
    world.sh("echo 2 > during");
    assert_eq!(other.undo("me", None, false).unwrap_err().kind(), ErrorKind::ResourceBusy);
    other.after_call(&friend);
    world.sh("echo 3 > after");
    world.undo.after_call(&me);
    other.finish(&friend);
    world.undo.finish(&me);
    let theirs = other.undo("friend", None, false).unwrap().unwrap();
    assert!(theirs.removed.count == 0 && left_alone(&theirs).contains(&("during", Reason::ChangedMeanwhile)));
    let mine = world.undo();
    assert_eq!(left_alone(&mine), [("during", Reason::ChangedMeanwhile)]);
    assert_eq!(mine.removed.items, ["after", "before"]);
}

#[test]
fn turns_whose_calls_alternate_keep_their_own_changes() {
    let (world, me, friend) = (World::new(""), turn("me", "1"), turn("friend", "1"));
    for (turn, name) in [(&me, "a"), (&friend, "b"), (&me, "c"), (&friend, "d")] {
        world.call(turn, &format!("echo {name} > {name}"));
    }
    world.undo.finish(&me);
    assert_eq!(world.undo().removed.items, ["a", "c"]);
    world.call(&friend, "echo e > e");
    assert_eq!(world.undo.undo("friend", None, false).unwrap().unwrap().removed.items, ["b", "d", "e"]);
}

#[test]
fn threads_share_one_folder() {
    let world = World::new("");
    std::thread::scope(|scope| {
        for name in ["a", "b", "c"] {
            let world = &world;
            scope.spawn(move || {
                for id in ["1", "2", "3"] {
                    world.call(&turn(name, id), &format!("echo {name}{id} > {name}{id}"));
                    assert_eq!(world.undo.finish(&turn(name, id)).warning, None);
                }
            });
        }
    });
    for name in ["a", "b", "c"] {
        while world.undo.undo(name, None, true).unwrap().is_some() {}
    }
    assert_eq!(world.picture().len(), 1);
}

#[test]
fn a_turn_that_a_crash_cut_short_ends_at_the_next_start() {
    let mut world = World::new("echo thesis > a");
    world.undo.before_call(&turn("me", "1"));
    world.sh("rm a");
    world.undo = world.open(|_| ());
    world.undo.maintain().unwrap();
    world.sh("echo mine > b");
    world.undo();
    assert_eq!([world.read("a"), world.read("b")], ["thesis", "mine"]);
}

#[test]
fn a_repository_is_taken_back_whole_despite_a_later_index() {
    let world = World::new(REPOSITORY);
    let before = world.picture();
    world.turn("1", "cd .git; echo 2 | tee refs/main > refs/new; rm -r refs/node_modules");
    world.sh("echo 3 > .git/index");
    assert_eq!(world.undo().restored.items, [".git"]);
    assert_eq!(world.picture(), before);
}

#[test]
fn a_repository_with_any_other_later_change_is_left_alone_whole() {
    for later in ["echo 3 > .git/HEAD", "echo 3 > .git/refs/later", "rm .git/HEAD"] {
        let world = World::new(REPOSITORY);
        let before = world.picture();
        world.turn("1", "echo 2 | tee .git/refs/main > .git/index");
        world.sh(later);
        let mine = world.picture();
        assert_eq!(left_alone(&world.undo()), [(".git", Reason::ChangedLater)]);
        assert_eq!(world.picture(), mine);
        world.undo_all();
        assert_eq!(world.picture(), before);
        world.redo();
        assert_eq!(world.picture(), mine);
    }
}

#[test]
fn a_hard_link_to_the_outside_is_not_written_through() {
    let world = World::new("echo old > a; echo outside > ../outside/x");
    world.turn("1", "ln -f ../outside/x a");
    let outside = picture(&world.top.path().join("outside"));
    world.undo();
    assert_eq!((world.read("a"), picture(&world.top.path().join("outside"))), ("old".into(), outside));
}

#[test]
fn permissions_do_not_stand_in_the_way() {
    let world = World::new("mkdir -p closed ro/in; echo old | tee a closed/b > ro/in/c; chmod 555 ro/in ro");
    let before = world.picture();
    world.turn("1", "echo turn | tee new > ro/in/c; chmod 0 a new closed");
    assert_eq!(left_alone(&world.undo()), []);
    assert_eq!(world.picture(), before);
    world.redo();
    world.sh("chmod 600 new");
    assert_eq!(world.read("new"), "turn");
}

#[test]
fn files_that_come_into_view_do_not_count_as_created() {
    let world = World::new(
        "mkdir closed cache; echo old | tee closed/a cache/b > cache/CACHEDIR.TAG; chmod 0 closed",
    );
    world.turn("1", "chmod 755 closed; rm cache/CACHEDIR.TAG");
    assert_eq!(world.undo().removed.count, 0);
    world.sh("chmod 755 closed");
    assert_eq!([world.read("closed/a"), world.read("cache/b")], ["old", "old"]);
}

#[test]
fn a_tree_deeper_than_a_path_can_name_comes_back() {
    let world = World::new("");
    let depth = 1500;
    let descend = |create: bool| {
        (0..depth).fold(
            rustix::fs::open(&world.workspace, rustix::fs::OFlags::RDONLY, 0.into()).unwrap(),
            |folder, _| {
                if create {
                    rustix::fs::mkdirat(&folder, "ddd", 0o755.into()).unwrap();
                }
                rustix::fs::openat(&folder, "ddd", rustix::fs::OFlags::RDONLY, 0.into()).unwrap()
            },
        )
    };
    rustix::fs::symlinkat("bottom", descend(true), "link").unwrap();
    assert_eq!(world.turn("1", "rm -r ddd").removed_files, 1);
    assert_eq!(world.undo().restored.count, depth + 1);
    assert_eq!(rustix::fs::readlinkat(descend(false), "link", Vec::new()).unwrap(), c"bottom");
    assert_eq!(world.redo().removed.count, depth + 1);
}

#[test]
fn a_change_that_keeps_size_and_time_is_noticed() {
    let world = World::new("echo aaaa > a; cp -p a ../time; sleep 0.05");
    world.turn("1", "echo bbbb > a; touch -r ../time a");
    world.undo();
    assert_eq!(world.read("a"), "aaaa");
}

#[test]
fn a_file_that_could_change_again_within_the_tick_gets_no_stamp() {
    let world = World::new("echo a > a");
    let metadata = world.workspace.join("a").metadata().unwrap();
    let changed = std::time::Duration::new(metadata.ctime() as u64, metadata.ctime_nsec() as u32);
    let status = crate::tree::Status::from(rustix::fs::stat(world.workspace.join("a")).unwrap());
    let has_stamp =
        |later| status.stamp(changed + std::time::Duration::from_millis(later)) != crate::entry::NO_STAMP;
    assert_eq!([0, 10, 3000].map(has_stamp), [false, false, true]);
}

#[test]
fn what_is_left_out_is_named_if_the_turn_changed_it() {
    let mut world = World::new(
        "mkdir -p node_modules/x venv target quiet/__pycache__ allowed src; touch venv/pyvenv.cfg target/CACHEDIR.TAG
         echo old | tee node_modules/x/a quiet/__pycache__/a allowed/a > src/a; truncate -s 100000001 large",
    );
    world.undo = world.open(|settings| settings.excluded = vec![world.workspace.join("allowed"), "/".into()]);
    world.turn("1", "echo changed | tee node_modules/x/a venv/a allowed/a src/a > src/pyvenv.cfg; rm -r target large; mkfifo pipe");
    let rebuildable = |path| (path, Reason::Rebuildable);
    assert_eq!(
        left_alone(&world.undo()),
        [
            ("large", Reason::TooLarge),
            rebuildable("node_modules"),
            ("pipe", Reason::Special),
            rebuildable("target"),
            rebuildable("venv")
        ]
    );
    assert_eq!(
        ["node_modules/x/a", "allowed/a", "src/a"].map(|path| world.read(path)),
        ["changed", "changed", "old"]
    );
}

#[test]
fn removed_files_are_counted_but_not_renamed_ones() {
    let world =
        World::new(&format!("mkdir d; echo 1 > d/a; echo 2 > d/b; echo 3 > c; ln -s c link; {REPOSITORY}"));
    assert_eq!(world.turn("1", "rm .git/index; mv c e").removed_files, 0);
    assert_eq!(world.turn("2", "rm -r d link .git").removed_files, 4);
}

#[test]
fn changes_shows_a_diff_but_nothing_of_a_hidden_file() {
    let world = World::new("echo old > a; echo gone > b; echo secret1 > .env; echo secret2 > key.env");
    world.turn("1", "echo new > a; rm b; echo secret3 > .env; mv key.env moved; printf 'x\\0' > \"$(printf 'c\\377\\nd')\"");
    let changes =
        world.undo.changes("me", None, |path| !path.to_string_lossy().ends_with(".env")).unwrap().unwrap();
    assert_eq!(changes.added.items, [r"c\xff\nd", "moved"]);
    assert_eq!(changes.changed.items, [".env", "a"]);
    assert_eq!(changes.removed.items, ["b", "key.env"]);
    assert_eq!(
        changes.diff,
        "--- a/a\n+++ b/a\n@@ -1 +1 @@\n-old\n+new\n--- a/b\n+++ /dev/null\n@@ -1 +0,0 @@\n-gone\n"
    );
    assert_eq!(
        serde_json::from_str::<crate::Changes>(&serde_json::to_string(&changes).unwrap()).unwrap(),
        changes
    );
}

#[test]
fn a_read_only_workspace_is_never_written() {
    let world = World::new("");
    world.turn("1", "echo a > a");
    let undo = world.open(|settings| settings.read_only = true);
    assert_eq!(undo.undo("me", None, true).unwrap_err().kind(), ErrorKind::ReadOnlyFilesystem);
    assert!(world.has("a") && undo.changes("me", None, |_| true).unwrap().is_some());
}

#[test]
fn the_folder_cannot_lie_inside_the_workspace() {
    let world = World::new("");
    let opened = Undo::open(&world.workspace, &world.workspace.join("undo"), &Settings::default());
    assert_eq!(opened.err().map(|error| error.kind()), Some(ErrorKind::InvalidInput));
}
