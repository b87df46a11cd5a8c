//! Checks of what the gateway connects to.

use std::time::Duration;

use super::{Check, Finding};
use crate::chat::setup::Bot;
use crate::chat::webhook_url;
use crate::config::{ChannelSettings, Config, ModelEntry, SearchService};
use crate::models::{self, FaultKind, SmallWindow, Tool};
use crate::tools;

const PATIENCE: Duration = Duration::from_secs(60);

pub(super) async fn channel(settings: &ChannelSettings) -> Vec<Finding> {
    let name = settings.connection.platform.name();
    let check = Check(name);
    let bot = match Bot::examine(&settings.connection).await {
        Ok(bot) => bot,
        Err(error) if error.is_outage() => {
            return vec![
                check.failure(error, format!("check the network, and base_url and proxy in channels.{name}")),
            ];
        }
        Err(error) => return vec![check.failure(error, format!("put a working token in channels.{name}"))],
    };
    let findings = bot.findings.iter().map(|finding| match finding.fatal {
        true => check.failure(&finding.problem, &finding.remedy),
        false => check.warning(&finding.problem, &finding.remedy),
    });
    let webhook = settings.connection.webhook_address.map(|address| {
        let url = webhook_url(address, settings.connection.platform);
        check.ok(format!("its public webhook has to lead to {url}; that is not checked"))
    });
    [check.ok(format!("signed in as {}", bot.identity.name))]
        .into_iter()
        .chain(webhook)
        .chain(findings)
        .collect()
}

/// One short request with the built-in tools and the real output cap, for somebody who is waiting.
pub(in crate::cli) async fn try_model(
    config: &Config,
    entry: &ModelEntry,
) -> Result<Option<SmallWindow>, (FaultKind, String)> {
    let offered = tools::offered(config);
    let tools: Vec<_> = offered
        .iter()
        .map(|spec| Tool { name: &spec.name, description: &spec.description, parameters: &spec.parameters })
        .collect();
    let silent = format!("no answer within {} s", PATIENCE.as_secs());
    let answered = tokio::time::timeout(PATIENCE, models::check(entry, &tools)).await;
    let answered = answered.map_err(|_| (FaultKind::Passing { retry_after: None }, silent))?;
    answered.map_err(|fault| (fault.kind, fault.to_string()))
}

pub(super) async fn model(config: &Config, entry: &ModelEntry) -> Finding {
    let check = Check("model");
    let (kind, why) = match try_model(config, entry).await {
        Ok(None) => return check.ok(format!("{} answers", entry.name)),
        Ok(Some(small)) => {
            return check.warning(format!("{} answers, but {}", entry.name, small.problem), small.remedy);
        }
        Err(failure) => failure,
    };
    let remedy = match (kind, entry.provider.key_variable()) {
        (FaultKind::BadKey, Some(variable)) => &format!("put a working key in its api_key, or in {variable}"),
        (FaultKind::BadKey, None) => "put a working key in its api_key",
        (FaultKind::Exhausted, _) => "add credit or raise the limit with the provider",
        (FaultKind::Passing { .. }, _) => "check its api_base and that the server is up, or try again later",
        (FaultKind::BadSetting(remedy), _) => remedy,
        (FaultKind::BadCall, _) => "choose a model that supports tools",
        (FaultKind::Overflow, _) => {
            "lower its max_tokens in model_list, or choose a model or plan that takes more"
        }
        (FaultKind::Rejected, _) => "check its model and api_base in model_list",
    };
    check.failure(format!("{}: {why}", entry.name), remedy)
}

pub(super) async fn voice(entry: &ModelEntry) -> Finding {
    let check = Check("voice");
    match models::check_transcription(entry).await {
        Ok(()) => check.ok(format!("{} transcribes", entry.name)),
        Err(fault) => check.failure(
            format!("{}: {fault}", entry.name),
            "check its model, api_key and api_base, and that the server has /audio/transcriptions there",
        ),
    }
}

pub(in crate::cli) async fn try_search(service: &SearchService) -> Result<(), String> {
    tools::web_search::search(service, "weather", 1).await.map(drop)
}

/// One at a time, since several keys may share a rate limit.
pub(super) async fn search(services: &[SearchService]) -> Vec<Finding> {
    let (check, mut findings) = (Check("search"), Vec::new());
    for service in services {
        let (name, section) = (service.engine.name(), service.engine.section());
        findings.push(match try_search(service).await {
            Ok(()) => check.ok(format!("{name} answers")),
            Err(why) => {
                check.failure(format!("{name}: {why}"), format!("check {section}, or try again later"))
            }
        });
    }
    findings
}
