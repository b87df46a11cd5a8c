//! Where a command runs and which folders it may name. Paths are compared as text; symlinks are the kernel's.

use std::path::{Component, Path, PathBuf};

use crate::listed;
use crate::shell::is_name_char;

const DEVICES: &str = "/dev/null /dev/zero /dev/random /dev/urandom /dev/stdin /dev/stdout /dev/stderr";
/// What the sandbox gives each command for itself, and the names that bash opens as sockets.
const OWN_DEVICES: &str = "/dev/fd /dev/shm /dev/tty /dev/ptmx /dev/pts /dev/tcp /dev/udp";
const SYSTEM_BINS: &str = "/bin /sbin /usr/bin /usr/sbin /usr/local/bin /usr/local/sbin /opt/homebrew/bin";

/// The folders against which a command is judged. All paths are absolute.
#[derive(Clone, Debug)]
pub struct Scope {
    workspace: PathBuf,
    working_dir: PathBuf,
    restricted: bool,
    allowed: Vec<PathBuf>,
    toolchains: Vec<PathBuf>,
    protected: Vec<PathBuf>,
    read_only: Vec<PathBuf>,
    system: Vec<PathBuf>,
    temp: Option<PathBuf>,
    has_own_tmp: bool,
}

#[derive(Clone, Copy, PartialEq, PartialOrd)]
pub(crate) enum Access {
    None,
    Read,
    Write,
}

impl Scope {
    /// Restricted to `workspace`, and starting there.
    pub fn new(workspace: &Path) -> Self {
        Self {
            workspace: normalise(workspace),
            working_dir: normalise(workspace),
            restricted: true,
            allowed: Vec::new(),
            toolchains: Vec::new(),
            protected: Vec::new(),
            read_only: Vec::new(),
            system: Vec::new(),
            temp: None,
            has_own_tmp: false,
        }
    }

    /// Where the command starts. The caller resolves its symlinks.
    pub fn working_dir(self, folder: &Path) -> Self {
        Self { working_dir: normalise(&self.workspace.join(folder)), ..self }
    }

    /// Lifts every path check, that of the protected paths too.
    pub fn unrestricted(self) -> Self {
        Self { restricted: false, ..self }
    }

    /// More folders that count as the workspace.
    pub fn allowed_paths(self, folders: &[PathBuf]) -> Self {
        Self { allowed: normalise_all(folders), ..self }
    }

    /// Folders whose programs, or those in their `bin`, may be named in command position.
    pub fn toolchains(self, folders: &[PathBuf]) -> Self {
        Self { toolchains: normalise_all(folders), ..self }
    }

    /// Files and folders that are refused even inside the workspace or an allowed path.
    pub fn protected_paths(self, paths: &[PathBuf]) -> Self {
        Self { protected: normalise_all(paths), ..self }
    }

    /// Files and folders that commands may read but not change, under every preset.
    pub fn read_only_paths(self, paths: &[PathBuf]) -> Self {
        Self { read_only: normalise_all(paths), ..self }
    }

    /// What the sandbox lets every command read. The preset `confined` lets commands name it, and the toolchains.
    pub fn system_paths(self, paths: &[PathBuf]) -> Self {
        Self { system: normalise_all(paths), ..self }
    }

    /// The commands' `TMPDIR`. It counts as the workspace, even within a protected folder.
    pub fn temp_folder(self, folder: &Path) -> Self {
        Self { temp: Some(normalise(folder)), ..self }
    }

    /// Says that under the preset `confined` commands have a `/tmp` of the workspace's own.
    pub fn private_tmp(self) -> Self {
        Self { has_own_tmp: true, ..self }
    }

    pub(crate) fn workspace(&self) -> &Path {
        &self.workspace
    }

    pub(crate) fn folder(&self) -> &Path {
        &self.working_dir
    }

    pub(crate) fn is_restricted(&self) -> bool {
        self.restricted
    }

    pub(crate) fn contains(&self, path: &Path) -> bool {
        self.own_folders().chain(&self.allowed).any(|folder| path.starts_with(folder))
    }

    fn own_folders(&self) -> impl Iterator<Item = &PathBuf> {
        std::iter::once(&self.workspace).chain(&self.temp)
    }

    /// A workspace or temporary folder that lies in a protected folder is not itself protected.
    pub(crate) fn protects(&self, path: &Path) -> bool {
        let holds_own =
            |folder| self.own_folders().any(|own| own.starts_with(folder) && path.starts_with(own));
        self.protected.iter().any(|folder| path.starts_with(folder) && !holds_own(folder))
    }

    /// What a command may do with `path`. If `confined`, that includes all that the sandbox allows.
    pub(crate) fn access(&self, path: &Path, confined: bool) -> Access {
        let is_under = |folders: &[PathBuf]| folders.iter().any(|folder| path.starts_with(folder));
        let is_own = || {
            (self.has_own_tmp && path.starts_with("/tmp"))
                || OWN_DEVICES.split(' ').any(|folder| path.starts_with(folder))
        };
        let is_system = || {
            path == Path::new("/")
                || is_under(&self.system)
                || is_under(&self.toolchains)
                || self.may_be_system(path)
        };
        if self.contains(path) || is_device(path) || (confined && is_own()) {
            Access::Write
        } else if is_under(&self.read_only) || (confined && is_system()) {
            Access::Read
        } else {
            Access::None
        }
    }

    /// `/etc/*release` matches a system file, and `/proc/$!/status` is about a process of the command.
    fn may_be_system(&self, path: &Path) -> bool {
        let mut names = path.iter().skip(1).map(|name| name.to_str().unwrap_or_default());
        match (names.next(), names.next()) {
            (Some("proc"), Some(process)) if process.starts_with("${") => !self.system.is_empty(),
            (Some(top), Some(glob))
                if glob != "*"
                    && let Some((start, end)) = glob.split_once('*') =>
            {
                let folder = Path::new("/").join(top);
                let mut names =
                    self.system.iter().filter_map(|path| path.strip_prefix(&folder).ok()?.to_str());
                names.any(|name| name.strip_prefix(start).is_some_and(|rest| rest.ends_with(end)))
            }
            _ => false,
        }
    }

    /// The path that `word` names when it is read in `folder`. A restricted command's home is the workspace.
    pub(crate) fn resolve(&self, folder: &Path, word: &str) -> PathBuf {
        match after_home(word).filter(|_| self.restricted) {
            Some(rest) => resolve(&self.workspace, rest.trim_start_matches('/')),
            None => resolve(folder, word),
        }
    }

    pub(crate) fn is_installed_program(&self, path: &Path) -> bool {
        path.parent().is_some_and(|folder| {
            listed(SYSTEM_BINS, &folder.to_string_lossy())
                || self
                    .toolchains
                    .iter()
                    .any(|root| folder == root || (folder.starts_with(root) && folder.ends_with("bin")))
        })
    }
}

pub(crate) fn is_device(path: &Path) -> bool {
    listed(DEVICES, &path.to_string_lossy())
}

/// The path that `word` names when it is read in `folder`.
pub(crate) fn resolve(folder: &Path, word: &str) -> PathBuf {
    let below_pwd = after_variable(word, "PWD").or(word.strip_prefix("~+"));
    normalise(&match below_pwd {
        Some(rest) => folder.join(rest.trim_start_matches('/')),
        None => folder.join(word),
    })
}

/// What follows `~` or `$HOME` at the start of a path. `~name` is another user's home.
pub(crate) fn after_home(word: &str) -> Option<&str> {
    after_variable(word, "HOME")
        .or(word.strip_prefix('~'))
        .filter(|rest| rest.is_empty() || rest.starts_with('/'))
}

/// What follows `$NAME` or `${NAME}` at the start of `word`.
pub(crate) fn after_variable<'a>(word: &'a str, name: &str) -> Option<&'a str> {
    match word.strip_prefix("${") {
        Some(rest) => rest.strip_prefix(name)?.strip_prefix('}'),
        None => word.strip_prefix('$')?.strip_prefix(name).filter(|rest| !rest.starts_with(is_name_char)),
    }
}

fn normalise(path: &Path) -> PathBuf {
    let mut normal = PathBuf::new();
    for component in path.components() {
        match component {
            Component::ParentDir => _ = normal.pop(),
            Component::CurDir => {}
            other => normal.push(other),
        }
    }
    normal
}

fn normalise_all(paths: &[PathBuf]) -> Vec<PathBuf> {
    paths.iter().map(|path| normalise(path)).collect()
}
