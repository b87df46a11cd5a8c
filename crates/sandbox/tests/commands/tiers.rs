//! The kinds of host that the checks run on.

use std::ffi::CString;
use std::os::unix::fs::PermissionsExt;
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::Command;

use libtest_mimic::{Failed, Trial};
use operator_sandbox::Backend;
use rustix::mount::{MountFlags, MountPropagationFlags, mount, mount_bind, mount_change};
use rustix::process::{Gid, Uid, geteuid};
use rustix::thread::{self, UnshareFlags};
use seccompiler::{BpfProgram, SeccompAction, SeccompFilter};

use crate::private_network;

const TIER: &str = "SANDBOX_TEST_TIER";
/// Set for the checks of a list of hosts, which get a network of their own.
const HOSTS: &str = "SANDBOX_TEST_HOSTS";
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

const NO_NAMESPACES: &[i64] = &[libc::SYS_unshare, libc::SYS_mount, libc::SYS_openat2, libc::SYS_pidfd_getfd];

const TIERS: [Tier; 12] = [
    landlock("landlock", 99, &[]),
    landlock("landlock_abi_1", 1, &[]),
    landlock("landlock_abi_3", 3, &[]),
    landlock("landlock_abi_6", 6, &[]),
    landlock("no_namespaces", 99, NO_NAMESPACES),
    landlock("no_namespaces_abi_1", 1, NO_NAMESPACES),
    landlock("no_namespaces_abi_4", 4, NO_NAMESPACES),
    landlock("unit", 99, NO_NAMESPACES),
    landlock("unit_abi_1", 1, NO_NAMESPACES),
    landlock("unit_with_open_entry", 99, NO_NAMESPACES),
    landlock("no_supervisor", 1, &[libc::SYS_process_vm_readv]),
    Tier { name: "bubblewrap", backend: Backend::Bubblewrap, max_abi: 0, filtered: &[] },
];

pub(crate) fn current() -> Option<&'static Tier> {
    let name = std::env::var(TIER).ok()?;
    TIERS.iter().find(|tier| tier.name == name)
}

pub(crate) fn is_for_hosts() -> bool {
    std::env::var_os(HOSTS).is_some()
}

pub(crate) fn trials() -> Vec<Trial> {
    let users: &[_] =
        if geteuid().is_root() { &[("root", None), ("user", Some(NOBODY))] } else { &[("user", None)] };
    let trial = |tier: &'static Tier, (who, uid)| {
        let hosts = move || private_network::inside(move |marker| tier.run(uid, &[HOSTS, marker]));
        [
            Trial::test(format!("{}_as_{who}", tier.name), move || tier.run(uid, &[])),
            Trial::test(format!("hosts_{}_as_{who}", tier.name), hosts),
        ]
    };
    // It takes root to set up a unit, and a unit runs as an ordinary user.
    let users_of = |tier: &'static Tier| users.iter().filter(|(_, uid)| uid.is_some() || !tier.is_unit());
    TIERS.iter().flat_map(|tier| users_of(tier).flat_map(move |&user| trial(tier, user))).collect()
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

    pub(crate) fn has_namespaces(&self) -> bool {
        self.filtered.is_empty()
    }

    pub(crate) fn is_unit(&self) -> bool {
        self.name.starts_with("unit")
    }

    /// Whether the unit closes all the private entries that the kernel has.
    pub(crate) fn is_complete_unit(&self) -> bool {
        self.is_unit() && self.name != "unit_with_open_entry"
    }

    pub(crate) fn is_older_than(&self, abi: u32) -> bool {
        self.max_abi < abi
    }

    fn run(&self, uid: Option<u32>, markers: &[&str]) -> Result<(), Failed> {
        // This path works even for a user who may not enter the build folder.
        let mut command = Command::new("/proc/self/exe");
        let temp = tempfile::tempdir()?;
        std::fs::set_permissions(&temp, PermissionsExt::from_mode(0o777))?;
        command.env(TIER, self.name).env("SANDBOX_TEST_MAX_ABI", self.max_abi.to_string());
        command.env("TMPDIR", temp.path()).env("RUST_BACKTRACE", "0").current_dir("/");
        command.envs(markers.iter().map(|name| (name, "1")));
        if self.is_unit() {
            let mut closed = closed_by_unit();
            closed.retain(|path| self.is_complete_unit() || path != c"/proc/kallsyms");
            // SAFETY: it makes only system calls.
            #[allow(unsafe_code)]
            unsafe {
                command.pre_exec(move || enter_unit(&closed))
            };
        } else if let Some(uid) = uid {
            command.uid(uid).gid(uid);
        }
        let output = command.output()?;
        let report = String::from_utf8_lossy(&[output.stdout, output.stderr].concat()).into_owned();
        if output.status.success() { Ok(()) } else { Err(report.into()) }
    }
}

/// The entries of `/proc` that our units close, whether or not this kernel has them.
fn closed_by_unit() -> Vec<CString> {
    let unit = include_str!("../../../../systemd/operator.service");
    let values =
        |key| unit.lines().filter_map(move |line| line.strip_prefix(key)).flat_map(str::split_whitespace);
    let mut closed: Vec<PathBuf> =
        values("InaccessiblePaths=-").map(|path| path.trim_start_matches('-').into()).collect();
    // An emptied folder is imitated by closing each entry that is not put back.
    let kept: Vec<_> =
        values("BindReadOnlyPaths=-").map(|path| Path::new(path.trim_start_matches('-'))).collect();
    let mut pending: Vec<PathBuf> =
        values("TemporaryFileSystem=").map(|path| path.trim_end_matches(":ro").into()).collect();
    while let Some(path) = pending.pop() {
        if !kept.iter().any(|each| each.starts_with(&path)) {
            closed.push(path);
        } else if !kept.contains(&path.as_path()) {
            pending.extend(path.read_dir().unwrap().map(|entry| entry.unwrap().path()));
        }
    }
    closed.iter().map(|path| CString::new(path.to_str().unwrap()).unwrap()).collect()
}

/// What `ProtectProc`, `InaccessiblePaths` and `User` do in our systemd units.
#[allow(unsafe_code)]
fn enter_unit(closed: &[CString]) -> std::io::Result<()> {
    // SAFETY: the table of descriptors is not unshared.
    unsafe { thread::unshare_unsafe(UnshareFlags::NEWNS) }?;
    mount_change(c"/", MountPropagationFlags::PRIVATE | MountPropagationFlags::REC)?;
    mount(c"proc", c"/proc", c"proc", MountFlags::empty(), c"hidepid=invisible")?;
    for path in closed {
        // Only root can read this file. A folder gets an empty one instead, and a missing entry nothing.
        _ = mount_bind(c"/proc/vmallocinfo", path)
            .or_else(|_| mount(c"tmpfs", path, c"tmpfs", MountFlags::empty(), c"mode=0"));
    }
    thread::set_thread_groups(&[])?;
    thread::set_thread_gid(Gid::from_raw(NOBODY))?;
    Ok(thread::set_thread_uid(Uid::from_raw(NOBODY))?)
}
