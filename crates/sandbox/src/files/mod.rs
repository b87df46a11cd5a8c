//! The file tools. This file decides which paths may be touched; `place` makes the decision stick.

mod deadline;
mod edit;
mod encoding;
mod error;
mod grep;
mod ignored;
mod mismatch;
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
use std::sync::LazyLock;

use error::FileErrorKind::{Forbidden, Invalid};
use error::at;
pub use error::{FileError, FileErrorKind};
pub use grep::{Match, Matches};
use place::{Place, canonical, canonical_through};
pub use walk::{Entry, Listing};
pub use write::safe_file_name;

use crate::TempFolder;
use crate::system::{self, TMP};

const MAX_PATH_BYTES: usize = 4096;

static SYSTEM_FILES: LazyLock<Vec<PathBuf>> =
    LazyLock::new(|| system::READABLE.iter().map(|path| canonical(path)).collect());

type ReadFilter = Box<dyn Fn(&Path) -> Option<String> + Send + Sync>;

/// A folder and the rules for reaching files from it. Every method blocks.
pub struct Workspace {
    root: PathBuf,
    allowed: Vec<PathBuf>,
    read_only: Vec<PathBuf>,
    temp: Option<TempFolder>,
    protected: Vec<PathBuf>,
    restricted: bool,
    read_outside: bool,
    follows_sandbox: bool,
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
            read_only: Vec::new(),
            temp: None,
            protected: vec!["/proc".into()],
            restricted: true,
            read_outside: false,
            follows_sandbox: false,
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

    /// More files and folders that may be read. Call this after [`allowed_paths`](Self::allowed_paths).
    pub fn read_only_paths(mut self, paths: &[PathBuf]) -> Workspace {
        // One within a writable folder is readable already, and a command could turn it into a symlink.
        let is_nested =
            |path: &Path| path.ancestors().skip(1).any(|above| self.is_writable(&canonical(above)));
        let outside: Vec<_> =
            paths.iter().filter(|path| !is_nested(path)).map(|path| canonical(path)).collect();
        self.read_only.extend(outside);
        self
    }

    /// The commands' temporary folder. Paths reach it as `$TMPDIR`, by its real path, and as `/tmp` if it
    /// replaces that. It counts towards [`disk_usage`](Self::disk_usage).
    pub fn temp_folder(mut self, folder: &TempFolder) -> Workspace {
        self.temp = Some(folder.clone());
        self
    }

    /// Follows what a sandboxed command sees: the system's files, but not `/proc`, may be read, a folder above
    /// readable files lists only what leads to them, and `~` is the workspace.
    pub fn like_sandbox(mut self) -> Workspace {
        self.follows_sandbox = true;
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
        let home = || if self.follows_sandbox { Some(self.root.clone()) } else { std::env::home_dir() };
        let mut parts = Path::new(path).components();
        let start = match parts.next().and_then(|first| first.as_os_str().to_str()) {
            Some("~") => home(),
            Some("$TMPDIR" | "${TMPDIR}") => self.temp.as_ref().map(|temp| temp.path().to_owned()),
            _ => None,
        };
        let full = start.map_or_else(|| self.root.join(path), |start| start.join(parts));
        if path.len() > MAX_PATH_BYTES { full } else { canonical_through(&full, &|path| self.on_host(path)) }
    }

    /// Where a path that a command names really is. Granted folders within `/tmp` stay where they are.
    fn on_host(&self, path: &Path) -> PathBuf {
        let (Some(temp), Ok(rest)) = (self.replaced_tmp(), path.strip_prefix(TMP)) else {
            return path.into();
        };
        let mut granted = self.writable().chain(self.read_only.iter().map(PathBuf::as_path));
        let leads_to = |folder: &Path| folder.starts_with(path) && path != Path::new(TMP);
        if granted.any(|folder| path.starts_with(folder) || leads_to(folder)) {
            return path.into();
        }
        temp.iter().chain(rest).collect()
    }

    fn replaced_tmp(&self) -> Option<&Path> {
        self.temp.as_ref().filter(|temp| temp.replaces_tmp).map(TempFolder::path)
    }

    fn writable(&self) -> impl Iterator<Item = &Path> {
        let temp = self.temp.iter().map(TempFolder::path);
        self.allowed.iter().chain([&self.root]).map(PathBuf::as_path).chain(temp)
    }

    fn is_writable(&self, target: &Path) -> bool {
        self.writable().any(|folder| target.starts_with(folder))
    }

    fn is_read_only(&self, target: &Path) -> bool {
        self.only_readable().any(|folder| target.starts_with(folder))
    }

    fn only_readable(&self) -> impl Iterator<Item = &Path> {
        let system = if self.follows_sandbox { &SYSTEM_FILES[..] } else { &[] };
        self.read_only.iter().chain(system).map(PathBuf::as_path)
    }

    /// Whether an entry may be read, or holds something that may.
    fn leads_to_readable(&self, entry: &Path) -> bool {
        let real = canonical_through(entry, &|path| self.on_host(path));
        self.is_above_readable(entry)
            || self.exclusion(entry, Access::Read).or(self.refusal(&real, Access::Read)).is_none()
    }

    fn is_above_readable(&self, folder: &Path) -> bool {
        folder.is_absolute()
            && self.exclusion(folder, Access::Read).is_none()
            && self.writable().chain(self.only_readable()).any(|path| path.starts_with(folder))
    }

    /// The temporary folder may lie in a protected one, such as the state folder.
    fn is_protected(&self, target: &Path) -> bool {
        let temp = self.temp.iter().map(TempFolder::path).find(|temp| target.starts_with(temp));
        let holds_temp = |folder| temp.is_some_and(|temp| temp.starts_with(folder) && temp != folder);
        self.protected.iter().any(|folder| target.starts_with(folder) && !holds_temp(folder))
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
        if self.confines(access) && !self.is_writable(target) {
            if !self.is_read_only(target) {
                return Some("it is outside the workspace; use a path inside it".into());
            } else if access == Access::Write {
                return Some("it is outside the workspace and can only be read".into());
            }
        }
        self.exclusion(target, access)
    }

    /// Why a path is refused wherever it lies.
    fn exclusion(&self, target: &Path, access: Access) -> Option<String> {
        if self.restricted && self.is_protected(target) {
            return Some("it is a protected path".into());
        }
        self.read_filter.as_ref().filter(|_| access == Access::Read).and_then(|filter| filter(target))
    }

    fn confines(&self, access: Access) -> bool {
        self.restricted && !(self.read_outside && access == Access::Read)
    }

    /// As a command would name it, and relative to the workspace where possible.
    fn display(&self, target: &Path) -> String {
        if let Some(rest) = self.replaced_tmp().and_then(|temp| target.strip_prefix(temp).ok()) {
            return Path::new(TMP).join(rest).to_string_lossy().into_owned();
        }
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
