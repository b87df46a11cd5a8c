//! Turns and undos that are cut short.

use super::*;

fn begin_removal(world: &World) -> String {
    world.write("thesis", "three years");
    let job = world.begin([exec(&format!("rm thesis; {}", unique_sleep()))]);
    eventually("the file to go", || !world.exists("thesis"));
    job
}

#[test]
fn a_turn_that_was_killed_is_counted_and_can_be_undone() {
    let mut world = World::started(confined(json!({})));
    let job = begin_removal(&world);
    world.crash_and_restart();
    world.done(&job);
    world.chat.post_with(&world.direct, "removed 1 file");
    command(&world, "undo");
    assert_eq!(world.read("thesis"), "three years");
}

#[test]
fn a_turn_that_was_stopped_is_counted_and_can_be_undone() {
    let world = World::started(confined(json!({})));
    begin_removal(&world);
    world.ask("!stop");
    world.chat.post_with(&world.direct, "removed 1 file");
    command(&world, "undo");
    assert_eq!(world.read("thesis"), "three years");
}

#[test]
fn an_undo_that_was_killed_is_finished_and_reported_at_the_next_start() {
    let mut world = World::started(confined(json!({})));
    (0..3000).for_each(|n| world.write(format!("many/{n:04}"), n.to_string()));
    let before = picture(&world.workspace);
    world.exec("rm -r many");
    settle(&world);
    world.chat.send(world.message("!undo"));
    eventually("the undo to begin", || world.exists("many/0000"));
    world.stop(Signal::KILL);
    // On a fast disk the undo may have won the race.
    let was_cut_short = !world.exists("many/2999");
    world.restart();
    if was_cut_short {
        world.chat.post_with(&world.direct, "I took back");
    }
    settle(&world);
    assert!(picture(&world.workspace) == before);
    command(&world, "redo");
    assert!(!world.exists("many"));
}
