//! Nothing outlives its command or the daemon.

use std::fs;
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::time::Duration;

use operator_sandbox::{Command, Sandbox};
use rustix::process::{Pid, Signal, kill_process, kill_process_group};

use crate::scene::{PATIENCE, Scene, block_on, eventually, profile, python};

crate::checks![
    a_background_process_is_ended_and_named,
    a_timeout_keeps_the_output_and_ends_everything,
    dropping_the_future_ends_everything,
    killing_the_daemon_ends_everything,
    a_killed_launchers_secrets_are_swept,
    a_flood_of_threads_is_ended,
];

const DAEMON_IN: &str = "SANDBOX_TEST_DAEMON_IN";
/// Leaves a process in a session of its own, which holds a lock for as long as it lives.
const ESCAPE: &str = "setsid flock lock sh -c 'echo > started; exec sleep 600' &
    until [ -e started ]; do sleep 0.01; done";

pub(crate) fn act_as_daemon_if_asked() {
    if let Some(workspace) = std::env::var_os(DAEMON_IN) {
        let script = format!("echo -n $SECRETS_DIR > secrets; {ESCAPE}; sleep 600");
        let command = Command::shell(&script, workspace.as_ref(), &profile("workspace-write"));
        let backend = crate::tiers::current().unwrap().backend;
        block_on(async {
            Sandbox::probe(backend).await.unwrap().run(command.secret_file("key", b"k"), PATIENCE).await
        })
        .unwrap();
        std::process::exit(1);
    }
}

fn has_started(scene: &Scene) -> bool {
    scene.workspace.join("started").exists()
}

fn has_ended(scene: &Scene) -> bool {
    fs::File::open(scene.workspace.join("lock")).unwrap().try_lock().is_ok()
}

async fn a_background_process_is_ended_and_named(scene: &Scene) {
    let output = scene.sh(&format!("{ESCAPE}; exit 3")).await;
    assert!(output.exit_code == 3 && output.stderr.contains("background"), "{output:?}");
    assert!(has_ended(scene));
    assert_eq!(scene.sh("true & wait").await.stderr, "");
}

async fn a_timeout_keeps_the_output_and_ends_everything(scene: &Scene) {
    let command = scene.command(&format!("echo early; trap '' TERM; {ESCAPE}; sleep 600"));
    let output = scene.sandbox.run(command, Duration::from_secs(2)).await.unwrap();
    assert_eq!((output.exit_code, output.timed_out, output.stdout.as_str()), (-1, true, "early\n"));
    assert!(has_ended(scene));
}

async fn dropping_the_future_ends_everything(scene: &Scene) {
    let script = format!("{ESCAPE}; sleep 600");
    // `select!` drops the command before it runs a branch's handler, so the check is part of the future.
    let is_running = async {
        eventually("a start", || has_started(scene)).await;
        assert!(!has_ended(scene));
    };
    tokio::select! {
        output = scene.sh(&script) => panic!("{output:?}"),
        () = is_running => {}
    }
    eventually("the end", || has_ended(scene)).await;
}

async fn killing_the_daemon_ends_everything(scene: &Scene) {
    let mut daemon = std::process::Command::new("/proc/self/exe");
    let mut daemon = daemon.env(DAEMON_IN, &scene.workspace).process_group(0).spawn().unwrap();
    eventually("a start", || has_started(scene)).await;
    let secrets = PathBuf::from(fs::read_to_string(scene.workspace.join("secrets")).unwrap());
    assert!(secrets.join("key").exists());
    kill_process_group(Pid::from_child(&daemon), Signal::KILL).unwrap();
    daemon.wait().unwrap();
    eventually("the end", || has_ended(scene) && !secrets.exists()).await;
}

async fn a_killed_launchers_secrets_are_swept(scene: &Scene) {
    let command = scene.command("echo -n $PPID $SECRETS_DIR > .report; mv .report report; read -r line");
    let _running = Sandbox::bare().spawn(command.secret_file("key", b"k")).await.unwrap();
    eventually("a start", || scene.workspace.join("report").exists()).await;
    let report = fs::read_to_string(scene.workspace.join("report")).unwrap();
    let (launcher, secrets) = report.split_once(' ').unwrap();
    kill_process(Pid::from_raw(launcher.parse().unwrap()).unwrap(), Signal::KILL).unwrap();
    eventually("the launcher's death", || {
        fs::File::open(secrets).ok().is_none_or(|it| it.try_lock().is_ok())
    })
    .await;
    Sandbox::bare().run(scene.command("true"), PATIENCE).await.unwrap();
    eventually("the sweep", || !Path::new(secrets).exists()).await;
}

async fn a_flood_of_threads_is_ended(scene: &Scene) {
    let flood = "import _thread, time
_thread.stack_size(65536)
for _ in range(2200): _thread.start_new_thread(time.sleep, (600,))
time.sleep(600)";
    let output = scene.sh(&python(flood)).await;
    assert!(output.exit_code == 137 && output.stderr.contains("too many processes"), "{output:?}");
}
