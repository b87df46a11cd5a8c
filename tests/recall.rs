//! Finding what was said, forgetting it, and what is remembered of each person.

use crate::support::*;

fn recall(world: &World, user: &str, chat: &Chat, query: &str) -> String {
    let job = world.turn_as(user, chat, [call("recall", json!({"query": query}))]);
    world.model.results(&job).remove(0)
}

on_both_databases!(recall_outlasts_new_and_stays_within_its_chat_until_forget);

fn recall_outlasts_new_and_stays_within_its_chat_until_forget(mut world: World) {
    world.start(json!({}));
    world.ask("We picked the cordless drill from Ferrum. 会议改到星期四下午");
    world.ask("/new");
    assert_has(&recall(&world, &world.owner, &world.direct, "Cordless drill"), "Ferrum");
    assert_has(&recall(&world, &world.owner, &world.direct, "会议"), "星期四");
    assert_lacks(
        &recall(&world, &world.friend, &world.chat.direct(&world.friend), "cordless drill"),
        "Ferrum",
    );
    assert_lacks(&recall(&world, &world.owner, &world.chat.group(1), "cordless drill"), "Ferrum");
    assert_has(&world.ask("/forget the drill"), "Nothing was deleted");
    world.ask("/forget");
    assert_lacks(&recall(&world, &world.owner, &world.direct, "cordless drill"), "Ferrum");
    assert_lacks(&world.stored(), "Ferrum");
}

#[test]
fn recall_covers_all_threads_of_a_long_chat() {
    let mut world = World::on(Platform::Slack);
    world.start(json!({}));
    let group = world.chat.group(1);
    world.turn_as(&world.owner, &world.chat.thread(&group, 1), []);
    let filler = "WITH RECURSIVE n(i) AS (SELECT 1 UNION ALL SELECT i + 1 FROM n WHERE i < 5000)
                  INSERT INTO transcript (conversation, turn, at, text)
                  SELECT 1, 0, unixepoch() * 1000, iif(i % 999 = 0, 'needle ', 'hay ') || i FROM n";
    rusqlite::Connection::open(world.state.join("operator.db")).unwrap().execute_batch(filler).unwrap();
    let found = recall(&world, &world.owner, &world.chat.thread(&group, 2), "needle");
    assert_eq!(found.lines().count(), 5, "{found}");
    assert_has(&found, "needle 4995");
}

#[test]
fn a_persons_memory_is_in_their_direct_chat_only() {
    let world = World::started(json!({}));
    world.write(format!("memory/people/telegram-{}.md", world.owner), "Planning to ask for a raise.");
    assert_has(&world.model.asked(&world.ping()).raw, "a raise");
    for (user, chat) in
        [(&world.friend, world.chat.direct(&world.friend)), (&world.owner, world.chat.group(1))]
    {
        assert_lacks(&world.model.asked(&world.turn_as(user, &chat, [])).raw, "a raise");
    }
    world.write(format!("memory/people/telegram-{}.md", world.owner), "A long note.\n".repeat(5000));
    assert_has(&world.model.asked(&world.ping()).raw, "Shorten it");
}
