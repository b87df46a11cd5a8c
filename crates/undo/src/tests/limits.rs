//! The bounds on size and age, a full disk, and damaged files.

use super::*;
use crate::Warning;
use crate::history::History;

fn bounded(max_bytes: u64, script: &str) -> World {
    World::with(&Settings { max_bytes, keep_free_bytes: 0, ..Settings::default() }, script)
}

fn noise(name: &str, bytes: u32) -> String {
    format!("head -c {bytes} /dev/urandom > {name};")
}

#[test]
fn each_content_is_stored_once() {
    let world = World::new(&format!(
        "{}{} cp small small2; cp large large2",
        noise("small", 100_000),
        noise("large", 1_100_000)
    ));
    let before = world.picture();
    world.turn("1", "mv small moved; cp large large3; rm large large2");
    assert!((1_200_000..1_210_000).contains(&world.stored_bytes()));
    world.undo();
    assert_eq!(world.picture(), before);
}

#[test]
fn a_turn_without_changes_commits_nothing() {
    let world = World::new("mkdir d; echo a > d/a");
    world.turn("1", "echo b > b");
    let files =
        || (world.stored().into_keys().collect::<Vec<_>>(), world.stored()[Path::new("history")].clone());
    let before = files();
    world.turn("2", "touch b; sleep 0.05");
    assert_eq!(files(), before);
}

#[test]
fn the_oldest_turns_go_first() {
    let world = bounded(500_000, "echo kept > kept");
    for id in 0..12 {
        assert_eq!(
            world.turn(&id.to_string(), &format!("{} echo {id} > id", noise("a", 100_000))).warning,
            None
        );
        assert!(world.stored_bytes() <= 500_000);
    }
    let mut undone = Vec::new();
    while let Some(report) = world.undo.undo("me", None, false).unwrap() {
        assert_eq!(left_alone(&report), []);
        undone.push(report.turn.id);
    }
    assert_eq!(undone, ["11", "10", "9"]);
    world.turn("last", "rm kept");
    world.undo();
    assert_eq!([world.read("id"), world.read("kept")], ["8", "kept"]);
}

#[test]
fn a_workspace_that_does_not_fit_is_reported_once_and_saved_in_part() {
    let (world, me) =
        (bounded(100_000, &format!("echo old > a; {}", noise("large", 200_000))), turn("me", "1"));
    assert_eq!(world.undo.before_call(&me), Some(Warning::DoesNotFit));
    world.sh("rm a; echo more >> large");
    assert_eq!(world.undo.finish(&me).warning, None);
    assert_eq!(left_alone(&world.undo()), [("large", Reason::NotSaved)]);
    assert!(world.read("a") == "old" && world.stored_bytes() <= 100_000);
    assert_eq!(world.turn("2", "").warning, None);
    assert_eq!(world.undo.before_call(&turn("friend", "1")), Some(Warning::DoesNotFit));
}

#[test]
fn a_file_that_cannot_be_saved_is_not_removed() {
    let world = bounded(100_000, "echo old > a");
    assert_eq!(
        world.turn("1", &format!("rm a; {}", noise("large", 200_000))).warning,
        Some(Warning::DoesNotFit)
    );
    assert_eq!(left_alone(&world.undo_all()), [("large", Reason::NotSaved)]);
    assert!(world.has("large") && world.has("a"));
}

#[test]
fn a_lowered_bound_takes_effect() {
    let mut world = World::new(&noise("a", 300_000));
    world.turn("1", "echo b > b");
    world.undo = world.open(|settings| settings.max_bytes = 100_000);
    assert_eq!(world.turn("2", "echo c > c").warning, Some(Warning::DoesNotFit));
    assert!(world.stored_bytes() <= 100_000);
}

#[test]
fn without_free_space_nothing_is_saved_and_later_changes_are_not_claimed() {
    let (world, me) = (World::new("echo old > a"), turn("me", "1"));
    world.turn("0", "");
    world.sh("echo mine > b");
    let (full, stored) = (world.open(|settings| settings.keep_free_bytes = u64::MAX), world.stored().len());
    assert_eq!(full.before_call(&me), Some(Warning::DiskFull));
    world.sh("echo turn > a");
    assert_eq!(full.finish(&me).warning, None);
    assert_eq!(world.stored().len(), stored);
    assert_eq!(left_alone(&world.undo()), [("a", Reason::ChangedMeanwhile), ("b", Reason::ChangedMeanwhile)]);
}

#[test]
fn a_turn_that_used_up_the_reserve_is_taken_back_by_a_plain_undo() {
    let (mut world, me) = (World::new("echo old > a"), turn("me", "1"));
    world.call(&me, "rm a");
    world.undo.configure(&Settings { keep_free_bytes: u64::MAX, ..Settings::default() });
    assert_eq!(world.undo.finish(&me).removed_files, 1);
    assert_eq!(left_alone(&world.undo()), []);
    assert_eq!(world.read("a"), "old");
}

#[test]
fn nothing_is_kept_beyond_seven_days() {
    let world = World::new("echo ancient > a; echo recent > b");
    world.turn("1", "rm a");
    world.turn("2", "rm b");
    let mut history = History::load(&world.undo.folder).unwrap();
    history.records[0].time -= 7 * 24 * 3600;
    history.records[1].time -= 6 * 24 * 3600;
    history.save(&world.undo.folder).unwrap();
    world.undo.maintain().unwrap();
    assert!(!world.stored().values().any(|(_, bytes)| String::from_utf8_lossy(bytes).contains("ancient")));
    world.undo();
    assert_eq!((world.read("b"), world.undo.undo("me", None, false).unwrap()), ("recent".into(), None));
}

#[test]
fn damage_to_any_stored_file_destroys_nothing_and_passes() {
    for position in 0.. {
        let world = World::new("echo old > a");
        world.turn("1", "echo turn > a");
        let mut files: Vec<_> =
            world.stored().into_iter().filter(|(_, (_, bytes))| !bytes.is_empty()).collect();
        files.sort_by_key(|(path, (_, bytes))| (path.extension().map(ToOwned::to_owned), bytes.len()));
        let Some((path, (_, bytes))) = files.get(position) else { break };
        fs::write(world.undo.folder.0.join(path), &bytes[..bytes.len() / 2]).unwrap();
        _ = world.undo.undo("me", None, false);
        let text = world.read("a");
        assert!(["old", "turn"].contains(&text.as_str()) && world.picture().len() == 2, "{path:?}");
        world.turn("2", "echo new > b");
        world.undo();
        assert!(!world.has("b"), "{path:?}");
    }
}

#[test]
fn a_later_format_is_refused_and_kept() {
    let world = World::new("");
    fs::write(world.undo.folder.0.join("history"), b"undo\x02").unwrap();
    assert!(
        matches!(world.undo.before_call(&turn("me", "1")), Some(Warning::Failed(text)) if text.contains("later release"))
    );
    assert_eq!(world.stored()[Path::new("history")].1, b"undo\x02");
}
