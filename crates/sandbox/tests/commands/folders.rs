//! The workspace's temporary folder and `/tmp`, toolchains, and git's identity.

use std::fs;
use std::os::unix::fs::{MetadataExt, PermissionsExt, symlink};
use std::path::Path;

use operator_sandbox::{Command, TempFolder, Workspace};

use crate::scene::{CANARY, Scene, profile, python};
use crate::tiers;

crate::checks![
    the_temporary_folder_lasts_and_is_the_workspaces_own,
    tmp_is_the_workspaces_own,
    the_hosts_tmp_stays_unchanged,
    grants_within_tmp_keep_their_rights,
    rustup_works_with_one_entry,
    git_has_an_identity_unless_one_is_set,
];

fn temp_folder(scene: &Scene, name: &str) -> TempFolder {
    TempFolder::open(&scene.workspace.with_file_name("temp"), name).unwrap()
}

async fn the_temporary_folder_lasts_and_is_the_workspaces_own(scene: &Scene) {
    let (mine, other) = (temp_folder(scene, "mine"), temp_folder(scene, "other"));
    let run = async |folder, script: &str| scene.run(scene.command(script).temp_folder(folder)).await.stdout;
    run(&mine, "echo kept > $TMPDIR/note").await;
    assert_eq!(run(&mine, "cat $TMPDIR/note").await, "kept\n");
    assert_eq!(run(&other, &format!("ls $TMPDIR; cat {}/note", mine.path().display())).await, "");
    let with_secret = scene.command("cat $TMPDIR/note").temp_folder(&mine).secret_file("key", b"");
    assert_eq!(scene.run(with_secret).await.stdout, "");
}

async fn tmp_is_the_workspaces_own(scene: &Scene) {
    assert_eq!(scene.sandbox.can_replace_tmp(), tiers::current().unwrap().has_namespaces());
    let hosts = tempfile::NamedTempFile::new_in("/tmp").unwrap();
    fs::write(&hosts, CANARY).unwrap();
    let far = tempfile::tempdir_in("/var/tmp").unwrap();
    let folder = temp_folder(scene, "mine").replacing_tmp();
    let command = |script: &str| {
        Command::shell(script, far.path(), &profile("workspace-write"))
            .temp_folder(&folder)
            .env("HOSTS", hosts.path())
    };
    let output = scene.run(command("cat $HOSTS; echo kept > $HOSTS; echo too > $TMPDIR/note")).await;
    assert_eq!((output.stdout.as_str(), fs::read_to_string(&hosts).unwrap().as_str()), ("", CANARY));
    assert_eq!(fs::read_to_string(folder.path().join("note")).unwrap(), "too\n");
    if scene.sandbox.can_replace_tmp() {
        let tmpfile = "import ctypes; print(ctypes.CDLL(None).tmpfile() != 0)";
        let script = format!("pwd; cat $HOSTS note; chmod 600 note && python3 -S -c '{tmpfile}'");
        let output = scene.run(command(&script).working_dir(folder.path())).await;
        assert_eq!(output.stdout, "/tmp\nkept\ntoo\nTrue\n", "{output:?}");
        let files = Workspace::open(far.path()).unwrap().temp_folder(&folder);
        assert_eq!(files.read(hosts.path().to_str().unwrap(), None, None).unwrap(), "kept\n");
    }
}

/// The launcher holds a private folder open, through which the host's `/tmp` has the same paths as the command's.
async fn the_hosts_tmp_stays_unchanged(scene: &Scene) {
    if scene.reports("chmod, chown") {
        return;
    }
    let hosts = tempfile::NamedTempFile::new_in("/tmp").unwrap();
    let attempts = python(&format!(
        "for start in ['cwd', 'root'] + ['fd/%d' % n for n in range(30)]:
 try: os.chmod('/proc/%d/%s/{}{}' % (os.getppid(), start), 0o400)
 except OSError: pass",
        "../".repeat(20),
        hosts.path().display()
    ));
    let command =
        scene.command(&format!("exec {attempts}")).temp_folder(&temp_folder(scene, "mine").replacing_tmp());
    assert_eq!(scene.run(command).await.exit_code, 0);
    assert_eq!(hosts.path().metadata().unwrap().mode() & 0o777, 0o600);
}

async fn grants_within_tmp_keep_their_rights(scene: &Scene) {
    let parent = tempfile::tempdir_in("/tmp").unwrap();
    let (workspace, folder) = (parent.path().join("workspace"), temp_folder(scene, "mine").replacing_tmp());
    fs::create_dir(&workspace).unwrap();
    // A command has left a symlink where the way to the workspace has to be made.
    symlink(&scene.outside, folder.path().join(parent.path().file_name().unwrap())).unwrap();
    for (name, writes) in [("readonly", false), ("workspace-write", true)] {
        let script = "ls . && echo > $TMPDIR/file && echo ran && echo > file && chmod 600 file";
        let output = scene.run(Command::shell(script, &workspace, &profile(name)).temp_folder(&folder)).await;
        assert_eq!((output.stdout.as_str(), output.exit_code == 0), ("ran\n", writes), "{output:?}");
        assert_eq!(workspace.join("file").exists(), writes);
    }
    assert_eq!(scene.outside.read_dir().unwrap().count(), 1);
}

async fn rustup_works_with_one_entry(scene: &Scene) {
    let install = |path: &str, text: &str| {
        let file = scene.outside.join(path);
        fs::create_dir_all(file.parent().unwrap()).and(fs::write(&file, text)).unwrap();
        fs::set_permissions(file, PermissionsExt::from_mode(0o755)).unwrap();
    };
    install(".cargo/bin/rustup", "#!/bin/sh\nexec $RUSTUP_HOME/toolchains/one/bin/${0##*/}");
    symlink("rustup", scene.outside.join(".cargo/bin/cargo")).unwrap();
    install(".rustup/toolchains/one/bin/cargo", "#!/bin/sh\necho compiled");
    install(".rustup/settings.toml", "default_toolchain = \"one\"\n");
    for entry in [".cargo", ".cargo/bin", ".rustup", ".rustup/toolchains/one"] {
        let command = scene.command("cargo; cat $CANARY").toolchains(&[scene.outside.join(Path::new(entry))]);
        assert_eq!(scene.run(command).await.stdout, "compiled\n", "{entry}");
    }
}

async fn git_has_an_identity_unless_one_is_set(scene: &Scene) {
    let commit = "git commit -q --allow-empty -m one && git log -1 --format=%an";
    let first = scene.command(&format!("git init -q && {commit}"));
    let first = scene.run(first.temp_folder(&temp_folder(scene, "mine").replacing_tmp())).await;
    assert_eq!(first.exit_code, 0, "{first:?}");
    assert_eq!(scene.ok(&format!("git config --global user.name Ada && {commit}")).await, "Ada\n");
}
