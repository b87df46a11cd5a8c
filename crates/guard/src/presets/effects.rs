//! What a command does, however it is spelled. More than one preset asks these questions.

use std::path::Path;

use crate::commands::{Command, Pipe};
use crate::listed;
use crate::options::{self, has, operands};
use crate::scope::resolve;

const DISKS: &str = "sd hd vd xvd nvme mmcblk loop dm- md sr nbd disk mapper/";
const READING_VERBS: &str = "list ls search show info help history run";

/// The operands of a command whose options before the subcommand include these `valued` ones.
pub(super) fn subcommands<'a>(command: &'a Command, valued: &str) -> Vec<&'a str> {
    operands(&options::read(command.args(), &[valued])).collect()
}

pub(super) fn first_is(words: &[&str], list: &str) -> bool {
    words.first().is_some_and(|word| listed(list, &word.to_ascii_lowercase()))
}

pub(super) fn runs_git(command: &Command, list: &str) -> bool {
    let valued = "-C -c --git-dir --work-tree --namespace --config-env";
    match command.name.strip_prefix("git-") {
        Some(subcommand) => listed(list, subcommand),
        None => command.name == "git" && first_is(&subcommands(command, valued), list),
    }
}

pub(super) fn enters_container(command: &Command) -> bool {
    let valued = "-H -c -l --host --context --config --log-level --tlscacert --tlscert --tlskey";
    command.name == "docker"
        && match &subcommands(command, valued)[..] {
            ["container", words @ ..] | words => first_is(words, "run exec"),
        }
}

/// Whether the subcommand is one of `verbs`, for a program with too many options to list: a word right
/// after an option may be its value, so the next one counts as well.
pub(super) fn has_verb(command: &Command, verbs: &str) -> bool {
    let mut after_option = false;
    for word in command.args().iter().map(|arg| arg.text.as_str()) {
        if word.starts_with('-') {
            after_option = !word.contains('=');
        } else if first_is(&[word], verbs) {
            return true;
        } else if !std::mem::take(&mut after_option) || listed(READING_VERBS, word) {
            break;
        }
    }
    false
}

/// Whether apt, yum or dnf is told to do one of `verbs`.
pub(super) fn manages_packages(command: &Command, verbs: &str) -> bool {
    listed("apt apt-get aptitude yum dnf microdnf", &command.name) && has_verb(command, verbs)
}

pub(super) fn makes_file_system(command: &Command) -> bool {
    command.name.starts_with("mkfs.") || listed("mkfs mke2fs mkdosfs diskpart", &command.name)
}

pub(super) fn is_disk(folder: &Path, word: &str) -> bool {
    let path = resolve(folder, word);
    let device = path.to_str().and_then(|path| path.strip_prefix("/dev/"));
    device.is_some_and(|name| DISKS.split(' ').any(|kind| name.starts_with(kind)))
}

pub(super) fn redirects_to_disk(command: &Command) -> bool {
    command.output_redirects().any(|redirect| is_disk(&command.context.folder, &redirect.target.text))
}

/// A function that starts copies of itself.
pub(super) fn is_fork_bomb(command: &Command) -> bool {
    let program = command.words.first().map(|word| word.text.as_str());
    command.context.concurrent && program.is_some() && command.context.function.as_deref() == program
}

pub(super) fn runs_piped_script(command: &Command) -> bool {
    command.runs_stdin && command.context.pipe != Pipe::None
}

pub(super) fn has_option(command: &Command, names: &str) -> bool {
    has(&options::read(command.args(), &[]), names)
}
