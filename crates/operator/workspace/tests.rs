use std::sync::mpsc;

use serde_json::json;
use tempfile::TempDir;
use tokio::sync::oneshot;

use super::*;
use crate::config::Source;

struct Fixture {
    host: Host,
    id: WorkspaceId,
    settings: CallSettings,
    _folder: TempDir,
}

impl Fixture {
    fn new() -> Self {
        let folder = TempDir::new().unwrap();
        let file = folder.path().join("config.json");
        let settings = json!({
            "agents": {"defaults": {"workspace": folder.path().join("workspace")}},
            "gateway": {"state_dir": folder.path().join("state")},
        });
        std::fs::write(&file, settings.to_string()).unwrap();
        let config = Source { file: Some(file), tools: Default::default() }.load(Role::Local).unwrap();
        let settings = CallSettings::for_tool(&config, "grep");
        Self {
            host: Host::new(Arc::new(config), Role::Local, None),
            id: WorkspaceId::shared(),
            settings,
            _folder: folder,
        }
    }

    fn workspace(&self, may_write: bool) -> LocalWorkspace<'_> {
        LocalWorkspace { host: &self.host, id: &self.id, settings: &self.settings, may_write }
    }
}

#[tokio::test]
async fn a_search_ends_when_its_call_is_dropped_as_at_a_stop() {
    let fixture = Fixture::new();
    let workspace = fixture.workspace(true);
    workspace.write_files(0, |files| Ok(files.write("a.txt", b"needle")?)).await.unwrap();
    let whole = workspace.read_files(ReadScope::Workspace, |files| Ok(files.grep("needle", ".", None, 9)?));
    assert_eq!(whole.await.unwrap().matches.len(), 1);

    let ((resume, paused), (report, result)) = (mpsc::channel(), oneshot::channel());
    let call = workspace.read_files(ReadScope::Workspace, move |files| {
        paused.recv().unwrap();
        report.send(files.grep("needle", ".", None, 9)?).unwrap();
        Ok(())
    });
    assert!(futures_util::FutureExt::now_or_never(call).is_none());
    resume.send(()).unwrap();
    let found = result.await.unwrap();
    assert!(found.truncated && found.matches.is_empty(), "{found:?}");
}

#[tokio::test]
async fn a_call_that_may_only_read_cannot_write() {
    let fixture = Fixture::new();
    let workspace = fixture.workspace(false);
    let failure = workspace.write_files(0, |files| Ok(files.write("a.txt", b"text")?)).await.unwrap_err();
    assert_eq!((failure.kind, workspace.root().join("a.txt").exists()), (FailureKind::Forbidden, false));
}
