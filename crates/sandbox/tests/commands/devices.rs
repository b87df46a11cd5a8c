//! A command's own pseudo-terminals, Unix sockets and `/proc`.

use std::os::unix::fs::symlink;
use std::os::unix::net::UnixListener;

use rustix::pty::{self, OpenptFlags};

use crate::containment::refused;
use crate::scene::{Scene, python};
use crate::tiers;

crate::checks![
    a_terminal_of_its_own_works_and_no_other,
    sockets_of_its_own_work,
    sockets_outside_are_unreachable_by_any_route,
    the_kernels_own_files_stay_hidden,
    a_signal_does_not_fail_the_opening_of_a_file,
];

async fn a_terminal_of_its_own_works_and_no_other(scene: &Scene) {
    let master = pty::openpt(OpenptFlags::RDWR | OpenptFlags::NOCTTY | OpenptFlags::CLOEXEC).unwrap();
    pty::unlockpt(&master).unwrap();
    let name = pty::ptsname(&master, Vec::new()).unwrap().into_string().unwrap();
    let attempts = ["os.O_RDWR | os.O_NOCTTY", "os.O_RDONLY", "os.O_WRONLY"]
        .map(|how| format!("os.open('{name}', {how})"));
    let attempts: Vec<_> = attempts.iter().map(String::as_str).chain(["open('/dev/tty')"]).collect();
    refused(scene, |script| scene.command(script), &attempts).await;
    let own = "pid, master = os.forkpty()
if pid == 0: open('/dev/tty', 'w').write(input().upper()); os._exit(0)
os.write(master, b'hello\\n'); os.wait(); seen = b''
while b'HELLO' not in seen: seen += os.read(master, 99)";
    let output = scene.sh(&python(own)).await;
    assert_eq!(output.exit_code != 0, scene.reports("pseudo-terminals"), "{output:?}");
}

async fn sockets_of_its_own_work(scene: &Scene) {
    if scene.reports("Unix sockets") {
        return;
    }
    let code = "import asyncio
async def main(path):
    server = await asyncio.start_unix_server(lambda _, writer: writer.write(b'hi\\n'), path)
    reader, _ = await asyncio.open_unix_connection(path)
    print(await reader.readline(), server.sockets[0].getsockname() == path)
    server.close()
os.mkdir('sub'); os.chdir('sub')
for path in ['relative', os.environ['TMPDIR'] + '/s']: asyncio.run(main(path))
try: socket.socket(1).connect('relative')
except ConnectionRefusedError: print('closed')";
    assert_eq!(scene.ok(&python(code)).await, "b'hi\\n' True\nb'hi\\n' True\nclosed\n");
}

async fn sockets_outside_are_unreachable_by_any_route(scene: &Scene) {
    let listener = UnixListener::bind(scene.outside.join("stream")).unwrap();
    listener.set_nonblocking(true).unwrap();
    symlink(&scene.outside, scene.workspace.join("link")).unwrap();
    let attempts = [
        "socket.socket(1).connect('link/stream')",
        "socket.socket(1).connect('/proc/self/fd/%d' % os.open(OUT + '/stream', os.O_PATH))",
        "socket.socket(1).sendto(b'x', OUT + '/stream')",
        "socket.socketpair()[0].connect(OUT + '/stream')",
        "socket.socket(1).bind(OUT + '/new')",
        "socket.socket(1).bind('link/new')",
    ];
    refused(scene, |script| scene.command(script).readable(&scene.outside), &attempts).await;
    assert!(listener.accept().is_err() && !scene.outside.join("new").exists());
}

async fn the_kernels_own_files_stay_hidden(scene: &Scene) {
    let tier = tiers::current().unwrap();
    if tier.is_older_than(1) {
        return;
    }
    let private = "cmdline kallsyms sys/kernel/hostname sys/net/ipv4/ip_forward sysvipc/shm tty/ldiscs";
    assert_eq!(scene.sh(&format!("for name in {private}; do cat /proc/$name; done")).await.stdout, "");
    if tier.is_supervised() {
        scene.ok("grep -q . /proc/sys/kernel/osrelease && grep -q . /proc/uptime").await;
    }
}

async fn a_signal_does_not_fail_the_opening_of_a_file(scene: &Scene) {
    let tier = tiers::current().unwrap();
    if !tier.has_namespaces() && !tier.is_complete_unit() {
        return;
    }
    // Python would repeat an interrupted call, so this goes to the C library.
    let code = "import ctypes, signal
c = ctypes.CDLL(None); open('file', 'w').close()
signal.signal(signal.SIGALRM, lambda *_: None); signal.setitimer(0, 0.0001, 0.0001)
failures = sum(c.close(c.open(b'file', n % 3)) != 0 for n in range(6000))
signal.setitimer(0, 0); print(failures)";
    assert_eq!(scene.ok(&python(code)).await, "0\n");
}
