//! The preset `developer`: a list of programs, and a few patterns.

use std::collections::HashSet;
use std::ops::Range;
use std::path::Path;
use std::sync::LazyLock;

use regex::bytes::Regex;

use super::ascii;
use super::effects::{first_is, subcommands};
use crate::commands::Command;
use crate::listed;
use crate::pattern::Remainder;
use crate::programs::path_candidates;
use crate::scope::{Scope, is_device, resolve};
use crate::shell::is_builtin;
use crate::verdict::{Refusal, Verdict};

const PROGRAMS: &str = "sh bash git python python3 pip pip3 uv pytest ruff black mypy isort flake8 coverage tox \
    node npm npx pnpm yarn vitest jest tsc eslint prettier ls cat grep find tree wc sort uniq cut tr head tail diff \
    patch jq sed awk rg xargs tee curl wget make cmake tar gzip gunzip zip unzip bzip2 touch mkdir cp mv rm ln \
    chmod env which whoami id date basename dirname realpath stat file du df ps sleep timeout cargo go ruby java \
    javac mvn gradle rustc gcc g++ docker-compose";
/// Wrappers that count for no more than the command that they run.
const TRANSPARENT: &str = "nohup nice";
const COMPOSE_INSPECTS: &str = "ps logs config top images version";

static PATTERN: LazyLock<Regex> = LazyLock::new(|| {
    let patterns = [
        r"rm\s+-rf\s+/\s*$",
        r"rm\s+-rf\s+/[^w]",
        r"\b(sudo|kubectl|mkfs|iptables|systemctl|passwd|useradd|mount|umount)\b",
        r"\bsu\s",
        r"\bchmod\s+777\b",
        r">\s*/dev/",
        r"\bdd\s+if=",
        "`",
    ];
    Regex::new(&ascii(&patterns.join("|"))).expect("the patterns are valid")
});

pub(super) fn judge(rest: &Remainder, scope: &Scope) -> Option<Verdict> {
    dangerous(rest, scope).or_else(|| rest.commands.iter().find_map(|command| unlisted(command, scope)))
}

fn dangerous(rest: &Remainder, scope: &Scope) -> Option<Verdict> {
    let deny = |rule, matched: &str, advice| Some(Verdict::deny(Refusal::Dangerous, rule, matched, advice));
    if rest.line.bare_newline && !rest.commands.is_empty() {
        return deny(
            "developer.newline",
            "\n",
            "Join commands with `&&` or `;`, and create files with write_file.",
        );
    }
    let search = Search { scope, files: rest.commands.iter().flat_map(|command| files(command)).collect() };
    let in_text = rest.texts.iter().find_map(|text| search.first(text).map(|found| lossy(text, found)));
    let matched = in_text.or_else(|| rest.commands.iter().find_map(|command| search.unquoted(command)))?;
    let advice = "Leave system administration to the user, use `$(...)` for backticks, and give narrower modes than 777.";
    deny("developer.pattern", &matched, advice)
}

/// The words of a command that look like file names, such as `mount.py` and `src/mount`.
fn files(command: &Command) -> impl Iterator<Item = &str> {
    let program = command.words.first().map(|word| word.text.as_str()).filter(|word| word.contains('/'));
    let targets = command.redirects.iter().map(|redirect| redirect.target.text.as_str());
    let words = path_candidates(&command.name, command.args()).into_iter().chain(program).chain(targets);
    words.filter(|word| word.contains(['/', '.']) && !word.contains("://"))
}

fn lossy(text: &str, range: Range<usize>) -> String {
    String::from_utf8_lossy(&text.as_bytes()[range]).into_owned()
}

struct Search<'a> {
    scope: &'a Scope,
    files: HashSet<&'a str>,
}

impl Search<'_> {
    /// The first match that is not part of a workspace path or of a harmless device.
    fn first(&self, text: &str) -> Option<Range<usize>> {
        let bytes = text.as_bytes();
        let in_path = |byte: &&u8| !b" \t\n\r'\"`;|&<>()=,".contains(byte);
        let mut from = 0;
        loop {
            let found = PATTERN.find_at(bytes, from)?.range();
            let end = found.end + bytes[found.end..].iter().take_while(in_path).count();
            let start = found.end - bytes[..found.end].iter().rev().take_while(in_path).count();
            if start == found.end || !self.is_harmless(&lossy(text, start..end)) {
                return Some(found);
            }
            from = end;
        }
    }

    fn is_harmless(&self, word: &str) -> bool {
        let path = resolve(self.scope.folder(), word);
        let is_path = (word.starts_with('/') || self.files.contains(word)) && !word.starts_with(['~', '$']);
        is_path && (self.scope.contains(&path) || is_device(&path))
    }

    /// A match that quotes hid: at the start of the command, or in a redirect.
    fn unquoted(&self, command: &Command) -> Option<String> {
        let [.., exact] = command.exact_spellings();
        let unquoted = if command.words.first().is_some_and(|word| self.is_harmless(&word.text)) {
            exact
        } else {
            command.normalised()
        };
        let redirects = command.output_redirects();
        let mut texts = redirects.map(|redirect| format!(">{}", redirect.target.text)).chain([unquoted]);
        texts.find(|text| self.first(text).is_some_and(|found| found.start == 0))
    }
}

fn unlisted(command: &Command, scope: &Scope) -> Option<Verdict> {
    let program = command.words.first()?.text.as_str();
    let deny =
        |rule, matched: &str, advice: &str| Some(Verdict::deny(Refusal::Unlisted, rule, matched, advice));
    let mut name = program;
    if program.contains('/') {
        let path = resolve(&command.context.folder, program);
        let is_known = !program.starts_with(['~', '$']) || program.starts_with("${PWD}");
        if is_known && scope.contains(&path) {
            return None;
        } else if scope.is_installed_program(&path) {
            name = Path::new(program).file_name().and_then(|name| name.to_str()).unwrap_or(program);
        }
    }
    if name == "docker-compose" {
        let valued = "-f -p --file --project-name --project-directory --env-file --profile --ansi --progress \
            --parallel --log-level -H --host -c --context";
        let words = subcommands(command, valued);
        if !words.is_empty() && !first_is(&words, COMPOSE_INSPECTS) {
            let advice = format!("docker-compose may only inspect, with one of: {COMPOSE_INSPECTS}.");
            return deny("developer.compose", &command.written(), &advice);
        }
    }
    if is_builtin(name) || listed(PROGRAMS, name) || listed(TRANSPARENT, name) {
        return None;
    }
    deny(
        "developer.allowlist",
        program,
        &format!("Use a shell builtin, a program in the workspace, or one of: {PROGRAMS}."),
    )
}
