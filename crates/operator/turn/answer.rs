//! The step that asks the model.

use std::collections::{HashMap, HashSet};

use super::prompt::{Context, SILENCE};
use super::{Agent, Next, Run, Voice, compaction};
use crate::config::Config;
use crate::history::{Call, Entry};
use crate::models::{Answer, Fault, FaultKind, Request, Tool};
use crate::store::{Change, StoreError, Tone};
use crate::text::{code_span, random_id};

/// The history keeps this much room even where the settings leave it none.
const MIN_ROOM: usize = 500;

impl Run<'_> {
    pub(super) async fn ask_model(&mut self, agent: &Agent) -> Result<Next, StoreError> {
        let Some(model) = agent.models.in_use(self.turn.model.as_deref()).map(str::to_owned) else {
            self.forget_unanswered();
            return Ok(self.fail(agent, &no_model(self.voice)).await);
        };
        let known = self.context.take();
        let (limit, context) = tokio::join!(self.limit_reached(agent), async {
            match known {
                Some(context) => context,
                None => {
                    Context::gather(agent, &self.turn, &self.transcript, allowances(&agent.config).1).await
                }
            }
        });
        if let Some(why) = limit? {
            return Ok(self.fail(agent, &why).await);
        }
        let answer = self.request(agent, &model, &context).await;
        self.context = Some(context);
        Ok(match answer {
            Ok(answer) => self.accept(agent, answer).await,
            Err(fault) => {
                if fault.kind == FaultKind::Rejected {
                    // The newest message or results may be what the provider refuses, and would again.
                    self.forget_unanswered();
                    self.withhold_newest_results();
                }
                self.fail(agent, &explain(self.voice, &model, &fault)).await
            }
        })
    }

    async fn limit_reached(&self, agent: &Agent) -> Result<Option<String>, StoreError> {
        let limits = &agent.config.agent;
        if self.turn.progress.rounds >= limits.max_tool_iterations.max(1) {
            return Ok(Some(format!(
                "I stopped after {} rounds of tool calls, the limit for one message (`max_tool_iterations`). \
                 Tell me if I should go on.",
                self.turn.progress.rounds
            )));
        }
        let (by_all, by_sender) = agent.store.tokens_used(agent.today(), self.turn.sender.key()).await?;
        let caps = [
            (by_all, limits.tokens_per_day, "The", "tokens_per_day"),
            (by_sender, limits.tokens_per_user_per_day, "Your", "tokens_per_user_per_day"),
        ];
        Ok(caps.into_iter().find_map(|(used, cap, whose, key)| {
            let cap = cap.filter(|&cap| used >= cap)?;
            Some(format!(
                "{whose} daily limit of {cap} tokens is used up (`{key}`). It starts afresh at midnight."
            ))
        }))
    }

    async fn request(&mut self, agent: &Agent, model: &str, context: &Context) -> Result<Answer, Fault> {
        let (max_tokens, window) = allowances(&agent.config);
        let specs = agent.gate.tools().await;
        let tools = specs.iter().map(|spec| Tool {
            name: &spec.name,
            description: &spec.description,
            parameters: &spec.parameters,
        });
        let tools: Vec<_> = tools.collect();
        let declared = tools.iter().flat_map(|tool| [tool.name, tool.description, tool.parameters.get()]);
        let fixed: usize = declared.chain([context.system.as_str()]).map(compaction::tokens).sum();
        let mut room = window.saturating_sub(fixed).max(MIN_ROOM);
        let mut overflowed = false;
        loop {
            if compaction::size(self.transcript.entries()) > room {
                Box::pin(self.compact(agent, model, room)).await;
            }
            let history = self.transcript.entries();
            let request = Request {
                system: &context.system,
                tools: &tools,
                history,
                images: &context.images,
                max_tokens,
            };
            self.activity.writing("");
            match agent.models.ask(model, request, &|text| self.activity.writing(text)).await {
                // The real window is smaller than the configured one, or our count is off.
                Err(fault) if fault.kind == FaultKind::Overflow && !overflowed => {
                    (overflowed, room) = (true, (compaction::size(history) / 2).max(MIN_ROOM / 5));
                }
                result => return result,
            }
        }
    }

    async fn compact(&mut self, agent: &Agent, model: &str, room: usize) {
        let old = compaction::shorten(&mut self.transcript, room);
        if old == 0 {
            return;
        }
        let request = Request {
            system: compaction::SUMMARY_INSTRUCTIONS,
            tools: &[],
            history: &[compaction::summary_request(&self.transcript.entries()[..old], room)],
            images: &HashMap::new(),
            max_tokens: allowances(&agent.config).0,
        };
        let summary = match agent.models.ask(model, request, &|_| ()).await {
            Ok(answer) => {
                self.spend(agent, answer.tokens);
                Some(answer.text).filter(|text| !text.trim().is_empty())
            }
            Err(fault) => {
                tracing::warn!("dropping old turns, since they could not be summarised: {fault}");
                None
            }
        };
        compaction::replace_oldest(&mut self.transcript, old, summary, room);
    }

    async fn accept(&mut self, agent: &Agent, answer: Answer) -> Next {
        let Answer { text, mut calls, mut reasoning, cut_off, tokens } = answer;
        self.spend(agent, tokens);
        self.turn.progress.rounds += 1;
        let blank = text.trim().is_empty();
        let silent = self.is_scheduled() && text.trim().trim_matches(['`', '*', '.']) == SILENCE;
        let mut replies = if blank || silent { Vec::new() } else { self.voice.say(Tone::Answer, &text) };
        if cut_off {
            let dropped = if calls.is_empty() { "" } else { " Its tool calls were not run." };
            let notice = format!(
                "The answer was cut off, at its length limit (`max_tokens`) or by the provider.{dropped}"
            );
            replies.extend(self.voice.say(Tone::Failure, &notice));
            (calls, reasoning) = (Vec::new(), None);
        } else if blank && calls.is_empty() && !self.is_scheduled() {
            replies = self.voice.say(Tone::Failure, "The model gave an empty answer. Please try again.");
        }
        if blank && calls.is_empty() {
            return self.end(agent, "(no answer)", replies).await;
        }
        self.make_ids_unique(&mut calls);
        let next = if calls.is_empty() { Next::Nothing } else { Next::Step };
        self.transcript.push(Entry::Assistant { text, calls, reasoning });
        self.commit(agent, replies, next).await
    }

    /// Some servers give no ids, or the same ones in every answer.
    fn make_ids_unique(&self, calls: &mut [Call]) {
        if calls.is_empty() {
            return;
        }
        let mut used: HashSet<_> =
            self.transcript.entries().iter().flat_map(Entry::calls).map(|call| call.id.as_str()).collect();
        for call in calls {
            if call.id.is_empty() || used.contains(call.id.as_str()) {
                call.id = random_id(9);
            }
            used.insert(&call.id);
        }
    }

    fn spend(&mut self, agent: &Agent, tokens: u64) {
        self.changes.push(Change::Spent { day: agent.today(), sender: self.turn.sender.key(), tokens });
    }

    fn withhold_newest_results(&mut self) {
        for at in self.transcript.round_start()..self.transcript.entries().len() {
            if let Entry::Tool { call_id, .. } = &self.transcript.entries()[at] {
                let text = "[The result is left out: the provider refused a request that held it.]".into();
                self.transcript.replace(at, Entry::Tool { call_id: call_id.clone(), text });
            }
        }
    }

    async fn fail(&mut self, agent: &Agent, why: &str) -> Next {
        self.end(agent, "(ended without an answer)", self.failure(why)).await
    }
}

/// The tokens for the answer, and those left for the request.
fn allowances(config: &Config) -> (u32, usize) {
    let entry = config.models.entries.first();
    let wanted = entry.and_then(|entry| entry.max_tokens).unwrap_or(8192);
    let window = entry.and_then(|entry| entry.context_window).unwrap_or(128_000);
    // A small local model with the default `max_tokens` would have no room to read in.
    let answer = if wanted > window / 4 * 3 { window / 4 } else { wanted };
    (answer.max(1), (window - answer) as usize)
}

fn no_model(voice: &Voice) -> String {
    format!(
        "No model is configured, so I can only follow commands (see {}). To set one, run `operator onboard` on my \
         host, add an entry to `model_list` in the config, or set a key such as `ANTHROPIC_API_KEY` or \
         `OPENAI_API_KEY`.",
        voice.command("help")
    )
}

fn explain(voice: &Voice, model: &str, fault: &Fault) -> String {
    let new = voice.command("new");
    let what = match fault.kind {
        FaultKind::BadKey => "rejected its API key; my owner needs to check `api_key`",
        FaultKind::Exhausted => "is out of credit or quota",
        FaultKind::Overflow => {
            &format!("cannot take this much at once; try {new}, or have my owner lower `context_window`")
        }
        FaultKind::Passing { .. } => "is unavailable; please try again later",
        FaultKind::Rejected => &format!("refused the request. If it keeps doing so, {new} may help"),
    };
    format!("The model {} {what}.\n{}", code_span(model), code_span(&fault.to_string()))
}
