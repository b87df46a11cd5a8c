//! Where saved contents are kept: `undo/` in the state folder has a folder for each workspace. All of this blocks.

use std::ffi::OsString;
use std::os::unix::ffi::{OsStrExt, OsStringExt};
use std::path::{Path, PathBuf};
use std::time::Duration;
use std::{fs, io};

use base64::prelude::{BASE64_URL_SAFE_NO_PAD, Engine};
use operator_sandbox::Workspace;
use operator_undo::{Report, Settings, Undo};
use ring::digest::{SHA256, digest};

use crate::config::Config;
use crate::workspace::profile_of;

/// The file in each folder that holds the real path of its workspace.
const WORKSPACE_FILE: &str = "workspace";
/// How long the folder of a workspace that no longer exists is kept.
const MAX_AGE: Duration = Duration::from_secs(7 * 24 * 3600);

pub(super) struct Opened {
    folder: PathBuf,
    undo: Undo,
}

/// Gives the handle in `opened` the present settings. It is replaced if the workspace or its folder is a new one.
pub(super) fn open<'a>(opened: &'a mut Option<Opened>, config: &Config, root: &Path) -> io::Result<&'a Undo> {
    let workspace = Workspace::open(root)?;
    let (root, settings) = (workspace.root(), settings(config));
    let hash = digest(&SHA256, root.as_os_str().as_bytes());
    let folder = parent(config).join(format!("w{}", BASE64_URL_SAFE_NO_PAD.encode(&hash.as_ref()[..18])));
    let mut undo = match opened.take() {
        Some(opened) if opened.folder == folder && folder.exists() => opened.undo,
        _ => {
            let undo = Undo::open(root, &folder, &settings)?;
            if workspace_of(&folder).as_deref() != Some(root) {
                fs::write(folder.join(WORKSPACE_FILE), root.as_os_str().as_bytes())?;
            }
            undo
        }
    };
    undo.configure(&settings);
    Ok(&opened.insert(Opened { folder, undo }).undo)
}

/// Returns the reports of the undos that a crash had cut short.
pub(super) fn maintain_all(config: &Config) -> Vec<Report> {
    let folders = fs::read_dir(parent(config)).into_iter().flatten().flatten().map(|entry| entry.path());
    let maintained = folders.filter_map(|folder| {
        let warn = |error: &io::Error| tracing::warn!("cannot maintain {}: {error}", folder.display());
        maintain(config, &folder).inspect_err(warn).ok()
    });
    maintained.flatten().collect()
}

fn maintain(config: &Config, folder: &Path) -> io::Result<Vec<Report>> {
    let (reports, is_unwanted) = match workspace_of(folder).filter(|root| root.is_dir()) {
        Some(root) => (Undo::open(&root, folder, &settings(config))?.maintain()?, false),
        None => (Vec::new(), folder.metadata()?.modified()?.elapsed().is_ok_and(|age| age > MAX_AGE)),
    };
    if !reports.is_empty() {
        tracing::info!("finished an undo that was cut short");
    }
    if is_unwanted || config.agent.undo_bytes.is_none() {
        fs::remove_dir_all(folder)?;
    }
    Ok(reports)
}

fn parent(config: &Config) -> PathBuf {
    config.gateway.state_dir.join("undo")
}

fn workspace_of(folder: &Path) -> Option<PathBuf> {
    Some(OsString::from_vec(fs::read(folder.join(WORKSPACE_FILE)).ok()?).into())
}

fn settings(config: &Config) -> Settings {
    let mut settings = Settings::default();
    // With undo off, a folder is opened only to finish an interrupted undo, which needs what is saved.
    settings.max_bytes = config.agent.undo_bytes.unwrap_or(u64::MAX);
    settings.excluded.clone_from(&config.exec.allowed_paths);
    settings.read_only = !profile_of(config, "undo").writes_workspace();
    settings
}
