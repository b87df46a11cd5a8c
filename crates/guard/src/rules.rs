//! Permission rules: the first that matches a call decides.

use regex::Regex;

use crate::commands::{Command, Line};
use crate::pattern::compile;
use crate::verdict::{Action, Refusal, Verdict};

const EXEC: &str = "exec";
const EXEC_ALIASES: [&str; 2] = ["run_shell_command", "workspace_exec"];

/// Selects tools: `*`, or a regex for the whole name. `run_shell_command` and `workspace_exec` mean `exec`.
#[derive(Clone, Debug)]
pub struct ToolName(Option<Regex>);

impl ToolName {
    pub fn new(name: &str) -> Result<Self, String> {
        match name {
            "" => Err("the tool name is empty; write `*` for every tool".into()),
            "*" => Ok(Self(None)),
            _ => {
                // Alone first, so that a stray bracket cannot close the group and the error shows what was written.
                let alone = compile(name, false)?;
                let whole = Regex::new(&format!("^(?:{alone})$")).map_err(|error| error.to_string())?;
                Ok(Self(Some(whole)))
            }
        }
    }

    pub fn matches(&self, tool: &str) -> bool {
        let Some(regex) = &self.0 else { return true };
        // An alias counts only where it is spelled out: `.*_command` does not select `exec`.
        let by_alias = |alias: &&str| regex.as_str().contains(alias) && regex.is_match(alias);
        regex.is_match(tool) || (tool == EXEC && EXEC_ALIASES.iter().any(by_alias))
    }
}

/// One entry of `permissions.rules`.
#[derive(Clone, Debug)]
pub struct Rule {
    tool: ToolName,
    args: Vec<(String, Regex)>,
    action: Action,
}

impl Rule {
    /// `args` pairs an argument's name with a regex, which must match somewhere in its value.
    pub fn new(tool: ToolName, args: &[(&str, &str)], action: Action) -> Result<Self, String> {
        let compiled = args.iter().map(|&(name, pattern)| {
            let regex = compile(pattern, false).map_err(|error| format!("argument `{name}`: {error}"))?;
            Ok((name.to_owned(), regex))
        });
        Ok(Self { tool, args: compiled.collect::<Result<_, String>>()?, action })
    }

    fn matches(&self, tool: &str, args: &[(&str, &str)]) -> bool {
        let given = |(name, regex): &(String, Regex)| {
            args.iter().any(|(key, value)| key == name && regex.is_match(value))
        };
        self.tool.matches(tool) && self.args.iter().all(given)
    }

    fn matches_command(&self, command: &str, other_args: &[(&str, &str)]) -> bool {
        let others = other_args.iter().copied().filter(|(name, _)| *name != "command");
        self.matches(EXEC, &others.chain([("command", command)]).collect::<Vec<_>>())
    }

    fn verdict(&self, index: usize, matched: &str) -> Verdict {
        let id = format!("permissions.rules[{index}]");
        match self.action {
            Action::Allow => Verdict::allow(&id),
            Action::Ask => Verdict::ask(&id, matched, "The owner wants to approve such calls."),
            Action::Deny => {
                let advice =
                    "The owner forbids such calls. Do it another way, or ask the owner to change the rule.";
                Verdict::deny(Refusal::Rule, &id, matched, advice)
            }
        }
    }
}

pub(crate) fn judge_call(rules: &[Rule], tool: &str, args: &[(&str, &str)]) -> Option<Verdict> {
    let (index, rule) = rules.iter().enumerate().find(|(_, rule)| rule.matches(tool, args))?;
    let named = args.iter().filter(|(key, _)| rule.args.iter().any(|(name, _)| name == key));
    let matched = named.fold(tool.to_owned(), |text, (key, value)| format!("{text} {key}={value}"));
    Some(rule.verdict(index, &matched))
}

/// Each simple command finds its own rule, and the strictest wins.
pub(crate) fn judge_line(rules: &[Rule], line: &Line, other_args: &[(&str, &str)]) -> Option<Verdict> {
    if rules.is_empty() {
        return None;
    }
    let commands = line.commands.iter().filter(|command| !command.fragment);
    let found: Vec<_> = commands.map(|command| (rule_for(rules, command, other_args), command)).collect();
    // A deny rule sees the whole line too. Where its match lies within one command, order has decided already.
    let whole = rules.iter().enumerate().find(|(_, rule)| {
        let within_one =
            || found.iter().any(|(_, command)| rule.matches_command(&command.written(), other_args));
        rule.matches_command(line.text, other_args)
            && (found.is_empty() || (rule.action == Action::Deny && !within_one()))
    });
    let own = found
        .iter()
        .filter_map(|(index, command)| index.map(|index| rules[index].verdict(index, &command.written())));
    Verdict::strictest(own.chain(whole.map(|(index, rule)| rule.verdict(index, line.text))))
}

fn rule_for(rules: &[Rule], command: &Command, other_args: &[(&str, &str)]) -> Option<usize> {
    let all = command.all_spellings();
    // `^ls ` must allow neither `./ls x` nor `LD_PRELOAD=x ls x`.
    let exact =
        if command.values.is_empty() { command.exact_spellings().to_vec() } else { vec![command.written()] };
    rules.iter().position(|rule| {
        let spellings = if rule.action == Action::Allow { &exact } else { &all };
        spellings.iter().any(|text| rule.matches_command(text, other_args))
    })
}
