//! Which of the host's folders a mount namespace replaces with folders of the command's own.

use std::path::{Path, PathBuf};

use crate::launcher::scratch::{GIT_SETTINGS_VARIABLE, Scratch};
use crate::plan::Plan;
use crate::system::{PROC, SHARED_MEMORY, TERMINALS, TMP};

/// `source` is mounted on `folder`.
pub(super) struct Replacement {
    pub(super) source: PathBuf,
    pub(super) folder: &'static Path,
}

/// Decides the replacements and changes the plan to match. None if the command was granted some of the
/// host's `/proc`, `/dev/pts` or `/dev/shm`, and so has to keep the host's view.
pub(super) fn arrange(plan: &mut Plan, scratch: &Scratch) -> Option<Vec<Replacement>> {
    let overlaps = |folder: &str| {
        grants(plan).any(|path| path.starts_with(folder) || Path::new(folder).starts_with(path))
    };
    if overlaps(PROC) || overlaps(TERMINALS) || !can_replace(plan, SHARED_MEMORY, scratch.secrets()) {
        return None;
    }
    let tmp = plan.tmp.clone().filter(|source| plan.write.contains(source) && can_replace(plan, TMP, None));
    Some(replace(plan, scratch, tmp))
}

/// The same for bubblewrap. It follows symlinks when it makes mount points, so nothing may be mounted
/// within a `/tmp` that commands write.
pub(super) fn arrange_for_bubblewrap(plan: &mut Plan, scratch: &Scratch) -> Vec<Replacement> {
    let usable = |source: &PathBuf| {
        let mut others = grants(plan).filter(|path| *path != source && *path != scratch.temp());
        plan.write.contains(source)
            && can_replace(plan, TMP, None)
            && !others.any(|path| path.starts_with(TMP) || path.starts_with(SHARED_MEMORY))
    };
    match plan.tmp.clone().filter(usable) {
        Some(source) => replace(plan, scratch, Some(source)),
        None => Vec::new(),
    }
}

fn grants(plan: &Plan) -> impl Iterator<Item = &PathBuf> {
    plan.read.iter().chain(&plan.write)
}

/// Landlock's rights are inherited across mounts, so a path that is only readable would become writable
/// within the new folder. The command's own secrets are the exception.
fn can_replace(plan: &Plan, folder: &str, secrets: Option<&Path>) -> bool {
    let folder = Path::new(folder);
    let is_writable = |path: &PathBuf| plan.write.iter().any(|outer| path.starts_with(outer));
    let mut inside = plan.read.iter().chain([&plan.working_dir]).filter(|path| path.starts_with(folder));
    !folder.is_symlink()
        && !grants(plan).any(|path| folder.starts_with(path))
        && inside.all(|path| is_writable(path) || Some(path.as_path()) == secrets)
}

fn replace(plan: &mut Plan, scratch: &Scratch, tmp: Option<PathBuf>) -> Vec<Replacement> {
    let sources = [(Some(scratch.temp().to_owned()), SHARED_MEMORY), (tmp, TMP)];
    let replacements: Vec<_> = sources
        .into_iter()
        .filter_map(|(source, folder)| Some(Replacement { source: source?, folder: Path::new(folder) }))
        .collect();
    for Replacement { source, folder } in &replacements {
        let is_covered = replacements.iter().any(|other| source.starts_with(other.folder));
        if is_covered {
            plan.write.retain(|path| path != source);
        }
        if is_covered || *folder == Path::new(TMP) {
            rename(plan, source, folder);
        }
        plan.write.push(folder.into());
    }
    replacements
}

/// Gives the command the new name of a folder wherever it would have got the old one.
fn rename(plan: &mut Plan, old: &Path, new: &Path) {
    let renamed = |path: &Path| Some(new.iter().chain(path.strip_prefix(old).ok()?).collect::<PathBuf>());
    for name in ["TMPDIR", GIT_SETTINGS_VARIABLE] {
        if let Some(path) = plan.env.get(name).and_then(|value| renamed(value.as_ref())) {
            plan.env.insert(name.into(), path.into());
        }
    }
    if let Some(path) = renamed(&plan.working_dir) {
        plan.working_dir = path;
    }
}
