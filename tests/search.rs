//! The tool `web_search`, with stand-ins for its services.

use std::sync::{Arc, Mutex};

use axum::Router;
use axum::http::{HeaderMap, Method, StatusCode, Uri};

use crate::support::model::API_KEY;
use crate::support::pty::Pty;
use crate::support::server::Server;
use crate::support::*;

struct Engine {
    server: Server,
    /// Each request as text.
    requests: Arc<Mutex<Vec<String>>>,
    reply: Arc<Mutex<(u16, String)>>,
}

impl Engine {
    fn answering(status: u16, body: impl ToString) -> Self {
        let (requests, reply) =
            (Arc::new(Mutex::new(Vec::new())), Arc::new(Mutex::new((status, body.to_string()))));
        let shared = (Arc::clone(&requests), Arc::clone(&reply));
        let answer = async move |method: Method, uri: Uri, headers: HeaderMap, body: String| {
            shared.0.lock().unwrap().push(format!("{method} {uri} {headers:?} {body}"));
            let (status, body) = shared.1.lock().unwrap().clone();
            (StatusCode::from_u16(status).unwrap(), body)
        };
        Self { server: Server::start(Router::new().fallback(answer)), requests, reply }
    }

    fn answer(&self, status: u16, body: impl ToString) {
        *self.reply.lock().unwrap() = (status, body.to_string());
    }

    fn last_request(&self) -> String {
        self.requests.lock().unwrap().last().unwrap().clone()
    }

    fn with_key(&self) -> Value {
        json!({"base_url": self.server.url, "api_key": API_KEY})
    }
}

/// Seven results, with their snippets under `field`.
fn results(field: &str, snippet: &str) -> Value {
    let result =
        |n| json!({"title": format!("Ferry {n}"), "url": format!("https://ferry.test/{n}"), field: snippet});
    json!({"results": Vec::from_iter((1..=7).map(result))})
}

fn search(world: &World) -> String {
    world.tool("web_search", json!({"query": "ferry & færge"}))
}

#[test]
fn each_service_is_asked_in_its_own_way_and_the_next_takes_over() {
    let brave = Engine::answering(
        200,
        json!({"web": results("description", "<strong>Leaves</strong> at 9 &amp; 11")}),
    );
    let tavily = Engine::answering(200, results("content", "Sails\nif x <y"));
    let searxng = Engine::answering(200, results("content", "Daily"));
    let mut world = World::new();
    world.set_env("TAVILY_API_KEY", API_KEY);
    world.start(json!({
        "tools.web.brave": brave.with_key(),
        "tools.web.tavily": {"base_url": format!("{}/search", tavily.server.url), "max_results": 7},
        "tools.web.searxng.base_url": format!("{}/searx/", searxng.server.url),
    }));
    let found = search(&world);
    assert_has(&found, "5. Ferry 5\nhttps://ferry.test/5\nLeaves at 9 & 11");
    assert_lacks(&found, "Ferry 6");
    assert_has(&brave.last_request(), "GET /res/v1/web/search?q=ferry+%26+f%C3%A6rge&count=5");
    assert_has(&brave.last_request(), &format!(r#""x-subscription-token": "{API_KEY}""#));
    assert_lacks(&world.tool("web_search", json!({"query": "ferry", "count": 2})), "Ferry 3");
    assert_lacks(&found, "lowered");
    assert_has(&world.tool("web_search", json!({"query": "ferry", "count": 9})), "count was lowered to 5");
    assert!(tavily.requests.lock().unwrap().is_empty());

    brave.answer(429, "");
    assert_has(&search(&world), "https://ferry.test/7\nSails if x <y");
    for part in ["POST /search ", r#""query":"ferry & færge""#, r#""max_results":7"#] {
        assert_has(&tavily.last_request(), part);
    }

    tavily.answer(432, json!({"detail": {"error": format!("{API_KEY} is used up")}}));
    assert_has(&search(&world), "Daily");
    assert_has(&searxng.last_request(), "GET /searx/search?q=ferry+%26+f%C3%A6rge&format=json");

    searxng.answer(403, "Forbidden");
    let error = search(&world);
    for cause in
        ["Error", "brave: its rate limit", "tavily: the plan's limit", "is used up", "search.formats"]
    {
        assert_has(&error, cause);
    }
    world.assert_clean(&error);
}

#[test]
fn only_a_sound_reply_can_mean_that_there_are_no_results() {
    let engine = Engine::answering(200, json!({"type": "search"}));
    let mut world = World::started(json!({"tools.web.brave": engine.with_key()}));
    assert_eq!(search(&world), "No results.");
    engine.answer(422, json!({"error": {"code": "SUBSCRIPTION_TOKEN_INVALID"}}));
    assert_has(&search(&world), "rejects the API key");
    engine.answer(200, json!({"status": "blocked"}));
    assert_has(&search(&world), "not a list of search results");

    world.start(json!({"tools.web.searxng.base_url": engine.server.url}));
    for (body, expected) in [
        (r#"{"results": [], "unresponsive_engines": []}"#, "No results."),
        (r#"{"results": [], "unresponsive_engines": [["bing", "CAPTCHA"]]}"#, "CAPTCHA"),
        (r#"{"results": [7, {"url": null}]}"#, "not a list of search results"),
        ("<html>Are you a robot?</html>", "not a list of search results"),
        (&" ".repeat(2 << 20), "larger than 1 MiB"),
    ] {
        engine.answer(200, body);
        let result = search(&world);
        assert_has(&result, expected);
        assert_eq!(result.starts_with("Error"), expected != "No results.");
    }
    drop(engine);
    assert_has(&search(&world), "the request failed");
    assert_has(&world.tool("web_search", json!({"query": " "})), "1 to 400");
}

#[test]
fn the_tool_needs_a_service_and_the_network() {
    let (mut world, engine) = (World::new(), Engine::answering(200, ""));
    for (mut settings, refusal) in [
        (json!({"tools.web.brave.enabled": false}), "unknown tool"),
        (json!({"tools.web.enabled": false}), "unknown tool"),
        (json!({"tools.web_search.enabled": false}), "unknown tool"),
        (json!({"sandbox.default_profile": "workspace-write-no-network"}), "no network"),
    ] {
        settings["tools.web.brave.base_url"] = json!(engine.server.url);
        settings["tools.web.brave.api_keys"] = json!([API_KEY]);
        world.start(settings);
        assert_has(&search(&world), refusal);
    }
    assert!(engine.requests.lock().unwrap().is_empty());
    assert_lacks(&world.cli(&["config", "show"]).stdout, API_KEY);
}

#[test]
fn the_first_request_stays_within_10_kb_with_every_tool() {
    let engine = Engine::answering(200, "");
    let world = World::started(json!({
        "tools.web.brave": engine.with_key(), "tools.git.credentials": {"git.test": {"token": "a-token-for-git"}},
    }));
    let request = world.model.asked(&world.ping());
    assert_has(&request.raw, "web_search");
    assert!(request.raw.len() <= 10_000, "{} bytes", request.raw.len());
}

#[test]
fn onboarding_and_doctor_try_the_service() {
    let (world, engine) = (World::new(), Engine::answering(401, ""));
    world.configure(json!({"tools.web.tavily.base_url": engine.server.url}));
    let mut pty = Pty::run(&world, &["onboard"]);
    pty.answer("Change it?", "y");
    pty.answer("main is set up already", "");
    pty.answer("Another channel", "");
    pty.answer("Search service", "tavily");
    pty.answer("(hidden)", "a-mistyped-key");
    pty.expect("rejects the API key");
    engine.answer(200, results("content", "Daily"));
    pty.answer("Keep it all the same?", "");
    pty.answer("(hidden)", API_KEY);
    pty.expect("It answers");
    pty.press(&"skip\r".repeat(5));
    assert_eq!(pty.exit_code(), Some(0));
    assert_eq!(
        world.read(&world.config).parse::<Value>().unwrap()["tools"]["web"]["tavily"],
        engine.with_key()
    );

    assert_has(&world.cli(&["doctor"]).stdout, "tavily answers");
    engine.answer(432, "");
    let report = world.cli(&["doctor"]);
    assert_eq!(report.code, Some(1));
    assert_has(&report.stdout, "tavily: the plan's limit");
}
