//! A folder of each released format, which every later release must open.

use super::*;
use crate::history::History;

/// The workspace began as `echo old > a; echo gone > b; mkdir d; ln -s a link`. The first turn ran
/// `echo new > a; rm b link; rmdir d; mkdir node_modules`. The second ran `echo added > c`, and was undone.
#[test]
fn format_1_can_be_redone_and_undone() {
    let world = World::new("umask 022; echo new > a; mkdir node_modules");
    let folder = &world.undo.folder;
    let fixture = Path::new(env!("CARGO_MANIFEST_DIR")).join("../../tests/formats/undo-1");
    for file in fs::read_dir(fixture).unwrap().map(Result::unwrap) {
        fs::write(folder.0.join(file.file_name()), fs::read(file.path()).unwrap()).unwrap();
    }
    // Records expire after seven days.
    let mut history = History::load(folder).unwrap();
    history.records.iter_mut().for_each(|record| record.time = crate::now().as_secs());
    history.save(folder).unwrap();
    let conversation = &history.records[0].turn.conversation;

    world.undo.redo(conversation, false).unwrap().unwrap();
    assert_eq!(world.read("c"), "added");
    assert_eq!(world.undo.undo(conversation, None, false).unwrap().unwrap().removed.items, ["c"]);
    let report = world.undo.undo(conversation, None, false).unwrap().unwrap();
    assert_eq!(report.restored.items, ["a", "b", "d", "link"]);
    assert_eq!(left_alone(&report), [("node_modules", Reason::Rebuildable)]);
    assert_eq!([world.read("b"), world.read("link")], ["gone", "old"]);
}
