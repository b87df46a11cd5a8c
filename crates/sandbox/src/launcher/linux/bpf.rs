//! Compiling and installing a seccomp filter. `seccompiler` has no action that notifies a supervisor.

use std::io;
use std::os::fd::{FromRawFd, OwnedFd};

use libc::{
    BPF_ABS, BPF_ALU, BPF_AND, BPF_JEQ, BPF_JGE, BPF_JMP, BPF_LD, BPF_RET, BPF_W, c_long, sock_filter,
};

/// The `AUDIT_ARCH_*` of this build. On any other machine the build fails rather than run unfiltered.
#[cfg(target_arch = "x86_64")]
const ARCHITECTURE: u32 = 0xc000_003e;
#[cfg(target_arch = "aarch64")]
const ARCHITECTURE: u32 = 0xc000_00b7;
/// From `fchmodat2` on, calls look as missing as on Linux 6.5, so that none, present or future, is
/// a way around the rules. The x32 calls lie up there too.
const FIRST_UNKNOWN_CALL: u32 = 452;

// Offsets in `seccomp_data`.
const CALL: u32 = 0;
const ARCH: u32 = 4;
const ARGUMENTS: u32 = 16;

pub(super) const ALLOW: u32 = libc::SECCOMP_RET_ALLOW;
pub(super) const SUPERVISE: u32 = libc::SECCOMP_RET_USER_NOTIF;

pub(super) const fn fail(errno: i32) -> u32 {
    libc::SECCOMP_RET_ERRNO | errno as u32
}

/// Holds when the low half of argument `index`, masked, is `value`.
#[derive(Clone, Copy)]
pub(super) struct Test {
    pub(super) index: u32,
    pub(super) mask: i32,
    pub(super) value: i32,
}

/// Rules in order: the first that matches decides, and a call that matches none is allowed.
pub(super) struct Filter(Vec<sock_filter>);

impl Filter {
    pub(super) fn new() -> Filter {
        let missing = statement(BPF_RET, fail(libc::ENOSYS));
        Filter(vec![
            load(ARCH),
            jump(BPF_JEQ, ARCHITECTURE, 1, 0),
            missing,
            load(CALL),
            jump(BPF_JGE, FIRST_UNKNOWN_CALL, 0, 1),
            missing,
        ])
    }

    pub(super) fn always(&mut self, calls: &[c_long], action: u32) {
        for (index, &call) in calls.iter().enumerate() {
            let after = (calls.len() - 1 - index) as u8;
            self.0.push(jump(BPF_JEQ, call as u32, after, u8::from(after == 0)));
        }
        self.0.extend(calls.first().map(|_| statement(BPF_RET, action)));
    }

    pub(super) fn when(&mut self, call: c_long, test: Test, action: u32) {
        self.when_all(call, &[test], action);
    }

    pub(super) fn when_all(&mut self, call: c_long, tests: &[Test], action: u32) {
        let length = |tests: usize| 3 * tests as u8 + 1;
        self.0.push(jump(BPF_JEQ, call as u32, 0, length(tests.len()) + 1));
        for (done, test) in tests.iter().enumerate() {
            self.0.extend([
                load(ARGUMENTS + 8 * test.index),
                statement(BPF_ALU | BPF_AND, test.mask as u32),
                jump(BPF_JEQ, test.value as u32, 0, length(tests.len() - 1 - done)),
            ]);
        }
        self.0.extend([statement(BPF_RET, action), load(CALL)]);
    }

    pub(super) fn finish(mut self) -> Vec<sock_filter> {
        self.0.push(statement(BPF_RET, ALLOW));
        self.0
    }
}

fn statement(code: u32, k: u32) -> sock_filter {
    sock_filter { code: code as u16, jt: 0, jf: 0, k }
}

fn load(offset: u32) -> sock_filter {
    statement(BPF_LD | BPF_W | BPF_ABS, offset)
}

fn jump(comparison: u32, k: u32, skip_if_true: u8, skip_if_false: u8) -> sock_filter {
    sock_filter { jt: skip_if_true, jf: skip_if_false, ..statement(BPF_JMP | comparison, k) }
}

pub(super) fn to_bytes(program: &[sock_filter]) -> Vec<u8> {
    program
        .iter()
        .flat_map(|op| [&op.code.to_ne_bytes()[..], &[op.jt, op.jf], &op.k.to_ne_bytes()].concat())
        .collect()
}

pub(super) fn install(program: &[sock_filter]) -> io::Result<()> {
    set_filter(program, 0).map(drop)
}

pub(super) fn install_with_listener(program: &[sock_filter]) -> io::Result<OwnedFd> {
    let listen = libc::SECCOMP_FILTER_FLAG_NEW_LISTENER;
    // From Linux 5.19, a signal cannot restart a call that the supervisor is already carrying out.
    let fd = set_filter(program, listen | libc::SECCOMP_FILTER_FLAG_WAIT_KILLABLE_RECV)
        .or_else(|_| set_filter(program, listen))?;
    // SAFETY: the kernel has just made this descriptor, and nothing else owns it.
    Ok(unsafe { OwnedFd::from_raw_fd(fd) })
}

fn set_filter(program: &[sock_filter], flags: libc::c_ulong) -> io::Result<i32> {
    let program = libc::sock_fprog { len: program.len() as u16, filter: program.as_ptr().cast_mut() };
    // SAFETY: the kernel only reads the program, which outlives the call.
    match unsafe {
        libc::syscall(libc::SYS_seccomp, libc::SECCOMP_SET_MODE_FILTER, flags, &raw const program)
    } {
        ..0 => Err(io::Error::last_os_error()),
        result => Ok(result as i32),
    }
}
