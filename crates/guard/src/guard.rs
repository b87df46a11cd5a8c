//! The layers in their order. Each only tightens what the ones before it decided.

use crate::commands::Line;
use crate::pattern::{Pattern, Remainder};
use crate::presets::Preset;
use crate::restriction;
use crate::rules::{self, Rule};
use crate::scope::Scope;
use crate::verdict::{Action, Verdict};

/// A policy for commands and tool calls. The default has no preset, pattern or rule.
#[derive(Clone, Debug, Default)]
pub struct Guard {
    preset: Option<Preset>,
    deny: Vec<Pattern>,
    allow: Vec<Pattern>,
    rules: Vec<Rule>,
}

impl Guard {
    /// Without a preset the deny patterns are off, the custom ones too.
    pub fn new(preset: Option<Preset>, deny: Vec<Pattern>, allow: Vec<Pattern>, rules: Vec<Rule>) -> Self {
        Self { preset, deny, allow, rules }
    }

    /// Judges a call of `exec`. `other_args` are the call's other arguments, which rules may match.
    pub fn judge_command(&self, scope: &Scope, command: &str, other_args: &[(&str, &str)]) -> Verdict {
        let line = match Line::parse(command, scope) {
            Ok(line) => line,
            Err(unparsed) => return unparsed.verdict(),
        };
        let verdict = self.judge_line(self.preset, &line, scope, other_args);
        if verdict.action() != Action::Deny || self.preset != Some(Preset::Standard) {
            return verdict;
        }
        let would = match self.judge_line(Some(Preset::Confined), &line, scope, other_args).action() {
            Action::Allow => "run this command",
            Action::Ask => "ask for approval instead",
            Action::Deny => return verdict,
        };
        verdict.with_advice(&format!("The preset `confined` (tools.exec.preset) would {would}."))
    }

    /// Judges a call of any other tool by the rules. None if no rule matches.
    pub fn judge_call(&self, tool: &str, args: &[(&str, &str)]) -> Option<Verdict> {
        rules::judge_call(&self.rules, tool, args)
    }

    fn judge_line(
        &self,
        preset: Option<Preset>,
        line: &Line,
        scope: &Scope,
        other_args: &[(&str, &str)],
    ) -> Verdict {
        let layers: [&dyn Fn() -> Option<Verdict>; 3] = [
            &|| restriction::judge(line, scope, preset == Some(Preset::Confined)),
            &|| self.judge_patterns(preset?, line, scope),
            &|| rules::judge_line(&self.rules, line, other_args),
        ];
        Verdict::strictest(layers.iter().filter_map(|layer| layer())).unwrap_or_else(|| Verdict::allow(""))
    }

    fn judge_patterns(&self, preset: Preset, line: &Line, scope: &Scope) -> Option<Verdict> {
        let rest = Remainder::new(line, &self.allow);
        match preset.judge(&rest, scope) {
            Some(verdict) if verdict.action() == Action::Deny => Some(verdict),
            milder => rest.denied_by(&self.deny).or(milder),
        }
    }
}
