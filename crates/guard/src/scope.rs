//! Where a command runs and which folders it may name. Paths are compared as text; symlinks are the kernel's.

use std::path::{Component, Path, PathBuf};

use crate::listed;
use crate::shell::is_name_char;

const DEVICES: &str = "/dev/null /dev/zero /dev/random /dev/urandom /dev/stdin /dev/stdout /dev/stderr";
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
        path.starts_with(&self.workspace) || self.allowed.iter().any(|folder| path.starts_with(folder))
    }

    /// A workspace that lies in a protected folder is not itself protected.
    pub(crate) fn protects(&self, path: &Path) -> bool {
        let holds_workspace =
            |folder| self.workspace.starts_with(folder) && path.starts_with(&self.workspace);
        self.protected.iter().any(|folder| path.starts_with(folder) && !holds_workspace(folder))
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
