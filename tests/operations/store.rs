//! The state folder: its lock, its age, its format and its backups.

use std::fs;

use rusqlite::Connection;

use crate::support::*;

fn database(world: &World) -> Connection {
    Connection::open(world.state.join("operator.db")).unwrap()
}

on_both_databases!(
    a_second_gateway_is_refused_and_the_first_stays_reachable,
    rows_older_than_the_retention_go_unless_it_is_0,
);

fn a_second_gateway_is_refused_and_the_first_stays_reachable(mut world: World) {
    world.start(json!({}));
    let other_port = server::Port::reserve();
    world.set_env("OPERATOR_GATEWAY_PORT", other_port.number);
    let second = world.cli(&["gateway"]);
    assert_eq!(second.code, Some(1));
    assert_has(&second.stderr, "another gateway is already running");
    assert_eq!(super::status(&world)["pid"], world.daemon().pid().as_raw_pid());
    world.ping();
}

fn rows_older_than_the_retention_go_unless_it_is_0(mut world: World) {
    world.start(json!({}));
    let old = world.turn([exec("echo elderly")]);
    world.stop(Signal::TERM);
    // The limit falls between a call and its result, which must not make the next request invalid.
    let age = "UPDATE history SET at = at - 31 * CAST(86400000 AS BIGINT)
                   WHERE position IN (SELECT position FROM history ORDER BY position LIMIT 2);
               UPDATE audit SET at = at - 31 * CAST(86400000 AS BIGINT)";
    world.sql(age);
    world.start(json!({"gateway.retention_days": 0}));
    let recent = world.turn([exec("echo youthful")]);
    assert_has(&world.model.asked(&recent).raw, &old);

    world.start(json!({"gateway.retention_days": 30}));
    eventually("the old call to go", || !world.cli(&["audit"]).stdout.contains("elderly"));
    assert_has(&world.cli(&["audit"]).stdout, "youthful");
    let request = world.model.asked(&world.ping());
    assert_has(&request.raw, &recent);
    assert_lacks(&request.raw, "echo elderly");
}

#[test]
fn a_store_from_a_newer_release_is_refused_untouched() {
    let mut world = World::started(json!({}));
    world.stop(Signal::TERM);
    database(&world).pragma_update(None, "user_version", 999).unwrap();
    let bytes = || fs::read(world.state.join("operator.db")).unwrap();
    let before = bytes();
    for args in [&["gateway"][..], &["agent", "-m", "hello"], &["audit"], &["backup", "copy"], &["doctor"]] {
        let finished = world.cli(args);
        assert_eq!(finished.code, Some(1), "{finished:?}");
        assert_has(&(finished.stdout + &finished.stderr), "newer release");
        assert!(bytes() == before, "{args:?} changed the store");
    }
}

#[test]
fn a_mistake_in_the_settings_stops_the_stores_commands_only_if_it_hides_the_store() {
    let world = World::started(json!({}));
    world.turn([exec("echo recorded")]);
    let good = world.read(&world.config);
    let cases = [
        ("\"context_window\"", "\"context_windo\"", 0),
        ("\"openai/test\"", "\"${UNSET}\"", 0),
        ("},", "}", 0),
        ("\"state_dir\"", "\"state_dri\"", 78),
        ("\"gateway\"", "\"gatewya\"", 78),
        ("\"gateway\": {", "\"gateway\": [", 78),
    ];
    for (index, (right, wrong, code)) in cases.into_iter().enumerate() {
        world.write(&world.config, good.replacen(right, wrong, 1));
        assert_eq!(world.cli(&["config", "check"]).code, Some(78), "{wrong}");
        let copy = format!("copy{index}.db");
        for args in [&["status"][..], &["cron", "list"], &["backup", &copy]] {
            assert_eq!(world.cli(args).code, Some(code), "{args:?} with {wrong}");
        }
        assert_eq!(world.cli(&["audit"]).stdout.contains("recorded"), code == 0, "{wrong}");
    }
}
