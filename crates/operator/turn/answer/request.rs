//! Getting one answer: the history is made to fit the chosen model, and then each fallback in turn.

use crate::models::{Answer, Fault, FaultKind, Model, Request, Tool};
use crate::store::Turn;
use crate::turn::activity::Activity;
use crate::turn::agent::Agent;
use crate::turn::compaction;
use crate::turn::images::ShownImages;
use crate::turn::prompt::Context;
use crate::turn::transcript::Transcript;

use super::silence;

/// The history keeps this much room even where the settings leave it none.
const MIN_ROOM: usize = 500;
/// A history of fewer tokens is not the reason for a refusal that names none.
const LARGE_HISTORY: usize = 2000;
const MAX_SMALLER_REQUESTS: usize = 3;

pub(super) struct Requester<'a> {
    pub(super) agent: &'a Agent,
    pub(super) turn: &'a Turn,
    pub(super) transcript: &'a mut Transcript,
    pub(super) context: &'a mut Context,
    pub(super) activity: &'a Activity,
}

impl Requester<'_> {
    /// If all the models fail, the fault is that of `model`.
    pub(super) async fn ask_with_fallbacks(&mut self, model: &dyn Model) -> Result<Answer, Fault> {
        let mut uncompacted = None;
        let fault = match self.ask(model, &mut uncompacted).await {
            Err(fault) if fault.kind != FaultKind::Overflow => fault,
            result => return result,
        };
        // No history is given up for a model that did not answer.
        self.restore(&mut uncompacted);
        if fault.kind != FaultKind::BadKey {
            for fallback in self.agent.models.fallbacks_for(model) {
                match Box::pin(self.ask(fallback, &mut uncompacted)).await {
                    Ok(answer) => return Ok(answer),
                    Err(_) => self.restore(&mut uncompacted),
                }
            }
        }
        Err(fault)
    }

    fn restore(&mut self, uncompacted: &mut Option<Transcript>) {
        if let Some(transcript) = uncompacted.take() {
            *self.transcript = transcript;
        }
    }

    /// If the history has to be compacted, `uncompacted` gets a copy of it first.
    async fn ask(
        &mut self,
        model: &dyn Model,
        uncompacted: &mut Option<Transcript>,
    ) -> Result<Answer, Fault> {
        let specs = self.agent.gate.tools().await;
        let tools: Vec<_> = specs
            .iter()
            .map(|spec| Tool {
                name: &spec.name,
                description: &spec.description,
                parameters: &spec.parameters,
            })
            .collect();
        model.refresh_room().await;
        let (mut ceiling, mut retries) = (usize::MAX, 0);
        loop {
            let model_room = model.room();
            let room = self.room_for_history(model_room, &tools).await.min(ceiling);
            if compaction::size(self.transcript.entries()) > room {
                uncompacted.get_or_insert_with(|| self.transcript.clone());
                Box::pin(self.compact(model, room)).await;
            }
            let fault = match self.send(model, &tools).await {
                Ok(answer) => return Ok(answer),
                Err(fault) => fault,
            };
            let size = compaction::size(self.transcript.entries());
            match fault.kind {
                _ if retries == MAX_SMALLER_REQUESTS => return Err(fault),
                // The server has named its limit, and the next request keeps to it.
                FaultKind::Overflow if model.room() != model_room => {}
                // The real window is smaller than the configured one, or our count is off.
                FaultKind::Overflow if ceiling == usize::MAX => ceiling = (size / 2).max(MIN_ROOM / 5),
                _ if fault.may_be_overflow() && size > LARGE_HISTORY => {
                    ceiling = size / if retries == 0 { 2 } else { 4 };
                }
                _ => return Err(fault),
            }
            retries += 1;
        }
    }

    async fn room_for_history(&mut self, model_room: usize, tools: &[Tool<'_>]) -> usize {
        if compaction::tokens(&self.context.system) > model_room / 2 {
            // The instructions may have been gathered for a larger window.
            *self.context = Box::pin(Context::gather(self.agent, self.turn, model_room)).await;
        }
        let declared = tools.iter().flat_map(|tool| [tool.name, tool.description, tool.parameters.get()]);
        let fixed: usize = declared.chain([self.context.system.as_str()]).map(compaction::tokens).sum();
        model_room.saturating_sub(fixed).max(MIN_ROOM)
    }

    async fn send(&self, model: &dyn Model, tools: &[Tool<'_>]) -> Result<Answer, Fault> {
        let history = self.transcript.entries();
        let images = ShownImages::of(self.agent, self.turn, history);
        let request = Request { system: &self.context.system, tools, history, images: Some(&images) };
        self.activity.writing("");
        model.ask(request, &|text| self.activity.writing(&silence::preview(text))).await
    }

    async fn compact(&mut self, model: &dyn Model, room: usize) {
        let old = compaction::shorten(self.transcript, room);
        if old == 0 {
            return;
        }
        let request = Request {
            system: compaction::SUMMARY_INSTRUCTIONS,
            tools: &[],
            history: &[compaction::summary_request(&self.transcript.entries()[..old], room)],
            images: None,
        };
        let summary = match model.ask(request, &|_| ()).await {
            Ok(answer) => Some(answer.text).filter(|text| !text.trim().is_empty()),
            Err(fault) => {
                tracing::warn!("leaving out old turns, since they could not be summarised: {fault}");
                None
            }
        };
        compaction::replace_oldest(self.transcript, old, summary, room);
    }
}
