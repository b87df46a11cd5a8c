//! The tools. Each has a folder with its arguments, its schema and its effect, and a line in the list below.

mod conversion;
mod describe;
mod plan;
mod spec;
#[cfg(test)]
mod tests;
mod tool;

use std::sync::{Arc, LazyLock};

use futures_util::future::BoxFuture;
use serde_json::json;

pub(crate) use self::cron::schedule::{describe_job, next_due};
pub(crate) use self::describe::argument_text;
use self::spec::Offer;
pub(crate) use self::spec::Spec;
pub(crate) use self::tool::{Arguments, ChatContext, Context, Subject};
use self::tool::{Effect, Refusal, Tool};
use crate::config::Config;
use crate::store::Turn;
use crate::workspace::{ExecResult, Failure, Outcome};

// Models are offered the tools in this order.
plan::tools! {
    exec::Exec,
    process::Process,
    read_file::ReadFile,
    list_dir::ListDir,
    grep::Grep,
    write_file::WriteFile,
    append_file::AppendFile,
    edit_file::EditFile,
    send_file::SendFile,
    web_fetch::WebFetch,
    web_search::WebSearch,
    cron::Cron,
    recall::Recall,
    git::Git,
    mcp::Mcp,
    load::Load,
    receive::Receive,
    instructions::Instructions,
    start_process::StartProcess,
    control_process::ControlProcess,
    undo::Undo,
}

static OFFERS: LazyLock<Vec<Offer>> = LazyLock::new(Plan::offers);

/// Every built-in tool that a model can be offered, whatever the settings say.
pub(crate) fn built_in() -> impl Iterator<Item = Arc<Spec>> {
    OFFERS.iter().map(|offer| Arc::clone(&offer.spec))
}

/// The built-in tools that are configured and not turned off.
pub(crate) fn offered(config: &Config) -> Vec<Arc<Spec>> {
    let configured = OFFERS.iter().filter(|offer| (offer.is_configured)(config)).map(|offer| &offer.spec);
    configured.filter(|spec| !config.policy.disabled_tools.contains(&spec.name.as_str())).cloned().collect()
}

/// Each built-in tool's name, with those of its parameters.
pub(crate) fn signatures() -> impl Iterator<Item = (&'static str, Vec<&'static str>)> {
    let parameters = |offer: &'static Offer| offer.parameters.iter().map(|each| each.name.as_str()).collect();
    OFFERS.iter().map(move |offer| (offer.spec.name.as_str(), parameters(offer))).chain([undo::signature()])
}

impl Plan {
    /// Reads a model's call. The error tells the model how to correct it.
    pub(crate) fn parse(name: &str, arguments: &str, offered: &[Arc<Spec>]) -> Result<Self, String> {
        let Some(spec) = offered.iter().find(|spec| spec.name == name) else {
            let names: Vec<_> = offered.iter().map(|spec| spec.name.as_str()).collect();
            return Err(format!("unknown tool {name:?}. The tools are: {}", names.join(", ")));
        };
        let mut given: Arguments = match arguments.trim() {
            "" => Arguments::new(),
            text => serde_json::from_str(text)
                .map_err(|error| format!("the arguments of {name} are not a valid JSON object: {error}"))?,
        };
        let Some(offer) = OFFERS.iter().find(|offer| offer.spec.name == name) else {
            conversion::convert_quoted(&mut given, &spec.parameters);
            return Ok(Self::Mcp(mcp::Mcp { name: name.into(), arguments: given }));
        };
        serde_json::from_value(json!({"tool": name, "args": offer.check(given)?}))
            .map_err(|error| format!("invalid arguments for {name}: {error}"))
    }

    /// Whether the call can run beside others of its kind. Reading a process's output uses that output up.
    pub(crate) fn only_reads(&self) -> bool {
        matches!(self.effect(), Effect::ReadsOnly | Effect::UsesNetwork) && !matches!(self, Self::Process(_))
    }

    /// A failure in the shape that the caller expects. A command always has an exit code.
    pub(crate) fn failed(&self, failure: Failure) -> Outcome {
        if matches!(self.effect(), Effect::RunsProgram | Effect::StartsProcess) {
            Outcome::Exec(ExecResult { exit_code: -1, error: Some(failure.message), ..ExecResult::default() })
        } else {
            Outcome::Failed(failure)
        }
    }
}
