//! Checks of this machine. None of them leaves a file behind.

use std::io;
use std::os::unix::fs::PermissionsExt;
use std::path::Path;

use operator_sandbox::Sandbox;
use rustix::fs::{Access, access};

use super::{Check, Finding, commands, paths};
use crate::config::{Config, Role};
use crate::daemon::{self, Request};
use crate::workspace::{LIST_NOT_ENFORCED, profile_of};
use crate::{service, store};

/// Whether files can be made in `folder`, which may itself have to be made first.
pub(in crate::cli) fn check_writable(folder: &Path) -> io::Result<()> {
    let nearest = folder.ancestors().find(|step| step.exists()).unwrap_or(folder);
    if !nearest.is_dir() {
        return Err(io::Error::other(format!("{} is not a folder", nearest.display())));
    }
    Ok(access(nearest, Access::WRITE_OK | Access::EXEC_OK)?)
}

pub(super) fn workspace(folder: &Path, key: &str) -> Finding {
    match check_writable(folder) {
        Ok(()) => Check("workspace").ok(format!("{} is writable", folder.display())),
        Err(error) => Check("workspace").failure(
            format!("cannot write in {}: {error}", folder.display()),
            format!("give it to the user that operator runs as, or set {key}"),
        ),
    }
}

pub(super) fn modes(config: &Config) -> Vec<Finding> {
    config.policy.protected_paths.iter().filter_map(|path| mode(path)).collect()
}

/// A group may read: that is how a service gets at a file that root owns.
fn mode(path: &Path) -> Option<Finding> {
    let (check, name) = (Check("files"), path.display());
    let mode = path.metadata().ok()?.permissions().mode() & 0o777;
    let (found, remedy) = (format!("{name} has mode {mode:04o}"), format!("chmod o-rwx {name}"));
    Some(if mode & 0o002 != 0 {
        check.failure(format!("{found}: every user can change it"), remedy)
    } else if mode & 0o004 != 0 {
        check.warning(format!("{found}: every user can read it"), remedy)
    } else {
        check.ok(found)
    })
}

pub(super) fn store(config: &Config) -> Finding {
    let (check, folder) = (Check("store"), &config.gateway.state_dir);
    if let Err(error) = check_writable(folder) {
        return check.failure(
            format!("cannot write in {}: {error}", folder.display()),
            "run this as the user that the gateway runs as, or set gateway.state_dir",
        );
    }
    let database = config.gateway.database.as_ref();
    let place = database.map_or(folder.display().to_string(), ToString::to_string);
    match store::check(folder, database) {
        Ok(store::Condition::Sound) => check.ok(format!("the store in {place} is sound")),
        Ok(store::Condition::Damaged(how)) => check.warning(
            format!("the store in {place} works, but {how}"),
            "the gateway goes on without what is damaged; check the disk, and restore a backup to get it back",
        ),
        Ok(store::Condition::NotCreated) => check.ok(format!("the first start will create it in {place}")),
        Err(error) if database.is_some() => check.failure(format!("{error:#}"), "check gateway.database_url, and that PostgreSQL is running"),
        Err(error) => check.failure(
            format!("{error:#}"),
            "check its owner and mode; if it is damaged, stop the gateway and restore a backup",
        ),
    }
}

pub(super) async fn sandbox(config: &Config, role: Role) -> Vec<Finding> {
    let check = Check("sandbox");
    let Some(backend) = config.sandbox.backend else {
        let off =
            check.warning("it is off, so only the guard limits commands", "set sandbox.enabled to true");
        return [off].into_iter().chain(paths::run(config, &Sandbox::bare()).await).collect();
    };
    match Sandbox::probe(backend).await {
        Ok(sandbox) => {
            let remedy = "none is needed for commands to run; a newer kernel or another sandbox.backend may close this gap";
            let gaps = sandbox.gaps().iter().map(|gap| check.warning(gap, remedy));
            [check.ok(format!("passed its self-test; {}", sandbox.describe()))]
                .into_iter()
                .chain(gaps)
                .chain(allowed_hosts(config, &sandbox))
                .chain([commands::tmp(config, &sandbox, role)])
                .chain(paths::run(config, &sandbox).await)
                .chain(commands::toolchains(config, &sandbox).await)
                .collect()
        }
        Err(why) => {
            let (problem, remedy) = why.rsplit_once(". ").unwrap_or((&why, "choose another sandbox.backend"));
            vec![check.failure(format!("{problem}, so commands are refused"), remedy)]
        }
    }
}

fn allowed_hosts(config: &Config, sandbox: &Sandbox) -> Option<Finding> {
    let (check, profile) = (Check("sandbox"), profile_of(config, "exec"));
    if config.sandbox.has_host_list() && !sandbox.enforces_allowed_hosts() {
        let remedy = "use the landlock backend on a host that allows its supervisor, or remove the list";
        return Some(check.warning(LIST_NOT_ENFORCED, remedy));
    }
    let hosts = profile.allowed_hosts()?;
    Some(check.ok(format!("the kernel enforces sandbox.allowed_hosts; commands reach {hosts}")))
}

pub(super) async fn gateway(config: &Config) -> Finding {
    let (check, address) = (Check("gateway"), config.gateway.address);
    match daemon::ask_daemon(&config.gateway.state_dir, Request::Status).await {
        Ok(status) if status.ready => check.ok(format!("running as process {}, and ready", status.pid)),
        Ok(status) => check.failure(
            format!("running as process {}, but not ready", status.pid),
            "`operator status` says why; after changing a token, run `operator reload`",
        ),
        Err(unreached) => match service::listen(address).await {
            Ok(_) => check.ok(format!("not running; {address} is free for it")),
            Err(error) => check.warning(
                format!("{unreached}, and {address} cannot be used: {}", error.root_cause()),
                "stop what holds that address, or set gateway.port",
            ),
        },
    }
}
