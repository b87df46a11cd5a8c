//! Permission rules and the tools that they name. A rule that could never fire is an error.

use operator_guard::{Action, Rule, ToolName};

use super::settings::{self, PermissionRule};
use crate::config::load::report::Report;
use crate::config::load::spelling;

/// A built-in tool's name, and those of its parameters.
pub(crate) type ToolSignature = (&'static str, Vec<&'static str>);

pub(super) fn permission_rule(
    rule: &PermissionRule,
    path: &str,
    tools: &[ToolSignature],
    report: &mut Report,
) -> Option<Rule> {
    let tool = report.accept(&format!("{path}.tool"), tool_name(&rule.tool, tools));
    for name in rule.args.keys() {
        if let Some(tool) = tool.as_ref().filter(|_| !may_name_mcp_tool(&rule.tool)) {
            report.accept(&format!("{path}.args.{name}"), check_argument(tool, name, tools));
        }
    }
    let action = match rule.action {
        Some(settings::Action::Allow) => Action::Allow,
        Some(settings::Action::Ask) => Action::Ask,
        Some(settings::Action::Deny) | None => Action::Deny,
    };
    let args: Vec<_> = rule.args.iter().map(|(name, pattern)| (name.as_str(), pattern.as_str())).collect();
    report.accept(&format!("{path}.args"), Rule::new(tool?, &args, action))
}

pub(super) fn tool_name(written: &str, tools: &[ToolSignature]) -> Result<ToolName, String> {
    let whole = ToolName::new(written)?;
    for name in alternatives(written) {
        let tool = ToolName::new(name)?;
        let known = tools.iter().map(|(name, _)| *name).collect::<Vec<_>>();
        if !may_name_mcp_tool(name) && !known.iter().any(|known| tool.matches(known)) {
            let remedy = match spelling::nearest(name, known.iter().copied()) {
                _ if name.ends_with("_*") => "this is a regular expression, so write .* for *".into(),
                Some(right) => format!("did you mean {right}?"),
                None => format!("expected *, mcp_SERVER_TOOL or one of {}", known.join(", ")),
            };
            return Err(format!("unknown tool \"{name}\"; {remedy}"));
        }
    }
    Ok(whole)
}

/// The parts of `a|b` or `^(a|b)$`, so that a slip in one of them is found; any other pattern whole.
fn alternatives(pattern: &str) -> Vec<&str> {
    let bare = pattern.trim_start_matches('^').trim_end_matches('$');
    let bare = bare.strip_prefix('(').and_then(|rest| rest.strip_suffix(')')).unwrap_or(bare);
    let bare = bare.strip_prefix("?:").unwrap_or(bare);
    if bare.contains(['(', ')', '[', '\\']) { vec![pattern] } else { bare.split('|').collect() }
}

/// Judged by the literal start of the pattern, since a server's tools are known only once it runs.
fn may_name_mcp_tool(pattern: &str) -> bool {
    alternatives(pattern).into_iter().any(|name| {
        let name = name.trim_start_matches('^');
        match name.find(|c: char| !c.is_alphanumeric() && c != '_' && c != '-') {
            _ if name.ends_with("_*") => false,
            Some(end) => {
                name.starts_with("mcp_") || "mcp_".starts_with(&name[..end]) || name.contains("|mcp_")
            }
            None => name.strip_prefix("mcp_").is_some_and(|rest| rest.contains('_')),
        }
    })
}

fn check_argument(tool: &ToolName, name: &str, tools: &[ToolSignature]) -> Result<(), String> {
    let named = tools.iter().filter(|(known, _)| tool.matches(known));
    let known: std::collections::BTreeSet<&str> = named.flat_map(|(_, args)| args).copied().collect();
    if known.contains(name) {
        return Ok(());
    }
    Err(format!("the tool has no such argument; expected one of {}", Vec::from_iter(known).join(", ")))
}
