//! The guard through its public API. Every command here is judged and never run.

mod paths;
mod policy;
mod presets;
mod properties;
mod sandboxed;
mod syntax;
mod words;

use std::path::Path;

use operator_guard::{Action, Guard, Preset, Scope};

const DANGEROUS: &str = "dangerous pattern detected";
const TRAVERSAL: &str = "path traversal detected";
const OUTSIDE: &str = "path outside working dir";
const UNLISTED: &str = "not in allowlist";
const BY_RULE: &str = "denied by rule";
const UNPARSED: &str = "cannot be parsed";

fn scope() -> Scope {
    Scope::new(Path::new("/srv/ws"))
}

fn preset(preset: Preset) -> Guard {
    Guard::new(Some(preset), Vec::new(), Vec::new(), Vec::new())
}

/// `allow`, `ask`, or the kind of refusal.
fn outcome(guard: &Guard, scope: &Scope, command: &str) -> String {
    let verdict = guard.judge_command(scope, command, &[]);
    match verdict.action() {
        Action::Allow => "allow".into(),
        Action::Ask => "ask".into(),
        _ => {
            let rest = verdict.reason().strip_prefix("Command blocked by safety guard (").unwrap();
            rest.split_once("): rule ").unwrap().0.into()
        }
    }
}

/// Checks a table with one command a line, in which `⏎` stands for a newline.
#[track_caller]
fn check(guard: &Guard, scope: &Scope, expected: &str, table: &str) {
    let commands =
        table.lines().map(str::trim).filter(|line| !line.is_empty()).map(|line| line.replace('⏎', "\n"));
    let wrong: Vec<String> = commands
        .filter(|command| outcome(guard, scope, command) != expected)
        .map(|command| format!("{command:?}: {:?}", guard.judge_command(scope, &command, &[])))
        .collect();
    assert!(wrong.is_empty(), "expected {expected}:\n{}", wrong.join("\n"));
}
