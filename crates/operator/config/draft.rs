//! A config file in the making: tried against the environment at each change, and written only at the end.

use std::fs::{self, DirBuilder, File};
use std::io::{self, Write};
use std::os::unix::fs::{DirBuilderExt, MetadataExt, fchown};
use std::path::{Path, PathBuf};

use serde_json::{Value, json};
use tempfile::NamedTempFile;

use super::load::{Loader, Origin, document, places};
use super::schema::{self, Loaded};
use super::{Config, ConfigError, Role, Source};

const ORIGIN: &str = "Not accepted";

#[derive(Clone)]
pub(crate) struct Draft {
    pub(crate) file: PathBuf,
    /// Leads to `file`.
    pub(crate) source: Source,
    /// What the file held when the draft began, if it was there.
    original: Option<Vec<u8>>,
    settings: Value,
}

impl Draft {
    /// An empty draft for the file that would be read, or else for where a new one belongs.
    pub(crate) fn new(source: &Source) -> io::Result<Self> {
        let file = places::default_file(source.file.as_deref());
        Ok(Self { original: content(&file)?, source: source.with_file(&file), file, settings: json!({}) })
    }

    /// Where the file that this draft replaces will be kept. None if it replaces nothing.
    pub(crate) fn backup(&self) -> Option<PathBuf> {
        self.original.as_ref().map(|_| places::backup_of(&self.file))
    }

    /// Starts from the file's settings, without its comments and unknown keys.
    pub(crate) fn adopt_file(&mut self) -> Result<(), ConfigError> {
        self.source.load(Role::Local)?;
        self.settings = Loader::new(&schema::for_role(Role::Local), Some(&self.file)).file_layer()?.values;
        Ok(())
    }

    /// `path` is dotted.
    pub(crate) fn get(&self, path: &str) -> &Value {
        path.split('.').fold(&self.settings, |node, key| &node[key])
    }

    pub(crate) fn set(&mut self, path: &str, value: Value) {
        *path.split('.').fold(&mut self.settings, |node, key| &mut node[key]) = value;
    }

    pub(crate) fn unset(&mut self, path: &str) {
        let (section, key) = path.rsplit_once('.').unwrap_or(("", path));
        let pointer = format!("/{}", section.replace('.', "/"));
        if let Some(Value::Object(section)) = self.settings.pointer_mut(&pointer) {
            section.remove(key);
        }
    }

    /// Like [`Self::set`], but refuses a value that is invalid or that a variable would override.
    pub(crate) fn answer(&mut self, path: &str, value: Value) -> Result<Config, ConfigError> {
        let mut changed = self.clone();
        changed.set(path, value);
        let (config, origin) = changed.load_and_trace(Role::Local, path)?;
        if let Some(variable) = origin.filter(|origin| origin != ORIGIN) {
            return Err(ConfigError::new(format!("{variable} is set, and overrides {path} in the file.")));
        }
        *self = changed;
        Ok(config)
    }

    /// The settings that would be in force with this file.
    pub(crate) fn load(&self, role: Role) -> Result<Config, ConfigError> {
        Ok(self.load_and_trace(role, "")?.0)
    }

    fn load_and_trace(&self, role: Role, path: &str) -> Result<(Config, Option<String>), ConfigError> {
        let schema = schema::for_role(role);
        let mut loader = Loader::new(&schema, Some(&self.file));
        let node = document::parse_json(&self.settings.to_string());
        let node = node.map_err(|error| ConfigError::new(error.message))?;
        let layer = loader.layer(&node, Origin::Named(ORIGIN.into()));
        let Loaded { config, loader, .. } = Loaded::new(loader, layer, role, &self.source.tools)?;
        Ok((config, loader.report.origin(path).map(String::from)))
    }

    /// Whoever reads the file meanwhile gets the old one or the new one, whole.
    pub(crate) fn save(&self) -> io::Result<()> {
        let is_toml = self.file.extension().is_some_and(|extension| extension.eq_ignore_ascii_case("toml"));
        let text = match is_toml {
            true => toml::to_string(&self.settings).map_err(io::Error::other)?,
            false => format!("{:#}\n", self.settings),
        };
        if content(&self.file)? != self.original {
            return Err(io::Error::other("something else has changed it meanwhile"));
        }
        // A link stays a link.
        let target = places::real(&self.file);
        if let Some(original) = &self.original {
            self.write_private(&places::backup_of(&self.file), original)?;
        }
        self.write_private(&target, text.as_bytes())
    }

    /// With mode 0600, and the owner of the file that is replaced, since a service may have to read it.
    fn write_private(&self, path: &Path, bytes: &[u8]) -> io::Result<()> {
        let folder = path.parent().unwrap_or(Path::new("/"));
        DirBuilder::new().recursive(true).mode(0o700).create(folder)?;
        let mut new = NamedTempFile::new_in(folder)?;
        if let Ok(old) = self.file.metadata()
            && rustix::process::geteuid().is_root()
        {
            fchown(&new, Some(old.uid()), Some(old.gid()))?;
        }
        new.write_all(bytes)?;
        new.as_file().sync_all()?;
        new.persist(path)?;
        File::open(folder)?.sync_all()
    }
}

fn content(file: &Path) -> io::Result<Option<Vec<u8>>> {
    match file.metadata() {
        Ok(found) if found.is_file() => fs::read(file).map(Some),
        Ok(_) => Err(io::Error::other("it is not a regular file")),
        Err(error) if error.kind() == io::ErrorKind::NotFound => Ok(None),
        Err(error) => Err(error),
    }
}
