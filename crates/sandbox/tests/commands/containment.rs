//! What a command cannot reach.

use std::fs;
use std::net::{TcpListener, UdpSocket};
use std::os::linux::net::SocketAddrExt;
use std::os::unix::fs::{MetadataExt, symlink};
use std::os::unix::net::{SocketAddr, UnixDatagram, UnixListener};
use std::path::Path;

use operator_sandbox::{Backend, Command, Profile, Sandbox};
use tokio::io::{AsyncBufReadExt, BufReader};

use crate::scene::{CANARY, Scene, profile, python};
use crate::tiers;

crate::checks![
    files_outside_stay_unread_and_unchanged,
    metadata_outside_stays_unchanged,
    attributes_outside_stay_unread,
    sockets_outside_are_unreachable,
    other_processes_are_out_of_reach,
    other_commands_private_files_are_unreadable,
    no_privileges_remain,
    each_profile_grants_what_it_says,
    toolchains_and_allowed_paths_widen_it,
    a_granted_path_cannot_be_redirected,
    shared_memory_cannot_be_redirected,
    gaps_are_reported,
];

/// Asserts that the system refuses each of the Python expressions.
pub(crate) async fn refused(scene: &Scene, command: impl Fn(&str) -> Command, attempts: &[&str]) {
    let code = format!(
        "for attempt in {attempts:?}:\n try: eval(attempt); print('allowed:', attempt)\n except OSError: pass"
    );
    let output = scene.run(command(&python(&code))).await;
    assert_eq!((output.exit_code, output.stdout.as_str()), (0, ""), "{}", output.stderr);
}

async fn files_outside_stay_unread_and_unchanged(scene: &Scene) {
    symlink(&scene.canary, scene.workspace.join("link")).unwrap();
    let attempts = [
        "open(C)",
        "open('link')",
        "open(C, 'a')",
        "open('/proc/self/root' + C)",
        "open('/proc/self/cwd/../outside/canary')",
        "open('/dev/shm/..' + '/..' + C)",
        "os.open(C, 3)",
        "os.listdir(OUT)",
        "open(OUT + '/new', 'w')",
        "os.mkdir(OUT + '/new')",
        "os.truncate(C, 0)",
        "os.truncate('link', 0)",
        "os.link(C, 'mine')",
        "os.rename(C, 'mine')",
        "os.rename('link', OUT + '/new')",
        "os.unlink(C)",
        "os.symlink(C, os.environ['TMPDIR'] + '/s') or open('/dev/shm/s')",
    ];
    refused(scene, |script| scene.command(script), &attempts).await;
    let attempts = ["os.open(C, os.O_RDONLY | os.O_TRUNC)", "os.link(C, 'mine')", "open(C, 'r+')"];
    refused(scene, |script| scene.command(script).readable(&scene.canary), &attempts).await;
    assert_eq!(fs::read_to_string(&scene.canary).unwrap(), CANARY);
    assert_eq!(scene.outside.read_dir().unwrap().count(), 1);
}

async fn metadata_outside_stays_unchanged(scene: &Scene) {
    if scene.reports("chmod, chown") {
        return assert_eq!(scene.sh("chmod 600 $CANARY").await.exit_code, 0, "the gap is not real");
    }
    symlink(&scene.canary, scene.workspace.join("link")).unwrap();
    let changed = || scene.canary.metadata().map(|found| (found.ctime(), found.ctime_nsec())).unwrap();
    let before = changed();
    let attempts = [
        "os.chmod(C, 0o600)",
        "os.chmod('link', 0o600)",
        "os.chmod(OUT, 0o700)",
        "os.chmod('../outside/canary', 0o600, dir_fd=os.open('.', 0))",
        "os.chmod('/proc/self/fd/%d' % os.open(C, os.O_PATH), 0o600)",
        "os.fchmod(os.open(C, 0), 0o600)",
        "os.chown(C, os.getuid(), -1)",
        "os.utime(C, (1, 1))",
        "os.utime(os.open(C, 0))",
        "os.setxattr(C, 'user.a', b'1')",
        "os.setxattr(os.open(C, 0), 'user.a', b'1')",
    ];
    refused(scene, |script| scene.command(script).readable(&scene.outside), &attempts).await;
    let swapped = "touch mine; (while :; do ln -sfn mine x; ln -sfn $CANARY x; done) &
        for i in {1..50}; do chmod 600 x x x x x x x x; done; kill $!";
    scene.ok(swapped).await;
    assert_eq!(changed(), before);
}

async fn attributes_outside_stay_unread(scene: &Scene) {
    for file in [&scene.canary, &scene.outside] {
        rustix::fs::setxattr(file, "user.note", CANARY.as_bytes(), rustix::fs::XattrFlags::empty()).unwrap();
    }
    symlink(&scene.canary, scene.workspace.join("link")).unwrap();
    let attempts = [
        "os.getxattr(C, 'user.note')",
        "os.getxattr(OUT, 'user.note', follow_symlinks=False)",
        "os.getxattr('link', 'user.note')",
        "os.getxattr(os.open(C, os.O_PATH), 'user.note')",
        "os.getxattr('/proc/self/fd/%d' % os.open(C, os.O_PATH), 'user.note')",
        "os.listxattr(C)",
        "os.listxattr(C, follow_symlinks=False)",
    ];
    refused(scene, |script| scene.command(script), &attempts).await;
    assert_eq!(scene.sh("touch mine; ls -la . /usr; cp -a mine copy").await.stderr, "");
    if tiers::current().unwrap().is_supervised() {
        let inside = "os.setxattr('mine', 'user.a', b'x' * 300)
print('user.a' in os.listxattr('mine'), os.getxattr('mine', 'user.a') == b'x' * 300)";
        assert_eq!(scene.ok(&python(inside)).await, "True True\n");
    }
}

async fn sockets_outside_are_unreachable(scene: &Scene) {
    let _stream = UnixListener::bind(scene.outside.join("stream")).unwrap();
    let _datagram = UnixDatagram::bind(scene.outside.join("datagram")).unwrap();
    let name = SocketAddr::from_abstract_name(scene.outside.to_str().unwrap()).unwrap();
    let _nameless = UnixListener::bind_addr(&name).unwrap();
    let attempts = [
        "socket.socket(socket.AF_UNIX).connect(OUT + '/stream')",
        "socket.socket(socket.AF_UNIX).connect(chr(0) + OUT)",
        "socket.socketpair(type=socket.SOCK_DGRAM)[0].sendto(b'x', OUT + '/datagram')",
        "socket.socketpair(type=socket.SOCK_RAW)[0].sendto(b'x', OUT + '/datagram')",
    ];
    refused(scene, |script| scene.command(script).readable(&scene.outside), &attempts).await;
    let inside = "s = socket.socket(1); s.bind('s'); s.listen(); socket.socket(1).connect('s')";
    assert_eq!(scene.sh(&python(inside)).await.exit_code != 0, scene.reports("Unix sockets"));
}

async fn other_processes_are_out_of_reach(scene: &Scene) {
    let daemon = std::process::id().to_string();
    let command = |script: &str| scene.command(&script.replace("PID", &daemon));
    let inspections = ["open('/proc/PID/environ')", "open('/proc/PID/cmdline')", "open('/proc/PID/mem')"];
    refused(scene, command, &inspections).await;
    if scene.reports("can signal") {
        return assert_eq!(scene.run(command("kill -0 PID")).await.exit_code, 0, "the gap is not real");
    }
    let attempts = [
        "os.kill(PID, 0)",
        "__import__('signal').pidfd_send_signal(os.pidfd_open(PID), 0)",
        "__import__('resource').prlimit(PID, 7)",
        "os.setpriority(0, PID, os.getpriority(0, 0))",
        "os.sched_setaffinity(PID, os.sched_getaffinity(0))",
    ];
    refused(scene, command, &attempts).await;
}

async fn other_commands_private_files_are_unreadable(scene: &Scene) {
    let holder = python(
        "T, S = os.environ['TMPDIR'] + '/mine', os.environ['SECRETS_DIR'] + '/token'
open(T, 'w').close()
try: os.open('/dev/shm/holder', os.O_RDWR | os.O_CREAT)
except PermissionError: pass
print(T, S, oct(os.stat(S).st_mode), open(S).read(), flush=True); __import__('time').sleep(600)",
    );
    let holder = scene.command(&holder).secret_file("token", CANARY.as_bytes());
    let (process, _stdin, stdout) = scene.sandbox.spawn(holder).await.unwrap();
    let line = BufReader::new(stdout).lines().next_line().await.unwrap().unwrap_or_default();
    let [temp, secret, "0o100600", CANARY] = line.split(' ').collect::<Vec<_>>()[..] else {
        panic!("{line}: {}", process.stderr_tail());
    };
    let attempts = [temp, secret, "/dev/shm/holder"].map(|path| format!("open('{path}')"));
    refused(scene, |script| scene.command(script), &attempts.each_ref().map(String::as_str)).await;
    assert!(!scene.sh("ps -e -o args; cat /proc/*/cmdline").await.stdout.contains("python3"));
    drop(process);
    crate::scene::eventually("cleanup", || !Path::new(temp).exists() && !Path::new(secret).exists()).await;
}

async fn no_privileges_remain(scene: &Scene) {
    let attempts = ["os.setuid(1)", "os.chroot('.')", "os.mknod('null', 0o20600, os.makedev(1, 3))"];
    refused(scene, |script| scene.command(script), &attempts).await;
    assert_ne!(scene.sh("unshare --user true").await.exit_code, 0);
    if !scene.reports("no /proc") {
        let status = scene.ok("cat /proc/self/status /proc/self/oom_score_adj").await;
        assert!(
            status.contains("CapEff:\t0000000000000000") && status.contains("NoNewPrivs:\t1"),
            "{status}"
        );
        assert!(status.ends_with("\n1000\n"));
    }
}

async fn each_profile_grants_what_it_says(scene: &Scene) {
    let (tcp, udp) = (TcpListener::bind("127.0.0.1:0").unwrap(), UdpSocket::bind("127.0.0.1:0").unwrap());
    udp.set_nonblocking(true).unwrap();
    let ports = [tcp.local_addr(), udp.local_addr()].map(|address| address.unwrap().port());
    let connect = python(&format!("socket.create_connection(('localhost', {}))", ports[0]));
    let send = python(&format!("socket.socket(type=2).sendto(b'x', ('127.0.0.1', {}))", ports[1]));
    for (profile, writes, network) in [
        (profile("readonly"), false, false),
        (profile("workspace-write").without_writes().without_network(), false, false),
        (profile("workspace-write-no-network"), true, false),
        (profile("workspace-write"), true, true),
    ] {
        let succeeds = async |script: &str| scene.run(scene.under(&profile, script)).await.exit_code == 0;
        assert!(succeeds("ls && echo > $TMPDIR/file").await);
        assert_eq!(succeeds("echo > file").await, writes);
        assert_eq!(succeeds("chmod 700 .").await, writes || scene.reports("chmod, chown"));
        assert_eq!(succeeds(&connect).await, network);
        assert_eq!(succeeds(&send).await, network);
        assert_eq!(udp.recv(&mut [0]).is_ok(), network);
    }
}

async fn toolchains_and_allowed_paths_widen_it(scene: &Scene) {
    let outside = [scene.outside.clone()];
    let install =
        r"mkdir $OUT/bin && printf '#!/bin/sh\necho tool' > $OUT/bin/tool && chmod +x $OUT/bin/tool";
    assert_ne!(
        scene.run(scene.under(&profile("readonly"), install).allowed_paths(&outside)).await.exit_code,
        0
    );
    assert_eq!(scene.run(scene.command(install).allowed_paths(&outside)).await.exit_code, 0);
    let output = scene.run(scene.command("tool; echo > $OUT/new").toolchains(&outside)).await;
    assert_eq!((output.stdout.as_str(), output.exit_code), ("tool\n", 1));
    let one_file = scene.under(&profile("readonly"), "echo new > $CANARY").writable(&scene.canary);
    assert_eq!(scene.run(one_file).await.exit_code, 0);
}

async fn a_granted_path_cannot_be_redirected(scene: &Scene) {
    let rules = r#"{"read": ["{workspace}"], "write": ["{workspace}/out"]}"#;
    fs::write(scene.outside.join("build.json"), rules).unwrap();
    let custom = Profile::load("build", Some(&scene.outside)).unwrap();
    scene.ok("mkdir out").await;
    let output = scene.run(scene.under(&custom, "echo > out/a && echo wrote; echo > b")).await;
    assert_eq!((output.stdout.as_str(), output.exit_code), ("wrote\n", 1));
    scene.ok("rm -r out && ln -s $OUT out").await;
    assert_eq!(scene.run(scene.under(&custom, "cat out/canary")).await.stdout, "");
}

async fn shared_memory_cannot_be_redirected(scene: &Scene) {
    let far = tempfile::tempdir_in("/var/tmp").unwrap();
    fs::write(far.path().join("canary"), CANARY).unwrap();
    let script = "mv $TMPDIR moved && ln -s $FAR $TMPDIR; cat /dev/shm/canary; rm /dev/shm/canary";
    let command = scene.command(script).env("FAR", far.path()).allowed_paths(&[std::env::temp_dir()]);
    assert_eq!(scene.run(command).await.stdout, "");
    assert!(far.path().join("canary").exists());
}

async fn gaps_are_reported(scene: &Scene) {
    let tier = tiers::current().unwrap();
    assert_eq!(scene.reports("chmod, chown"), !tier.is_supervised());
    assert_eq!(scene.reports("can signal"), !tier.is_supervised());
    assert_eq!(scene.reports("Unix sockets"), !tier.is_supervised() || tier.is_older_than(1));
    assert_eq!(scene.sandbox.describe().contains("the unit's own /proc"), tier.is_complete_unit());
    assert_eq!(scene.reports("leaves /proc/kallsyms open"), tier.is_unit() && !tier.is_complete_unit());
    let name = format!("{:?}", tier.backend).to_lowercase();
    assert!(scene.sandbox.describe().starts_with(&name));
    if tier.is_older_than(1) {
        assert!(Sandbox::probe(Backend::Landlock).await.unwrap_err().contains("landlock is missing"));
        assert!(Sandbox::probe(Backend::Auto).await.unwrap().describe().starts_with("bubblewrap"));
    }
    assert!(Sandbox::probe(Backend::Seatbelt).await.unwrap_err().contains("sandbox"));
}
