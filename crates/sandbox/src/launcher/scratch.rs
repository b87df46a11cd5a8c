//! A command's private folders: one for temporary files and shared memory, and one for its secrets.
//!
//! The launcher removes them when the command ends. It holds a lock on each, so that a folder without
//! one is known to be left over from a launcher that was killed.

use std::fs::{self, File, Permissions};
use std::io::{self, Write};
use std::os::unix::fs::{MetadataExt, OpenOptionsExt, PermissionsExt};
use std::path::{Path, PathBuf};

use crate::plan::Plan;
use crate::system::SHARED_MEMORY;
use crate::temp::remove_tree;

const PREFIX: &str = "operator-command-";
pub(super) const GIT_SETTINGS_VARIABLE: &str = "GIT_CONFIG_SYSTEM";
const GIT_SETTINGS_FILE: &str = ".gitconfig";
/// Git reads these first, so an identity from anywhere else wins.
const GIT_SETTINGS: &str =
    "[user]\n\tname = operator\n\temail = operator@localhost\n[include]\n\tpath = /etc/gitconfig\n";

pub(super) struct Scratch {
    temp: Private,
    secrets: Option<Private>,
}

impl Scratch {
    /// Makes the folders and adds them to the plan.
    pub(super) fn provide(plan: &mut Plan) -> io::Result<Scratch> {
        if plan.sweep {
            sweep(&plan.temp_dir);
            sweep(Path::new(SHARED_MEMORY));
        }
        let temp = Private::create(&plan.temp_dir)?;
        plan.env.entry("TMPDIR".into()).or_insert_with(|| temp.path.clone().into());
        plan.write.push(temp.path.clone());
        let secrets = (!plan.secrets.is_empty()).then(|| store_secrets(plan)).transpose()?;
        // Git's settings can name programs, so a command with secrets gets none from a writable folder.
        if secrets.is_none() {
            provide_git_identity(plan, &temp.path);
        }
        Ok(Scratch { temp, secrets })
    }

    #[cfg_attr(not(target_os = "linux"), allow(dead_code))]
    pub(super) fn secrets(&self) -> Option<&Path> {
        self.secrets.as_ref().map(|folder| folder.path.as_path())
    }

    pub(super) fn temp(&self) -> &Path {
        &self.temp.path
    }
}

fn provide_git_identity(plan: &mut Plan, folder: &Path) {
    let file = folder.join(GIT_SETTINGS_FILE);
    // A full disk must not stop the command that would make room.
    if File::create_new(&file).and_then(|mut file| file.write_all(GIT_SETTINGS.as_bytes())).is_ok() {
        plan.env.entry(GIT_SETTINGS_VARIABLE.into()).or_insert(file.into());
    }
}

/// In memory if possible.
fn store_secrets(plan: &mut Plan) -> io::Result<Private> {
    let folder = Private::create(Path::new(SHARED_MEMORY)).or_else(|_| Private::create(&plan.temp_dir))?;
    for (name, contents) in &plan.secrets {
        File::options()
            .write(true)
            .create_new(true)
            .mode(0o600)
            .open(folder.path.join(name))?
            .write_all(contents)?;
    }
    plan.env.insert("SECRETS_DIR".into(), folder.path.clone().into());
    plan.read.push(folder.path.clone());
    Ok(folder)
}

struct Private {
    path: PathBuf,
    _lock: File,
}

impl Private {
    fn create(parent: &Path) -> io::Result<Private> {
        let mut builder = tempfile::Builder::new();
        builder.prefix(PREFIX).permissions(Permissions::from_mode(0o700));
        loop {
            let path = builder.tempdir_in(parent.canonicalize()?)?.keep();
            // Another launcher's sweep may take the folder before it is locked.
            match File::open(&path).and_then(|lock| lock.lock().and(path.metadata()).and(Ok(lock))) {
                Err(error) if error.kind() == io::ErrorKind::NotFound => {}
                lock => return Ok(Private { path, _lock: lock? }),
            }
        }
    }
}

impl Drop for Private {
    fn drop(&mut self) {
        // An empty folder is removed without starting a program.
        _ = fs::remove_file(self.path.join(GIT_SETTINGS_FILE));
        remove_tree(&self.path);
    }
}

fn sweep(parent: &Path) {
    let user = rustix::process::geteuid().as_raw();
    for entry in parent.read_dir().into_iter().flatten().flatten() {
        if entry.file_name().to_string_lossy().starts_with(PREFIX)
            && entry.metadata().is_ok_and(|found| found.is_dir() && found.uid() == user)
            && let Ok(lock) = File::open(entry.path())
            && lock.try_lock().is_ok()
        {
            drop(Private { path: entry.path(), _lock: lock });
        }
    }
}
