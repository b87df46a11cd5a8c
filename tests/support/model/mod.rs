//! A scripted language model that refuses the histories which real providers refuse.
//!
//! A script is played when its job name is in the turn's message. Which step comes next follows from the
//! request alone, so a turn that is repeated after a crash gets the same answers.

mod request;
mod step;
mod stream;

use std::collections::{BTreeMap, VecDeque};
use std::sync::Arc;

use axum::Router;
use axum::body::{Body, Bytes};
use axum::extract::{self, DefaultBodyLimit};
use axum::http::{HeaderMap, StatusCode, Uri, header};
use axum::response::{IntoResponse, Json, Response};
use futures_util::StreamExt;
pub(crate) use request::{Api, Entry, Request, Role};
use serde_json::{Value, json};
pub(crate) use step::{Step, call, exec, fail, say, verbatim};
use stream::Piece;

use super::server::Server;
use super::wait::Watched;

pub(crate) const API_KEY: &str = "sk-model-secret-for-loopback";
/// The answer to every request that offers no tools.
pub(crate) const SUMMARY: &str = "What was said so far, in brief.";

/// What the stand-in reports as used for every answer.
pub(crate) const OUTPUT_TOKENS: usize = 10;

type Hook = Box<dyn FnMut(&Request) -> Option<Step> + Send>;

#[derive(Default)]
struct Script {
    /// By round: the failures that come first, once each, and then the answer.
    rounds: Vec<(VecDeque<Step>, Option<Step>)>,
    results: BTreeMap<usize, Vec<String>>,
}

#[derive(Default)]
struct State {
    scripts: Vec<Script>,
    requests: Vec<Arc<Request>>,
    forgetful: bool,
    answered: u64,
    violations: Vec<String>,
    hook: Option<Hook>,
    window: Option<usize>,
    overflows: usize,
    speaks_responses: bool,
    released: bool,
    ollama_window: Option<usize>,
    /// What `/api/ps` lists.
    loaded: Vec<Value>,
}

pub(crate) struct Model {
    state: Arc<Watched<State>>,
    server: Server,
}

impl Model {
    pub(crate) fn start() -> Self {
        let state = Arc::new(Watched::new(State::default()));
        let router =
            Router::new().fallback(serve).layer(DefaultBodyLimit::disable()).with_state(state.clone());
        Self { state, server: Server::start(router) }
    }

    pub(crate) fn url(&self) -> &str {
        &self.server.url
    }

    /// An item for `model_list`.
    pub(crate) fn entry(&self, name: &str, model: &str) -> Value {
        json!({"model_name": name, "model": model, "api_key": API_KEY, "api_base": format!("{}/v1", self.url())})
    }

    /// Returns the job name that plays these steps. Past the last one the model says `done JOB`; to a
    /// message that names no job it says `echo: TEXT`.
    pub(crate) fn script(&self, steps: impl IntoIterator<Item = Step>) -> String {
        let mut rounds = vec![(VecDeque::new(), None)];
        for step in steps {
            let (failures, answer) = rounds.last_mut().unwrap();
            if step.happens_once() {
                failures.push_back(step);
            } else {
                *answer = Some(step);
                rounds.push(Default::default());
            }
        }
        let scripts = &mut self.state.lock().scripts;
        scripts.push(Script { rounds, ..Script::default() });
        job_name(scripts.len() - 1)
    }

    /// Sees each valid request first, and may answer in the script's place.
    pub(crate) fn intercept(&self, hook: impl FnMut(&Request) -> Option<Step> + Send + 'static) {
        self.state.lock().hook = Some(Box::new(hook));
    }

    /// Refuses requests whose [`Request::tokens`] and output cap together exceed this.
    pub(crate) fn limit_window(&self, tokens: usize) {
        self.state.lock().window = Some(tokens);
    }

    /// Without this, `/responses` is a 404, as on most compatible servers.
    pub(crate) fn speak_responses(&self) {
        self.state.lock().speaks_responses = true;
    }

    /// Answers Ollama's own routes, which show this window once a model is loaded.
    pub(crate) fn act_as_ollama(&self, window: usize) {
        self.state.lock().ollama_window = Some(window);
    }

    /// Keeps no more requests, for long runs.
    pub(crate) fn forget_requests(&self) {
        self.state.lock().forgetful = true;
    }

    /// Lets every held step go on, now and later.
    pub(crate) fn release(&self) {
        self.state.update(|state| state.released = true);
    }

    /// Refused ones too.
    pub(crate) fn requests(&self) -> Vec<Arc<Request>> {
        self.state.lock().requests.clone()
    }

    pub(crate) fn requests_for(&self, job: &str) -> Vec<Arc<Request>> {
        self.requests().into_iter().filter(|request| request.is_for(job)).collect()
    }

    /// Waits for a job's first request.
    #[track_caller]
    pub(crate) fn asked(&self, job: &str) -> Arc<Request> {
        let first = |state: &State| state.requests.iter().find(|request| request.is_for(job)).cloned();
        self.state.until(&format!("the model to be asked for {job}"), first)
    }

    /// What came back for a job's calls, in their order.
    pub(crate) fn results(&self, job: &str) -> Vec<String> {
        let script = &self.state.lock().scripts[newest_job(job).expect("not a job name")];
        script.results.values().flatten().cloned().collect()
    }

    pub(crate) fn overflows(&self) -> usize {
        self.state.lock().overflows
    }

    pub(crate) fn violations(&self) -> Vec<String> {
        self.state.lock().violations.clone()
    }
}

fn job_name(index: usize) -> String {
    format!("job{index:06}x")
}

/// A message may quote older ones.
fn newest_job(text: &str) -> Option<usize> {
    text.split("job").skip(1).filter_map(|rest| rest.get(..7)?.strip_suffix('x')?.parse().ok()).max()
}

impl State {
    fn decide(&mut self, request: &Request, authorised: bool) -> Step {
        if !authorised {
            return fail(401).saying("Incorrect API key provided");
        }
        if let Err(rule) = request.check() {
            self.violations.push(format!("{:?}: {rule}", request.api));
            return fail(400).saying(&rule);
        }
        if self.window.is_some_and(|window| request.tokens() + request.output_cap() > window) {
            self.overflows += 1;
            return step::overflow(request.api);
        }
        self.hook.as_mut().and_then(|hook| hook(request)).unwrap_or_else(|| self.play(request))
    }

    fn load_and_list(&mut self, body: &[u8]) -> Value {
        if let Some(model) = serde_json::from_slice::<Value>(body).unwrap_or_default()["model"].as_str() {
            self.loaded
                .push(json!({"name": format!("{model}:latest"), "context_length": self.ollama_window}));
        }
        json!({"models": self.loaded})
    }

    fn play(&mut self, request: &Request) -> Step {
        if request.tools.is_empty() {
            return say(SUMMARY);
        }
        let Some((job, start)) = request.job.filter(|(job, _)| *job < self.scripts.len()) else {
            return say(&format!("echo: {}", request.last_message()));
        };
        let (script, turn) = (&mut self.scripts[job], &request.entries[start..]);
        let round = turn.iter().filter(|entry| !entry.calls.is_empty()).count();
        if let Some(last) = turn.iter().rfind(|entry| !entry.calls.is_empty()) {
            let result = |id| turn.iter().find(|entry| entry.answers.as_ref() == Some(id));
            script.results.insert(
                round,
                last.calls.iter().filter_map(result).map(|entry| entry.text.clone()).collect(),
            );
        }
        let step = script
            .rounds
            .get_mut(round)
            .and_then(|(failures, answer)| failures.pop_front().or(answer.clone()));
        step.unwrap_or_else(|| say(&format!("done {}", job_name(job))))
    }
}

async fn serve(
    state: extract::State<Arc<Watched<State>>>,
    uri: Uri,
    headers: HeaderMap,
    body: Bytes,
) -> Response {
    let state = state.0;
    let keys = [headers.get(header::AUTHORIZATION), headers.get("x-api-key")];
    let authorised = keys.iter().flatten().any(|key| key.as_bytes().ends_with(API_KEY.as_bytes()));
    let api = match uri.path() {
        "/v1/chat/completions" => Api::Chat,
        "/v1/messages" => Api::Anthropic,
        "/v1/responses" if state.lock().speaks_responses => Api::Responses,
        "/api/ps" | "/api/generate" if state.lock().ollama_window.is_some() => {
            return Json(state.lock().load_and_list(&body)).into_response();
        }
        "/v1/models" if authorised => return Json(json!({"data": [{"id": "test"}]})).into_response(),
        "/v1/models" => return StatusCode::UNAUTHORIZED.into_response(),
        _ => return StatusCode::NOT_FOUND.into_response(),
    };
    let request = Arc::new(Request::read(api, headers, uri.query(), &body));
    let (step, serial) = state.update(|state| {
        if !state.forgetful {
            state.requests.push(request.clone());
        }
        state.answered += 1;
        (state.decide(&request, authorised), state.answered)
    });
    if let Some(refusal) = step.refusal(api) {
        return refusal;
    }
    let pieces = futures_util::stream::iter(stream::pieces(&request, &step, serial));
    let bytes = pieces.then(move |piece| transmit(piece, state.clone()));
    ([(header::CONTENT_TYPE, "text/event-stream")], Body::from_stream(bytes)).into_response()
}

async fn transmit(piece: Piece, state: Arc<Watched<State>>) -> std::io::Result<Vec<u8>> {
    match piece {
        Piece::Bytes(bytes) => return Ok(bytes),
        Piece::Pause(time) => tokio::time::sleep(time).await,
        Piece::Hold => state.when(|state| state.released.then_some(())).await,
        Piece::Break => {
            // Lets what came before leave first.
            tokio::task::yield_now().await;
            return Err(std::io::Error::other("the stream breaks"));
        }
    }
    Ok(Vec::new())
}
