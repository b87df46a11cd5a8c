//! Reaching PostgreSQL: mistakes in its URL and its rights, TLS, and outages.

use crate::support::network::Authority;
use crate::support::postgres::PASSWORD;
use crate::support::server::http;
use crate::support::*;

const URL: &str = "OPERATOR_GATEWAY_DATABASE_URL";

fn readiness(world: &World) -> u16 {
    http(|client| client.get(world.port.url() + "/ready")).status
}

#[test]
fn a_wrong_url_is_explained_without_its_password() {
    let mut world = World::new().with_postgres();
    world.configure(json!({}));
    let (good, password) = (world.postgres().url(), PASSWORD.as_str());
    let closed = server::Port::reserve();
    let cases = [
        (good.replace("postgres://", "mysql://"), 78, "postgres://USER"),
        (good.replace(password, &format!("{password}@x")), 78, "%40"),
        (format!("postgres://127.0.0.1/any?user=me@127.0.0.1&password={password}"), 78, "%40"),
        (format!("{good}?sslmode=sometimes"), 78, "sslmode"),
        (format!("{good}?colour=blue"), 78, "colour"),
        (format!("{good}?sslmode=require"), 1, "TLS"),
        (good.replace(password, &format!("{password}x")), 1, "password authentication failed"),
        (format!("{good}_absent"), 1, "does not exist"),
        (format!("postgres://bot:{password}@127.0.0.1:{}/any", closed.number), 1, "refused"),
    ];
    for (url, code, cause) in cases {
        world.set_env(URL, url);
        let finished = world.cli(&["gateway"]);
        assert_eq!(finished.code, Some(code), "{finished:?}");
        assert_has(&finished.stderr, cause);
    }
    assert!(!world.state.join("operator.db").exists());
    assert_lacks(&world.postgres().dump(), "CREATE TABLE");
}

#[test]
fn a_missing_right_a_foreign_table_or_a_newer_format_changes_nothing() {
    let cases = [
        (false, "REVOKE CREATE ON SCHEMA public FROM pg_database_owner", "permission to create tables"),
        (false, "CREATE TABLE jobs (theirs int)", "\"jobs\" already exists"),
        (true, "REVOKE INSERT ON turns FROM bot", "permission to use the table turns"),
        (true, "UPDATE store_format SET format = 99, oldest_compatible = 99", "newer release"),
    ];
    for (has_run, change, cause) in cases {
        let mut world = World::new().with_postgres();
        world.configure(json!({}));
        if has_run {
            world.restart();
            world.stop(Signal::TERM);
        }
        world.sql(change);
        let before = world.postgres().dump();
        let finished = world.cli(&["gateway"]);
        assert_eq!(finished.code, Some(1), "{finished:?}");
        assert_has(&finished.stderr, cause);
        assert!(world.postgres().dump() == before, "the database changed after: {change}");
    }
}

#[test]
fn tls_is_used_only_with_a_certificate_that_is_trusted() {
    let (server, authority) = (Postgres::start(), Authority::new());
    let (certificate, key) = authority.issue("127.0.0.1");
    server.write("server.crt", &certificate);
    server.write("server.key", &key);
    server.write("postgresql.auto.conf", "ssl = on");
    server.restart();
    let mut world = World::new().with_database(server.database());
    let (url, file) = (world.postgres().url(), world.root.join("authority.pem"));
    world.write(&file, authority.pem());
    world.configure(json!({}));

    world.set_env(URL, format!("{url}?sslmode=require"));
    assert_has(&world.cli(&["gateway"]).stderr, "no trusted authority");
    world.set_env(URL, format!("{url}?sslmode=verify-full&sslrootcert={}", file.display()));
    world.restart();
    world.ping();
    let sql = "SELECT DISTINCT ssl FROM pg_stat_ssl JOIN pg_stat_activity USING (pid) WHERE usename = 'bot'";
    assert_eq!(world.postgres().query(sql), [["t"]]);
}

#[test]
fn nothing_runs_while_the_database_is_away_and_a_running_command_is_kept() {
    let server = Postgres::start();
    let mut world = World::new().with_database(server.database());
    world.start(json!({}));
    world.write("wait.sh", "touch started; until [ -e go ]; do sleep 0.05; done");
    let running = world.begin([exec("bash wait.sh")]);
    eventually("the command to start", || world.exists("started"));

    server.crash();
    eventually("the gateway to be unready", || readiness(&world) == 503);
    let friends = world.chat.direct(&world.friend);
    let waiting = world.begin_as(&world.friend, &friends, [exec("touch later")]);
    world.write("go", "");
    world.logged("nothing is acknowledged");
    assert!(!world.exists("later") && world.chat.unacknowledged() > 0);

    server.resume();
    world.done(&running);
    world.done_in(&friends, &waiting);
    assert_has(&world.model.results(&running)[0], "\"exit_code\":0");
    eventually("the gateway to be ready", || readiness(&world) == 200);
}

#[test]
fn a_commit_whose_answer_is_lost_counts_exactly_once() {
    let mut world = World::new().with_postgres();
    let (relay, url) = world.postgres().relay();
    world.set_env(URL, url);
    world.start(json!({}));
    world.ping();
    // The call's intent is the third commit of its turn, and the job the fourth.
    for (round, (cut, skipped)) in [Cut::AfterCommit, Cut::WithCommitDelayed]
        .into_iter()
        .flat_map(|cut| [(cut, 2), (cut, 3)])
        .enumerate()
    {
        eventually("the outbox to empty", || world.postgres().query("SELECT 1 FROM outbox").is_empty());
        relay.cut_at_commit(cut, skipped);
        let result = world.tool("cron", json!({"action": "add", "every_seconds": 3600, "message": "hourly"}));
        assert!(!relay.is_waiting_to_cut());
        assert_lacks(&result, "Error");
        assert_eq!(world.postgres().query("SELECT 1 FROM jobs").len(), round + 1);
    }
}

#[test]
fn text_with_a_nul_is_stored() {
    let mut world = World::new().with_postgres();
    world.start(json!({}));
    let job = world.model.script([]);
    world.chat.send(world.message(&format!("{job} before\0after")));
    world.done(&job);
    assert_has(&world.model.asked(&world.ping()).raw, "after");
}

#[test]
fn both_databases_have_the_same_tables_and_columns() {
    let mut world = World::new().with_postgres();
    world.start(json!({}));
    assert_eq!(world.cli(&["backup", "copy.db"]).code, Some(0));
    let file = rusqlite::Connection::open(world.root.join("copy.db")).unwrap();
    let sql = "SELECT t.name || '.' || c.name FROM sqlite_schema t, pragma_table_info(t.name) c
               WHERE t.type = 'table' AND t.name NOT LIKE 'sqlite%'";
    let mut statement = file.prepare(sql).unwrap();
    let mut in_sqlite: Vec<String> = statement.query_map([], |row| row.get(0)).unwrap().flatten().collect();
    let sql = "SELECT table_name || '.' || column_name FROM information_schema.columns WHERE table_schema = 'public'
               AND table_name NOT IN ('store_format', 'members', 'bots', 'commits')";
    let mut in_postgres = world.postgres().query(sql).concat();
    in_sqlite.sort();
    in_postgres.sort();
    assert_eq!(in_sqlite, in_postgres);
}
