//! The kinds of host that the checks run on.

use std::os::unix::fs::PermissionsExt;
use std::os::unix::process::CommandExt;
use std::process::Command;

use libtest_mimic::{Failed, Trial};
use operator_sandbox::Backend;
use rustix::process::geteuid;
use seccompiler::{BpfProgram, SeccompAction, SeccompFilter};

const TIER: &str = "SANDBOX_TEST_TIER";
const NOBODY: u32 = 65534;

pub(crate) struct Tier {
    name: &'static str,
    pub(crate) backend: Backend,
    max_abi: u32,
    /// System calls that this host refuses.
    filtered: &'static [i64],
}

const fn landlock(name: &'static str, max_abi: u32, filtered: &'static [i64]) -> Tier {
    Tier { name, backend: Backend::Landlock, max_abi, filtered }
}

const TIERS: [Tier; 7] = [
    landlock("landlock", 99, &[]),
    landlock("landlock_abi_1", 1, &[]),
    landlock("landlock_abi_3", 3, &[]),
    landlock("landlock_abi_6", 6, &[]),
    landlock(
        "no_namespaces",
        4,
        &[libc::SYS_unshare, libc::SYS_mount, libc::SYS_openat2, libc::SYS_pidfd_getfd],
    ),
    landlock("no_supervisor", 1, &[libc::SYS_process_vm_readv]),
    Tier { name: "bubblewrap", backend: Backend::Bubblewrap, max_abi: 0, filtered: &[] },
];

pub(crate) fn current() -> Option<&'static Tier> {
    let name = std::env::var(TIER).ok()?;
    TIERS.iter().find(|tier| tier.name == name)
}

pub(crate) fn trials() -> Vec<Trial> {
    let users: &[_] =
        if geteuid().is_root() { &[("root", None), ("user", Some(NOBODY))] } else { &[("user", None)] };
    let trial = |tier: &'static Tier, (who, uid)| {
        Trial::test(format!("{}_as_{who}", tier.name), move || tier.run(uid))
    };
    TIERS.iter().flat_map(|tier| users.iter().map(move |&user| trial(tier, user))).collect()
}

impl Tier {
    pub(crate) fn enter(&self) -> Backend {
        let rules = self.filtered.iter().map(|&call| (call, Vec::new())).collect();
        let (refuse, machine) = (SeccompAction::Errno(libc::EPERM as u32), std::env::consts::ARCH.try_into());
        let filter = SeccompFilter::new(rules, SeccompAction::Allow, refuse, machine.unwrap()).unwrap();
        if !self.filtered.is_empty() {
            seccompiler::apply_filter(&BpfProgram::try_from(filter).unwrap()).unwrap();
        }
        self.backend
    }

    pub(crate) fn is_supervised(&self) -> bool {
        !self.filtered.contains(&libc::SYS_process_vm_readv)
    }

    pub(crate) fn is_older_than(&self, abi: u32) -> bool {
        self.max_abi < abi
    }

    fn run(&self, uid: Option<u32>) -> Result<(), Failed> {
        // This path works even for a user who may not enter the build folder.
        let mut command = Command::new("/proc/self/exe");
        let temp = tempfile::tempdir()?;
        std::fs::set_permissions(&temp, PermissionsExt::from_mode(0o777))?;
        command.env(TIER, self.name).env("SANDBOX_TEST_MAX_ABI", self.max_abi.to_string());
        command.env("TMPDIR", temp.path()).env("RUST_BACKTRACE", "0").current_dir("/");
        if let Some(uid) = uid {
            command.uid(uid).gid(uid);
        }
        let output = command.output()?;
        let report = String::from_utf8_lossy(&[output.stdout, output.stderr].concat()).into_owned();
        if output.status.success() { Ok(()) } else { Err(report.into()) }
    }
}
