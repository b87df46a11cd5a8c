//! The dashboard's routes: who gets in, what they show, and what the owner's actions do.

mod browser;
mod page;

use crate::support::model::API_KEY;
use crate::support::*;
use crate::worker::harness::Worker;

fn asking() -> Value {
    let rules = json!([{"tool": "exec", "args": {"command": "ask-"}, "action": "ask"}]);
    json!({"permissions.rules": rules, "tools.exec.preset": "confined"})
}

fn schedule(message: &str) -> Step {
    call("cron", json!({"action": "add", "message": message, "every_seconds": 3600}))
}

#[track_caller]
fn link(world: &World) -> String {
    let printed = world.cli(&["dashboard"]);
    assert_eq!(printed.code, Some(0), "{printed:?}");
    printed.stdout.trim().into()
}

#[track_caller]
fn code(world: &World) -> String {
    link(world).split_once("/dashboard/#code=").unwrap().1.into()
}

/// The routes under `/api/dashboard/`, with one token.
struct Routes {
    port: u16,
    token: String,
}

impl Routes {
    fn with(world: &World, token: &str) -> Self {
        Self { port: world.port.number, token: token.into() }
    }

    #[track_caller]
    fn signed_in(world: &World) -> Self {
        let (_, answer) = Self::with(world, "").send("POST", "session", &json!({"code": code(world)}));
        Self::with(world, answer["token"].as_str().unwrap())
    }

    fn send(&self, method: &str, path: &str, body: &Value) -> (u16, Value) {
        let request = reqwest::Client::builder()
            .no_proxy()
            .build()
            .unwrap()
            .request(method.parse().unwrap(), format!("http://127.0.0.1:{}/api/dashboard/{path}", self.port));
        tokio::runtime::Builder::new_current_thread().enable_all().build().unwrap().block_on(async {
            let response = request.bearer_auth(&self.token).json(body).send().await.unwrap();
            (response.status().as_u16(), response.json().await.unwrap_or_default())
        })
    }

    fn status(&self, method: &str, path: &str) -> u16 {
        self.send(method, path, &json!({})).0
    }

    #[track_caller]
    fn get(&self, path: &str) -> Value {
        let (status, answer) = self.send("GET", path, &json!({}));
        assert_eq!(status, 200, "{path}: {answer}");
        answer
    }

    /// The items of all pages.
    #[track_caller]
    fn all(&self, path: &str) -> Vec<Value> {
        let (mut items, mut page) = (Vec::new(), self.get(path));
        loop {
            items.extend_from_slice(page["items"].as_array().unwrap());
            let Some(next) = page["next"].as_str() else { return items };
            page = self.get(&format!("{path}&from={next}"));
        }
    }

    fn act(&self, action: &Value) -> u16 {
        self.send("POST", "conversations/1/actions", action).0
    }
}

on_both_databases!(
    only_a_fresh_code_gives_a_token_and_only_a_live_token_opens_a_route,
    a_transcript_keeps_masked_calls_past_new_and_loses_them_to_forget,
    paging_and_searching_miss_nothing_and_repeat_nothing,
    the_owner_overrides_the_approvers_and_can_drop_one_waiting_message
);

fn only_a_fresh_code_gives_a_token_and_only_a_live_token_opens_a_route(mut world: World) {
    world.configure(json!({"gateway.api_token": "token-of-the-exec-route"}));
    assert_has(&world.cli(&["dashboard"]).stderr, "needs a running gateway");
    world.restart();
    let (code, stale) = (code(&world), code(&world));
    for token in ["", "token-of-the-exec-route", &code] {
        let routes = Routes::with(&world, token);
        for path in
            ["", "overview", "conversations", "conversations/1", "approvals", "audit", "session", "un/known"]
        {
            assert_eq!([routes.status("GET", path), routes.status("DELETE", path)], [401; 2], "{path}");
        }
        assert_eq!(routes.act(&json!({"action": "stop", "turn": 1})), 401);
    }
    let anybody = Routes::with(&world, "");
    let exchange = |code: &str| anybody.send("POST", "session", &json!({"code": code}));
    let token = exchange(&code).1["token"].as_str().unwrap().to_owned();
    assert_eq!([exchange(&code).0, exchange(&token).0, exchange(&"x".repeat(20_000)).0], [401, 401, 413]);
    assert_eq!(anybody.status("POST", "session"), 400);
    for secret in [&code, &stale, &token] {
        assert_lacks(&(world.stored() + &world.log()), secret);
    }

    let age = |minutes: i64| {
        world.sql(&format!("UPDATE dashboard_secrets SET expires_at = expires_at - {minutes} * 60000"))
    };
    let routes = Routes::with(&world, &token);
    age(10);
    assert_eq!((exchange(&stale).0, routes.status("GET", "overview")), (401, 200));
    age(12 * 60 - 10);
    assert_eq!(routes.status("GET", "overview"), 401);

    let (leaving, staying) = (Routes::signed_in(&world), Routes::signed_in(&world));
    assert_eq!(leaving.status("DELETE", "session"), 200);
    assert_eq!([leaving.status("GET", "overview"), staying.status("GET", "overview")], [401, 200]);
    assert_eq!(staying.all("audit?tool=sign_out").len(), 1);
}

fn a_transcript_keeps_masked_calls_past_new_and_loses_them_to_forget(mut world: World) {
    world.start(asking());
    world.write("long", format!("first-line {API_KEY}\n{}last-line", "filler\n".repeat(1000)));
    world.turn([exec("cat long"), exec("echo https://me:hunter2-of-mine@example.org/")]);
    world.ask("try https://me:hunter2-of-mine@example.org/");
    world.ask("!new");
    let routes = Routes::signed_in(&world);
    let shown = routes.get("conversations/1");
    let output = shown["entries"][1]["call"]["output"].as_str().unwrap();
    assert!(
        output.starts_with("first-line [redacted]") && output.ends_with("last-line") && output.len() <= 4000
    );
    for path in ["conversations/1", "conversations", "conversations?search=example", "audit"] {
        assert_lacks(&routes.get(path).to_string(), "hunter2");
    }
    assert_eq!(routes.all("conversations?search=example").len(), 1);
    assert_eq!(routes.all("conversations?search=hunter2").len(), 0);

    world.ask("!forget");
    assert_eq!(routes.get("conversations/1")["entries"], json!([]));
}

fn paging_and_searching_miss_nothing_and_repeat_nothing(mut world: World) {
    world.start(json!({}));
    world.ping();
    let rows = |count: u32| {
        format!("WITH RECURSIVE n(i) AS (SELECT 1 UNION ALL SELECT i + 1 FROM n WHERE i < {count})")
    };
    world.sql(&format!(
        "{} INSERT INTO conversations (channel, chat, thread, place, active_at)
         SELECT 'slack', 'c' || i, '', '\"group\"', i / 7 FROM n",
        rows(70)
    ));
    world.sql(&format!(
        "{} INSERT INTO transcript (conversation, turn, at, text) SELECT 1 + i % 71, 0, i, 'line-' || i || '.' FROM n",
        rows(7100)
    ));
    world.sql(&format!(
        "{} INSERT INTO audit (at, sender, conversation, tool, arguments, verdict, rule, profile, outcome)
         SELECT i, 'slack:U' || (i % 25) || '.', 'slack:c', 'exec', '{{}}', 'allow', '', 'none', 'ok' FROM n",
        rows(2500)
    ));
    let routes = Routes::signed_in(&world);
    let counted = |path: &str| {
        let items = routes.all(path);
        let ids: std::collections::BTreeSet<_> = items.iter().map(|item| item["id"].as_i64()).collect();
        (items.len(), ids.len())
    };
    assert_eq!(counted("conversations?"), (71, 71));
    assert_eq!(counted("conversations?search=LINE-3."), (1, 1));
    assert_eq!(counted("conversations?search=%25"), (0, 0));
    assert_eq!(counted("audit?sender=u7."), (100, 100));
    assert_eq!(counted("audit?tool=exec&since=2401"), (100, 100));

    let newest = routes.get("conversations/2");
    let older = routes.get(&format!("conversations/2?before={}", newest["entries"][0]["id"]));
    let length = |page: &Value| (page["entries"].as_array().unwrap().len(), page["has_more"] == true);
    assert_eq!([length(&newest), length(&older)], [(60, true), (40, false)]);
    let paths = ["conversations?from=x", "usage?days=0", "conversations/999"];
    assert_eq!(paths.map(|path| routes.status("GET", path)), [400, 400, 404]);
}

fn the_owner_overrides_the_approvers_and_can_drop_one_waiting_message(mut world: World) {
    world.queue_follow_ups();
    let mut settings = asking();
    settings["channel.approvers"] = json!([world.friend]);
    world.start(settings);
    let routes = Routes::signed_in(&world);
    let job = world.begin([exec("echo ask-once >> count")]);
    let prompt = world.chat.prompt(&world.direct, "ask-once");
    let approval = routes.get("approvals")["items"][0].clone();
    for part in ["verbatim", "why", "rule"] {
        let text = approval[part].as_str().unwrap();
        assert!(
            !text.is_empty() && prompt.text.contains(text),
            "{part}: {text:?} is not in {:?}",
            prompt.text
        );
    }

    let dropped = world.begin([]);
    world.chat.post_with(&world.direct, "An approval is pending");
    let waiting = routes.get("overview")["work"][1].clone();
    assert_eq!(waiting["state"], "waiting");
    let stop = json!({"action": "stop", "turn": waiting["turn"]});
    assert_eq!(routes.act(&stop), 202);
    world.chat.post_with(&world.direct, "From the dashboard: Dropped the waiting message");

    let approve = json!({"action": "approve", "token": approval["token"]});
    assert_eq!(
        [routes.act(&json!({"action": "approve", "token": "other"})), routes.act(&approve)],
        [409, 202]
    );
    world.done(&job);
    assert_eq!([routes.act(&approve), routes.act(&stop)], [409, 409]);
    world.ping();
    assert_eq!(world.read("count"), "ask-once\n");
    assert!(world.model.requests_for(&dropped).is_empty());
    assert_eq!(routes.all("audit?tool=exec")[0]["approver"], "dashboard");

    world.turn([schedule("tea")]);
    assert_eq!(routes.all("jobs?")[0]["message"], "tea");
    assert_eq!(routes.all("processes?").len(), 0);
    assert_eq!(routes.get("approvals/count"), 0);
    assert_eq!(routes.get("usage")["by_model"][0]["tokens"], routes.get("overview")["today"]["tokens"]);
}

#[test]
fn a_turn_is_shown_and_undone_in_its_senders_workspace_on_a_worker() {
    let worker = Worker::started(json!({}));
    let settings = json!({"agents.defaults.workspace_per_user": true, "tools.file.deny_read": ["*.key"],
        "tools.exec.preset": "confined"});
    let world = World::started(worker.for_gateway(settings));
    let path = |name: &str| format!("telegram-{}/{name}", world.owner);
    worker.write(path("a.key"), CANARY);
    world.turn([exec("echo new > b; rm a.key")]);
    world.chat.post_with(&world.direct, "removed 1 file");
    let routes = Routes::signed_in(&world);
    let changes = routes.get("conversations/1/turns/1/changes").to_string();
    assert_has(&changes, "+new");
    assert_lacks(&changes, CANARY);
    assert_eq!(routes.act(&json!({"action": "undo", "turn": 1})), 202);
    world.chat.post_with(&world.direct, "From the dashboard: I took back");
    assert_eq!((worker.exists(path("a.key")), worker.exists(path("b"))), (true, false));
    assert_eq!(routes.all("audit?tool=undo")[0]["sender"], "dashboard");
}
