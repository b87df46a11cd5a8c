//! The globs that close files to the file tools.

use std::path::Path;

use globset::{GlobBuilder, GlobSet, GlobSetBuilder};

/// `tools.file.deny_read` and `allow_read`.
///
/// A glob is absolute, or relative to the workspace. One without a slash, or one that starts with `**/`,
/// matches at any depth. `*` stays within a segment and `**` crosses segments.
#[derive(Clone, Debug, Default)]
pub struct ReadGlobs {
    deny: Globs,
    allow: Globs,
}

impl ReadGlobs {
    pub fn new(deny: &[String], allow: &[String]) -> Result<Self, String> {
        Ok(Self { deny: Globs::new(deny)?, allow: Globs::new(allow)? })
    }

    /// The deny glob that matches the path or one of its ancestors, unless an allow glob does too.
    pub fn denying(&self, canonical: &Path, workspace: &Path) -> Option<&str> {
        self.deny
            .matching(canonical, workspace)
            .filter(|_| self.allow.matching(canonical, workspace).is_none())
    }

    /// The deny and the allow globs as they were given.
    pub fn sources(&self) -> (&[String], &[String]) {
        (&self.deny.sources, &self.allow.sources)
    }
}

#[derive(Clone, Debug, Default)]
struct Globs {
    sources: Vec<String>,
    set: GlobSet,
}

impl Globs {
    fn new(sources: &[String]) -> Result<Self, String> {
        let mut set = GlobSetBuilder::new();
        for source in sources {
            let glob = GlobBuilder::new(&anchored(source)?).literal_separator(true).build();
            set.add(glob.map_err(|error| format!("`{source}` is not a valid glob: {}", error.kind()))?);
        }
        Ok(Self { sources: sources.to_vec(), set: set.build().map_err(|error| error.to_string())? })
    }

    fn matching(&self, path: &Path, workspace: &Path) -> Option<&str> {
        let relative = path.strip_prefix(workspace).ok();
        // Inside the workspace, the names of the folders above it concern only absolute globs.
        let first = |path: &Path, wanted: &dyn Fn(&str) -> bool| {
            let named = path.ancestors().filter(|ancestor| !ancestor.as_os_str().is_empty());
            let matches = named.flat_map(|ancestor| self.set.matches(ancestor));
            matches.map(|index| self.sources[index].as_str()).find(|source| wanted(source))
        };
        first(path, &|source| relative.is_none() || source.starts_with('/'))
            .or_else(|| first(relative?, &|_| true))
    }
}

fn anchored(source: &str) -> Result<String, String> {
    let glob = if source == "/" { source } else { source.trim_end_matches('/') };
    if glob.is_empty() {
        Err("a glob is empty".into())
    } else if glob.starts_with("~/") || glob.split('/').any(|segment| segment == "..") {
        Err(format!("`{source}` would never match: write the full path, without `~` or `..`"))
    } else if glob.contains('/') {
        Ok(glob.trim_start_matches("./").into())
    } else {
        Ok(format!("**/{glob}"))
    }
}
