//! Random trees and random changes, with and without a kill at every step.

use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::symlink;
use std::os::unix::process::ExitStatusExt;
use std::process::Stdio;

use fastrand::Rng;

use super::*;

const NAMES: [&[u8]; 10] =
    [b"a", b"a.b", b"a-", b"b", b"\xff\xfe", b"caf\xe9", b"two\nlines", b" ", b".git", b"index"];

/// Makes random changes of every kind. Some fail, for example in a read-only folder, which is as good as any other.
fn change(root: &Path, rng: &mut Rng, count: usize) {
    for _ in 0..count {
        let paths: Vec<_> = picture(root).into_keys().map(|path| root.join(path)).collect();
        let is_folder = |path: &Path| path.symlink_metadata().unwrap().is_dir();
        let folders: Vec<_> = paths.iter().filter(|path| is_folder(path)).collect();
        let new = rng.choice(folders).unwrap().join(OsStr::from_bytes(rng.choice(NAMES).unwrap()));
        let old = rng.choice(&paths[1..]).unwrap_or(&new).clone();
        let remove = |path: &Path| _ = fs::remove_file(path).or_else(|_| fs::remove_dir_all(path));
        let target = if rng.bool() { &new } else { &old };
        let bytes: Vec<u8> = (0..rng.usize(..4)).map(|_| rng.u8(..3)).collect();
        match rng.u8(..12) {
            0..=2 if !target.is_symlink() => _ = fs::write(target, bytes),
            3..=5 => _ = fs::create_dir(&new),
            6 => remove(&old),
            7 => _ = fs::rename(&old, &new),
            8 => _ = fs::hard_link(&old, &new),
            9 if old.exists() && !old.is_symlink() => {
                let modes = if is_folder(&old) {
                    [0o755, 0o555, 0o700, 0o1777]
                } else {
                    [0o644, 0o400, 0o755, 0o600]
                };
                chmod(&old, rng.choice(modes).unwrap());
            }
            _ => {
                remove(target);
                _ = match rng.u8(..3) {
                    0 => symlink(
                        OsStr::from_bytes(rng.choice([&b"../outside"[..], b"..", b"a", b"\xff"]).unwrap()),
                        target,
                    ),
                    1 => fs::create_dir(target),
                    _ => fs::File::create_new(target).map(drop),
                };
            }
        }
    }
}

/// Runs a random turn in a random tree, and returns the tree before and after it.
fn random_turn(world: &World, rng: &mut Rng, id: &str, changes: usize) -> (Picture, Picture) {
    let before = world.picture();
    assert_eq!(world.undo.before_call(&turn("me", id)), None);
    while world.picture() == before {
        change(&world.workspace, rng, changes);
        chmod(&world.workspace, rng.choice([0o755, 0o750]).unwrap());
    }
    world.undo.after_call(&turn("me", id));
    assert_eq!(world.undo.finish(&turn("me", id)).warning, None);
    (before, world.picture())
}

#[test]
fn undo_gives_back_each_earlier_tree_and_redo_each_later_one() {
    for seed in 0..60 {
        let (world, mut rng) = (World::new(""), Rng::with_seed(seed));
        change(&world.workspace, &mut rng, 40);
        let turns = ["1", "2", "3"].map(|id| random_turn(&world, &mut rng, id, 12));
        for _ in 0..2 {
            for (before, _) in turns.iter().rev() {
                assert_eq!(left_alone(&world.undo()), [], "seed {seed}");
                assert_eq!(world.picture(), *before, "seed {seed}");
            }
            for (_, after) in &turns {
                assert_eq!(left_alone(&world.redo()), [], "seed {seed}");
                assert_eq!(world.picture(), *after, "seed {seed}");
            }
        }
        assert_eq!(picture(&world.top.path().join("outside")).len(), 1);
    }
}

#[test]
fn a_tree_large_enough_for_several_threads_comes_back_too() {
    let (world, mut rng) = (World::new(""), Rng::with_seed(1));
    for number in 0..700 {
        let folder = world.workspace.join(format!("{:0200}", number / 20));
        fs::create_dir_all(&folder).unwrap();
        fs::write(folder.join(number.to_string()), "text").unwrap();
    }
    for id in ["1", "2", "3", "4", "5"] {
        // Files get their stamps only once they are older than the clock's tick.
        world.turn("idle", "sleep 0.03");
        let (before, after) = random_turn(&world, &mut rng, id, 4);
        world.undo();
        assert_eq!(world.picture(), before);
        world.redo();
        assert_eq!(world.picture(), after);
    }
}

/// The process that [`is_killed`] starts.
#[test]
#[ignore = "other tests run it as a child process"]
fn child() {
    let Ok(order) = std::env::var("UNDO_TEST_ORDER") else { return };
    let (top, command, point): (PathBuf, String, u32) = serde_json::from_str(&order).unwrap();
    let settings = Settings { keep_free_bytes: 0, ..Settings::default() };
    let undo = Undo::open(&top.join("workspace"), &top.join("undo"), &settings).unwrap();
    at_point(point, || {
        rustix::process::kill_process(rustix::process::getpid(), rustix::process::Signal::KILL).unwrap()
    });
    match command.as_str() {
        "undo" => _ = undo.undo("me", None, false).unwrap(),
        "redo" => _ = undo.redo("me", false).unwrap(),
        "maintain" => _ = undo.maintain().unwrap(),
        _ => {
            undo.before_call(&turn("me", &command));
            fs::write(top.join("workspace/a"), &command).unwrap();
            undo.after_call(&turn("me", &command));
            undo.finish(&turn("me", &command));
        }
    }
}

/// Runs a command in a process that gets SIGKILL at a crash point. Returns false if it ended before that point.
fn is_killed(world: &World, command: &str, point: u32) -> bool {
    let status = Command::new(std::env::current_exe().unwrap())
        .args(["--exact", "tests::random::child", "--ignored", "--nocapture"])
        .env("UNDO_TEST_ORDER", serde_json::to_string(&(world.top.path(), command, point)).unwrap())
        .stdout(Stdio::null())
        .status()
        .unwrap();
    assert!(status.success() || status.signal() == Some(9));
    !status.success()
}

#[test]
fn a_kill_at_any_step_of_undo_or_redo_loses_nothing() {
    for seed in 100..104 {
        let (world, mut rng) = (World::new(""), Rng::with_seed(seed));
        change(&world.workspace, &mut rng, 40);
        let (before, after) = random_turn(&world, &mut rng, "1", 14);
        let mut finished_later = 0;
        for point in 0.. {
            let mut killed = false;
            for (command, from, to) in [("undo", &after, &before), ("redo", &before, &after)] {
                killed |= is_killed(&world, command, point);
                is_killed(&world, "maintain", point / 2 * (point % 2));
                let reports = world.undo.maintain().unwrap();
                assert!(reports.iter().all(|report| report.left_alone.count == 0), "{reports:?}");
                finished_later += reports.len();
                if world.picture() == *from {
                    assert_eq!(reports, [], "it was killed before it began");
                    _ = if command == "undo" { world.undo() } else { world.redo() };
                }
                assert_eq!(world.picture(), *to, "seed {seed}, {command} killed at {point}");
            }
            if !killed {
                break;
            }
        }
        assert!(finished_later > 4);
    }
}

#[test]
fn a_turn_that_is_killed_at_any_step_can_be_undone() {
    for point in 0.. {
        let world = World::new("echo first > a");
        let killed = is_killed(&world, "turn", point);
        if world.read("a") == "turn" {
            world.undo();
        }
        assert_eq!(world.read("a"), "first", "killed at {point}");
        if !killed {
            break;
        }
    }
}

#[test]
fn an_edit_at_any_step_of_an_undo_survives() {
    for point in 0.. {
        let world = World::new("echo old > a");
        world.turn("1", "echo turn > a");
        let (path, (sender, edited)) = (world.workspace.join("a"), std::sync::mpsc::channel());
        at_point(point, move || {
            fs::write(path, "mine").unwrap();
            sender.send(()).unwrap();
        });
        world.undo();
        disarm();
        if edited.try_recv().is_err() {
            break;
        }
        assert_eq!((world.read("a"), world.picture().len()), ("mine".into(), 2), "edited at {point}");
    }
}

#[test]
fn a_symlink_swapped_in_at_any_step_is_not_followed() {
    for point in 0.. {
        let world = World::new(
            "mkdir -p d/e; echo old | tee d/a d/b > d/e/c; echo turn | tee ../outside/a > ../outside/new",
        );
        world.turn("1", "echo turn | tee d/a > d/new; rm -r d/b d/e; chmod 700 d");
        let outside = picture(&world.top.path().join("outside"));
        let folder = world.workspace.join("d");
        at_point(point, move || {
            fs::rename(&folder, folder.with_file_name("moved")).unwrap();
            symlink("../outside", folder).unwrap();
        });
        world.undo();
        disarm();
        assert_eq!(picture(&world.top.path().join("outside")), outside, "swapped at {point}");
        if !world.has("moved") {
            break;
        }
    }
}
