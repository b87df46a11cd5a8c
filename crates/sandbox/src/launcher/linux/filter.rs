//! Which system calls a command is refused, and which go to the supervisor.

use libc::*;

use super::bpf::{ALLOW, Filter, SUPERVISE, Test, fail};
use crate::plan::{LandlockMode, Plan};

/// Ways to the kernel's weak spots, around the filter, or to what processes of one user share.
#[rustfmt::skip]
const REFUSED: &[c_long] = &[
    SYS_bpf, SYS_perf_event_open, SYS_userfaultfd, SYS_syslog, SYS_fanotify_init, SYS_setns,
    SYS_keyctl, SYS_add_key, SYS_request_key, SYS_mq_open, SYS_mq_unlink,
    SYS_shmget, SYS_shmat, SYS_shmctl, SYS_msgget, SYS_msgsnd, SYS_msgrcv, SYS_msgctl,
    SYS_semget, SYS_semop, SYS_semtimedop, SYS_semctl,
];
/// A filter cannot see their arguments. Programs fall back to older calls.
const MISSING: &[c_long] = &[SYS_io_uring_setup, SYS_clone3, SYS_openat2];
/// Typing into a terminal, or loading another line discipline for it; `FS_IOC_SETFLAGS`, `FSSETXATTR`, `SETVERSION` (twice), `ENABLE_VERITY` and
/// `SET_ENCRYPTION_POLICY`, which change a file that is open only for reading.
const REFUSED_IOCTLS: [u32; 8] = [
    TIOCSTI as u32,
    TIOCSETD as u32,
    0x4008_6602,
    0x401c_5820,
    0x4008_7602,
    0x4008_6604,
    0x4080_6685,
    0x800c_6613,
];

#[rustfmt::skip]
const METADATA: &[c_long] = &[
    SYS_fchmod, SYS_fchmodat, SYS_fchown, SYS_fchownat, SYS_utimensat,
    SYS_setxattr, SYS_lsetxattr, SYS_fsetxattr, SYS_removexattr, SYS_lremovexattr, SYS_fremovexattr,
];
/// Landlock does not judge these. Their variants for a descriptor need a file that it let the command open.
const ATTRIBUTE_READS: &[c_long] = &[SYS_getxattr, SYS_lgetxattr, SYS_listxattr, SYS_llistxattr];
/// Their first argument is a process, or 0 for the caller.
pub(super) const ON_PROCESS: &[c_long] =
    &[SYS_prlimit64, SYS_sched_setaffinity, SYS_sched_setscheduler, SYS_sched_setparam, SYS_sched_setattr];
pub(super) const SIGNALS: &[c_long] =
    &[SYS_kill, SYS_tkill, SYS_tgkill, SYS_rt_sigqueueinfo, SYS_rt_tgsigqueueinfo];
/// Each call that opens a path, and the position of its flags.
const OPENS: &[(c_long, u32)] = &[
    (SYS_openat, 2),
    #[cfg(target_arch = "x86_64")]
    (SYS_open, 1),
];
/// Each call that changes an owner, and the position of the user, which the group follows.
const CHOWNS: &[(c_long, u32)] = &[
    (SYS_fchown, 1),
    (SYS_fchownat, 2),
    #[cfg(target_arch = "x86_64")]
    (SYS_chown, 1),
    #[cfg(target_arch = "x86_64")]
    (SYS_lchown, 1),
];
const SET_OWNER_EX: i32 = 15;
/// `FIOSETOWN` and `SIOCSPGRP`.
const SET_OWNER_IOCTLS: [i32; 2] = [0x8901, 0x8902];

/// They send a connection's packets by way of another address, or put off its start until the first `send`.
const REFUSED_SOCKET_OPTIONS: [(i32, i32); 5] = [
    (IPPROTO_IP, IP_OPTIONS),
    (IPPROTO_IPV6, IPV6_RTHDR),
    (IPPROTO_IPV6, IPV6_2292RTHDR),
    (IPPROTO_IPV6, IPV6_2292PKTOPTIONS),
    (IPPROTO_TCP, TCP_FASTOPEN_CONNECT),
];
/// Each call that sends, and the position of its flags.
const SENDS: [(c_long, u32); 3] = [(SYS_sendto, 3), (SYS_sendmsg, 2), (SYS_sendmmsg, 3)];

/// How much of the network a command has.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Reach {
    Nothing,
    ListedHosts,
    Everything,
}

impl Reach {
    pub(super) fn of(plan: &Plan) -> Reach {
        match plan.firewall {
            _ if !plan.network => Reach::Nothing,
            Some(_) => Reach::ListedHosts,
            None => Reach::Everything,
        }
    }
}

#[derive(PartialEq)]
enum UnixSockets {
    /// Landlock judges them.
    Allowed,
    Supervised,
    PairsOnly,
}

pub(super) fn for_bubblewrap(reach: Reach) -> Vec<sock_filter> {
    let mut filter = common(reach, UnixSockets::PairsOnly);
    pretend_to_give_files_away(&mut filter);
    filter.finish()
}

pub(super) fn for_landlock(abi: i32, mode: LandlockMode, reach: Reach) -> Vec<sock_filter> {
    let supervised = mode != LandlockMode::Unsupervised;
    let unix_sockets = match abi {
        // With a list no `connect` may proceed, so Landlock never gets to judge one.
        9.. if reach != Reach::ListedHosts => UnixSockets::Allowed,
        _ if supervised => UnixSockets::Supervised,
        _ => UnixSockets::PairsOnly,
    };
    let mut filter = common(reach, unix_sockets);
    for &(call, index) in OPENS {
        // Both bits together ask for a descriptor only for `ioctl`, which Landlock grants on any file.
        filter.when(call, has(index, O_WRONLY | O_RDWR), fail(EACCES));
        // Before ABI 3 it does not see truncation, which needs no descriptor that is open for writing.
        if abi < 3 {
            filter.when(
                call,
                Test { index, mask: O_WRONLY | O_RDWR | O_TRUNC, value: O_TRUNC },
                fail(EACCES),
            );
        }
    }
    if abi < 3 {
        filter.always(&[SYS_truncate], if supervised { SUPERVISE } else { fail(EACCES) });
    }
    filter.always(ATTRIBUTE_READS, if supervised { SUPERVISE } else { fail(EOPNOTSUPP) });
    if supervised {
        supervise_opens(&mut filter, mode);
        supervise_files(&mut filter, abi, mode);
        supervise_processes(&mut filter, abi);
    } else {
        pretend_to_give_files_away(&mut filter);
    }
    filter.finish()
}

fn common(reach: Reach, unix_sockets: UnixSockets) -> Filter {
    let mut filter = Filter::new();
    filter.always(REFUSED, fail(EPERM));
    filter.always(MISSING, fail(ENOSYS));
    filter.when(SYS_clone, has(0, CLONE_NEWUSER), fail(EPERM));
    filter.when(SYS_unshare, has(0, CLONE_NEWUSER), fail(EPERM));
    filter.when(SYS_seccomp, has(1, SECCOMP_FILTER_FLAG_NEW_LISTENER as i32), fail(EPERM));
    for request in REFUSED_IOCTLS {
        filter.when(SYS_ioctl, is(1, request as i32), fail(EPERM));
    }
    if reach == Reach::ListedHosts {
        supervise_network(&mut filter);
    } else if reach == Reach::Everything {
        filter.when(SYS_socket, is(0, AF_INET), ALLOW);
        filter.when(SYS_socket, is(0, AF_INET6), ALLOW);
        // Listing the host's addresses takes a routing socket.
        filter.when_all(SYS_socket, &[is(0, AF_NETLINK), is(2, NETLINK_ROUTE)], ALLOW);
    }
    if unix_sockets == UnixSockets::Supervised {
        filter.when_all(
            SYS_socket,
            &[is(0, AF_UNIX), Test { index: 1, mask: 0xf, value: SOCK_STREAM }],
            SUPERVISE,
        );
        filter.always(&[SYS_bind, SYS_connect], SUPERVISE);
    }
    if unix_sockets == UnixSockets::Allowed {
        filter.when(SYS_socket, is(0, AF_UNIX), ALLOW);
    } else {
        // One of a pair of datagram sockets can still send to any address. SOCK_RAW means the same here.
        for kind in [SOCK_DGRAM, SOCK_RAW] {
            filter.when(SYS_socketpair, Test { index: 1, mask: 0xf, value: kind }, fail(EACCES));
        }
    }
    filter.when(SYS_socketpair, is(0, AF_UNIX), ALLOW);
    filter.always(&[SYS_socket, SYS_socketpair], fail(EACCES));
    filter
}

fn supervise_network(filter: &mut Filter) {
    filter.always(&[SYS_socket, SYS_bind, SYS_connect, SYS_listen], SUPERVISE);
    for (call, index) in SENDS {
        // This flag connects a TCP socket.
        filter.when(call, has(index, MSG_FASTOPEN), fail(EOPNOTSUPP));
    }
    filter.when(SYS_sendto, is(5, 0), ALLOW);
    filter.always(&[SYS_sendto], SUPERVISE);
    for (level, option) in REFUSED_SOCKET_OPTIONS {
        filter.when_all(SYS_setsockopt, &[is(1, level), is(2, option)], fail(ENOPROTOOPT));
    }
}

/// Seeing that it is root, `tar` insists on restoring owners, which it no longer has the power to do.
/// So a change to anyone but root succeeds and does nothing, as it does under the supervisor.
fn pretend_to_give_files_away(filter: &mut Filter) {
    const UNCHANGED: i32 = -1;
    if !rustix::process::geteuid().is_root() {
        return;
    }
    for &(call, index) in CHOWNS {
        for (user, group) in [(0, 0), (0, UNCHANGED), (UNCHANGED, 0), (UNCHANGED, UNCHANGED)] {
            filter.when_all(call, &[is(index, user), is(index + 1, group)], ALLOW);
        }
        filter.always(&[call], fail(0));
    }
}

/// The supervisor opens the command's own files in `/proc`, `/dev/shm` and `/dev/pts`. A filter cannot
/// see paths, so it picks out by their flags the calls that may be for one of those.
fn supervise_opens(filter: &mut Filter, mode: LandlockMode) {
    for &(call, index) in OPENS {
        let flags = |mask, value| Test { index, mask, value };
        match mode {
            LandlockMode::Supervised => {
                filter.when(call, flags(O_WRONLY | O_DIRECTORY | O_PATH, 0), SUPERVISE)
            }
            // As the C libraries write `shm_open`, `sem_open` and `openpty`.
            LandlockMode::HardenedUnit => {
                for flag in [O_NOFOLLOW, O_EXCL, O_NOCTTY] {
                    filter.when(call, has(index, O_RDWR | flag), SUPERVISE);
                }
                filter.when(call, is(index, O_RDONLY | O_NOFOLLOW | O_CLOEXEC), SUPERVISE);
            }
            LandlockMode::Namespaces | LandlockMode::Unsupervised => {}
        }
    }
}

fn supervise_files(filter: &mut Filter, abi: i32, mode: LandlockMode) {
    filter.always(METADATA, SUPERVISE);
    let redirects_shared_memory = mode != LandlockMode::Namespaces;
    if redirects_shared_memory {
        filter.when_all(SYS_unlinkat, &[is(0, AT_FDCWD), is(2, 0)], SUPERVISE);
        #[cfg(target_arch = "x86_64")]
        filter.always(&[SYS_unlink], SUPERVISE);
    }
    if redirects_shared_memory || abi < 2 {
        filter.always(&[SYS_linkat], SUPERVISE);
        #[cfg(target_arch = "x86_64")]
        filter.always(&[SYS_link], SUPERVISE);
    }
    if abi < 2 {
        // Landlock refuses every move from one folder to another.
        filter.always(&[SYS_renameat, SYS_renameat2], SUPERVISE);
        #[cfg(target_arch = "x86_64")]
        filter.always(&[SYS_rename], SUPERVISE);
    }
    #[cfg(target_arch = "x86_64")]
    {
        filter.always(&[SYS_chmod, SYS_chown, SYS_lchown], SUPERVISE);
        // C libraries turn these into `utimensat`.
        filter.always(&[SYS_utime, SYS_utimes, SYS_futimesat], fail(EPERM));
    }
    // The supervisor cannot read the arguments of a process that hides its memory, so this only pretends.
    filter.when(SYS_prctl, is(0, PR_SET_DUMPABLE), fail(0));
}

fn supervise_processes(filter: &mut Filter, abi: i32) {
    for &call in ON_PROCESS {
        filter.when(call, is(0, 0), ALLOW);
    }
    filter.always(ON_PROCESS, SUPERVISE);
    filter.always(&[SYS_setpriority, SYS_ioprio_set], SUPERVISE);
    if abi < 6 {
        filter.always(SIGNALS, SUPERVISE);
        filter.always(&[SYS_pidfd_send_signal], fail(ENOSYS));
        // The owner of a descriptor is sent SIGIO.
        filter.when(SYS_fcntl, is(1, F_SETOWN), SUPERVISE);
        filter.when(SYS_fcntl, is(1, SET_OWNER_EX), fail(EPERM));
        for request in SET_OWNER_IOCTLS {
            filter.when(SYS_ioctl, is(1, request), fail(EPERM));
        }
    }
}

fn is(index: u32, value: i32) -> Test {
    Test { index, mask: -1, value }
}

fn has(index: u32, flag: i32) -> Test {
    Test { index, mask: flag, value: flag }
}
