//! Checks of what the owner has added to the agent: MCP servers and skills.

use std::sync::Arc;

use super::{Check, Finding};
use crate::cli::output::count;
use crate::config::{Config, Role};
use crate::gate;
use crate::store::Person;
use crate::workspace::{Failure, Instructions, WorkspaceId, Workspaces};

pub(super) async fn run(config: &Arc<Config>) -> Vec<Finding> {
    let workspaces = Workspaces::new(Arc::clone(config), Role::Local, None, None);
    let (servers, skills) = tokio::join!(mcp_servers(config, &workspaces), skills(config, &workspaces));
    servers.into_iter().chain(skills).collect()
}

async fn mcp_servers(config: &Config, workspaces: &Workspaces) -> Vec<Finding> {
    let (check, servers) = (Check("mcp"), gate::mcp_servers(config, workspaces, None));
    let tried = servers.try_each().await.into_iter().map(|(name, started)| match started {
        Ok(0) => check.warning(
            format!("{name} starts, but offers no tool"),
            format!("check its arguments in tools.mcp.servers.{name}"),
        ),
        Ok(tools) => check.ok(format!("{name} starts, and offers {}", count(tools, "tool"))),
        Err(why) => check.failure(
            format!("{name} could not start: {why}"),
            format!(
                "check tools.mcp.servers.{name}; a program outside the system's folders also needs its folder in \
                 tools.exec.toolchains"
            ),
        ),
    });
    tried.collect()
}

/// Reads them as a turn does, but creates no workspace on this machine.
async fn skills(config: &Config, workspaces: &Workspaces) -> Vec<Finding> {
    let (root, is_remote) = (&config.agent.workspace, config.worker.is_used());
    let owner =
        Person { platform: "terminal".into(), id: "terminal".into(), username: None, display_name: None };
    let reader = || workspaces.unjudged_reader(&owner);
    let mut findings = Vec::new();
    if config.worker.is_list {
        return vec![Check("skills").ok("they are on the workers, and are not listed here")];
    } else if config.agent.workspace_per_user && is_remote {
        return vec![Check("skills").ok("each person's are on a worker, and are not listed here")];
    } else if config.agent.workspace_per_user {
        let folders = root.read_dir().into_iter().flatten().flatten().filter(|entry| entry.path().is_dir());
        let mut ids: Vec<_> =
            folders.filter_map(|entry| WorkspaceId::parse(entry.file_name().to_str()?)).collect();
        ids.sort_by(|one, other| one.as_str().cmp(other.as_str()));
        for id in ids {
            let place = format!("the workspace {}", id.as_str());
            findings.extend(describe(reader().in_workspace(id).instructions(None).await, &place));
        }
    } else if is_remote || root.is_dir() {
        findings = describe(reader().instructions(None).await, "the workspace");
    }
    if findings.is_empty() {
        findings
            .push(Check("skills").ok("none found; a skill is a file skills/NAME/SKILL.md in the workspace"));
    }
    findings
}

fn describe(found: Result<Instructions, Failure>, place: &str) -> Vec<Finding> {
    let check = Check("skills");
    let found = match found {
        Ok(found) => found,
        Err(failure) => {
            let problem = format!("{place} could not be searched: {}", failure.message);
            return vec![
                check.warning(problem, "see to the findings about the workspace or the worker first"),
            ];
        }
    };
    let names: Vec<_> = found.skills.iter().map(|skill| skill.name.as_str()).collect();
    let list = format!("{place} has {}: {}", count(names.len(), "skill"), names.join(", "));
    let broken = found.skills.iter().filter_map(|skill| {
        let problem = format!(
            "the front matter of {} in {place} cannot be read: {}",
            skill.path,
            skill.problem.as_ref()?
        );
        Some(check.warning(problem, "correct its YAML; until then the model gets no description of it"))
    });
    let omitted = found.omissions.iter().map(|omission| {
        check.warning(
            format!("in {place}: {omission}"),
            "check the files' modes and links, and keep to 100 skills",
        )
    });
    (!names.is_empty()).then(|| check.ok(list)).into_iter().chain(broken).chain(omitted).collect()
}
