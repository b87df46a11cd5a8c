//! Whether commands can use the extra paths that the settings give them.

use std::io;
use std::path::Path;

use operator_sandbox::Sandbox;

use super::{Check, Finding, commands};
use crate::config::Config;
use crate::workspace::profile_of;

/// The sandbox does not show in a file's mode, so these really open it. Neither changes what is there.
const READ: &str = r#"true <"$1""#;
const WRITE: &str =
    r#"if [ -d "$1" ]; then file=$(mktemp "$1/.operator-doctor.XXXXXX") && rm "$file"; else true >>"$1"; fi"#;

pub(super) async fn run(config: &Config, sandbox: &Sandbox) -> Vec<Finding> {
    let (check, exec, mut findings) = (Check("paths"), &config.exec, Vec::new());
    for (key, paths, writes) in [
        ("tools.shell.allowed_paths", &exec.allowed_paths, profile_of(config, "exec").writes_workspace()),
        ("tools.shell.read_only_paths", &exec.read_only_paths, false),
        ("tools.exec.toolchains", &exec.toolchains, false),
    ] {
        for path in paths {
            let (name, uses) = (path.display(), if writes { "read and write" } else { "read" });
            findings.push(match attempt(config, sandbox, path, writes).await {
                Ok(()) => check.ok(format!("commands can {uses} {name}")),
                Err(error) if error.kind() == io::ErrorKind::NotFound => {
                    check.warning(format!("{name} does not exist"), format!("create it, or correct {key}"))
                }
                Err(error) => check.warning(
                    format!("commands cannot {uses} {name}: {error}"),
                    format!("give the user that operator runs as access to it, or correct {key}"),
                ),
            });
        }
    }
    findings
}

async fn attempt(config: &Config, sandbox: &Sandbox, path: &Path, writes: bool) -> io::Result<()> {
    path.metadata()?;
    let script = if writes { format!("{READ} && {WRITE}") } else { READ.into() };
    let output = commands::run_script(config, sandbox, &script, [&*path.to_string_lossy()]).await?;
    match output.exit_code {
        0 => Ok(()),
        _ if output.timed_out => Err(io::Error::other("opening it takes too long")),
        // The shell's message ends with the cause.
        _ => Err(io::Error::other(output.stderr.trim().rsplit(": ").next().unwrap_or_default().to_owned())),
    }
}
