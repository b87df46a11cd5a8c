//! Carries out a journal. This is the only code that changes the workspace.
//!
//! Every step checks what is there first, so a journal can be run again after a crash at any point.

use std::fs::{File, Permissions};
use std::io::{self, ErrorKind};
use std::os::fd::BorrowedFd;
use std::os::unix::fs::{PermissionsExt, fchown};

use rustix::fs::{self, AtFlags, FileType, Mode, OFlags, RenameFlags};
use rustix::io::Errno;

use crate::contents::{Contents, identify};
use crate::entry::{Change, State};
use crate::folder::{FileId, Folder};
use crate::tree::{Status, Tree, reopen, set_mode, set_owner};
use crate::{Reason, Report, crash_point};

/// The first steps are synced one by one. After them, one sync of the whole file system is quicker.
const SYNCED_STEPS: u64 = if cfg!(target_os = "linux") { 100 } else { u64::MAX };

/// What the owner needs in order to change a folder's entries.
const WRITABLE: u32 = 0o700;

/// Why a step was not carried out.
struct Refused(Reason);

type Outcome = Result<(), Refused>;

/// Adds each step's outcome to `report`. Returns false if a full disk stopped some of them.
pub(crate) fn apply(
    folder: &Folder,
    journal: FileId,
    tree: Tree,
    contents: &mut Contents,
    report: &mut Report,
) -> io::Result<bool> {
    let mut steps = folder.reader::<Change>(Some(journal))?;
    let mut run = Run { tree, contents, journal, disk_is_full: false, unsynced: None, changed: 0 };
    // A folder is finished after everything in it.
    let mut entered: Vec<(u64, Change)> = Vec::new();
    for number in 0.. {
        let step = steps.pop()?;
        while let Some((number, folder)) =
            entered.pop_if(|(_, folder)| step.as_ref().is_none_or(|step| !step.path.is_inside(&folder.path)))
        {
            let outcome = run.leave_folder(number, &folder);
            run.note(report, &folder, outcome);
        }
        let Some(step) = step else { break };
        if step.before == step.after
            && step.after.folder_mode().is_none_or(|mode| mode & WRITABLE == WRITABLE)
        {
            continue;
        }
        if step.before.folder_mode().or(step.after.folder_mode()).is_none() {
            let outcome = run.replace(number, &step, &step.after);
            run.note(report, &step, outcome);
        } else if let Err(reason) = run.enter_folder(number, &step) {
            run.note(report, &step, Err(reason));
        } else {
            entered.push((number, step));
        }
    }
    #[cfg(target_os = "linux")]
    run.unsynced.map(fs::syncfs).transpose()?;
    Ok(!run.disk_is_full)
}

struct Run<'a, 'b> {
    tree: Tree,
    contents: &'a mut Contents<'b>,
    journal: FileId,
    disk_is_full: bool,
    /// A folder on the file system that still needs a sync.
    unsynced: Option<std::os::fd::OwnedFd>,
    changed: u64,
}

impl Run<'_, '_> {
    fn note(&mut self, report: &mut Report, step: &Change, outcome: Outcome) {
        if step.before == step.after {
            return;
        }
        let repository = step.path.repository();
        let name = repository.as_ref().unwrap_or(&step.path).to_string();
        match outcome {
            Err(Refused(reason)) => {
                self.disk_is_full |= reason == Reason::DiskFull;
                report.left_alone.push((name, reason));
            }
            Ok(()) if !step.after.is_absent() => report.restored.push(name),
            Ok(()) if repository.as_ref().is_none_or(|repository| *repository == step.path) => {
                // A `.git` folder is removed after its files, which were listed under its name.
                report.restored.count -=
                    u64::from(report.restored.items.pop_if(|last| *last == name).is_some());
                report.removed.push(name);
            }
            Ok(()) => report.restored.push(name),
        }
        self.changed += 1;
        if self.unsynced.is_none()
            && let Ok(folder) = self.tree.folder(step.path.parent()).and_then(reopen)
        {
            // Not every file system can sync a folder, and the step is done either way.
            if self.changed <= SYNCED_STEPS { _ = fs::fsync(folder) } else { self.unsynced = Some(folder) }
        }
    }

    /// Makes the path a writable folder, unless an earlier run has already finished with it.
    fn enter_folder(&mut self, number: u64, step: &Change) -> Outcome {
        let mut mode = self.folder_mode(step)?;
        if let (None, State::Folder { owner, .. }) = (mode, &step.after) {
            self.replace(number, step, &State::Absent)?;
            let parent = self.tree.folder(step.path.parent())?;
            crash_point();
            fs::mkdirat(parent, step.path.name(), Mode::RWXU)?;
            set_owner(parent, step.path.name(), *owner);
            mode = Some(WRITABLE);
        }
        let Some(mode) = mode else { return Ok(()) };
        let is_expected = |state: &State| {
            state.folder_mode().is_some_and(|known| [known, known | WRITABLE].contains(&mode))
        };
        if !(is_expected(&step.before) || is_expected(&step.after) || mode & 0o777 == WRITABLE) {
            return Err(Refused(Reason::ChangedLater));
        }
        if mode & WRITABLE != WRITABLE {
            self.set_folder_mode(step, mode | WRITABLE)?;
        }
        Ok(())
    }

    fn leave_folder(&mut self, number: u64, step: &Change) -> Outcome {
        if let Some(mode) = step.after.folder_mode() {
            return self.set_folder_mode(step, mode);
        }
        if self.folder_mode(step)?.is_some() {
            crash_point();
            if let Err(error) =
                fs::unlinkat(self.tree.folder(step.path.parent())?, step.path.name(), AtFlags::REMOVEDIR)
            {
                self.set_folder_mode(step, step.before.folder_mode().unwrap_or(WRITABLE))?;
                return Err(if error == Errno::NOTEMPTY {
                    Refused(Reason::FolderNotEmpty)
                } else {
                    error.into()
                });
            }
        }
        self.replace(number, step, &step.after)
    }

    fn folder_mode(&mut self, step: &Change) -> io::Result<Option<u32>> {
        let status = self.tree.status(&step.path)?;
        Ok(status.filter(|status| status.kind == FileType::Directory).map(|status| status.mode))
    }

    fn set_folder_mode(&mut self, step: &Change, mode: u32) -> Outcome {
        if self.folder_mode(step)? != Some(mode) {
            crash_point();
            set_mode(self.tree.folder(step.path.bytes())?, mode)?;
        }
        Ok(())
    }

    /// Replaces a file, a symlink or nothing with `target`, which is one of the three too.
    ///
    /// Nothing is written in place, since a hard link may lead out of the workspace. The old file is moved aside and
    /// checked there, where nobody else can swap it, and only then removed.
    fn replace(&mut self, number: u64, step: &Change, target: &State) -> Outcome {
        let folder = match self.tree.folder(step.path.parent()) {
            Err(Errno::NOENT | Errno::NOTDIR | Errno::LOOP) if target.is_absent() => return Ok(()),
            folder => folder?,
        };
        let [new, old] =
            ["new", "old"].map(|end| format!(".undo-{:08x}-{number}.{end}", self.journal).into_bytes());
        let names = Names { folder, name: step.path.name(), new: &new, old: &old, expected: &step.before };
        names.clean_up()?;
        let now = look(folder, names.name)?;
        if now == *target {
            return Ok(());
        }
        if now.folder_mode().is_some() || !(now.is_absent() || now == step.before) {
            return Err(Refused(Reason::ChangedLater));
        }
        let outcome = create(folder, &new, target, self.contents, self.changed < SYNCED_STEPS)
            .map_err(Refused::from)
            .and_then(|()| names.swap(!now.is_absent(), !target.is_absent()));
        outcome.or_else(|reason| names.clean_up().and(Err(reason)))
    }
}

/// A path's own name and its two temporary names.
struct Names<'a> {
    folder: BorrowedFd<'a>,
    name: &'a [u8],
    new: &'a [u8],
    old: &'a [u8],
    /// The state that is saved, and may therefore be removed.
    expected: &'a State,
}

impl Names<'_> {
    fn swap(&self, has_old: bool, has_new: bool) -> Outcome {
        if has_old {
            self.rename(self.name, self.old)?;
            if look(self.folder, self.old)? != *self.expected {
                return Err(Refused(Reason::ChangedLater));
            }
        }
        if has_new {
            self.rename(self.new, self.name)?;
        }
        if has_old { self.remove(self.old) } else { Ok(()) }
    }

    /// Removes what a failed or interrupted replacement left, and puts back a file that was moved aside.
    fn clean_up(&self) -> Outcome {
        if Status::at(self.folder, self.new)?.is_some() {
            self.remove(self.new)?;
        }
        match look(self.folder, self.old)? {
            State::Absent => Ok(()),
            _ if Status::at(self.folder, self.name)?.is_none() => self.rename(self.old, self.name),
            old if old == *self.expected => self.remove(self.old),
            _ => {
                let old = self.old.escape_ascii();
                Err(Refused(Reason::Failed(format!("it changed twice meanwhile; one version is in {old}"))))
            }
        }
    }

    fn remove(&self, name: &[u8]) -> Outcome {
        crash_point();
        Ok(fs::unlinkat(self.folder, name, AtFlags::empty())?)
    }

    /// Renames without replacing anything.
    fn rename(&self, from: &[u8], to: &[u8]) -> Outcome {
        crash_point();
        match fs::renameat_with(self.folder, from, self.folder, to, RenameFlags::NOREPLACE) {
            // NFS and some FUSE file systems lack the flag.
            Err(Errno::INVAL | Errno::NOSYS) if Status::at(self.folder, to)?.is_none() => {
                Ok(fs::renameat(self.folder, from, self.folder, to)?)
            }
            result => Ok(result?),
        }
    }
}

/// Reads an entry's state in full, without trusting its times.
fn look(folder: BorrowedFd, name: &[u8]) -> io::Result<State> {
    let Some(status) = Status::at(folder, name)? else { return Ok(State::Absent) };
    status.state_despite_mode(folder, name, |file, _| Ok(identify(file).ok()))
}

fn create(
    folder: BorrowedFd,
    name: &[u8],
    state: &State,
    contents: &mut Contents,
    sync: bool,
) -> io::Result<()> {
    match state {
        State::File { mode, owner, content } => {
            let flags = OFlags::RDWR | OFlags::CREATE | OFlags::EXCL | OFlags::CLOEXEC;
            let mut file = File::from(fs::openat(folder, name, flags, Mode::RUSR | Mode::WUSR)?);
            crash_point();
            contents.restore(*content, &mut file)?;
            // A set-user-ID bit must not pass to another owner.
            let has_owner = fchown(&file, Some(owner.user), Some(owner.group)).is_ok();
            file.set_permissions(Permissions::from_mode(if has_owner { *mode } else { mode & !0o6000 }))?;
            if sync { file.sync_all() } else { Ok(()) }
        }
        State::Symlink { target, owner } => {
            fs::symlinkat(&target[..], folder, name)?;
            set_owner(folder, name, *owner);
            Ok(())
        }
        _ => Ok(()),
    }
}

pub(crate) fn is_disk_full(error: &io::Error) -> bool {
    matches!(error.kind(), ErrorKind::StorageFull | ErrorKind::QuotaExceeded)
}

impl From<io::Error> for Refused {
    fn from(error: io::Error) -> Self {
        Self(match error.kind() {
            _ if is_disk_full(&error) => Reason::DiskFull,
            ErrorKind::AlreadyExists | ErrorKind::NotADirectory => Reason::ChangedLater,
            _ => Reason::Failed(error.to_string()),
        })
    }
}

impl From<Errno> for Refused {
    fn from(error: Errno) -> Self {
        io::Error::from(error).into()
    }
}
