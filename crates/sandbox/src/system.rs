//! What every command gets from the host: programs, libraries, a little of `/etc`, and a locale.

use std::ffi::CStr;
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};
use std::sync::LazyLock;

pub(crate) const PATH: &str = "/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin";
pub(crate) const TMP: &str = "/tmp";
pub(crate) const PROC: &str = "/proc";
pub(crate) const SHARED_MEMORY: &str = "/dev/shm";
pub(crate) const TERMINALS: &str = "/dev/pts";
/// The first makes a new pseudo-terminal. The second is the command's own, as it starts without one.
pub(crate) const TERMINAL_DEVICES: [&str; 2] = ["/dev/ptmx", "/dev/tty"];
/// Facts about the machine, which tell nothing about other processes.
pub(crate) const PUBLIC_IN_PROC: &str = "cpuinfo meminfo stat uptime loadavg version filesystems vmstat tty/drivers \
    sys/vm sys/fs sys/crypto sys/net/core/somaxconn sys/kernel/random sys/kernel/pid_max sys/kernel/osrelease \
    sys/kernel/ostype sys/kernel/ngroups_max sys/kernel/cap_last_cap";
/// Names in `/proc` that lead to the process that uses them.
const OWN_IN_PROC: &str = "self thread-self mounts net";
pub(crate) const DEVICES: [&str; 4] = ["/dev/null", "/dev/zero", "/dev/random", "/dev/urandom"];

#[cfg(not(target_os = "macos"))]
const PROGRAMS: &str = "/usr /bin /sbin /lib /lib32 /lib64 /libx32 /nix/store /sys/devices/system/cpu";
#[cfg(target_os = "macos")]
const PROGRAMS: &str = "/usr /bin /sbin /System/Library /System/Cryptexes /System/Volumes/Preboot/Cryptexes \
    /Library/Apple /Library/Developer /Library/Frameworks /Applications/Xcode.app /private/var/select \
    /private/var/db/dyld /private/var/db/timezone";

const ETC: &str = "alternatives ld.so.cache ld.so.conf ld.so.conf.d passwd group nsswitch.conf \
    hosts host.conf resolv.conf gai.conf services protocols \
    ssl/certs ssl/cert.pem ssl/openssl.cnf ca-certificates crypto-policies \
    pki/ca-trust pki/tls/certs pki/tls/cert.pem pki/tls/openssl.cnf \
    localtime timezone locale.alias os-release debian_version mime.types magic terminfo fonts \
    gitconfig npmrc pip.conf maven";
/// Folders in `/etc` whose names carry a version.
const ETC_PREFIXES: [&str; 5] = ["python3", "perl", "java", "php", "ld-musl"];

/// The paths that exist here. One that the host keeps from its ordinary users stays hidden under root too.
pub(crate) static READABLE: LazyLock<Vec<PathBuf>> = LazyLock::new(|| {
    let is_public =
        |path: &PathBuf| path.metadata().is_ok_and(|found| found.permissions().mode() & 0o004 != 0);
    programs_and_settings().filter(is_public).collect()
});

fn programs_and_settings() -> impl Iterator<Item = PathBuf> {
    let etc = Path::new("/etc");
    let versioned = etc.read_dir().into_iter().flatten().flatten().filter(|entry| {
        ETC_PREFIXES.iter().any(|prefix| entry.file_name().as_encoded_bytes().starts_with(prefix.as_bytes()))
    });
    (PROGRAMS.split(' ').map(PathBuf::from))
        .chain(ETC.split(' ').map(|name| etc.join(name)))
        .chain(versioned.map(|entry| entry.path()))
}

/// The system's files and folders that every command may read, as commands name them. Some may not exist.
pub fn system_paths() -> &'static [PathBuf] {
    static PATHS: LazyLock<Vec<PathBuf>> = LazyLock::new(|| {
        let in_proc = [PUBLIC_IN_PROC, OWN_IN_PROC].into_iter().flat_map(|names| names.split(' '));
        programs_and_settings().chain(in_proc.map(|name| Path::new(PROC).join(name))).collect()
    });
    &PATHS
}

/// The system folder through which every command can read `real_path`, if there is one.
pub fn system_folder_holding(real_path: &Path) -> Option<&'static Path> {
    let holds = |folder: &&Path| folder.canonicalize().is_ok_and(|folder| real_path.starts_with(folder));
    PROGRAMS.split(' ').map(Path::new).find(holds)
}

pub(crate) static LOCALE: LazyLock<&str> = LazyLock::new(|| {
    let installed = [c"C.UTF-8", c"en_US.UTF-8"].into_iter().find(|name| has_locale(name));
    installed.and_then(|name| name.to_str().ok()).unwrap_or("C")
});

#[allow(unsafe_code)]
fn has_locale(name: &CStr) -> bool {
    // SAFETY: `name` is a C string, and the locale is freed only if it was made.
    unsafe {
        let locale = libc::newlocale(libc::LC_CTYPE_MASK, name.as_ptr(), std::ptr::null_mut());
        if !locale.is_null() {
            libc::freelocale(locale);
        }
        !locale.is_null()
    }
}

/// A program in one of the standard folders.
pub(crate) fn find_program(name: &str) -> Option<PathBuf> {
    PATH.split(':').map(|folder| Path::new(folder).join(name)).find(|path| path.is_file())
}
