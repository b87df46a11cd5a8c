//! What the child gives up before it reads a byte of the file.

use anyhow::Result;
use rustix::process::{Resource, Rlimit, getrlimit, setrlimit};

use crate::{MAX_MEMORY_BYTES, TIME_LIMIT};

pub(super) fn this_process() -> Result<()> {
    let limits = [
        (Resource::Data, MAX_MEMORY_BYTES),
        // The parent keeps the time. This ends a child whose parent was killed.
        (Resource::Cpu, TIME_LIMIT.as_secs() + 5),
        (Resource::Core, 0),
        (Resource::Fsize, 0),
        (Resource::Nofile, 0),
        (Resource::Nproc, 0),
    ];
    for (resource, wanted) in limits {
        let limit = Some(getrlimit(resource).maximum.map_or(wanted, |maximum| maximum.min(wanted)));
        setrlimit(resource, Rlimit { current: limit, maximum: limit })?;
    }
    #[cfg(target_os = "linux")]
    seccompiler::apply_filter(&filter()?)?;
    Ok(())
}

/// Allows only getting memory, using the three standard streams, and ending.
#[cfg(target_os = "linux")]
fn filter() -> Result<seccompiler::BpfProgram> {
    use seccompiler::SeccompCmpOp::{Eq, Le, MaskedEq};
    use seccompiler::{SeccompAction, SeccompCmpArgLen, SeccompCondition, SeccompFilter, SeccompRule};

    let only_if = |argument, test, value| -> Result<_> {
        let condition = SeccompCondition::new(argument, SeccompCmpArgLen::Dword, test, value)?;
        Ok(vec![SeccompRule::new(vec![condition])?])
    };
    // The limit on memory counts only private mappings.
    let private = (libc::MAP_ANONYMOUS | libc::MAP_PRIVATE) as u64;
    let mapping_kind = private | (libc::MAP_SHARED | libc::MAP_GROWSDOWN) as u64;
    let conditional = [
        (libc::SYS_read, only_if(0, Eq, 0)?),
        (libc::SYS_write, only_if(0, Le, 2)?),
        (libc::SYS_mmap, only_if(3, MaskedEq(mapping_kind), private)?),
    ];
    let always = [
        libc::SYS_brk,
        libc::SYS_clock_gettime,
        libc::SYS_exit,
        libc::SYS_exit_group,
        libc::SYS_futex,
        libc::SYS_getrandom,
        libc::SYS_mremap,
        libc::SYS_munmap,
        libc::SYS_rt_sigaction,
        libc::SYS_rt_sigprocmask,
        libc::SYS_rt_sigreturn,
        libc::SYS_sigaltstack,
    ];
    let rules = always.into_iter().map(|call| (call, Vec::new())).chain(conditional).collect();
    let refuse = SeccompAction::Errno(libc::EPERM as u32);
    Ok(SeccompFilter::new(rules, refuse, SeccompAction::Allow, std::env::consts::ARCH.try_into()?)?
        .try_into()?)
}

#[cfg(all(test, target_os = "linux"))]
mod tests {
    use std::io::{ErrorKind, Read, Write};
    use std::net::UdpSocket;

    /// A filter holds only for the thread that installs it, so the rest of the tests are free.
    #[test]
    fn the_filter_refuses_files_sockets_and_other_descriptors() {
        let (reader, mut writer) = std::io::pipe().unwrap();
        writer.write_all(b"x").unwrap();
        let own = std::env::current_exe().unwrap();
        let (reader, writer) = (&reader, &writer);
        let attempts = std::thread::scope(|scope| {
            let confined = scope.spawn(|| {
                seccompiler::apply_filter(&super::filter().unwrap()).unwrap();
                [
                    std::fs::File::open(&own).map(drop),
                    std::fs::metadata(&own).map(drop),
                    UdpSocket::bind("127.0.0.1:0").map(drop),
                    { reader }.read(&mut [0]).map(drop),
                    { writer }.write(b"x").map(drop),
                ]
            });
            confined.join().unwrap()
        });
        assert_eq!(
            attempts.map(|each| each.map_err(|error| error.kind())),
            [Err(ErrorKind::PermissionDenied); 5]
        );
    }
}
