//! Configuration, through `operator config check`, `show` and `schema`.

mod environment;
mod file;
mod mistakes;
mod reference;
mod switches;

use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;

use tempfile::TempDir;

use crate::support::{Finished, Value, assert_has, json, process};

const TOKEN: &str = "7000000001:not-a-real-telegram-token";

type Variables<'a> = &'a [(&'a str, &'a str)];

/// A scratch folder that serves as `HOME` and as the current folder.
struct Home {
    path: PathBuf,
    _scratch: TempDir,
}

impl Home {
    fn empty() -> Self {
        let scratch = TempDir::new().unwrap();
        Self { path: scratch.path().canonicalize().unwrap(), _scratch: scratch }
    }

    fn with_file(content: impl AsRef<[u8]>) -> Self {
        let home = Self::empty();
        home.write(".operator/config.json", content);
        home
    }

    /// The keys of `settings` are dotted paths.
    fn with(settings: &Value) -> Self {
        let mut config = json!({});
        for (path, value) in settings.as_object().unwrap() {
            *path.split('.').fold(&mut config, |node, key| &mut node[key]) = value.clone();
        }
        Self::with_file(format!("{config:#}"))
    }

    fn write(&self, name: impl AsRef<Path>, content: impl AsRef<[u8]>) -> String {
        let path = self.path.join(name);
        fs::create_dir_all(path.parent().unwrap()).unwrap();
        fs::write(&path, content).unwrap();
        path.display().to_string()
    }

    fn run(&self, args: &[&str], variables: Variables) -> Finished {
        let mut command = Command::new(env!("CARGO_BIN_EXE_operator"));
        command.env_clear().env("HOME", &self.path).envs(variables.iter().copied());
        command.current_dir(&self.path).args(args);
        process::run(command, "")
    }

    /// What `config check` says of a configuration that it must refuse.
    #[track_caller]
    fn errors(&self, variables: Variables) -> String {
        let ran = self.run(&["config", "check"], variables);
        assert_eq!(ran.code, Some(78), "{}{}", ran.stdout, ran.stderr);
        ran.stderr
    }

    /// What `config check` says of a configuration that it must accept.
    #[track_caller]
    fn warnings(&self, variables: Variables) -> String {
        let ran = self.run(&["config", "check"], variables);
        assert_eq!(ran.code, Some(0), "{}", ran.stderr);
        ran.stderr
    }

    /// The output of `config show`, with `~` for this folder.
    #[track_caller]
    fn shown(&self, variables: Variables) -> String {
        let ran = self.run(&["config", "show"], variables);
        assert_eq!(ran.code, Some(0), "{}", ran.stderr);
        ran.stdout.replace(self.path.to_str().unwrap(), "~")
    }

    /// [`Self::shown`] without the origins.
    #[track_caller]
    fn values(&self) -> Vec<String> {
        self.shown(&[]).lines().map(|line| line.rsplit_once("  # ").unwrap().0.into()).collect()
    }
}

#[track_caller]
fn assert_has_all(text: &str, needles: &[&str]) {
    for needle in needles {
        assert_has(text, needle);
    }
}
