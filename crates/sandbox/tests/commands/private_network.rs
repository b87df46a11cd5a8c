//! A network namespace with no way out, in which every address is served by the test itself.

use std::net::UdpSocket;
use std::process::Command;

use libtest_mimic::Failed;
use rustix::mount::{MountPropagationFlags, mount_bind, mount_change};
use rustix::thread::{UnshareFlags, unshare_unsafe};

const INSIDE: &str = "SANDBOX_TEST_PRIVATE_NETWORK";
/// The first two routes deliver here without being an interface's address, so they look like other machines.
const SET_UP: &str = "ip link set lo up && ip route add local 11.0.0.0/24 dev lo \
    && ip -6 route add local 2600::/64 dev lo && ip address add 12.0.0.1/32 dev lo \
    && ip address add 10.0.0.5/32 dev lo";
const FILES: [(&str, &str); 3] = [
    ("/etc/resolv.conf", "nameserver 10.0.0.5\noptions attempts:1\n"),
    ("/etc/nsswitch.conf", "hosts: files dns\n"),
    (
        "/etc/hosts",
        "127.0.0.1 localhost\n11.0.0.1 code.example.test other.test\n2600::1 six.example.test\n\
         10.0.0.5 private.example.test db.test\n12.0.0.1 own.example.test\n",
    ),
];

pub(crate) fn is_entered() -> bool {
    std::env::var_os(INSIDE).is_some()
}

/// Runs `work` in a new network if this user may make one. It gets a variable to set for its child.
#[allow(unsafe_code)]
pub(crate) fn inside(work: impl FnOnce(&str) -> Result<(), Failed> + Send + 'static) -> Result<(), Failed> {
    let on_own_thread = move || {
        // SAFETY: the table of descriptors is not unshared.
        if unsafe { unshare_unsafe(UnshareFlags::NEWNET | UnshareFlags::NEWNS) }.is_err() {
            return work("SANDBOX_TEST_LOOPBACK_ONLY");
        }
        mount_change("/", MountPropagationFlags::PRIVATE | MountPropagationFlags::REC)?;
        let folder = tempfile::tempdir()?;
        for (index, (path, text)) in FILES.into_iter().enumerate() {
            let copy = folder.path().join(index.to_string());
            std::fs::write(&copy, text)?;
            mount_bind(&copy, path)?;
        }
        assert!(Command::new("sh").args(["-c", SET_UP]).status()?.success(), "this needs iproute2");
        let resolver = UdpSocket::bind("10.0.0.5:53")?;
        std::thread::spawn(move || resolve(&resolver));
        work(INSIDE)
    };
    std::thread::spawn(on_own_thread).join().unwrap()
}

/// Every name has the address 11.0.0.2, and no other record.
fn resolve(socket: &UdpSocket) {
    const RECORD: [u8; 16] = [0xc0, 12, 0, 1, 0, 1, 0, 0, 0, 0, 0, 4, 11, 0, 0, 2];
    let mut query = [0; 512];
    while let Ok((length, client)) = socket.recv_from(&mut query) {
        let mut answer = query[..length].to_vec();
        answer[2..4].copy_from_slice(&[0x81, 0x80]);
        if answer.ends_with(&[0, 1, 0, 1]) {
            answer[7] = 1;
            answer.extend(RECORD);
        }
        socket.send_to(&answer, client).unwrap();
    }
}
