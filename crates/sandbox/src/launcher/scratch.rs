//! A command's private folders: its `TMPDIR` and its secrets.
//!
//! The launcher removes them when the command ends. It holds a lock on each, so that a folder without
//! one is known to be left over from a launcher that was killed.

use std::fs::{self, File, Permissions};
use std::io::{self, Write};
use std::os::unix::fs::{MetadataExt, OpenOptionsExt, PermissionsExt};
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};

use crate::plan::Plan;
use crate::system;

const PREFIX: &str = "operator-command-";
/// Kept in memory, and never granted to a command as a whole.
const SHARED_MEMORY: &str = "/dev/shm";

pub(super) struct Scratch {
    temp: Private,
    _secrets: Option<Private>,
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
        Ok(Scratch { temp, _secrets: secrets })
    }

    pub(super) fn temp(&self) -> &Path {
        &self.temp.path
    }
}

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

    fn apply(&self, program: &str, options: &[&str]) -> bool {
        let mut command = Command::new(program);
        command
            .args(options)
            .arg(&self.path)
            .env("PATH", system::PATH)
            .stdin(Stdio::null())
            .stderr(Stdio::null());
        command.status().is_ok_and(|status| status.success())
    }
}

impl Drop for Private {
    fn drop(&mut self) {
        if fs::remove_dir(&self.path).is_err() {
            // These cope with what `remove_dir_all` does not: any depth, and folders made read-only.
            _ = self.apply("rm", &["-rf"])
                || (self.apply("chmod", &["-R", "u+rwx"]) && self.apply("rm", &["-rf"]));
        }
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
