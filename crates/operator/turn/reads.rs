//! The step that runs the next calls of an answer side by side, if they only read.

use super::agent::Agent;
use super::calls;
use super::state::{Next, TurnState};
use crate::store::StoreError;
use crate::tools::Plan;

/// This also bounds the memory of their results, which wait for one commit.
const MAX_AT_ONCE: usize = 8;

/// Returns `None` unless at least two calls can start now. A call that writes, is refused or needs approval ends the
/// group, so that no read overtakes it.
pub(super) async fn run_together(
    agent: &Agent,
    state: &mut TurnState<'_>,
) -> Result<Option<Next>, StoreError> {
    if state.turn.open_call.is_some() || state.open_calls().len() < 2 {
        return Ok(None);
    }
    let offered = agent.gate.tools().await;
    let open: Vec<_> = state.open_calls().iter().take(MAX_AT_ONCE).cloned().collect();
    let plans: Vec<_> = open
        .iter()
        .map_while(|call| Plan::parse(&call.name, &call.arguments, &offered).ok().filter(Plan::only_reads))
        .collect();
    if plans.len() < 2 {
        return Ok(None);
    }
    state.conversation.activity.running(calls::label(&plans));
    let (results, mut next) = (agent.gate.submit_together(&state.turn, &plans).await?, None);
    for ((call, plan), (outcome, record)) in open.iter().zip(&plans).zip(results) {
        next = Some(calls::finish(agent, state, call, plan, outcome, record).await);
    }
    Ok(next)
}
