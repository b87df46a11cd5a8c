//! The arguments of `git`, how they are split into words, and the options that are refused.

use operator_guard::{quote_words, split_words};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

/// Words take many times the memory of their text, and the guard refuses a far shorter command anyway.
const MAX_ARGS_BYTES: usize = 256 << 10;
/// Each runs a program, or lets a file in the workspace name one.
const REFUSED_OPTIONS: [&str; 7] =
    ["upload-pack", "receive-pack", "exec", "config", "config-env", "template", "separate-git-dir"];
/// The options of `clone`, `fetch`, `pull` and `push` whose value may be the next word.
const VALUE_OPTIONS: &str = "-b -j -o -s -X --branch --deepen --depth --filter --jobs --negotiation-tip \
    --origin --push-option --reference --refmap --server-option --shallow-exclude --shallow-since \
    --strategy --strategy-option";

/// Run git with stored credentials, for private repositories. clone takes a URL and fills repos/NAME.
#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
pub(crate) struct Git {
    /// The subcommand.
    pub(crate) operation: GitOperation,
    /// What follows it, quoted as in a shell.
    pub(crate) args: Option<String>,
    /// The repository's folder.
    pub(crate) working_dir: Option<String>,
    /// Only the HTTP API sets this.
    #[schemars(skip)]
    pub(crate) branch: Option<String>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub(crate) enum GitOperation {
    Add,
    Blame,
    Branch,
    Checkout,
    Clone,
    Commit,
    Diff,
    Fetch,
    Log,
    Pull,
    Push,
    Show,
    Stash,
    Status,
}

impl GitOperation {
    pub(crate) fn name(self) -> String {
        format!("{self:?}").to_lowercase()
    }

    pub(crate) fn reaches_remote(self) -> bool {
        matches!(self, Self::Clone | Self::Fetch | Self::Pull | Self::Push)
    }
}

impl Git {
    /// The command that it stands for.
    pub(crate) fn command_line(&self) -> String {
        let words = self.split().unwrap_or_else(|_| self.args.iter().cloned().collect());
        quote_words(&[vec!["git".into(), self.operation.name()], words].concat())
    }

    /// What follows `git OPERATION`, or why it is refused.
    pub(crate) fn words(&self) -> Result<Vec<String>, String> {
        if self.branch.as_ref().is_some_and(|branch| branch.starts_with(['-', '+', ':'])) {
            return Err("branch must be the name of a branch".into());
        }
        let words = self.split().map_err(|why| format!("args cannot be split into words: {why}"))?;
        let refused = match self.operation {
            operation if operation.reaches_remote() => {
                words.iter().find(|word| runs_program_remotely(word, operation))
            }
            _ => None,
        };
        match refused.or_else(|| runs_program(&words)).and_then(|word| word.split(['=', ' ']).next()) {
            Some(option) => Err(format!("{option} is refused, because it makes git run another program.")),
            None => Ok(words),
        }
    }

    fn split(&self) -> Result<Vec<String>, String> {
        let args = self.args.as_deref().unwrap_or_default();
        if args.len() > MAX_ARGS_BYTES {
            return Err(format!("it has more than {MAX_ARGS_BYTES} bytes"));
        }
        let mut words = split_words(args)?;
        let Some(branch) = self.branch.clone().filter(|branch| !branch.is_empty()) else { return Ok(words) };
        match (self.operation, GitWords::sort(&words).operands.len()) {
            (GitOperation::Clone, _) => words.insert(0, format!("--branch={branch}")),
            (GitOperation::Checkout, 0) => words.push(branch),
            (operation, 0) if operation.reaches_remote() => words.extend(["origin".into(), branch]),
            (operation, 1) if operation.reaches_remote() => words.push(branch),
            _ => {}
        }
        Ok(words)
    }
}

/// The words of an operation that reaches a remote.
#[derive(Default)]
pub(crate) struct GitWords {
    /// Each with its value, if that is a word of its own.
    pub(crate) options: Vec<Vec<String>>,
    /// The remote or URL, and then refs.
    pub(crate) operands: Vec<String>,
}

impl GitWords {
    pub(crate) fn sort(words: &[String]) -> Self {
        let mut sorted = Self::default();
        let mut words = words.iter().cloned();
        while let Some(word) = words.next() {
            if word == "--" {
                sorted.operands.extend(words.by_ref());
            } else if VALUE_OPTIONS.split_whitespace().any(|option| option == word) {
                sorted.options.push([word].into_iter().chain(words.next()).collect());
            } else if word.starts_with('-') {
                sorted.options.push(vec![word]);
            } else {
                sorted.operands.push(word);
            }
        }
        sorted
    }

    /// Whether any word could be the long option `name`.
    pub(crate) fn has(&self, name: &str) -> bool {
        self.options.iter().flatten().chain(&self.operands).any(|word| abbreviates(word, name))
    }

    pub(crate) fn joined(&self) -> Vec<String> {
        [self.options.concat(), vec!["--".into()], self.operands.clone()].concat()
    }
}

fn long_name(word: &str) -> Option<&str> {
    word.strip_prefix("--")?.split('=').next().filter(|name| !name.is_empty())
}

fn abbreviates(word: &str, name: &str) -> bool {
    long_name(word).is_some_and(|written| name.starts_with(written))
}

/// Options' values are checked too, since only git knows for sure which words are values.
fn runs_program_remotely(word: &str, operation: GitOperation) -> bool {
    let cluster = word.strip_prefix('-').filter(|letters| !letters.starts_with('-')).unwrap_or_default();
    let flags = cluster.split(['b', 'j', 'o', 's', 'X']).next().unwrap_or_default();
    let clone_flags = cluster.split(['b', 'j', 'o']).next().unwrap_or_default();
    let helper = word.trim_start_matches("--repo=").split_once("::").map(|(helper, _)| helper);
    REFUSED_OPTIONS.iter().any(|name| abbreviates(word, name))
        || flags.contains('c')
        || operation == GitOperation::Clone && clone_flags.contains(['c', 'u'])
        || helper.is_some_and(|name| name.chars().all(|c| c.is_ascii_alphanumeric() || "+.-".contains(c)))
}

/// Allows messages, search terms and paths, and `-c` where it is the operation's own option.
fn runs_program(words: &[String]) -> Option<&String> {
    let is_text = |index: usize| {
        let before = index.checked_sub(1).map_or("", |before| words[before].as_str());
        matches!(before, "-m" | "-am" | "--message" | "--grep" | "-S" | "-G")
    };
    let options = words.iter().enumerate().take_while(|(_, word)| *word != "--");
    options.filter(|&(index, _)| !is_text(index)).find_map(|(index, word)| {
        let setting = match word.strip_prefix("-c") {
            Some("") => words.get(index + 1).map(String::as_str),
            glued => glued,
        };
        let refused = setting.is_some_and(|setting| setting.contains('='))
            || long_name(word).is_some_and(|name| name == "ext-diff" || REFUSED_OPTIONS.contains(&name))
            || word.starts_with("ext::");
        refused.then_some(word)
    })
}

#[cfg(test)]
mod tests {
    use super::GitOperation::*;
    use super::*;

    fn git(operation: GitOperation, args: &str) -> Git {
        Git { operation, args: Some(args.into()), working_dir: None, branch: None }
    }

    #[test]
    fn options_that_run_programs_are_refused_in_every_spelling() {
        for (operation, args) in [
            (Fetch, "--upload-pack=x origin"),
            (Fetch, "--upl x origin"),
            (Pull, "--server-op -o --upload-pack=x"),
            (Push, "--receive=x"),
            (Push, "--exec x"),
            (Push, "--repo=ext::x"),
            (Clone, "-qu x url"),
            (Clone, "-scA.b=c url"),
            (Clone, "--conf=a.b=c url"),
            (Clone, "--templ=dir url"),
            (Clone, "'ext::sh -c x'"),
            (Fetch, "fd::3"),
            (Status, "-c core.fsmonitor=x"),
            (Diff, "--ext-diff"),
            (Log, "'unclosed"),
        ] {
            assert!(git(operation, args).words().is_err(), "{operation:?} {args}");
        }
    }

    #[test]
    fn their_harmless_neighbours_pass() {
        for (operation, args) in [
            (Push, "-u origin HEAD -oci.skip"),
            (Pull, "--rebase -Xpatience"),
            (Clone, "-bcurrent ssh://git@[::1]/a.git"),
            (Commit, "-m '--upload-pack is refused'"),
            (Branch, "-c old new"),
            (Add, "-u -- --exec"),
            (Log, "-c -S ext::x"),
        ] {
            assert!(git(operation, args).words().is_ok(), "{operation:?} {args}");
        }
    }

    #[test]
    fn the_command_line_keeps_operators_as_text() {
        assert_eq!(git(Status, "; touch $(x)").command_line(), "git status ';' touch '$(x)'");
        assert_eq!(
            Git { branch: Some("dev".into()), ..git(Push, "-u") }.command_line(),
            "git push -u origin dev"
        );
    }
}
