//! The step that asks the model.

mod request;
mod silence;

use std::collections::HashSet;

use self::request::Requester;
use super::prompt::Context;
use super::{Agent, Next, Run, Voice};
use crate::history::{Call, Entry};
use crate::models::{Answer, Fault, FaultKind};
use crate::store::{Change, StoreError, Tone};
use crate::text::{code_span, random_id};

impl Run<'_> {
    pub(super) async fn ask_model(&mut self, agent: &Agent) -> Result<Next, StoreError> {
        let Some(model) =
            agent.models.in_use(self.turn.model.as_deref()).and_then(|name| agent.models.named(name))
        else {
            self.forget_unanswered();
            return Ok(self.fail(agent, &no_model(self.voice)).await);
        };
        let known = self.context.take();
        let (limit, mut context) = tokio::join!(self.limit_reached(agent), async {
            match known {
                Some(context) => context,
                None => Context::gather(agent, &self.turn, model.room()).await,
            }
        });
        if let Some(why) = limit? {
            return Ok(self.fail(agent, &why).await);
        }
        let mut requester = Requester {
            agent,
            turn: &self.turn,
            transcript: &mut self.transcript,
            context: &mut context,
            activity: self.activity,
            summary_tokens: 0,
        };
        let answer = requester.ask_with_fallbacks(model).await;
        if let tokens @ 1.. = requester.summary_tokens {
            self.spend(agent, tokens);
        }
        self.context = Some(context);
        Ok(match answer {
            Ok(answer) => self.accept(agent, answer).await,
            Err(fault) => {
                if fault.kind == FaultKind::Rejected {
                    // The newest message or results may be what the provider refuses, and would again.
                    self.forget_unanswered();
                    self.withhold_newest_results();
                }
                if let FaultKind::BadSetting(_) = fault.kind {
                    self.forget_unanswered();
                }
                self.fail(agent, &explain(self.voice, model.name(), &fault)).await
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

    async fn accept(&mut self, agent: &Agent, answer: Answer) -> Next {
        let Answer { text, mut calls, mut reasoning, cut_off, usage, model } = answer;
        tracing::debug!(model, usage.input, usage.cached, usage.output, "the model answered");
        self.spend(agent, usage.total());
        self.turn.progress.rounds += 1;
        let blank = text.trim().is_empty();
        let words = self.words_to_show(&text, calls.is_empty() || cut_off);
        let mut replies = if words.is_empty() { Vec::new() } else { self.voice.say(Tone::Answer, &words) };
        if cut_off {
            let detail = match (calls.is_empty(), blank) {
                (false, _) => " Its tool calls were not run.",
                (true, true) => {
                    " If reasoning used up the limit, my owner can raise it or lower `reasoning_effort`."
                }
                (true, false) => "",
            };
            let notice = format!(
                "The answer was cut off, at its length limit (`max_tokens`) or by the provider.{detail}"
            );
            replies.extend(self.voice.say(Tone::Failure, &notice));
            (calls, reasoning) = (Vec::new(), None);
        } else if words.is_empty() && calls.is_empty() && !self.is_scheduled() {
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

    /// A scheduled turn may still end in silence, so what it says before its calls waits for its last answer.
    fn words_to_show(&self, text: &str, is_last: bool) -> String {
        let words = silence::remove(text);
        if words.trim().is_empty() || (self.is_scheduled() && !is_last) {
            return String::new();
        }
        if !self.is_scheduled() {
            return words.into_owned();
        }
        let turn = &self.transcript.entries()[self.transcript.turn_start()..];
        let earlier =
            turn.iter().filter(|entry| !entry.calls().is_empty()).map(|entry| silence::remove(entry.text()));
        earlier.chain([words]).filter(|words| !words.trim().is_empty()).collect::<Vec<_>>().join("\n\n")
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
        FaultKind::BadSetting(remedy) => &format!("cannot work as it is set up; my owner needs to {remedy}"),
        FaultKind::BadCall => {
            "did not manage a valid tool call; try again, or use a model and server that support tools"
        }
        FaultKind::Passing { retry_after: Some(wait) } if wait.as_secs() > 0 => {
            &format!("is busy; please try again in {} s", wait.as_secs())
        }
        FaultKind::Passing { .. } => "is unavailable; please try again later",
        FaultKind::Rejected => &format!("refused the request. If it keeps doing so, {new} may help"),
    };
    format!("The model {} {what}.\n{}", code_span(model), code_span(&fault.to_string()))
}
