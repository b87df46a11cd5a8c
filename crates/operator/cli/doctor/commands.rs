//! What commands will find missing on this machine: a `/tmp`, and the owner's toolchains.

use std::io;
use std::path::{Path, PathBuf};
use std::time::Duration;

use operator_guard::Preset;
use operator_sandbox::{Command, Output, Sandbox, toolchain_folders};

use super::{Check, Finding};
use crate::config::{Config, Role};
use crate::workspace::{PrivateTmp, profile_of};

/// One program from each toolchain that is often installed outside the system's folders.
const PROGRAMS: &str = "cargo go node deno bun python3 uv conda ruby java dotnet php ghc zig swift";
/// Prints the path of each argument that a command finds and may read.
const FIND: &str = r#"for name; do path=$(command -v "$name") && true <"$path" && echo "$path"; done"#;
const PATIENCE: Duration = Duration::from_secs(20);

pub(super) fn tmp(config: &Config, sandbox: &Sandbox, role: Role) -> Finding {
    let check = Check("tmp");
    if config.policy.preset != Some(Preset::Confined) {
        return check.ok("commands use $TMPDIR; only the preset confined gives them a private /tmp");
    }
    let found = match role {
        Role::Worker => PrivateTmp::find(config, sandbox.can_replace_tmp(), false),
        _ => PrivateTmp::of_gateway(config, sandbox),
    };
    match found {
        Ok(_) => check.ok("commands have a /tmp of their workspace's own"),
        Err(why) => check.warning(
            format!("commands have no /tmp: {why}"),
            "none is needed for programs that use $TMPDIR; docs/sandbox.md says what a private /tmp takes",
        ),
    }
}

pub(super) async fn toolchains(config: &Config, sandbox: &Sandbox) -> Vec<Finding> {
    let check = Check("toolchain");
    let usable = match run_script(config, sandbox, FIND, PROGRAMS.split(' ')).await {
        Ok(output) => output.stdout.lines().map(PathBuf::from).collect::<Vec<_>>(),
        Err(error) => {
            return vec![
                check.warning(format!("they could not be tried: {error}"), "check that TMPDIR is writable"),
            ];
        }
    };
    let listed = toolchain_folders(&config.exec.toolchains);
    let is_missing = |owners: &PathBuf| {
        let is_chosen = |path: &Path| listed.iter().any(|folder| path.starts_with(folder));
        let mut namesakes = usable.iter().filter(|path| path.file_name() == owners.file_name());
        !namesakes.any(|path| is_chosen(path) || path.canonicalize().ok() == owners.canonicalize().ok())
    };
    let missing = PROGRAMS.split(' ').filter_map(on_owners_path).filter(is_missing);
    missing
        .map(|program| {
            check.warning(
                format!("{} is on your PATH, but commands cannot use it", program.display()),
                format!(
                    "if they should, add {} to tools.exec.toolchains",
                    folder_to_list(&program).display()
                ),
            )
        })
        .collect()
}

/// Runs it as the agent's commands are run, but in a temporary workspace.
pub(super) async fn run_script<'a>(
    config: &Config,
    sandbox: &Sandbox,
    script: &'a str,
    arguments: impl IntoIterator<Item = &'a str>,
) -> io::Result<Output> {
    let folder = tempfile::tempdir()?;
    let words = ["sh", "-c", script, "sh"].into_iter().chain(arguments).map(String::from).collect();
    let command = Command::program(words, folder.path(), profile_of(config, "exec"))
        .toolchains(&config.exec.toolchains)
        .allowed_paths(&config.exec.allowed_paths);
    let command = config.exec.read_only_paths.iter().fold(command, |command, path| command.readable(path));
    let command = config.exec.env.iter().fold(command, |command, (name, value)| command.env(name, value));
    sandbox.run(command, PATIENCE).await
}

fn on_owners_path(name: &str) -> Option<PathBuf> {
    let path = std::env::var_os("PATH")?;
    let mut candidates = std::env::split_paths(&path).map(|folder| folder.join(name));
    candidates.find(|program| program.is_absolute() && program.is_file())
}

/// The installation around the program if that has its libraries, and else only the program's own folder.
fn folder_to_list(program: &Path) -> PathBuf {
    let real = program.canonicalize().unwrap_or_else(|_| program.into());
    let bin = real.parent().unwrap_or(&real);
    let is_installation = |folder: &&Path| {
        let is_personal = folder.ends_with(".local") || std::env::home_dir().as_deref() == Some(folder);
        !is_personal && ["lib", "libexec", "pkg"].iter().any(|name| folder.join(name).is_dir())
    };
    let has_usual_name = bin.ends_with("bin") || bin.ends_with("shims");
    bin.parent().filter(|_| has_usual_name).filter(is_installation).unwrap_or(bin).into()
}
