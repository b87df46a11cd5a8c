//! The preset `confined`: it judges the programs that run, never raw text, and leaves the rest to the sandbox.

use std::path::Path;

use super::effects::{self, first_is, has_option, subcommands};
use crate::commands::{Command, Pipe};
use crate::listed;
use crate::pattern::Remainder;
use crate::scope::{Scope, after_variable, resolve};
use crate::shell::{Redirect, UNKNOWN};
use crate::verdict::{Refusal, Verdict};
use crate::wrappers::SHELLS;

const PRIVILEGE: &str = "sudo sudoedit su doas pkexec run0 runuser chroot nsenter setcap visudo passwd chpasswd \
    useradd userdel usermod adduser deluser groupadd groupdel insmod rmmod modprobe";
const POWER: &str = "shutdown reboot poweroff halt kexec";
const DISK: &str = "fdisk sfdisk cfdisk gdisk sgdisk parted wipefs blkdiscard mkswap swapon swapoff losetup \
    cryptsetup mdadm diskutil umount";
const PACKAGE_VERBS: &str = "install reinstall localinstall remove purge erase autoremove update upgrade \
    dist-upgrade full-upgrade downgrade build-dep add del in rm up refresh";

pub(super) fn judge(rest: &Remainder, scope: &Scope) -> Option<Verdict> {
    let verdicts =
        rest.commands.iter().filter_map(|command| refusal(command).or_else(|| question(command, scope)));
    Verdict::strictest(verdicts.chain(runs_download(rest)))
}

fn refusal(command: &Command) -> Option<Verdict> {
    let (rule, advice) = if listed(PRIVILEGE, &command.name) {
        ("confined.privilege", "Commands cannot gain privileges. Work as the current user.")
    } else if changes_power(command) {
        ("confined.power", "Ask the user to stop or restart the machine.")
    } else if changes_disk(command) {
        ("confined.disk", "Work on files in the workspace, and leave disks to the user.")
    } else if changes_packages(command) {
        (
            "confined.packages",
            "Install into the project (a virtual environment, `npm install`), or ask the user.",
        )
    } else if effects::is_fork_bomb(command) {
        ("confined.fork-bomb", "The function starts copies of itself. Use a loop that ends.")
    } else {
        return None;
    };
    Some(Verdict::deny(Refusal::Dangerous, rule, &command.written(), advice))
}

fn question(command: &Command, scope: &Scope) -> Option<Verdict> {
    let (rule, why) = if effects::runs_git(command, "push") {
        ("confined.git-push", "It publishes commits.")
    } else if command.name == "ssh" {
        ("confined.ssh", "It runs on another machine, outside the sandbox.")
    } else if effects::enters_container(command) {
        ("confined.docker", "It runs in a container, outside the sandbox.")
    } else if removes_everything(command, scope) {
        ("confined.remove", "It removes the workspace or a repository's history.")
    } else {
        return None;
    };
    Some(Verdict::ask(rule, &command.written(), why))
}

fn changes_power(command: &Command) -> bool {
    let verbs = match command.name.as_str() {
        "systemctl" | "loginctl" => {
            "reboot poweroff halt kexec suspend hibernate soft-reboot rescue emergency"
        }
        "init" | "telinit" => "0 1 6",
        name => return listed(POWER, name),
    };
    first_is(&subcommands(command, ""), verbs)
}

fn changes_disk(command: &Command) -> bool {
    let is_disk =
        |word: &str| effects::is_disk(&command.context.folder, word.strip_prefix("of=").unwrap_or(word));
    let by_name = match command.name.as_str() {
        "dd" | "tee" | "shred" | "cp" => command.args().iter().any(|arg| is_disk(&arg.text)),
        "mount" => !command.args().is_empty(),
        name => listed(DISK, name),
    };
    by_name || effects::makes_file_system(command) || effects::redirects_to_disk(command)
}

fn changes_packages(command: &Command) -> bool {
    match command.name.as_str() {
        "apk" | "zypper" | "snap" | "flatpak" | "brew" => effects::has_verb(command, PACKAGE_VERBS),
        "dpkg" => has_option(command, "-i -r -P --install --remove --purge --unpack --configure"),
        "rpm" => {
            has_option(command, "-i -U -F -e --install --upgrade --erase")
                && !has_option(command, "-q --query")
        }
        "pacman" => {
            let only_reads = has_option(command, "-s -i -l --search --info --list");
            has_option(command, "-R -U --remove --upgrade")
                || (has_option(command, "-S --sync") && !only_reads)
        }
        _ => effects::manages_packages(command, PACKAGE_VERBS),
    }
}

fn removes_everything(command: &Command, scope: &Scope) -> bool {
    let precious = |word: &&str| is_precious(word, &command.context.folder, scope);
    match command.name.as_str() {
        "rm" | "rmdir" | "unlink" => {
            let recursive = has_option(command, "-r -R --recursive");
            subcommands(command, "").iter().filter(|word| recursive || !word.ends_with('*')).any(precious)
        }
        "find" => {
            let words: Vec<&str> = command.args().iter().map(|arg| arg.text.as_str()).collect();
            let has_pair = |wanted: [&str; 2]| words.windows(2).any(|pair| pair == wanted);
            let deletes = words.contains(&"-delete") || has_pair(["-exec", "rm"]);
            let selects_git =
                has_pair(["-name", ".git"]) && !words.iter().any(|word| listed("-prune -not !", word));
            let mut tests =
                words.iter().take_while(|word| **word != "-exec").filter(|word| word.starts_with('-'));
            let selects_all = tests.all(|test| listed("-delete -mindepth -maxdepth -depth", test));
            let start = words.first().filter(|word| !word.starts_with('-')).unwrap_or(&".");
            deletes && (selects_git || (selects_all && precious(start)))
        }
        _ => false,
    }
}

/// A `.git`, the workspace or a folder above it, or all that one of them holds.
fn is_precious(word: &str, folder: &Path, scope: &Scope) -> bool {
    // While commands are restricted, their home is the workspace.
    let path = match after_variable(word, "HOME").or(word.strip_prefix('~')) {
        Some(rest) => resolve(scope.workspace(), rest.trim_start_matches('/')),
        None => resolve(folder, word),
    };
    let whole = if path.ends_with("*") { path.parent().unwrap_or(&path) } else { &path };
    !word.is_empty()
        && ([".git", ".git*", ".*"].iter().any(|name| whole.ends_with(name))
            || scope.workspace().starts_with(whole))
}

/// `curl ... | sh`, `sh -c "$(curl ...)"` or `bash <(curl ...)`.
fn runs_download(rest: &Remainder) -> Option<Verdict> {
    let commands = &rest.line.commands;
    let interprets: Vec<bool> = commands.iter().map(runs_substitution).collect();
    let mut downloading = false;
    let shell = commands.iter().enumerate().find_map(|(index, command)| {
        let context = &command.context;
        let downloads = listed("curl wget", &command.name);
        downloading = downloads || (downloading && (context.pipe != Pipe::None || context.parent.is_some()));
        let shell = if downloads {
            let mut around = std::iter::successors(context.parent, |&inner| commands[inner].context.parent);
            around.find(|&parent| interprets[parent])
        } else {
            Some(index).filter(|_| downloading && effects::runs_piped_script(command))
        };
        shell.filter(|&shell| !rest.exempt[shell])
    })?;
    Some(Verdict::ask("confined.download", &commands[shell].written(), "It runs a downloaded script unread."))
}

fn runs_substitution(command: &Command) -> bool {
    let interprets = listed(SHELLS, &command.name) || listed("eval source .", &command.name);
    let script = command.args().iter().take(8).find(|arg| !arg.text.starts_with('-'));
    // A shell that is given its script as text runs that text, and not what the text downloads.
    let reads_substitution =
        |redirect: &Redirect| redirect.input.as_ref().unwrap_or(&redirect.target).text.trim() == UNKNOWN;
    interprets
        && (command.runs_stdin && command.redirects.iter().any(reads_substitution)
            || script.is_some_and(|arg| arg.text == UNKNOWN))
}
