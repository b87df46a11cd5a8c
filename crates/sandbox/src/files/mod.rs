//! The file tools. This file decides which paths may be touched; `place` makes the decision stick.

mod deadline;
mod edit;
mod encoding;
mod error;
mod grep;
mod pattern;
mod place;
mod read;
mod usage;
mod walk;
mod write;

use std::fs::DirBuilder;
use std::io;
use std::os::fd::OwnedFd;
use std::os::unix::fs::DirBuilderExt;
use std::path::{Path, PathBuf};

use error::FileErrorKind::{Forbidden, Invalid};
use error::at;
pub use error::{FileError, FileErrorKind};
pub use grep::{Match, Matches};
use place::{Place, canonical};
pub use walk::{Entry, Listing};
pub use write::safe_file_name;

const MAX_PATH_BYTES: usize = 4096;

type ReadFilter = Box<dyn Fn(&Path) -> Option<String> + Send + Sync>;

/// A folder and the rules for reaching files from it. Every method blocks.
pub struct Workspace {
    root: PathBuf,
    allowed: Vec<PathBuf>,
    protected: Vec<PathBuf>,
    restricted: bool,
    read_outside: bool,
    read_filter: Option<ReadFilter>,
    is_cancelled: Box<dyn Fn() -> bool + Send + Sync>,
}

#[derive(Clone, Copy, PartialEq)]
enum Access {
    Read,
    Write,
}

impl Workspace {
    /// Creates the folder, for its owner only, if it is missing. Paths start out restricted to it.
    pub fn open(root: &Path) -> io::Result<Workspace> {
        DirBuilder::new().recursive(true).mode(0o700).create(root)?;
        Ok(Workspace {
            root: root.canonicalize()?,
            allowed: Vec::new(),
            protected: vec!["/proc".into()],
            restricted: true,
            read_outside: false,
            read_filter: None,
            is_cancelled: Box::new(|| false),
        })
    }

    /// The canonical path of the folder.
    pub fn root(&self) -> &Path {
        &self.root
    }

    /// More folders that count as the workspace.
    pub fn allowed_paths(mut self, paths: &[PathBuf]) -> Workspace {
        // A command could turn a path inside the workspace, or inside another of these, into a symlink.
        let is_nested = |path: &Path| {
            let outer = || paths.iter().chain([&self.root]);
            path.ancestors().skip(1).any(|above| outer().any(|folder| canonical(folder) == canonical(above)))
        };
        let outermost: Vec<_> = paths.iter().filter(|path| !is_nested(path)).map(|p| canonical(p)).collect();
        self.allowed.extend(outermost);
        self
    }

    /// Lets reads, but not writes, leave the workspace.
    pub fn read_outside(mut self) -> Workspace {
        self.read_outside = true;
        self
    }

    /// Lifts every check but the read filter.
    pub fn unrestricted(mut self) -> Workspace {
        self.restricted = false;
        self
    }

    /// Files and folders that are never read or written while restricted. `/proc` always is one.
    pub fn protected_paths(mut self, paths: &[PathBuf]) -> Workspace {
        self.protected.extend(paths.iter().map(|path| canonical(path)));
        self
    }

    /// `filter` gets the canonical path of whatever is about to be revealed, and refuses with a reason.
    pub fn read_filter(
        mut self,
        filter: impl Fn(&Path) -> Option<String> + Send + Sync + 'static,
    ) -> Workspace {
        self.read_filter = Some(Box::new(filter));
        self
    }

    /// A long read, listing or search ends early once `is_cancelled` returns true.
    pub fn cancel_when(mut self, is_cancelled: impl Fn() -> bool + Send + Sync + 'static) -> Workspace {
        self.is_cancelled = Box::new(is_cancelled);
        self
    }

    /// The canonical form of a path that may not exist yet. It checks nothing.
    pub fn resolve(&self, path: &str) -> PathBuf {
        let in_home =
            Path::new(path).strip_prefix("~").ok().and_then(|rest| Some(std::env::home_dir()?.join(rest)));
        let full = in_home.unwrap_or_else(|| self.root.join(path));
        if path.len() > MAX_PATH_BYTES { full } else { canonical(&full) }
    }

    /// The canonical path of an existing folder in which a command may start.
    pub fn resolve_dir(&self, path: &str) -> Result<PathBuf, FileError> {
        let target = self.admit(path, Access::Write)?;
        open_folder(&target).map_err(at(path))?;
        Ok(target)
    }

    /// The canonical form of `path`, if the access is allowed.
    fn admit(&self, path: &str, access: Access) -> Result<PathBuf, FileError> {
        if path.len() > MAX_PATH_BYTES || path.contains('\0') {
            return Err(Invalid.because(format!("a path has at most {MAX_PATH_BYTES} bytes and no NUL")));
        }
        if self.confines(access) && (path.contains("../") || path.contains("..\\")) {
            return Err(denied(
                path,
                "path traversal (..) may lead outside the workspace; write the path without it",
            ));
        }
        let target = self.resolve(path);
        self.refusal(&target, access).map_or(Ok(target), |reason| Err(denied(path, &reason)))
    }

    fn refusal(&self, target: &Path, access: Access) -> Option<String> {
        let is_under = |folder: &PathBuf| target.starts_with(folder);
        if self.confines(access) && !is_under(&self.root) && !self.allowed.iter().any(is_under) {
            return Some("it is outside the workspace; use a path inside it".into());
        }
        if self.restricted && self.protected.iter().any(is_under) {
            return Some("it is a protected path".into());
        }
        self.read_filter.as_ref().filter(|_| access == Access::Read).and_then(|filter| filter(target))
    }

    fn confines(&self, access: Access) -> bool {
        self.restricted && !(self.read_outside && access == Access::Read)
    }

    /// Relative to the workspace where possible.
    fn display(&self, target: &Path) -> String {
        target.strip_prefix(&self.root).unwrap_or(target).to_string_lossy().into_owned()
    }
}

fn denied(path: &str, reason: &str) -> FileError {
    Forbidden.because(format!("access denied: {path}: {reason}"))
}

fn open_folder(canonical: &Path) -> io::Result<OwnedFd> {
    let place = Place::find(canonical)?;
    place::open_folder(&place.folder, &place.name)
}

/// The device that stands behind one of the seven allowed names. The standard streams would be the
/// daemon's own, so they act as the null device.
fn device(path: &str) -> Option<&str> {
    match path {
        "/dev/zero" | "/dev/random" | "/dev/urandom" => Some(path),
        "/dev/null" | "/dev/stdin" | "/dev/stdout" | "/dev/stderr" => Some("/dev/null"),
        _ => None,
    }
}
