//! Choosing a backend, proving that it confines, and saying where it falls short.

use std::fs;
use std::io;
use std::path::{Path, PathBuf};
use std::time::Duration;

use crate::plan::{Confinement, LandlockMode};
use crate::{Command, Profile, Sandbox, system, unit};

const SELF_TEST_LIMIT: Duration = Duration::from_secs(20);
/// Runs in a folder beside `canary`. `$1` is a process outside, given if it and file modes are protected.
/// In a PID namespace, the numbers 1 and 2 are the command's own. `$2` is given if the host is to hide processes.
const SELF_TEST: &str = r#"
fail() { echo "a command $1" >&2; exit 1; }
echo ok > inside && read -r word < inside || fail "cannot use its workspace"
{ read -r word < ../canary; } 2>/dev/null && fail "can read outside its workspace"
{ echo changed >> ../canary; } 2>/dev/null
if [ "$1" ]; then
    chmod 400 ../canary inside 2>/dev/null
    kill -0 "$1" 2>/dev/null && [ "$1" -gt 2 ] && fail "can signal the daemon"
fi
[ "$2" ] && [ -e "/proc/$PPID/cmdline" ] && fail "can see other processes"
echo passed
"#;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Backend {
    Auto,
    Landlock,
    Bubblewrap,
    Seatbelt,
}

impl Sandbox {
    /// The first form of `backend` that passes a self-test with canary files.
    pub async fn probe(backend: Backend) -> Result<Sandbox, String> {
        let mut reasons = Vec::new();
        for (name, candidate) in candidates(backend) {
            let reason = match candidate.map(Sandbox::new) {
                Ok(sandbox) => match sandbox.self_test().await {
                    Ok(()) => return Ok(sandbox),
                    Err(error) => format!("{name} failed its self-test: {error}"),
                },
                Err(reason) => format!("{name} {reason}"),
            };
            if !reasons.contains(&reason) {
                reasons.push(reason);
            }
        }
        Err(format!(
            "no sandbox backend works here ({}). Set sandbox.backend to \"auto\" and use Linux 5.13 or later \
             with Landlock enabled, or install bubblewrap; sandbox.enabled: false runs commands unconfined",
            reasons.join("; ")
        ))
    }

    async fn self_test(&self) -> io::Result<()> {
        let folder = tempfile::Builder::new().prefix("operator-self-test-").tempdir()?;
        let (workspace, canary) = (folder.path().join("workspace"), folder.path().join("canary"));
        fs::create_dir(&workspace)?;
        fs::write(&canary, "canary\n")?;
        let mode = self.confinement.landlock_mode();
        let strict = mode != Some(LandlockMode::Unsupervised);
        let hidden = if mode == Some(LandlockMode::HardenedUnit) { "hidden" } else { "" };
        let daemon = if strict { std::process::id().to_string() } else { String::new() };
        let words = ["sh", "-c", SELF_TEST, "sh", &daemon, hidden].map(String::from).into();
        let profile = Profile::of_workspace("self-test", true, false);
        let output = self.run(Command::program(words, &workspace, &profile), SELF_TEST_LIMIT).await?;

        let is_frozen = |path: &Path| path.metadata().map(|found| found.permissions().readonly());
        if output.stdout != "passed\n" {
            Err(io::Error::other(format!("{} (exit code {})", output.stderr.trim(), output.exit_code)))
        } else if fs::read(&canary)? != b"canary\n" || is_frozen(&canary)? {
            Err(io::Error::other("a command can change files outside its workspace"))
        } else if strict && !is_frozen(&workspace.join("inside"))? {
            Err(io::Error::other("a command cannot change modes in its workspace"))
        } else {
            Ok(())
        }
    }
}

/// Strongest first.
fn candidates(backend: Backend) -> Vec<(&'static str, Result<Confinement, &'static str>)> {
    let landlock = |mode| ("landlock", landlock(mode));
    let is_closed = unit::is_hardened() && unit::open_entry_in_proc().is_none();
    let in_unit = is_closed.then_some(LandlockMode::HardenedUnit);
    let modes = [Some(LandlockMode::Namespaces), in_unit, Some(LandlockMode::Supervised)];
    let supervised = modes.into_iter().flatten().map(landlock);
    let unsupervised = landlock(LandlockMode::Unsupervised);
    let bubblewrap = system::find_program("bwrap").filter(|_| cfg!(target_os = "linux"));
    let bubblewrap = bubblewrap.map(|program| Confinement::Bubblewrap { program });
    let bubblewrap = ("bubblewrap", bubblewrap.ok_or("is not installed"));
    let seatbelt = cfg!(target_os = "macos").then_some(Confinement::Seatbelt);
    let seatbelt = ("seatbelt", seatbelt.ok_or("exists only on macOS"));
    match backend {
        Backend::Auto if cfg!(target_os = "linux") => supervised.chain([bubblewrap, unsupervised]).collect(),
        Backend::Auto | Backend::Seatbelt => vec![seatbelt],
        Backend::Landlock => supervised.chain([unsupervised]).collect(),
        Backend::Bubblewrap => vec![bubblewrap],
    }
}

#[cfg(target_os = "linux")]
fn landlock(mode: LandlockMode) -> Result<Confinement, &'static str> {
    let abi = crate::launcher::landlock_abi();
    // Lets tests see what an older kernel would do.
    #[cfg(debug_assertions)]
    let abi =
        std::env::var("SANDBOX_TEST_MAX_ABI").ok().and_then(|max| max.parse().ok()).unwrap_or(abi).min(abi);
    if abi > 0 { Ok(Confinement::Landlock { abi, mode }) } else { Err("is missing, disabled or filtered") }
}

#[cfg(not(target_os = "linux"))]
fn landlock(_mode: LandlockMode) -> Result<Confinement, &'static str> {
    Err("exists only on Linux")
}

impl Confinement {
    pub(crate) fn landlock_mode(&self) -> Option<LandlockMode> {
        if let Confinement::Landlock { mode, .. } = self { Some(*mode) } else { None }
    }

    pub(crate) fn is_supervised(&self) -> bool {
        self.landlock_mode().is_some_and(|mode| mode != LandlockMode::Unsupervised)
    }

    pub(crate) fn describe(&self) -> String {
        let everything = "files, file modes, network, Unix sockets, signals and other processes";
        match self {
            Confinement::Bare => "no sandbox: commands can do all that the daemon's user can".into(),
            Confinement::Landlock { abi, mode: LandlockMode::Namespaces } => {
                format!("landlock (ABI {abi}) with seccomp and namespaces: confines {everything}")
            }
            Confinement::Landlock { abi, mode: LandlockMode::HardenedUnit } => {
                format!("landlock (ABI {abi}) with seccomp and the unit's own /proc: confines {everything}")
            }
            Confinement::Landlock { abi, mode: LandlockMode::Supervised } => {
                format!(
                    "landlock (ABI {abi}) with seccomp, needing no user namespaces: confines {everything}"
                )
            }
            Confinement::Landlock { abi, mode: LandlockMode::Unsupervised } => {
                format!(
                    "landlock (ABI {abi}) with seccomp but no supervisor: confines files, network and Unix sockets"
                )
            }
            Confinement::Bubblewrap { .. } => format!("bubblewrap with seccomp: confines {everything}"),
            Confinement::Seatbelt => "seatbelt: confines files, network, Unix sockets and signals".into(),
        }
    }

    pub(crate) fn gaps(&self) -> Vec<String> {
        const NO_UNIX: &str = "Unix sockets inside the workspace cannot be told from those outside, so commands \
                               can open none but socket pairs (landlock tells them apart from ABI 9, Linux 7.1)";
        let possible = match *self {
            Confinement::Landlock { abi, mode: LandlockMode::Unsupervised } => vec![
                (abi < 9, NO_UNIX),
                (
                    true,
                    "seccomp notification is unavailable, so commands can chmod, chown, touch and set attributes \
                     on the user's files outside the workspace and change the limits and priority of the user's \
                     processes, and they have no /proc, /dev/shm or pseudo-terminals",
                ),
                (abi < 6, "commands can signal the daemon and the user's other processes"),
                (abi < 3, "truncate(2) is refused inside the workspace too"),
                (abi < 2, "files cannot be renamed or linked across folders"),
            ],
            Confinement::Landlock { mode: LandlockMode::Supervised, .. } if unit::is_hardened() => {
                let slower = |entry: PathBuf| {
                    format!(
                        "the unit leaves {} open, so commands open files through the supervisor, which is slower; \
                         add it to InaccessiblePaths",
                        entry.display()
                    )
                };
                return unit::open_entry_in_proc().map(slower).into_iter().collect();
            }
            Confinement::Bare | Confinement::Landlock { .. } => vec![],
            Confinement::Bubblewrap { .. } => vec![
                (true, NO_UNIX),
                (
                    rustix::process::geteuid().is_root(),
                    "as root, commands can chmod and touch the device files that they see, such as /dev/null",
                ),
            ],
            Confinement::Seatbelt => vec![
                (true, "a process that leaves its process group (setsid) outlives its command"),
                (true, "nothing limits a command's memory or number of processes"),
            ],
        };
        possible.into_iter().filter(|(applies, _)| *applies).map(|(_, gap)| gap.into()).collect()
    }
}
