//! The preset `standard`: patterns on the text, and the same commands in other spellings.

use std::sync::LazyLock;

use regex::bytes::{Regex, RegexSet};

use super::ascii;
use super::effects::{self, has_option, subcommands};
use crate::commands::{Command, Pipe};
use crate::listed;
use crate::options;
use crate::pattern::Remainder;
use crate::verdict::{Refusal, Verdict};

/// One kind of refused command.
struct Danger {
    id: &'static str,
    patterns: &'static [&'static str],
    /// Recognises a command that does it, in any spelling. None for a piece of syntax.
    spelled: Option<fn(&Command) -> bool>,
    /// What to do instead, given the text that matched in lower case.
    advice: fn(&str) -> &'static str,
}

const BY_HAND: &str = "Ask the user to do this.";
const ONLY_TEXT: &str = "This preset refuses those words even as an argument or in quotes. Use the grep tool to \
    search for them, and write_file to put them in a file.";

const DANGERS: &[Danger] = &[
    Danger {
        id: "remove",
        patterns: &[
            r"\brm\s+-[rf]{1,2}\b",
            r"\bdel\s+/[fq]\b",
            r"\brmdir\s+/s\b",
            r";\s*rm\s+-[rf]",
            r"&&\s*rm\s+-[rf]",
            r"\|\|\s*rm\s+-[rf]",
        ],
        spelled: Some(removes_by_force),
        advice: |matched| match matched.ends_with(" -f") || matched.contains("rm -f ") {
            true => "Remove files with plain `rm`, without `-f`.",
            false => "Remove files by name with plain `rm`, and empty folders with `rmdir`.",
        },
    },
    Danger {
        id: "disk",
        patterns: &[
            r"\b(format|mkfs|diskpart)\b\s",
            r"\bdd\s+if=",
            r">\s*/dev/(sd[a-z]|hd[a-z]|vd[a-z]|xvd[a-z]|nvme\d|mmcblk\d|loop\d|dm-\d|md\d|sr\d|nbd\d)",
        ],
        spelled: Some(touches_disk),
        advice: |matched| match matched.split_whitespace().next() {
            Some("dd") => "Copy data with `cp` or `head -c`.",
            Some("format") => "Write an option as `--format=x`. A subcommand named `format` is refused too.",
            _ => "Work on files in the workspace, and leave disks to the user.",
        },
    },
    Danger {
        id: "power",
        patterns: &[r"\b(shutdown|reboot|poweroff)\b"],
        spelled: Some(|command| listed("shutdown reboot poweroff", &command.name)),
        advice: |_| BY_HAND,
    },
    Danger {
        id: "fork-bomb",
        patterns: &[r":\(\)\s*\{.*\};\s*:"],
        spelled: Some(effects::is_fork_bomb),
        advice: |_| "Use a loop that ends.",
    },
    Danger {
        id: "substitution",
        patterns: &[
            r"\$\([^)]+\)",
            r"\$\{[^}]+\}",
            r"`[^`]+`",
            r"\$\(\s*cat\s+",
            r"\$\(\s*curl\s+",
            r"\$\(\s*wget\s+",
            r"\$\(\s*which\s+",
        ],
        spelled: None,
        advice: |matched| match matched.get(..2) {
            Some("${") => {
                "Write `$NAME` without braces. If this is only text, put it in a file with write_file."
            }
            Some("$(") => "Run the inner command first, and use its output in the next one.",
            _ => {
                "Run the command in the backticks first. If they are only text, put it in a file with write_file."
            }
        },
    },
    Danger {
        id: "pipe-to-shell",
        patterns: &[r"\|\s*sh\b", r"\|\s*bash\b", r"\bcurl\b.*\|\s*(sh|bash)", r"\bwget\b.*\|\s*(sh|bash)"],
        spelled: Some(|command| {
            effects::runs_piped_script(command)
                || (command.context.pipe == Pipe::Direct && listed("sh bash", &command.name))
        }),
        advice: |_| "Save the output to a file, read it, and use it in a second command.",
    },
    Danger {
        id: "here-document",
        patterns: &[r"<<\s*EOF"],
        spelled: None,
        advice: |_| "Create the file with write_file.",
    },
    Danger {
        id: "privilege",
        patterns: &[r"\bsudo\b", r"\bchown\b"],
        spelled: Some(|command| listed("sudo chown", &command.name)),
        advice: |_| "Work as the current user, on files that it owns.",
    },
    Danger {
        id: "chmod",
        patterns: &[r"\bchmod\s+[0-7]{3,4}\b"],
        spelled: Some(sets_numeric_mode),
        advice: |_| "Use a symbolic mode, such as `chmod +x`.",
    },
    Danger {
        id: "kill",
        patterns: &[r"\bpkill\b", r"\bkillall\b", r"\bkill\s+-[9]\b"],
        spelled: Some(kills),
        advice: |_| "Use plain `kill` with the id of the process.",
    },
    Danger {
        id: "install",
        patterns: &[
            r"\bnpm\s+install\s+-g\b",
            r"\bpip\s+install\s+--user\b",
            r"\bapt\s+(install|remove|purge)\b",
            r"\byum\s+(install|remove)\b",
            r"\bdnf\s+(install|remove)\b",
        ],
        spelled: Some(installs_outside),
        advice: |matched| match matched {
            _ if matched.contains("npm") => {
                "Install into the project with plain `npm install`, and run it with `npx`."
            }
            _ if matched.contains("pip") => {
                "Make a virtual environment with `python3 -m venv .venv`, and install there."
            }
            _ => "Ask the user to install system packages.",
        },
    },
    Danger {
        id: "docker",
        patterns: &[r"\bdocker\s+run\b", r"\bdocker\s+exec\b"],
        spelled: Some(effects::enters_container),
        advice: |_| "Run the program directly in the workspace.",
    },
    Danger {
        id: "git-push",
        patterns: &[r"\bgit\s+push\b", r"\bgit\s+force\b"],
        spelled: Some(|command| effects::runs_git(command, "push force")),
        advice: |_| "Commit locally and ask the user to push.",
    },
    Danger {
        id: "ssh",
        patterns: &[r"\bssh\b.*@"],
        spelled: Some(|command| {
            command.name == "ssh"
                && command.args().iter().any(|arg| arg.text.contains('@') || arg.text.starts_with("-l"))
        }),
        advice: |_| BY_HAND,
    },
    Danger {
        id: "eval",
        patterns: &[r"\beval\b", r"\bsource\s+.*\.sh\b"],
        spelled: Some(|command| {
            let script =
                command.args().first().is_some_and(|arg| arg.text.to_ascii_lowercase().ends_with(".sh"));
            command.name == "eval" || (listed("source .", &command.name) && script)
        }),
        advice: |_| "Write the command out, or run the script with `bash`.",
    },
];

impl Danger {
    fn is_done_by(&self, command: &Command) -> bool {
        self.spelled.is_some_and(|is_done_by| is_done_by(command))
    }
}

fn patterns() -> impl Iterator<Item = (&'static Danger, &'static str)> {
    DANGERS.iter().flat_map(|danger| danger.patterns.iter().map(move |pattern| (danger, *pattern)))
}

static PATTERNS: LazyLock<RegexSet> = LazyLock::new(|| {
    RegexSet::new(patterns().map(|(_, pattern)| ascii(pattern))).expect("the patterns are valid")
});

pub(super) fn judge(rest: &Remainder) -> Option<Verdict> {
    let in_spelling = |command: &&Command| {
        DANGERS.iter().find(|danger| danger.is_done_by(command)).map(|danger| (danger, command.written()))
    };
    let (danger, matched) = rest
        .texts
        .iter()
        .find_map(|text| in_text(text))
        .or_else(|| rest.commands.iter().find_map(in_spelling))?;
    let is_done = danger.spelled.is_none() || rest.commands.iter().any(|command| danger.is_done_by(command));
    let lower = matched.to_ascii_lowercase();
    let advice = if is_done || lower.starts_with("format") { (danger.advice)(&lower) } else { ONLY_TEXT };
    let advice = format!("{advice} The owner can exempt a command with tools.exec.custom_allow_patterns.");
    Some(Verdict::deny(Refusal::Dangerous, &format!("standard.{}", danger.id), &matched, &advice))
}

fn in_text(text: &str) -> Option<(&'static Danger, String)> {
    let (danger, pattern) = patterns().nth(PATTERNS.matches(text.as_bytes()).iter().next()?)?;
    // A set does not say where it matched, and only a refusal needs to know.
    let found = Regex::new(&ascii(pattern)).ok().and_then(|regex| regex.find(text.as_bytes()));
    Some((danger, found.map_or(text.into(), |found| String::from_utf8_lossy(found.as_bytes()).into_owned())))
}

fn removes_by_force(command: &Command) -> bool {
    let has_switch = |list| command.args().iter().any(|arg| listed(list, &arg.text.to_ascii_lowercase()));
    match command.name.as_str() {
        "rm" => has_option(command, "-r -R -f -F --recursive --force"),
        "del" => has_switch("/f /q"),
        "rmdir" => has_switch("/s"),
        _ => false,
    }
}

fn touches_disk(command: &Command) -> bool {
    let has_input = || command.args().iter().any(|arg| arg.text.to_ascii_lowercase().starts_with("if="));
    effects::makes_file_system(command)
        || effects::redirects_to_disk(command)
        || (command.name == "format" && !command.args().is_empty())
        || (command.name == "dd" && has_input())
}

fn sets_numeric_mode(command: &Command) -> bool {
    let is_numeric = |mode: &&str| mode.len() >= 3 && mode.chars().all(|c| c.is_digit(8));
    command.name == "chmod" && subcommands(command, "").first().is_some_and(is_numeric)
}

fn kills(command: &Command) -> bool {
    let is_kill = |signal: &str| listed("9 KILL SIGKILL", &signal.to_ascii_uppercase());
    if command.name != "kill" {
        return listed("pkill killall", &command.name);
    }
    let mut flags = command.args().iter().take_while(|arg| arg.text != "--");
    let named = options::read(command.args(), &["-s -n --signal"]);
    flags.any(|arg| arg.text.strip_prefix('-').is_some_and(is_kill))
        || named.iter().any(|item| item.is("-s -n --signal") && item.value.is_some_and(is_kill))
}

fn installs_outside(command: &Command) -> bool {
    let has_word = |word| command.args().iter().any(|arg| arg.text.eq_ignore_ascii_case(word));
    match command.name.trim_end_matches(|c: char| c.is_ascii_digit() || c == '.') {
        "npm" => {
            let items = options::read(command.args(), &["--location"]);
            let global = |item: &options::Item| {
                (item.is("-g --global") && item.value != Some("false"))
                    || (item.is("--location") && item.value == Some("global"))
            };
            effects::has_verb(command, "install i in ins inst insta instal isntall add")
                && items.iter().any(global)
        }
        "pip" => has_word("install") && has_word("--user"),
        "python" => (has_word("pip") || has_word("-mpip")) && has_word("install") && has_word("--user"),
        _ => effects::manages_packages(command, "install reinstall remove purge erase"),
    }
}
