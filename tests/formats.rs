//! What was stored with a release opens whole in every later one. Each `formats/N.sql` is the dump of a store of
//! format N, left by a gateway that was killed with work of every kind under way. Its jobs and its approval
//! are due in the next century. A dump never changes. Format 2 holds format 1's work in Slack, and more in Telegram.

use crate::support::*;

const FORMAT_2: &str = include_str!("formats/2.sql");
const FORMAT_2_IN_POSTGRES: &str = include_str!("formats/2.postgres.sql");

fn opened(dump: &str) -> World {
    open_in(World::on(Platform::Slack), dump)
}

fn open_in(mut world: World, dump: &str) -> World {
    std::fs::create_dir(&world.state).unwrap();
    let owner = if world.database.is_some() { "SET ROLE bot;" } else { "" };
    world.sql(&format!("{owner}{dump}"));
    world.start(json!({
        "model_list": [world.model.entry("main", "openai/test"), world.model.entry("second", "openai/chosen")],
        "gateway.retention_days": 0,
    }));
    world
}

#[test]
fn a_store_of_format_1_opens_whole() {
    assert_has_first_work(&opened(include_str!("formats/1.sql")));
}

#[test]
fn a_store_of_format_2_opens_whole() {
    assert_has_first_work(&opened(FORMAT_2));
    assert_has_later_work(&open_in(World::new(), FORMAT_2));
}

#[test]
fn a_store_of_format_2_in_postgres_opens_whole() {
    assert_has_first_work(&open_in(World::on(Platform::Slack).with_postgres(), FORMAT_2_IN_POSTGRES));
    assert_has_later_work(&open_in(World::new().with_postgres(), FORMAT_2_IN_POSTGRES));
}

/// What format 2 added: transcripts, more kinds of job, background commands and the tokens of each request.
fn assert_has_later_work(world: &World) {
    let jobs = world.cli(&["cron", "list"]).stdout;
    for detail in ["cat ebb.txt", "Asia/Tokyo", "on a date"] {
        assert_has(&jobs, detail);
    }
    assert_has(&world.cli(&["history", &format!("telegram:{}", world.direct.id)]).stdout, "low at dusk");
    assert_has(&world.cli(&["usage", "--since", "2026-12-01"]).stdout, &format!("telegram:{}", world.owner));

    world.chat.send(world.message("!approve"));
    world.chat.post_with(&world.direct, "ended because of a restart");
    assert_eq!(world.read("signed"), "approved later");
    assert_has(&world.tool("recall", json!({"query": "harbour"})), "closes at nine");
}

fn assert_has_first_work(world: &World) {
    let friends = world.chat.direct(&world.friend);
    world.chat.post_with(&friends, "an unsent reply");
    let sent = world.chat.post_where(&friends, "the unsent file", |post| post.file.is_some());
    assert_eq!(sent.file.unwrap().bytes, b"high at noon");

    let jobs = world.cli(&["cron", "list"]).stdout;
    for message in ["once", "repeating", "by the calendar"] {
        assert_has(&jobs, message);
    }
    assert_has(&world.cli(&["audit", "--tool", "write_file"]).stdout, "tides.txt");

    world.chat.send(world.message("!approve"));
    for waiting in ["echo: ", "from the queue", "Tokens used", "needs a command"] {
        world.chat.post_with(&world.direct, waiting);
    }
    assert_eq!(world.read("proof"), "approved\n");
    let request = world.model.asked(&world.ping());
    assert_eq!(request.model(), "chosen");
    for remembered in [model::SUMMARY, "the lighthouse", "a waiting question"] {
        assert_has(&request.raw, remembered);
    }
}

#[test]
fn a_store_is_not_upgraded_beneath_a_running_gateway() {
    let world = World::on(Platform::Slack);
    std::fs::create_dir(&world.state).unwrap();
    let store = rusqlite::Connection::open(world.state.join("operator.db")).unwrap();
    store.execute_batch(include_str!("formats/1.sql")).unwrap();
    world.configure(json!({}));
    let older_gateway = std::fs::File::create(world.state.join("gateway.lock")).unwrap();
    older_gateway.lock().unwrap();
    assert_has(&world.cli(&["audit"]).stderr, "restart that first");
    assert_eq!(store.pragma_query_value(None, "user_version", |row| row.get::<_, u32>(0)).unwrap(), 1);
    older_gateway.unlock().unwrap();
    assert_has(&world.cli(&["audit"]).stdout, "tides.txt");
}

#[test]
fn tokens_and_words_of_format_1_still_count() {
    let today = jiff::Timestamp::now().to_zoned_datetime(jiff::tz::TimeZone::UTC).date().to_string();
    let mut world = opened(&format!("{}UPDATE usage SET day = '{today}';", include_str!("formats/1.sql")));
    assert_has(&world.cli(&["usage"]).stdout, "15290");
    let friends = world.chat.direct(&world.friend);
    let job = world.turn_as(&world.friend, &friends, [call("recall", json!({"query": "unsent"}))]);
    assert_has(&world.model.results(&job)[0], "you: an unsent reply");
    world.start(json!({"agents.defaults.tokens_per_day": 17249, "agents.defaults.timezone": "UTC"}));
    world.begin_as(&world.friend, &friends, []);
    world.chat.post_with(&friends, "is used up");
}
