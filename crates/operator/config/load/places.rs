//! Where the config file is, and what the paths in it stand for.

use std::path::{Component, Path, PathBuf};

use super::variables::variable;

fn user_home() -> PathBuf {
    std::env::home_dir().unwrap_or_else(|| "/".into())
}

/// Expands `~`, and starts a relative path at `base`.
fn expand(path: &Path, base: &Path) -> PathBuf {
    let path = path.strip_prefix("~").map_or_else(|_| base.join(path), |rest| user_home().join(rest));
    let path: PathBuf = std::path::absolute(&path).unwrap_or(path).components().collect();
    if path.components().any(|part| part == Component::ParentDir) { real(&path) } else { path }
}

pub(crate) fn absolute(path: impl AsRef<Path>) -> PathBuf {
    expand(path.as_ref(), Path::new("."))
}

fn operator_home() -> PathBuf {
    absolute(variable("OPERATOR_HOME").unwrap_or_else(|| "~/.operator".into()))
}

/// The file that was asked for by name, which must exist.
pub(crate) fn named_file(option: Option<&Path>) -> Option<PathBuf> {
    option.map(absolute).or_else(|| variable("OPERATOR_CONFIG").map(absolute))
}

/// The config files in the home folder. A dangling link counts, so that it is reported.
pub(crate) fn usual_files() -> Vec<PathBuf> {
    let files = ["config.json", "config.toml"].map(|name| operator_home().join(name));
    let is_there = |file: &PathBuf| match file.symlink_metadata() {
        Ok(_) => true,
        Err(error) => error.kind() == std::io::ErrorKind::PermissionDenied,
    };
    files.into_iter().filter(is_there).collect()
}

/// The file that would be read, or else where a new one belongs.
pub(crate) fn default_file(option: Option<&Path>) -> PathBuf {
    let found = named_file(option).or_else(|| usual_files().into_iter().next());
    found.unwrap_or_else(|| operator_home().join("config.json"))
}

/// Where `operator onboard` keeps the config file that it replaces.
pub(crate) fn backup_of(file: &Path) -> PathBuf {
    file.with_added_extension("bak")
}

/// Resolves symlinks as far as the path exists.
pub(crate) fn real(path: &Path) -> PathBuf {
    if let Ok(real) = path.canonicalize() {
        return real;
    }
    let mut real = PathBuf::new();
    for part in path.components() {
        if part == Component::ParentDir {
            real.pop();
        } else {
            real.push(part);
            real = real.canonicalize().unwrap_or(real);
        }
    }
    real
}

/// The folder that relative paths start at.
pub(crate) struct Base(PathBuf);

impl Base {
    pub(crate) fn beside(file: Option<&Path>) -> Self {
        Self(file.and_then(Path::parent).unwrap_or(Path::new(".")).into())
    }

    pub(crate) fn path(&self, written: &str) -> PathBuf {
        match Path::new(written).strip_prefix("$OPERATOR_HOME") {
            Ok(rest) => expand(rest, &operator_home()),
            Err(_) => expand(Path::new(written), &self.0),
        }
    }

    /// Globs are matched on canonical paths, so the folders before the first wildcard are made canonical too.
    pub(crate) fn glob(&self, written: &str) -> String {
        const SPECIAL: [char; 7] = ['*', '?', '[', ']', '{', '}', '\\'];
        if !written.starts_with(['/', '~']) {
            return written.into();
        }
        let end = match written.find(SPECIAL) {
            Some(wildcard) => written[..wildcard].rfind('/').unwrap_or(0),
            None => written.len(),
        };
        let (folder, rest) = written.split_at(end);
        if folder.len() < 2 && folder != "~" {
            return written.into();
        }
        let folder = real(&self.path(folder));
        let folder = folder.to_string_lossy();
        let escape = |c| SPECIAL.contains(&c).then_some('\\').into_iter().chain([c]);
        folder.trim_end_matches('/').chars().flat_map(escape).chain(rest.chars()).collect()
    }
}
