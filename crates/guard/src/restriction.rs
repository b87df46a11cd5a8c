//! The workspace restriction and the protected paths: which words name a path, and whether they may.

use std::path::Path;

use crate::commands::{Command, Line};
use crate::listed;
use crate::programs::path_candidates;
use crate::scope::{Access, Scope, after_home, after_variable, is_device, resolve};
use crate::shell::{Arg, is_name_char};
use crate::verdict::{Refusal, Verdict};
use crate::writes::changed_paths;

/// Top-level folders that tell a path from a route such as `/api/users`, where a value could be either.
const ROOTS: &str = "bin boot data dev etc home lib lib32 lib64 media mnt nix opt private proc root run sbin snap \
    srv sys tmp usr var Applications Library System Users Volumes";
/// Variables and keys whose value is no path, or a list of folders that are only searched.
const TEXT_KEYS: &str = "PATH IFS FS OFS RS ORS PS1 PS2 PS4 GLOBIGNORE HISTIGNORE";
const TEXT_KEY_ENDINGS: &str =
    "url uri route endpoint href homepage pattern regex sep separator delim delimiter";

#[derive(Clone, Copy)]
struct Check<'a> {
    scope: &'a Scope,
    /// Paths that the sandbox allows are left to it. Otherwise even a `../` that stays inside is refused.
    confined: bool,
    /// What the command is about to do with the path.
    wanted: Access,
    folder: &'a Path,
}

/// The first path in the line that may not be named.
pub(crate) fn judge(line: &Line, scope: &Scope, confined: bool) -> Option<Verdict> {
    if !scope.is_restricted() {
        return None;
    }
    let start = Check { scope, confined, wanted: Access::Read, folder: scope.folder() };
    start.location(scope.folder(), &scope.folder().to_string_lossy()).or_else(|| {
        line.commands
            .iter()
            .find_map(|command| Check { folder: &command.context.folder, ..start }.command(command))
    })
}

impl Check<'_> {
    fn command(&self, command: &Command) -> Option<Verdict> {
        let program = command.words.first().map(|word| word.text.as_str()).filter(|word| word.contains('/'));
        let mut redirects = command.redirects.iter().filter(|redirect| redirect.opens_file());
        let writing = Check { wanted: Access::Write, ..*self };
        (program.filter(|word| !self.is_program(word)).and_then(|word| self.path(word)))
            .or_else(|| command.values.iter().find_map(|value| self.value(&value.text)))
            .or_else(|| self.arguments(command))
            .or_else(|| redirects.find_map(|redirect| self.path(&redirect.target.text)))
            .or_else(|| changed_paths(command).into_iter().find_map(|word| writing.if_read_only(word)))
    }

    /// Judges a word again, if it passed only because it may be read.
    fn if_read_only(&self, word: &str) -> Option<Verdict> {
        let access = self.scope.access(&self.scope.resolve(self.folder, word), self.confined);
        if access == Access::Read { self.path(word) } else { None }
    }

    fn is_program(&self, word: &str) -> bool {
        word.starts_with('/')
            && !word.contains("..")
            && self.scope.is_installed_program(&resolve(self.folder, word))
    }

    fn arguments(&self, command: &Command) -> Option<Verdict> {
        // A wrapped command is judged on its own.
        let mut args = command.args().to_vec();
        for range in &command.wrapped {
            args[range.clone()].fill(Arg::default());
        }
        let assigns = listed("export declare typeset local readonly env", &command.name);
        path_candidates(&command.name, &args).into_iter().find_map(|word| {
            if assigns && word.contains('=') { self.value(word) } else { self.argument(word) }
        })
    }

    /// A variable's value is as often a route or a pattern, so only an unmistakable path counts.
    fn value(&self, word: &str) -> Option<Verdict> {
        let value = value_of(word)?;
        let doubtful = value.starts_with('/') && !self.has_known_root(value) && !value.contains('*');
        if doubtful || value.contains(char::is_whitespace) || self.is_program(value) {
            return None;
        }
        self.argument(value)
    }

    fn argument(&self, word: &str) -> Option<Verdict> {
        let value = value_of(word)?;
        if value.len() < word.len() && word.starts_with(char::is_uppercase) && self.is_program(value) {
            // `make CC=/usr/bin/gcc` names a program to run.
            return None;
        }
        // `@file` reads a file, but `@~` is git's name for the previous commit.
        let value = value.strip_prefix('@').filter(|file| *file != "~").unwrap_or(value);
        match value.split_once(':') {
            Some((scheme, rest)) if is_key(scheme) && is_file_scheme(scheme) => {
                self.path(&file_url_path(rest))
            }
            Some((scheme, rest)) if is_key(scheme) && (rest.starts_with("//") || scheme.contains('@')) => {
                None
            }
            _ if self.may_be_path(value) => self.path_or_list(value),
            _ => None,
        }
    }

    /// Of `a:b` only the start is sure to be local: the rest may be in a container or on another host.
    fn path_or_list(&self, word: &str) -> Option<Verdict> {
        let head = word.split(':').next().filter(|_| !word.contains("..")).unwrap_or(word);
        let climbing = word.split([':', ',']).skip(1).filter(|entry| entry.starts_with("../"));
        let is_inside = word.starts_with('/') && self.scope.contains(&resolve(self.folder, word));
        [if is_inside { word } else { head }].into_iter().chain(climbing).find_map(|path| self.path(path))
    }

    /// False for code, prose and patterns that only happen to hold a slash.
    fn may_be_path(&self, word: &str) -> bool {
        let Some(below_root) = word.strip_prefix('/') else {
            let first = word.split('/').next().unwrap_or(word);
            let is_script = word.starts_with("s/") && word.contains(['^', '\\', '*', '[', '|']);
            return !is_script
                && !first.ends_with(" ..")
                && !word.contains('\n')
                && !first.contains(['(', '\'', '"', ';', '|', '<']);
        };
        let first = below_root.split('/').next().unwrap_or(below_root);
        let is_pattern =
            first.contains(['^', '\\', '(', '|', '<', '>', '=', ';', '\n']) || first.starts_with("* ");
        let is_label = below_root.starts_with('/') && !below_root.trim_start_matches('/').is_empty();
        // A chat command such as `/start now`.
        let is_prose =
            first.starts_with(' ') || (first == below_root && first.contains(' ') && !first.contains('.'));
        self.has_known_root(word) || !(is_pattern || is_label || is_prose)
    }

    fn has_known_root(&self, path: &str) -> bool {
        let root = path.split('/').find(|segment| !segment.is_empty() && *segment != ".").unwrap_or_default();
        root == ".."
            || listed(ROOTS, root)
            || self.scope.workspace().iter().nth(1).is_some_and(|own| own == root)
    }

    /// Judges a word that is taken to be a path.
    fn path(&self, word: &str) -> Option<Verdict> {
        let traversal = |advice| Some(Verdict::deny(Refusal::Traversal, "workspace.traversal", word, advice));
        if !self.confined && word.split(['/', '\\']).rev().skip(1).any(|segment| segment == "..") {
            return traversal("Name it without `../`: from the current folder, or by its full path.");
        } else if names_home(word) && !(self.confined && after_home(word).is_some()) {
            let advice =
                "Use a path relative to the workspace, which is the only home folder that commands have.";
            return Some(Verdict::deny(Refusal::Outside, "workspace.home", word, advice));
        } else if self.starts_somewhere_unknown(word) {
            return None;
        }
        let path = self.scope.resolve(self.folder, word);
        let climbs = word.split('/').any(|segment| segment == "..");
        // Too many `..` end at the root, where they were not meant to.
        let is_known = self.scope.access(&path, self.confined) != Access::None && path != Path::new("/");
        if climbs && !self.scope.contains(&path) && (!is_known || is_device(&path)) {
            return traversal("It leads out of the workspace. Use a path inside it.");
        }
        self.location(&path, word)
    }

    fn starts_somewhere_unknown(&self, word: &str) -> bool {
        if after_home(word).is_some() {
            return false;
        }
        let after_unknown_cd = !word.starts_with('/') && self.folder.to_string_lossy().contains("${");
        after_unknown_cd || (word.starts_with('$') && after_variable(word, "PWD").is_none())
    }

    fn location(&self, path: &Path, word: &str) -> Option<Verdict> {
        let access = self.scope.access(path, self.confined);
        let workspace = self.scope.workspace().display();
        let (rule, advice) = if self.scope.protects(path) {
            (
                "workspace.protected",
                "The bot's configuration, secrets and state are closed to commands. Use other files.".into(),
            )
        } else if access >= self.wanted {
            return None;
        } else if access == Access::Read {
            (
                "workspace.read-only",
                format!("It can be read but not changed. Work on a copy inside {workspace}."),
            )
        } else if path.starts_with("/tmp") || path.starts_with("/var/tmp") {
            ("workspace.outside", "Write \"$TMPDIR\" in place of that temporary folder.".into())
        } else {
            let advice = format!(
                "Use a path inside {workspace}, or \"$TMPDIR\" for scratch files. The owner can add folders to \
                 tools.shell.allowed_paths, or to tools.shell.read_only_paths if they are only to be read."
            );
            ("workspace.outside", advice)
        };
        Some(Verdict::deny(Refusal::Outside, rule, word, &advice))
    }
}

fn is_key(text: &str) -> bool {
    text.chars().all(|c| is_name_char(c) || "-+@".contains(c) || c == '.') && !text.starts_with('.')
}

/// The value of `key=value`, or any other word whole. None if the key says that it is no path.
fn value_of(word: &str) -> Option<&str> {
    let Some((key, value)) = word.split_once('=').filter(|(key, _)| is_key(key)) else { return Some(word) };
    let lower = key.to_ascii_lowercase();
    let is_text = listed(TEXT_KEYS, key) || TEXT_KEY_ENDINGS.split(' ').any(|ending| lower.ends_with(ending));
    (!is_text || value.starts_with("file:")).then_some(value)
}

/// `~`, `~user` or `$HOME`, but not a version such as `~1.2` or a backup's suffix such as `~*`.
fn names_home(word: &str) -> bool {
    let user = word.strip_prefix('~').and_then(|rest| rest.split(['/', ':']).next());
    let is_user = |name: &str| {
        let is_name = name.starts_with(|c: char| c.is_ascii_alphabetic() || c == '_') && is_key(name);
        is_name || name.is_empty() || name.starts_with("${")
    };
    user.is_some_and(is_user) || after_variable(word, "HOME").is_some()
}

/// `file` or `git+file`.
fn is_file_scheme(scheme: &str) -> bool {
    scheme.rsplit('+').next().is_some_and(|last| last.eq_ignore_ascii_case("file"))
}

/// The path of a `file:` URL, given what follows the colon.
fn file_url_path(rest: &str) -> String {
    let after_slashes = rest.strip_prefix("//");
    let path = after_slashes.map_or(rest, |host| {
        host.strip_prefix("localhost").or(host.strip_prefix("127.0.0.1")).unwrap_or(host)
    });
    percent_encoding::percent_decode_str(path).decode_utf8_lossy().into_owned()
}
