//! Damaged rows and a wrong clock: the trouble stays with the chat that has it.

use rusqlite::Connection;

use crate::support::*;

const YEAR: i64 = 365 * 86_400_000;

fn restart_after(world: &mut World, sql: &str) {
    world.stop(Signal::TERM);
    Connection::open(world.state.join("operator.db")).unwrap().execute_batch(sql).unwrap();
    world.restart();
}

fn count(world: &World, rows: &str) -> i64 {
    let db = Connection::open(world.state.join("operator.db")).unwrap();
    db.query_row(&format!("SELECT count(*) FROM {rows}"), [], |row| row.get(0)).unwrap()
}

#[test]
fn any_entry_of_a_history_can_be_damaged_and_the_others_stay() {
    let mut world = World::started(json!({}));
    for position in 1..=4 {
        world.ask("/new");
        world.turn([exec("echo once >> count")]);
        let kept = world.ping();
        restart_after(
            &mut world,
            &format!("UPDATE history SET entry = '{{\"us' WHERE position = {position}"),
        );
        // The stand-in refuses a history in which a call is parted from its result.
        let request = world.model.asked(&world.ping());
        assert_has(&request.raw, &kept);
        assert_has(&request.raw, "was lost");
        assert_eq!(world.chat.count(&world.direct, "damaged"), position);
        assert_eq!(world.read("count").lines().count(), position);
    }
    assert_eq!(count(&world, r#"damaged_rows WHERE content ->> 'entry' = '{"us'"#), 4);
    assert_has(&world.cli(&["doctor"]).stdout, "4 in damaged_rows");
}

#[test]
fn a_damaged_turn_is_reported_and_those_behind_it_go_on() {
    let mut world = World::started(json!({"permissions.rules": [{"tool": "exec", "action": "ask"}]}));
    world.begin([exec("touch made")]);
    world.chat.prompt(&world.direct, "touch made");
    let behind = world.begin([]);
    eventually("both turns to be stored", || world.chat.unacknowledged() == 0);
    restart_after(
        &mut world,
        "UPDATE turns SET input = 'x' WHERE rounds > 0; UPDATE conversations SET place = ''",
    );
    world.done(&behind);
    world.chat.post_with(&world.direct, "damaged");
    assert!(!world.exists("made"));
}

#[test]
fn a_damaged_choice_of_model_costs_no_message() {
    let mut world = World::started(json!({}));
    let kept = world.ping();
    restart_after(&mut world, "UPDATE conversations SET model = CAST(x'ff' AS TEXT)");
    assert_has(&world.model.asked(&world.ping()).raw, &kept);
    world.logged("conversation 1 is damaged");
}

#[test]
fn a_damaged_reply_is_reported_and_doctor_sees_it_first() {
    let mut world = World::started(json!({}));
    world.ping();
    world.stop(Signal::TERM);
    let sql = "INSERT INTO outbox (conversation, key, content) VALUES (1, 'key', '{')";
    Connection::open(world.state.join("operator.db")).unwrap().execute_batch(sql).unwrap();
    assert_has(&world.cli(&["doctor"]).stdout, "1 in outbox");
    world.restart();
    world.ping();
    assert_eq!(world.chat.count(&world.direct, "damaged"), 1);
}

#[test]
fn a_damaged_job_does_not_stop_the_others() {
    let mut world = World::started(json!({}));
    for message in ["broken", "intact"] {
        world.tool("cron", json!({"action": "add", "every_seconds": 3600, "message": message}));
    }
    restart_after(
        &mut world,
        "UPDATE jobs SET due_at = 1; UPDATE jobs SET repeat = '{' WHERE message = 'broken'",
    );
    world.chat.post_with(&world.direct, "intact");
    world.chat.post_with(&world.direct, "job of this chat was damaged");
}

#[test]
fn a_store_cut_to_nothing_draws_a_warning() {
    let mut world = World::started(json!({}));
    world.stop(Signal::TERM);
    std::fs::write(world.state.join("operator.db"), "").unwrap();
    assert_has(&world.cli(&["doctor"]).stdout, "found empty");
    world.restart();
    world.logged("found empty");
    world.ping();
}

#[test]
fn jobs_that_were_scheduled_while_the_clock_was_ahead_recover() {
    let mut world = World::started(json!({}));
    world.tool("cron", json!({"action": "add", "every_seconds": 3600, "message": "hourly"}));
    world.tool("cron", json!({"action": "add", "at_seconds": 3600, "message": "once"}));
    let ahead = format!("UPDATE jobs SET due_at = due_at + {YEAR}, scheduled_at = scheduled_at + {YEAR}");
    restart_after(&mut world, &ahead);
    let within_the_hour = "jobs WHERE due_at / 1000 - unixepoch() BETWEEN 3000 AND 3601";
    eventually("both to be rescheduled", || count(&world, within_the_hour) == 2);
}

#[test]
fn nothing_is_pruned_on_the_word_of_a_clock_that_jumped() {
    let mut world = World::started(json!({}));
    let remembered = world.turn([exec("true")]);
    let everything_a_year_ago = format!(
        "UPDATE history SET at = at - {YEAR}; UPDATE audit SET at = at - {YEAR};
         UPDATE facts SET value = value - {YEAR} WHERE name = 'trusted_time';
         INSERT INTO audit (id, at, sender, conversation, tool, arguments, verdict, rule, profile, outcome)
         VALUES (0, 1, '', '', 'ancient', '{{}}', '', '', '', '')"
    );
    restart_after(&mut world, &everything_a_year_ago);
    world.logged("the clock has moved by 365 days");
    eventually("the pruning to pass", || count(&world, "audit WHERE tool = 'ancient'") == 0);
    assert_eq!(count(&world, "audit"), 1);
    assert_has(&world.model.asked(&world.ping()).raw, &remembered);
}
