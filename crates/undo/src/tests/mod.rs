//! Tests of the public calls on real folders. They are inside the crate so that they can reach [`crash_point`].

mod formats;
mod limits;
mod random;
mod rules;

use std::collections::BTreeMap;
use std::fs::{self, Permissions};
use std::os::unix::ffi::OsStringExt;
use std::os::unix::fs::{MetadataExt, PermissionsExt};
use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::Mutex;

use tempfile::TempDir;

use crate::{Finished, Reason, Report, Settings, Turn, Undo};

type Hook = Box<dyn FnMut() + Send>;

/// What to do at each crash point, and on which thread.
static HOOKS: Mutex<Vec<(std::thread::ThreadId, Hook)>> = Mutex::new(Vec::new());

pub(crate) fn crash_point() {
    for (_, hook) in HOOKS.lock().unwrap().iter_mut().filter(|(id, _)| *id == std::thread::current().id()) {
        hook();
    }
}

/// Runs `action` at this thread's crash point number `point`, counted from now.
fn at_point(point: u32, action: impl FnOnce() + Send + 'static) {
    let (mut action, mut points) = (Some(action), 0..);
    let hook = move || _ = action.take_if(|_| points.next() == Some(point)).map(|action| action());
    HOOKS.lock().unwrap().push((std::thread::current().id(), Box::new(hook)));
}

fn disarm() {
    HOOKS.lock().unwrap().retain(|(id, _)| *id != std::thread::current().id());
}

/// Each path's mode, and its bytes or its link's target.
type Picture = BTreeMap<PathBuf, (u32, Vec<u8>)>;

fn picture(root: &Path) -> Picture {
    let (mut picture, mut paths) = (Picture::new(), vec![root.to_owned()]);
    while let Some(path) = paths.pop() {
        let metadata = path.symlink_metadata().unwrap();
        let bytes = if metadata.is_dir() {
            paths.extend(fs::read_dir(&path).unwrap().map(|entry| entry.unwrap().path()));
            Vec::new()
        } else if metadata.is_symlink() {
            fs::read_link(&path).unwrap().into_os_string().into_vec()
        } else {
            fs::read(&path).unwrap()
        };
        picture.insert(path.strip_prefix(root).unwrap().into(), (metadata.mode(), bytes));
    }
    picture
}

fn chmod(path: &Path, mode: u32) {
    fs::set_permissions(path, Permissions::from_mode(mode)).unwrap();
}

fn turn(conversation: &str, id: &str) -> Turn {
    Turn { conversation: conversation.into(), id: id.into() }
}

fn left_alone(report: &Report) -> Vec<(&str, Reason)> {
    report.left_alone.items.iter().map(|(path, reason)| (path.as_str(), reason.clone())).collect()
}

/// A workspace, undo's folder and a folder named `outside`, side by side. The helpers speak for the conversation `me`.
struct World {
    undo: Undo,
    workspace: PathBuf,
    top: TempDir,
}

impl World {
    fn new(script: &str) -> Self {
        Self::with(&Settings { keep_free_bytes: 0, ..Settings::default() }, script)
    }

    fn with(settings: &Settings, script: &str) -> Self {
        // Thousands of fsyncs are quick only in memory.
        let top = tempfile::tempdir_in("/dev/shm").or_else(|_| tempfile::tempdir()).unwrap();
        let workspace = top.path().join("workspace");
        fs::create_dir(&workspace).unwrap();
        fs::create_dir(top.path().join("outside")).unwrap();
        let world = Self {
            undo: Undo::open(&workspace, &top.path().join("undo"), settings).unwrap(),
            workspace,
            top,
        };
        world.sh(script);
        world
    }

    /// Opens another handle, as a second process or a restart does.
    fn open(&self, change: impl FnOnce(&mut Settings)) -> Undo {
        let mut settings = Settings { keep_free_bytes: 0, ..Settings::default() };
        change(&mut settings);
        Undo::open(&self.workspace, &self.top.path().join("undo"), &settings).unwrap()
    }

    fn sh(&self, script: &str) {
        let status = Command::new("sh").args(["-ec", script]).current_dir(&self.workspace).status().unwrap();
        assert!(status.success(), "{script}");
    }

    fn call(&self, turn: &Turn, script: &str) {
        assert_eq!(self.undo.before_call(turn), None);
        self.sh(script);
        self.undo.after_call(turn);
    }

    fn turn(&self, id: &str, script: &str) -> Finished {
        self.call(&turn("me", id), script);
        self.undo.finish(&turn("me", id))
    }

    fn undo(&self) -> Report {
        self.undo.undo("me", None, false).unwrap().unwrap()
    }

    fn undo_all(&self) -> Report {
        self.undo.undo("me", None, true).unwrap().unwrap()
    }

    fn redo(&self) -> Report {
        self.undo.redo("me", false).unwrap().unwrap()
    }

    fn read(&self, path: &str) -> String {
        fs::read_to_string(self.workspace.join(path)).unwrap().trim_end().into()
    }

    fn has(&self, path: &str) -> bool {
        self.workspace.join(path).symlink_metadata().is_ok()
    }

    fn picture(&self) -> Picture {
        picture(&self.workspace)
    }

    fn stored(&self) -> Picture {
        picture(&self.top.path().join("undo"))
    }

    fn stored_bytes(&self) -> usize {
        self.stored().values().map(|(_, bytes)| bytes.len()).sum()
    }
}

impl Drop for World {
    fn drop(&mut self) {
        // An ordinary user cannot empty a read-only folder.
        _ = Command::new("chmod").args(["-R", "u+rwx"]).arg(&self.workspace).status();
    }
}
