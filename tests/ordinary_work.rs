//! What commands and file tools reach besides the workspace: temporary folders, the system and read-only paths.

use std::fs::{self, File, Permissions};
use std::os::unix::fs::PermissionsExt;
use std::process::Command;
use std::time::{Duration, SystemTime};

use tempfile::TempDir;

use crate::support::*;
use crate::worker::harness::Worker;

fn confined() -> Value {
    json!({"tools.exec.preset": "confined"})
}

/// Runs `check` on a gateway with these settings, and on one that leaves its commands to a worker.
fn here_and_on_a_worker(settings: Value, check: impl Fn(&World)) {
    check(&World::started(settings.clone()));
    let worker = Worker::started(json!({}));
    check(&World::started(worker.for_gateway(settings)));
}

#[track_caller]
fn read(world: &World, path: &str) -> String {
    world.tool("read_file", json!({"path": path}))
}

/// A folder that is not in `/tmp`.
fn elsewhere() -> TempDir {
    tempfile::tempdir_in("/var/tmp").unwrap()
}

#[test]
fn the_temporary_folder_lasts_and_the_file_tools_reach_it() {
    here_and_on_a_worker(json!({}), |world| {
        let folder = world.stdout("echo kept > $TMPDIR/note; echo $TMPDIR");
        assert_eq!(world.stdout("cat $TMPDIR/note"), "kept\n");
        assert_has(&read(world, "$TMPDIR/note"), "kept");
        assert_has(&read(world, &format!("{}/note", folder.trim())), "kept");
        let shown = world.shown([call("send_file", json!({"path": "$TMPDIR/note"}))]);
        assert!(shown.iter().any(|post| post.file.is_some()));
        assert_has(world.exec("cat /tmp/note")["error"].as_str().unwrap(), "$TMPDIR");
        assert_has(&read(world, "/etc/passwd"), "access denied");
    });
}

#[test]
fn temporary_files_count_towards_the_quota() {
    let world = World::started(json!({"agents.defaults.workspace_quota_mb": 1}));
    assert_has(world.exec("head -c 2000000 /dev/zero > $TMPDIR/big")["stderr"].as_str().unwrap(), "quota");
    assert_has(&world.tool("write_file", json!({"path": "a", "content": "a"})), "quota");
}

#[test]
fn a_temporary_folder_outlasts_a_restart_but_not_a_day_without_use() {
    let mut world = World::started(json!({}));
    world.stdout("echo kept > $TMPDIR/note");
    let old = world.state.join("tmp/someone");
    world.write(old.join("tmp/note"), "old");
    File::open(&old).unwrap().set_modified(SystemTime::now() - Duration::from_secs(25 * 3600)).unwrap();
    world.restart();
    eventually("the old folder to go", || !old.exists());
    assert_eq!(world.stdout("cat $TMPDIR/note"), "kept\n");
}

#[test]
fn under_confined_tmp_is_the_workspaces_own_and_the_system_can_be_read() {
    let hosts = tempfile::NamedTempFile::new_in("/tmp").unwrap();
    fs::write(&hosts, CANARY).unwrap();
    let path = hosts.path().to_str().unwrap();
    here_and_on_a_worker(confined(), |world| {
        assert_has(&world.model.asked(&world.ping()).system, "scratch files in /tmp");
        assert_ne!(world.exec(&format!("cat {path}"))["exit_code"], 0);
        world.stdout(&format!("echo ours > {path}; echo home > ~/a"));
        assert_has(&read(world, path), "ours");
        assert_has(&read(world, "~/a"), "home");
        world.tool("write_file", json!({"path": "/tmp/sub/b", "content": "by the tool"}));
        assert_has(
            &world.tool("exec", json!({"command": "cat b", "working_dir": "/tmp/sub"})),
            "by the tool",
        );

        assert_has(&world.stdout("cat /etc/passwd /proc/meminfo"), "MemTotal");
        assert_has(&read(world, "/etc/passwd"), "root:");
        for closed in ["/proc/meminfo", "/etc/shadow"] {
            assert_has(&read(world, closed), "access denied");
        }
        assert_has(world.exec("cat /etc/shadow")["error"].as_str().unwrap(), "outside");
    });
    assert_eq!(fs::read_to_string(path).unwrap(), CANARY);
}

#[test]
fn under_confined_the_root_folder_lists_only_what_leads_to_readable_files() {
    let list = |world: &World, path: &str| world.tool("list_dir", json!({"path": path}));
    here_and_on_a_worker(confined(), |world| {
        let listing = list(world, "/");
        for shown in ["bin", "etc", "tmp", "usr"] {
            assert_has(&listing, shown);
        }
        for hidden in ["proc", "root", "home"] {
            assert_lacks(&listing, hidden);
        }
        assert_has(&list(world, "/etc"), "os-release");
        assert_lacks(&list(world, "/etc"), "shadow");
        for refused in ["/home", "/etc/../home"] {
            assert_has(&list(world, refused), "access denied");
        }
        assert_has(&world.tool("grep", json!({"pattern": CANARY, "path": "/"})), "access denied");
    });
    assert_has(&list(&World::started(json!({})), "/"), "access denied");
}

#[test]
fn people_with_their_own_workspaces_do_not_share_tmp() {
    let world =
        World::started(json!({"tools.exec.preset": "confined", "agents.defaults.workspace_per_user": true}));
    world.stdout(&format!("echo {CANARY} > /tmp/note"));
    let steps = [exec("cat /tmp/note"), call("read_file", json!({"path": "/tmp/note"}))];
    let job = world.turn_as(&world.friend, &world.chat.direct(&world.friend), steps);
    assert_lacks(&world.model.results(&job).concat(), CANARY);
    assert_has(&world.stdout("cat /tmp/note"), CANARY);
}

#[test]
fn read_only_paths_are_read_and_never_changed() {
    let logs = elsewhere();
    let log = logs.path().join("app.log").display().to_string();
    fs::write(&log, "an error").unwrap();
    for preset in ["standard", "confined"] {
        let world = World::started(
            json!({"tools.exec.preset": preset, "tools.shell.read_only_paths": [logs.path()]}),
        );
        assert_eq!(world.stdout(&format!("cat {log}")), "an error");
        assert_has(&world.tool("grep", json!({"pattern": "error", "path": logs.path()})), "app.log");
        assert_has(world.exec(&format!("echo > {log}"))["error"].as_str().unwrap(), "not changed");
        assert_ne!(world.script(&format!("echo > {log}"))["exit_code"], 0);
        assert_has(&world.tool("write_file", json!({"path": log, "content": ""})), "only be read");
    }
    assert_eq!(fs::read_to_string(log).unwrap(), "an error");
}

#[test]
fn a_read_only_path_may_not_hold_secrets_or_other_peoples_workspaces() {
    let world = World::new();
    world.configure(json!({"tools.shell.read_only_paths": [world.root]}));
    assert_has(&world.cli(&["config", "check"]).stderr, "contains the config file");
    world.configure(
        json!({"tools.shell.read_only_paths": [world.workspace], "agents.defaults.workspace_per_user": true}),
    );
    assert_has(&world.cli(&["config", "check"]).stderr, "contains the folder of workspaces");
}

/// Runs the binary where it can make no namespace, with a `/tmp` that nothing else has, as in a container.
fn in_container(home: &TempDir, variables: &[(&str, &str)], args: &[&str]) -> String {
    let mut command = Command::new("bwrap");
    command.args("--unshare-user --disable-userns --cap-drop ALL --dev-bind / / --tmpfs /tmp".split(' '));
    command.arg(env!("CARGO_BIN_EXE_operator")).args(args).current_dir("/");
    command.env_clear().env("PATH", "/usr/bin:/bin").env("OPERATOR_HOME", home.path());
    command.env("OPERATOR_TOOLS_EXEC_PRESET", "confined").envs(variables.iter().copied());
    let finished = process::run(command, "");
    finished.stdout + &finished.stderr
}

#[test]
fn without_namespaces_tmp_works_only_where_it_is_declared_private() {
    let (home, daemons) = (elsewhere(), elsewhere());
    let (declared, moved) = (("OPERATOR_PRIVATE_TMP", "true"), ("TMPDIR", daemons.path().to_str().unwrap()));
    let run = ["agent", "-m", "/run expr 4200 + 42 > /tmp/a; cat /tmp/a"];
    assert_has(&in_container(&home, &[declared, moved], &run), "4242");
    assert_eq!(in_container(&home, &[declared, moved], &["explain", "cat /tmp/a"]), "allow\n");
    for (variables, why) in [
        (&[moved][..], "does not declare /tmp private"),
        (&[declared], "set the daemon's TMPDIR"),
        (&[declared, moved, ("OPERATOR_AGENTS_DEFAULTS_WORKSPACE_PER_USER", "true")], "several workspaces"),
        (&[declared, moved, ("OPERATOR_GATEWAY_STATE_DIR", "/tmp/state")], "/tmp holds the state folder"),
    ] {
        assert_has(&in_container(&home, variables, &run), "$TMPDIR");
        assert_has(&in_container(&home, variables, &["explain", "cat /tmp/a"]), "$TMPDIR");
        assert_has(&in_container(&home, variables, &["doctor"]), why);
    }
}

#[test]
fn doctor_names_a_toolchain_until_commands_can_use_it() {
    let (mut world, installed) = (World::new(), elsewhere());
    let program = installed.path().join("bin/zig");
    world.write(&program, "#!/bin/sh\n");
    world.write(installed.path().join("lib/std.zig"), "the library");
    fs::set_permissions(&program, Permissions::from_mode(0o755)).unwrap();
    world.set_env("PATH", format!("{}/bin:/usr/bin:/bin", installed.path().display()));
    world.configure(confined());
    let advice = format!("add {} to tools.exec.toolchains", installed.path().display());
    assert_has(&world.cli(&["doctor"]).stdout, &advice);

    world.start(json!({"tools.exec.preset": "confined", "tools.exec.toolchains": [installed.path()]}));
    assert_lacks(&world.cli(&["doctor"]).stdout, "cannot use it");
    assert_has(&read(&world, &format!("{}/lib/std.zig", installed.path().display())), "the library");
}
