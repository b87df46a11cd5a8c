//! What the service gets from systemd: the journal, and the unit's environment file.

use std::fs::{self, File, Permissions};
use std::os::unix::fs::{MetadataExt, PermissionsExt};
use std::process::Command;

use crate::support::*;

/// The standard error of a gateway that warns, logs and then fails, since its only token is rejected.
fn log_of_a_failed_start(is_journal: bool) -> String {
    let world = World::new();
    world.configure(json!({"channel.allow_from": []}));
    world.chat.change(|scene| scene.token_revoked = true);
    let path = world.root.join("log");
    let log = File::create(&path).unwrap();
    let stream = log.metadata().unwrap();
    let stream = format!("{}:{}", stream.dev(), stream.ino() + u64::from(!is_journal));
    let mut gateway = world.command(&["gateway"]);
    gateway.env("JOURNAL_STREAM", stream).env("NOTIFY_SOCKET", world.root.join("notify")).stderr(log);
    assert_eq!(gateway.status().unwrap().code(), Some(78));
    world.read(path)
}

#[test]
fn the_journal_gets_a_priority_for_each_line_and_no_timestamp() {
    let timestamp = regex::Regex::new(r"\d\dT\d\d:\d\d").unwrap();
    let log = log_of_a_failed_start(true);
    for line in ["<4>Warning: channels.telegram.allow_from", "<6> INFO operator", "<3>every channel's token"]
    {
        assert_has(&log, line);
    }
    assert!(log.lines().all(|line| line.starts_with('<')) && !timestamp.is_match(&log), "{log}");

    let log = log_of_a_failed_start(false);
    assert!(!log.lines().any(|line| line.starts_with('<')) && timestamp.is_match(&log), "{log}");
}

/// What `operatorctl config check` says of an environment file, with stand-ins for systemd's programs.
fn warnings_about(variables: &str) -> String {
    let folder = tempfile::tempdir().unwrap();
    let file = folder.path().join("variables");
    fs::write(&file, variables).unwrap();
    let unit = format!("echo '[Service]'; echo 'EnvironmentFile=-{}'", file.display());
    for (name, code) in [("systemctl", unit.as_str()), ("systemd-run", "true")] {
        fs::write(folder.path().join(name), format!("#!/bin/sh\n{code}\n")).unwrap();
        fs::set_permissions(folder.path().join(name), Permissions::from_mode(0o755)).unwrap();
    }
    let mut command = Command::new("bash");
    command.args([concat!(env!("CARGO_MANIFEST_DIR"), "/systemd/operatorctl"), "config", "check"]);
    // The stand-ins need no root, and bash takes EUID from the environment.
    command.env_clear().env("EUID", "0").env("PATH", format!("{}:/usr/bin:/bin", folder.path().display()));
    let finished = process::run(command, "");
    assert_eq!(finished.code, Some(0), "{finished:?}");
    finished.stderr
}

#[test]
fn operatorctl_warns_of_values_that_systemd_would_change() {
    for (line, warning) in [
        (r"A=\bterraform\s+hidden\b", ":2: A has a backslash"),
        (r#"A="[\"\\bhidden\"]""#, ":2: A has two backslashes"),
        ("A=**/hidden # keys", ":2: the comment after A"),
        ("A='hidden' # keys\r", ":2: the comment after A"),
        ("A='hidden", "never closed"),
        ("export A=hidden", "starts with export"),
    ] {
        let warnings = warnings_about(&format!("# B=\\b # a comment\n{line}\n"));
        assert_has(&warnings, warning);
        assert_lacks(&warnings, "hidden");
    }
    let template = include_str!("../../systemd/operator.env").replace("\n#OPERATOR", "\nOPERATOR");
    assert_eq!(
        warnings_about(&format!("{template}A=a#b\nB='a # b\n\\b'\nC=\"\\b # \\\"\"\nD=a,\\\n  b\n")),
        ""
    );
}
