//! Several gateways on one PostgreSQL database.

mod database;

use crate::support::server::http;
use crate::support::*;
use crate::worker::harness::Worker;

/// The first gateway holds the bot. The first conversation goes to the second gateway, and the next to the first.
struct Pair {
    second: Replica,
    world: World,
    worker: Worker,
}

impl Pair {
    fn start(settings: Value) -> Self {
        Self::on(Platform::Telegram, settings)
    }

    fn on(platform: Platform, settings: Value) -> Self {
        let (mut world, worker) = (World::on(platform).with_postgres(), Worker::started(json!({})));
        world.set_env("TEST_LEASE_MS", 5000);
        world.start(worker.for_gateway(settings));
        let second = Replica::started(&world);
        eventually("both gateways to serve the channel", || {
            world.postgres().query("SELECT 1 FROM members WHERE profile LIKE '%\"channels\":[\"%'").len() == 2
        });
        Self { second, world, worker }
    }

    fn gateways(&self) -> Vec<Value> {
        let status: Value = self.second.cli(&self.world, &["status", "--json"]).stdout.parse().unwrap();
        status["gateways"].as_array().unwrap().clone()
    }

    /// Starts a turn whose command runs until the file `go` exists, on whichever gateway holds the conversation.
    fn begin_waiting_command(&self) -> String {
        self.worker.write("default/wait.sh", "echo ran >> count; until [ -e go ]; do sleep 0.05; done");
        let job = self.world.begin([exec("bash wait.sh")]);
        eventually("the command to start", || self.worker.exists("default/count"));
        job
    }

    fn second_holds_the_turn(&self) -> bool {
        self.gateways().iter().any(|gateway| gateway["is_this_one"] == true && gateway["conversations"] == 1)
    }
}

#[test]
fn one_gateway_holds_the_bot_and_both_answer() {
    let Pair { second, world, .. } = &Pair::start(json!({}));
    let friends = world.chat.direct(&world.friend);
    let jobs = [world.ping(), world.turn_as(&world.friend, &friends, [])];
    eventually("each gateway to end a turn", || {
        [world.log(), second.log()].iter().all(|log| log.contains("a turn has ended"))
    });
    assert_eq!(world.chat.count(&world.direct, &jobs[0]) + world.chat.count(&friends, &jobs[1]), 2);

    let ready = http(|client| client.get(second.port.url() + "/ready"));
    assert_eq!(ready.status, 200);
    let status: Value = second.cli(world, &["status", "--json"]).stdout.parse().unwrap();
    assert_eq!(status["channels"][0]["state"], "standing_by");
    assert_eq!(
        [&status["gateways"][0]["bots"], &status["gateways"][1]["bots"]],
        [&json!(["telegram"]), &json!([])]
    );
}

#[test]
fn stop_and_follow_ups_reach_the_gateway_that_runs_the_turn() {
    let pair = Pair::start(json!({}));
    pair.begin_waiting_command();
    assert!(pair.second_holds_the_turn());
    let follow_up = pair.world.begin([]);
    pair.worker.write("default/go", "");
    pair.world.done(&follow_up);

    let sleep = unique_sleep();
    pair.world.begin([exec(&sleep)]);
    eventually("the command to start", || running(&sleep));
    pair.world.chat.send(pair.world.message("!stop"));
    pair.world.chat.post_with(&pair.world.direct, "Stopped");
    eventually("the command to end", || !running(&sleep));
}

#[test]
fn an_approval_outlives_the_gateway_that_asked() {
    let mut pair = Pair::start(json!({"permissions.rules": [{"tool": "exec", "action": "ask"}]}));
    let job = pair.world.begin([exec("touch approved")]);
    let prompt = pair.world.chat.prompt(&pair.world.direct, "touch approved");
    pair.second.process().signal(Signal::TERM);
    assert!(pair.second.process().wait().success());
    pair.world.chat.press(&pair.world.owner, &prompt, "Approve");
    pair.world.done(&job);
    assert!(pair.worker.exists("default/approved"));
}

#[test]
fn a_call_of_a_gateway_that_died_is_not_started_again() {
    let mut pair = Pair::start(json!({}));
    let job = pair.begin_waiting_command();
    assert!(pair.second_holds_the_turn());
    pair.second.process().signal(Signal::KILL);
    pair.world.done(&job);
    assert_has(&pair.world.model.results(&job)[0], "outcome is unknown");
    assert_eq!(pair.worker.read("default/count"), "ran\n");
}

#[test]
fn a_paused_gateway_commits_and_sends_nothing_after_it_was_replaced() {
    let mut pair = Pair::start(json!({}));
    let job = pair.begin_waiting_command();
    assert!(pair.second_holds_the_turn());
    pair.second.process().signal(Signal::STOP);
    pair.world.done(&job);
    pair.worker.write("default/go", "");
    pair.second.process().signal(Signal::CONT);
    eventually("the turn to be dropped", || pair.second.log().contains("taken it over"));
    pair.world.ping();
    assert_eq!(pair.world.chat.count(&pair.world.direct, &format!("done {job}")), 1);
    assert_eq!(pair.worker.read("default/count"), "ran\n");
}

#[test]
fn a_reply_that_has_left_the_outbox_is_not_tried_again() {
    let mut world = World::new().with_postgres();
    world.start(json!({}));
    world.chat.change(|scene| scene.faults.extend([Fault::ServerError; 100]));
    let job = world.begin([]);
    world.logged("a reply was not sent yet");
    // As if another gateway had held the lease meanwhile, and had sent it.
    world.sql("DELETE FROM outbox");
    let failures = || world.log().matches("a reply was not sent yet").count();
    let (before, next) = (failures(), world.begin([]));
    // The first of these attempts may have begun before the deletion.
    eventually("two more attempts", || failures() >= before + 2);
    world.chat.change(|scene| scene.faults.clear());
    world.done(&next);
    assert_eq!(world.chat.count(&world.direct, &format!("done {job}")), 0);
}

#[test]
fn a_gateway_that_starts_disturbs_no_running_turn() {
    let pair = Pair::start(json!({}));
    let job = pair.begin_waiting_command();
    let _third = Replica::started(&pair.world);
    assert_eq!(pair.gateways().len(), 3);
    pair.worker.write("default/go", "");
    pair.world.done(&job);
    assert_has(&pair.world.model.results(&job)[0], "\"exit_code\":0");
}

#[test]
fn the_bot_moves_on_when_its_holder_stops_or_dies() {
    for (platform, signal) in [(Platform::Slack, Signal::TERM), (Platform::Discord, Signal::KILL)] {
        let mut pair = Pair::on(platform, json!({}));
        let earlier = pair.world.ping();
        pair.world.stop(signal);
        eventually("the second gateway to connect", || pair.second.log().contains("connected as"));
        assert_has(&pair.world.model.asked(&pair.world.ping()).raw, &earlier);
    }
}

#[test]
fn a_background_command_is_seen_everywhere_and_reported_when_its_gateway_dies() {
    let (mut pair, sleep) = (Pair::start(json!({})), unique_sleep());
    pair.world.turn([call("exec", json!({"command": sleep, "background": true}))]);
    assert_has(&pair.world.cli(&["status", "--json"]).stdout, &sleep);
    pair.second.process().signal(Signal::KILL);
    pair.world.chat.post_with(&pair.world.direct, "ended because of a restart");
    eventually("the command to end", || !running(&sleep));
}

#[test]
fn a_gateway_that_cannot_commit_gives_up_its_bot() {
    let (mut world, worker) = (World::new().with_postgres(), Worker::started(json!({})));
    world.set_env("TEST_LEASE_MS", 5000);
    let url = world.postgres().url();
    world.set_env("OPERATOR_GATEWAY_DATABASE_URL", format!("{url}?application_name=first"));
    world.start(worker.for_gateway(json!({})));
    world.ping();
    world.set_env("OPERATOR_GATEWAY_DATABASE_URL", url);
    let second = Replica::started(&world);
    world.sql(
        "CREATE FUNCTION refuse() RETURNS trigger LANGUAGE plpgsql AS 'BEGIN RAISE ''refused''; END';
         CREATE TRIGGER refuse BEFORE INSERT ON commits FOR EACH ROW
         WHEN (current_setting('application_name') = 'first') EXECUTE FUNCTION refuse()",
    );
    world.ping();
    assert_has(&second.log(), "connected as");
}

#[test]
fn a_reply_that_is_queued_from_elsewhere_is_sent() {
    let pair = Pair::start(json!({"permissions.rules": [{"tool": "exec", "action": "ask"}]}));
    pair.world.begin([exec("touch approved")]);
    pair.world.chat.prompt(&pair.world.direct, "touch approved");
    let content = json!({"text": {"markup": "a late notice", "plain": "a late notice", "tone": "notice"}});
    pair.world
        .sql(&format!("INSERT INTO outbox (conversation, key, content) VALUES (1, 'late', '{content}')"));
    pair.world.chat.post_with(&pair.world.direct, "a late notice");
}

#[test]
fn a_second_gateway_without_a_worker_exits() {
    let mut world = World::new().with_postgres();
    world.start(json!({}));
    let second = Replica::of(&world).cli(&world, &["gateway"]);
    assert_eq!(second.code, Some(1));
    assert_has(&second.stderr, "worker.url");
    world.ping();
}

#[test]
fn gateways_that_start_together_make_the_tables_once() {
    let (world, worker) = (World::new().with_postgres(), Worker::started(json!({})));
    world.configure(worker.for_gateway(json!({})));
    let mut gateways = [(); 3].map(|()| Replica::of(&world));
    gateways.iter_mut().for_each(|gateway| gateway.launch(&world));
    gateways.iter_mut().for_each(Replica::wait_until_ready);
    world.ping();
}
