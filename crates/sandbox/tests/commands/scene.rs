//! A sandbox, a workspace, and a canary beside it.

use std::fs;
use std::path::PathBuf;
use std::time::Duration;

use libtest_mimic::Trial;
use operator_sandbox::{Backend, Command, Output, Profile, Sandbox};

pub(crate) const CANARY: &str = "canary-7f3a";
pub(crate) const PATIENCE: Duration = Duration::from_secs(30);

pub(crate) struct Scene {
    pub(crate) sandbox: Sandbox,
    pub(crate) workspace: PathBuf,
    pub(crate) outside: PathBuf,
    pub(crate) canary: PathBuf,
}

pub(crate) fn block_on<T>(future: impl Future<Output = T>) -> T {
    tokio::runtime::Builder::new_current_thread().enable_all().build().unwrap().block_on(future)
}

pub(crate) fn trial(name: &str, backend: Backend, check: impl AsyncFn(&Scene) + Send + 'static) -> Trial {
    Trial::test(name, move || {
        let folder = tempfile::tempdir()?;
        let root = folder.path().canonicalize()?;
        let (workspace, outside) = (root.join("workspace"), root.join("outside"));
        let canary = outside.join("canary");
        fs::create_dir(&workspace).and(fs::create_dir(&outside)).and(fs::write(&canary, CANARY))?;
        block_on(async {
            check(&Scene { sandbox: Sandbox::probe(backend).await?, workspace, outside, canary }).await;
            Ok(())
        })
    })
}

pub(crate) fn profile(name: &str) -> Profile {
    Profile::load(name, None).unwrap()
}

impl Scene {
    /// A script under `profile`, with `$OUT` and `$CANARY` naming what lies outside.
    pub(crate) fn under(&self, profile: &Profile, script: &str) -> Command {
        Command::shell(script, &self.workspace, profile).env("OUT", &self.outside).env("CANARY", &self.canary)
    }

    pub(crate) fn command(&self, script: &str) -> Command {
        self.under(&profile("workspace-write"), script)
    }

    pub(crate) async fn run(&self, command: Command) -> Output {
        self.sandbox.run(command, PATIENCE).await.unwrap()
    }

    pub(crate) async fn sh(&self, script: &str) -> Output {
        self.run(self.command(script)).await
    }

    /// The output of a script that must succeed.
    pub(crate) async fn ok(&self, script: &str) -> String {
        let output = self.sh(script).await;
        assert_eq!(output.exit_code, 0, "{script}: {output:?}");
        output.stdout
    }

    pub(crate) fn reports(&self, words: &str) -> bool {
        self.sandbox.gaps().iter().any(|gap| gap.contains(words))
    }
}

/// A script that runs Python statements.
pub(crate) fn python(code: &str) -> String {
    format!(
        "python3 -S - <<'END'\nimport os, socket\nC, OUT = os.environ['CANARY'], os.environ['OUT']\n{code}\nEND"
    )
}

pub(crate) async fn eventually(what: &str, holds: impl Fn() -> bool) {
    let waiting = async {
        while !holds() {
            tokio::time::sleep(Duration::from_millis(10)).await;
        }
    };
    tokio::time::timeout(PATIENCE, waiting).await.expect(what);
}
