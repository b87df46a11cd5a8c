//! Ordinary work succeeds inside, and its results come back whole.

use std::path::Path;

use operator_sandbox::Command;
use tokio::io::{AsyncReadExt, AsyncWriteExt};

use crate::scene::{PATIENCE, Scene, eventually, profile, python};

crate::checks![
    everyday_commands_work,
    the_environment_is_built_anew,
    exit_codes_are_a_shells,
    output_is_capped_at_a_character,
    bad_commands_are_errors,
    a_long_lived_command_talks,
];

async fn everyday_commands_work(scene: &Scene) {
    let mut scripts = vec![
        (
            "echo out > /dev/stdout; echo err > /dev/stderr; head -c 3 /dev/urandom > /dev/null; cat".into(),
            "out\n",
        ),
        ("cat <(echo substituted)".into(), "substituted\n"),
        (
            r"printf '#!/bin/sh\necho ran' > s; chmod +x s; touch -d @5 s; ./s; date -r s +%s".into(),
            "ran\n5\n",
        ),
        ("tar cf t s --owner 7; mkdir u; tar xpf t -C u && cp -p u/s v && ./v".into(), "ran\n"),
        ("ln -s gone l && touch -h l && chown -h $(id -u) l && echo linked".into(), "linked\n"),
        ("sleep 600 & kill $!; wait $!; echo $?; timeout 0.01 sleep 600; echo $?".into(), "143\n124\n"),
        (
            "git init -q; git add s; git -c user.name=n -c user.email=e commit -qm one; git log --format=%s"
                .into(),
            "one\n",
        ),
        (python("import asyncio; print(asyncio.run(asyncio.sleep(0, 42)))"), "42\n"),
    ];
    if !scene.reports("no /proc") {
        let pool = "import multiprocessing as m; print(m.get_context('fork').Pool(2).map(abs, [-1, -2]))";
        let moves =
            "os.rename('v', 'u/v'); os.link('u/v', 'w'); os.truncate('w', 2); print(open('u/v').read())";
        scripts.extend([
            (python(pool), "[1, 2]\n"),
            (python(moves), "#!\n"),
            ("ps -e -o comm | grep -x ps; grep -c MemTotal /proc/meminfo".into(), "ps\n1\n"),
        ]);
    }
    if !scene.reports("Unix sockets") {
        let pool = "import multiprocessing as m; print(m.get_context('forkserver').Pool(2).map(abs, [-3]))";
        scripts.push((format!("python3 -S -c \"{pool}\""), "[3]\n"));
    }
    for (script, expected) in scripts {
        assert_eq!(scene.ok(&script).await, expected, "{script}");
    }
}

async fn the_environment_is_built_anew(scene: &Scene) {
    let command = Command::program(vec!["env".into()], &scene.workspace, &profile("readonly"));
    let output = scene.run(command.env("GIT_TERMINAL_PROMPT", "1")).await.stdout;
    let value = |name| output.lines().find_map(|line| line.strip_prefix(name));
    assert_eq!(value("HOME="), scene.workspace.to_str());
    assert_eq!((value("GIT_TERMINAL_PROMPT="), value("SANDBOX_TEST")), (Some("1"), None));
    assert!(value("LC_ALL=").unwrap().ends_with("UTF-8"));
    let temp = scene.ok("mkdir -p $TMPDIR/a/b && chmod 0 $TMPDIR/a && echo -n $TMPDIR").await;
    assert!(!Path::new(&temp).exists());
    assert_eq!(scene.run(scene.command("pwd").working_dir(Path::new("/usr"))).await.stdout, "/usr\n");
}

async fn exit_codes_are_a_shells(scene: &Scene) {
    assert_eq!(scene.sh("exit 7").await.exit_code, 7);
    assert_eq!(scene.sh("kill -9 $$").await.exit_code, 137);
    let missing =
        scene.run(Command::program(vec!["absent".into()], &scene.workspace, &profile("readonly"))).await;
    assert!(missing.exit_code == 127 && missing.stderr.contains("absent"), "{missing:?}");
}

async fn output_is_capped_at_a_character(scene: &Scene) {
    let output = scene.sh(&python(r"os.write(2, b'\xff' * 30000); print('a' + '😀' * 1000000)")).await;
    assert_eq!((output.exit_code, output.truncated), (0, true));
    assert_eq!(output.stdout, format!("a{}", "😀".repeat(24_999)));
    assert_eq!(output.stderr, "\u{fffd}".repeat(16_666));
    assert!(!scene.sh("yes | head -c 100000").await.truncated);
}

async fn bad_commands_are_errors(scene: &Scene) {
    for (command, cause) in [
        (scene.command("a\0b"), "NUL"),
        (scene.command("true").env("A=B", "c"), "A=B"),
        (scene.command("true").secret_file("../key", b""), "../key"),
        (scene.command("true").working_dir(&scene.workspace.join("absent")), "absent"),
    ] {
        assert!(scene.sandbox.run(command, PATIENCE).await.unwrap_err().to_string().contains(cause));
    }
}

async fn a_long_lived_command_talks(scene: &Scene) {
    let (process, mut stdin, mut stdout) =
        scene.sandbox.spawn(scene.command("echo up >&2; cat")).await.unwrap();
    stdin.write_all(b"ping").await.unwrap();
    drop(stdin);
    let mut echoed = String::new();
    stdout.read_to_string(&mut echoed).await.unwrap();
    assert_eq!(echoed, "ping");
    eventually("standard error", || process.stderr_tail() == "up\n").await;
}
