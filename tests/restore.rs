//! `operator backup` and `operator restore`, on both databases and between them.

use std::fs;
use std::os::unix::fs::PermissionsExt;
use std::path::PathBuf;

use crate::support::*;

on_both_databases!(
    a_backup_of_a_busy_gateway_is_restored_and_no_call_runs_twice,
    a_job_that_fired_after_the_backup_does_not_fire_again,
    a_file_that_is_no_backup_is_refused_and_changes_nothing,
);

#[track_caller]
fn succeed(world: &World, args: &[&str]) -> String {
    let finished = world.cli(args);
    assert_eq!(finished.code, Some(0), "{finished:?}");
    finished.stderr
}

fn stop_when_settled(world: &mut World) {
    eventually("all to be acknowledged", || world.chat.unacknowledged() == 0);
    world.stop(Signal::TERM);
}

fn replaced_store(world: &World) -> PathBuf {
    let mut files = fs::read_dir(&world.state).unwrap().flatten().map(|entry| entry.path());
    files
        .find(|path| path.to_str().is_some_and(|path| path.contains("replaced-") && path.ends_with(".db")))
        .unwrap()
}

fn a_backup_of_a_busy_gateway_is_restored_and_no_call_runs_twice(mut world: World) {
    world.start(json!({"permissions.rules": [{"tool": "write_file", "action": "ask"}]}));
    let kept = world.ping();
    let friends = world.chat.direct(&world.friend);
    let write = call("write_file", json!({"path": "approved", "content": ""}));
    let waiting = world.begin_as(&world.friend, &friends, [write]);
    let prompt = world.chat.prompt(&friends, "approved");
    world.write("count.sh", "echo ran >> count");
    let running = world.begin([exec("bash count.sh").held()]);
    world.model.asked(&running);

    succeed(&world, &["backup", "backup.db"]);
    let backup = world.root.join("backup.db");
    assert_eq!(backup.metadata().unwrap().permissions().mode() & 0o777, 0o600);
    let copy = fs::read(&backup).unwrap();
    world.model.release();
    world.done(&running);
    let lost = world.ping();
    assert_eq!(world.cli(&["backup", "backup.db"]).code, Some(1));
    assert_has(&world.cli(&["restore", "backup.db"]).stderr, "running");

    stop_when_settled(&mut world);
    assert_has(&succeed(&world, &["restore", "backup.db"]), "interrupted");
    assert!(fs::read(&backup).unwrap() == copy, "the backup was changed");
    world.restart();
    world.chat.post_with(&world.direct, "restored from a backup");
    world.chat.press(&world.friend, &prompt, "Approve");
    world.done_in(&friends, &waiting);
    let request = world.model.asked(&world.ping());
    assert_has(&request.raw, &kept);
    assert_lacks(&request.raw, &lost);
    assert_eq!(world.read("count"), "ran\n");

    stop_when_settled(&mut world);
    succeed(&world, &["restore", replaced_store(&world).to_str().unwrap()]);
    world.restart();
    assert_has(&world.model.asked(&world.ping()).raw, &lost);
}

fn a_job_that_fired_after_the_backup_does_not_fire_again(mut world: World) {
    world.start(json!({}));
    let later = world.model.script([]);
    world.tool("cron", json!({"action": "add", "at_seconds": 3600, "message": later}));
    stop_when_settled(&mut world);
    world.sql("UPDATE jobs SET due_at = 1");
    succeed(&world, &["backup", "backup.db"]);
    world.restart();
    world.done(&later);
    stop_when_settled(&mut world);
    succeed(&world, &["restore", "backup.db"]);
    assert_lacks(&world.cli(&["cron", "list"]).stdout, &later);
}

fn a_file_that_is_no_backup_is_refused_and_changes_nothing(mut world: World) {
    world.start(json!({}));
    let kept = world.ping();
    succeed(&world, &["backup", "good.db"]);
    stop_when_settled(&mut world);
    let good = fs::read(world.root.join("good.db")).unwrap();
    let mut newer = good.clone();
    // The file's header holds `user_version` here.
    newer[63] = 99;
    let cases: [(&[u8], _); 4] = [
        (b"", "no store"),
        (&[b'x'; 4096], "not a database"),
        (&good[..good.len() / 2], "malformed"),
        (&newer, "newer release"),
    ];
    for (content, cause) in cases {
        world.write(world.root.join("bad.db"), content);
        let finished = world.cli(&["restore", "bad.db"]);
        assert_eq!(finished.code, Some(1));
        assert_has(&finished.stderr, cause);
    }
    assert_has(&world.cli(&["restore", "absent.db"]).stderr, "absent.db");
    world.restart();
    assert_has(&world.model.asked(&world.ping()).raw, &kept);
}

#[test]
fn a_damaged_store_is_replaced_and_kept() {
    let mut world = World::started(json!({}));
    let kept = world.ping();
    succeed(&world, &["backup", "backup.db"]);
    stop_when_settled(&mut world);
    let _ = fs::remove_file(world.state.join("operator.db-wal"));
    world.write(world.state.join("operator.db"), [b'x'; 4096]);
    succeed(&world, &["restore", "backup.db"]);
    assert_eq!(fs::read(replaced_store(&world)).unwrap(), [b'x'; 4096]);
    world.restart();
    assert_has(&world.model.asked(&world.ping()).raw, &kept);
}

#[test]
fn a_store_moves_to_postgres_and_back() {
    let mut world = World::started(json!({}));
    let first = world.turn([
        exec("echo audited"),
        call("cron", json!({"action": "add", "every_seconds": 3600, "message": "hourly"})),
    ]);
    stop_when_settled(&mut world);
    succeed(&world, &["backup", "there.db"]);
    fs::remove_dir_all(&world.state).unwrap();

    let mut world = world.with_postgres();
    succeed(&world, &["restore", "there.db"]);
    world.restart();
    let second = world.turn([exec("echo again")]);
    assert_has(&world.model.asked(&second).raw, &first);
    stop_when_settled(&mut world);
    succeed(&world, &["backup", "back.db"]);

    world.env.remove("OPERATOR_GATEWAY_DATABASE_URL");
    succeed(&world, &["restore", "back.db"]);
    world.restart();
    let request = world.model.asked(&world.ping());
    [&first, &second].into_iter().for_each(|job| assert_has(&request.raw, job));
    assert_has(&world.cli(&["cron", "list"]).stdout, "hourly");
    assert_eq!(world.cli(&["audit", "--tool", "exec"]).stdout.lines().count(), 2);
}
