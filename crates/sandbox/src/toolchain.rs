//! What a command needs in order to use a toolchain, given only the toolchain's folder.

use std::fs::File;
use std::io::{self, Read};
use std::os::unix::fs::OpenOptionsExt;
use std::path::{Path, PathBuf};

const MAX_SETTINGS_BYTES: u64 = 64 << 10;

pub(crate) struct Toolchain {
    /// Entries for the `PATH`.
    pub(crate) programs: Vec<PathBuf>,
    /// Where rustup keeps the compilers, if the programs only hand over to it.
    pub(crate) rustup_home: Option<PathBuf>,
}

impl Toolchain {
    pub(crate) fn at(folder: &Path) -> Toolchain {
        // pyenv and rbenv put the interpreters' names in `shims`.
        let candidates = [folder.join("shims"), folder.join("bin")].into_iter().chain(rustup_default(folder));
        let mut programs: Vec<PathBuf> = candidates.filter(|path| path.is_dir()).collect();
        if programs.is_empty() {
            programs.push(folder.into());
        }
        let rustup_home =
            programs.iter().find(|bin| bin.join("rustup").is_file()).and_then(|bin| rustup_home(bin));
        Toolchain { programs, rustup_home }
    }
}

/// The folders that commands read for these toolchains: each one, and the home of a rustup among them.
pub fn toolchain_folders(toolchains: &[PathBuf]) -> Vec<PathBuf> {
    let homes = toolchains.iter().filter_map(|folder| Toolchain::at(folder).rustup_home);
    toolchains.iter().cloned().chain(homes).collect()
}

/// rustup's installer puts `.rustup` beside `.cargo`, and Rust's container images `rustup` beside `cargo`.
fn rustup_home(bin: &Path) -> Option<PathBuf> {
    let beside =
        bin.ancestors().nth(2).into_iter().flat_map(|above| [above.join(".rustup"), above.join("rustup")]);
    let mut homes = beside.chain(std::env::var_os("RUSTUP_HOME").map(PathBuf::from));
    homes.find(|home| home.join("settings.toml").is_file() && home.join("toolchains").is_dir())
}

/// The programs of the default compiler, if `folder` is rustup's home.
fn rustup_default(folder: &Path) -> Option<PathBuf> {
    // A command may be able to write here, and must not block this thread with a FIFO.
    let file =
        File::options().read(true).custom_flags(libc::O_NONBLOCK).open(folder.join("settings.toml")).ok()?;
    let settings = io::read_to_string(file.take(MAX_SETTINGS_BYTES)).ok()?;
    let name = settings.lines().find_map(|line| line.strip_prefix("default_toolchain")?.split('"').nth(1))?;
    Some(folder.join("toolchains").join(name).join("bin"))
}
