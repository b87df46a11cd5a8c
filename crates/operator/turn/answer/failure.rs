//! What the chat is told when there is no whole answer. It speaks to the person; a last line may be for the owner.

use crate::models::{Fault, FaultKind};
use crate::text::code_span;
use crate::turn::renderer::Renderer;

pub(super) fn no_model(renderer: &Renderer) -> String {
    format!(
        "No model is configured, so I can only follow commands (see {}).\nFor my owner: run `operator onboard`, add an \
         entry to `model_list`, or set a key such as `ANTHROPIC_API_KEY` or `OPENAI_API_KEY`.",
        renderer.command("help")
    )
}

pub(super) fn cut_off(is_blank: bool, had_calls: bool) -> String {
    let calls = if had_calls { " Its tool calls were not run." } else { "" };
    let reasoning = if is_blank && !had_calls {
        " If reasoning used it up, a lower `reasoning_effort` helps too."
    } else {
        ""
    };
    format!(
        "The answer was cut off, at its length limit or by the provider.{calls} Say \"go on\" and I will continue.\n\
         For my owner: the limit is `max_tokens`.{reasoning}"
    )
}

pub(super) fn explain(renderer: &Renderer, model: &str, fault: &Fault) -> String {
    let new = renderer.command("new");
    let (what, remedy) = match fault.kind {
        FaultKind::BadKey => ("rejected its API key".into(), Some("check `api_key`")),
        FaultKind::Exhausted => ("is out of credit or quota".into(), None),
        FaultKind::Overflow => {
            (format!("cannot take this much at once; try {new}"), Some("lower `context_window`"))
        }
        FaultKind::BadSetting(remedy) => ("cannot work as it is set up".into(), Some(remedy)),
        FaultKind::BadCall => (
            "did not manage a valid tool call; please try again".into(),
            Some("use a model and a server that support tools"),
        ),
        FaultKind::Passing { retry_after: Some(wait) } if wait.as_secs() > 0 => {
            (format!("is busy; please try again in {} s", wait.as_secs()), None)
        }
        FaultKind::Passing { .. } => ("is unavailable; please try again later".into(), None),
        FaultKind::Rejected => (format!("refused the request. If it keeps doing so, {new} may help"), None),
    };
    let remedy = remedy.map(|remedy| format!("\nFor my owner: {remedy}.")).unwrap_or_default();
    format!("The model {} {what}.\n{}{remedy}", code_span(model), code_span(&fault.to_string()))
}
