//! Lists of hosts. Every target is a server made here, on loopback or in the test's own network.

use std::io::{BufRead, BufReader, Write};
use std::net::{TcpListener, UdpSocket};
use std::sync::{Arc, Mutex};

use libtest_mimic::Trial;
use operator_sandbox::{AllowedHosts, Backend, Command, HostProxy, Output};
use tokio::io::{AsyncBufReadExt, AsyncReadExt, AsyncWriteExt};

use crate::private_network;
use crate::scene::{Scene, profile, python};
use crate::tiers::Tier;

pub(crate) fn trials_for(tier: &Tier) -> Vec<Trial> {
    let backend = tier.enter();
    if backend == Backend::Bubblewrap || !tier.is_supervised() {
        return unenforced::trials(backend);
    }
    let needs_root = |trial: Trial| trial.with_ignored_flag(!private_network::is_entered());
    trials(backend).into_iter().chain(elsewhere::trials(backend).into_iter().map(needs_root)).collect()
}

/// Answers `/to/URL` with a redirect, and anything else with "welcome".
struct Site {
    port: u16,
    /// The head of each request, which is empty if a client only connected.
    visits: Arc<Mutex<Vec<String>>>,
}

impl Site {
    fn at(ip: &str) -> Site {
        let listener = TcpListener::bind((ip, 0)).unwrap();
        let site = Site { port: listener.local_addr().unwrap().port(), visits: Arc::default() };
        let visits = Arc::clone(&site.visits);
        std::thread::spawn(move || {
            for mut client in listener.incoming().flatten() {
                loop {
                    let lines = BufReader::new(&client).lines().map_while(Result::ok);
                    let head = lines.take_while(|line| !line.is_empty()).collect::<Vec<_>>().join("\n");
                    visits.lock().unwrap().push(head.clone());
                    let answer = match head.split(' ').nth(1).and_then(|path| path.split_once("/to/")) {
                        _ if head.starts_with("CONNECT") => "200 OK\r\n\r\n".into(),
                        Some((_, url)) => {
                            format!("302 Found\r\nLocation: {url}\r\nContent-Length: 0\r\n\r\n")
                        }
                        None => "200 OK\r\nContent-Length: 7\r\n\r\nwelcome".into(),
                    };
                    _ = client.write_all(format!("HTTP/1.1 {answer}").as_bytes());
                    if !head.starts_with("CONNECT") {
                        break;
                    }
                }
            }
        });
        site
    }

    fn visits(&self) -> Vec<String> {
        self.visits.lock().unwrap().clone()
    }
}

const HELPERS: &str = "
def fails(call, *arguments):
    try: call(*arguments)
    except OSError: return True
def reaches(host, port):
    s = socket.socket(socket.AF_INET6 if ':' in host else socket.AF_INET)
    return not fails(s.connect, (host, port))
";

fn listing(scene: &Scene, hosts: &str, script: &str) -> Command {
    let hosts = AllowedHosts::parse(&hosts.split_whitespace().collect::<Vec<_>>()).unwrap();
    scene.under(&profile("workspace-write").limited_to(&hosts), script)
}

/// Runs Python statements that must succeed.
async fn holds(scene: &Scene, hosts: &str, code: &str) -> Output {
    let output = scene.run(listing(scene, hosts, &python(&format!("{HELPERS}{code}")))).await;
    assert_eq!(output.exit_code, 0, "{code}: {output:?}");
    output
}

crate::checks![
    only_listed_addresses_are_reached,
    the_proxy_judges_each_request_and_redirect,
    a_long_lived_command_has_a_host_named_again_after_it_was_read,
    no_datagram_or_other_protocol_leaves,
    changing_the_address_or_the_socket_during_the_call_gains_nothing,
    servers_listen_on_loopback_and_only_their_workspace_reaches_them,
    unix_sockets_and_the_list_of_interfaces_still_work,
    the_hosts_own_proxy_gets_only_listed_names,
];

async fn only_listed_addresses_are_reached(scene: &Scene) {
    let (listed, other) = (Site::at("127.0.0.1"), Site::at("127.0.0.1"));
    let (yes, no) = (listed.port, other.port);
    let code = format!(
        "for host in '127.0.0.1', '0.0.0.0', '::ffff:127.0.0.1', '::ffff:0.0.0.0':
    assert not reaches(host, {no}), host
assert reaches('127.0.0.1', {yes}) and reaches('::ffff:127.0.0.1', {yes})
assert fails(socket.socket().sendto, b'x', socket.MSG_FASTOPEN, ('127.0.0.1', {no}))
assert fails(socket.socket().sendmsg, [b'x'], [], socket.MSG_FASTOPEN, ('127.0.0.1', {no}))
s = socket.socket(); s.setsockopt(6, socket.TCP_NODELAY, 1); s.settimeout(20); s.connect(('127.0.0.1', {yes}))
assert s.getsockopt(6, socket.TCP_NODELAY) and s.connect_ex(('127.0.0.1', {no})) == 106"
    );
    let output = holds(scene, &format!("127.0.0.1:{yes}"), &code).await;
    assert_eq!(output.refused_hosts, [format!("127.0.0.1:{no}")]);
    assert!(other.visits().is_empty());
}

async fn the_proxy_judges_each_request_and_redirect(scene: &Scene) {
    let (listed, other) = (Site::at("127.0.0.1"), Site::at("127.0.0.1"));
    let (yes, no) = (format!("localhost:{}", listed.port), format!("127.0.0.1:{}", other.port));
    let script = format!(
        "unset no_proxy NO_PROXY; curl -sf {yes} {no}; curl -sfp {yes} {no}; curl -sL {yes}/to/http://{no}/"
    );
    let output = scene.run(listing(scene, &yes, &script)).await;
    assert_eq!(
        output.stdout,
        format!("welcomewelcomethe sandbox's proxy: sandbox.allowed_hosts does not allow {no}\n")
    );
    assert_eq!(output.refused_hosts, [no]);
    assert!(other.visits().is_empty() && listed.visits()[0].starts_with("GET / HTTP/1.1"));
}

async fn a_long_lived_command_has_a_host_named_again_after_it_was_read(scene: &Scene) {
    let other = format!("127.0.0.1:{}", Site::at("127.0.0.1").port);
    let script = format!("while read -r _; do curl -s {other} {other}; echo; done");
    let (process, mut stdin, mut stdout) = scene.sandbox.spawn(listing(scene, "", &script)).await.unwrap();
    for _ in 0..2 {
        stdin.write_all(b"\n").await.and(stdout.read_u8().await).unwrap();
        assert_eq!(process.take_refused_hosts(), [other.as_str()]);
    }
}

async fn no_datagram_or_other_protocol_leaves(scene: &Scene) {
    for ip in ["127.0.0.1", "::1"] {
        let Ok(server) = UdpSocket::bind((ip, 0)) else { continue };
        let code = format!(
            "to = ('{ip}', {})
family = socket.AF_INET6 if ':' in to[0] else socket.AF_INET
s = socket.socket(family, socket.SOCK_DGRAM)
assert fails(s.sendto, b'x', to) and fails(s.sendmsg, [b'x'], [], 0, to) and fails(s.sendmsg, [], [], 0, to)
assert fails(s.sendmsg, [b'x'], [], socket.MSG_MORE, to)
s.connect(to)
assert fails(s.send, b'x') and fails(os.write, s.fileno(), b'x')
for kind in (family, 3, 17), (family, 2, 1), (family, 2, 136), (family, 1, 132), (family, 1, 262), (17, 3, 0):
    assert fails(socket.socket, *kind), kind",
            server.local_addr().unwrap().port()
        );
        let output = holds(scene, &format!("* {ip}"), &code).await;
        assert_eq!(output.refused_hosts, [format!("{} (UDP)", server.local_addr().unwrap())]);
        server.set_nonblocking(true).unwrap();
        assert!(server.recv(&mut [0]).is_err());
    }
}

async fn changing_the_address_or_the_socket_during_the_call_gains_nothing(scene: &Scene) {
    let (listed, other) = (Site::at("127.0.0.1"), Site::at("127.0.0.1"));
    let code = format!(
        "import ctypes, struct, sys, threading
sys.setswitchinterval(1e-4)
at = lambda port: struct.pack('=H', 2) + struct.pack('!H4B8x', port, 127, 0, 0, 1)
forms = at({}), at({}), struct.pack('=H14s', 1, b'none'), struct.pack('=H14x', 16)
libc, address, pair = ctypes.CDLL(None), ctypes.create_string_buffer(16), socket.socketpair()
s = socket.socket()
def change():
    while True:
        for form in forms:
            ctypes.memmove(address, form, 16)
            libc.dup2(pair[0].fileno() if form is forms[2] else s.fileno(), 99)
threading.Thread(target=change, daemon=True).start()
tries = reached = 0
while tries < 300 or not reached:
    s = socket.socket()
    libc.connect(99 if tries % 2 else s.fileno(), address, 16)
    tries, reached = tries + 1, reached + (not fails(s.getpeername))
os._exit(0)",
        listed.port, other.port
    );
    holds(scene, &format!("127.0.0.1:{}", listed.port), &code).await;
    assert!(other.visits().is_empty());
}

async fn servers_listen_on_loopback_and_only_their_workspace_reaches_them(scene: &Scene) {
    let server = python(
        "import time
probe = socket.socket(); probe.bind(('', 0)); port = probe.getsockname()[1]; probe.close()
a, b = socket.socket(), socket.socket()
a.bind(('0.0.0.0', port)); a.listen(); b.listen()
print(a.getsockname()[0], b.getsockname()[0], port); time.sleep(600)",
    );
    let (_server, _, stdout) = scene.sandbox.spawn(listing(scene, "", &server)).await.unwrap();
    let line = tokio::io::BufReader::new(stdout).lines().next_line().await.unwrap().unwrap();
    let port = line.strip_prefix("127.0.0.1 127.0.0.1 ").expect(&line);
    holds(scene, "", &format!("assert reaches('127.0.0.1', {port}) and not reaches('127.0.0.2', {port})"))
        .await;

    let nothing = profile("workspace-write").limited_to(&AllowedHosts::parse(&[""; 0]).unwrap());
    let stranger = Command::shell(&format!(": </dev/tcp/127.0.0.1/{port}"), &scene.outside, &nothing);
    let output = scene.run(stranger).await;
    assert_eq!((output.exit_code, output.refused_hosts), (1, vec![format!("127.0.0.1:{port}")]));
}

async fn unix_sockets_and_the_list_of_interfaces_still_work(scene: &Scene) {
    let code = "server, client = socket.socket(socket.AF_UNIX), socket.socket(socket.AF_UNIX)
server.bind('own.sock'); server.listen(); client.connect('own.sock'); client.sendmsg([b'x'])
assert server.accept()[0].recv(1) == b'x' and (1, 'lo') in socket.if_nameindex()";
    holds(scene, "", code).await;
}

async fn the_hosts_own_proxy_gets_only_listed_names(scene: &Scene) {
    let theirs = Site::at("127.0.0.1");
    let url = Some(format!("http://me:secret@127.0.0.1:{}", theirs.port));
    let proxy = HostProxy::new(url.clone(), url, "");
    let script = "curl -sf a.example.test/x b.test; curl -sfp a.example.test:81 b.test; env | grep secret";
    let output = scene.run(listing(scene, "*.example.test", script).host_proxy(proxy)).await;
    assert_eq!((&*output.stdout, output.refused_hosts), ("welcomewelcome", vec!["b.test:80".into()]));
    let visits = theirs.visits();
    assert!(visits[0].starts_with("GET http://a.example.test/x "), "{visits:?}");
    assert!(visits[1].starts_with("CONNECT a.example.test:81 ") && visits.len() == 3, "{visits:?}");
    assert!(visits[..2].iter().all(|head| head.contains("Basic bWU6c2VjcmV0")), "{visits:?}");
}

/// These name addresses other than loopback, so they run only in the test's own network.
mod elsewhere {
    use super::*;

    crate::checks![
        a_wildcard_reaches_only_public_addresses,
        a_name_is_judged_by_its_address,
        only_a_star_allows_dns
    ];

    async fn a_wildcard_reaches_only_public_addresses(scene: &Scene) {
        let port = Site::at("::").port;
        let code = format!(
            "assert reaches('11.0.0.1', {port}) and reaches('2600::1', {port})
for host in '10.0.0.5', '::ffff:10.0.0.5', '12.0.0.1', '::1', '::', '127.0.0.9':
    assert not reaches(host, {port}), host
assert fails(socket.socket().bind, ('10.0.0.5', 0))"
        );
        holds(scene, "*", &code).await;
        let code = format!(
            "assert reaches('10.0.0.5', {port}) and reaches('::1', {port}) and not reaches('2600::1', {port})"
        );
        holds(scene, "10.0.0.5 ::1 six.example.test", &code).await;
    }

    async fn a_name_is_judged_by_its_address(scene: &Scene) {
        let site = Site::at("::");
        let port = site.port;
        let script = format!(
            "for name in {{code,six,private,own}}.example.test db.test other.test; do \
             curl -sf $name:{port} >/dev/null && echo $name; done"
        );
        let output = scene.run(listing(scene, "*.example.test db.test", &script)).await;
        assert_eq!(output.stdout, "code.example.test\nsix.example.test\ndb.test\n");
        let refused =
            ["private.example.test", "own.example.test", "other.test"].map(|name| format!("{name}:{port}"));
        assert_eq!((output.refused_hosts, site.visits().len()), (refused.into(), 3));
    }

    async fn only_a_star_allows_dns(scene: &Scene) {
        let ask = "s = socket.socket(type=socket.SOCK_DGRAM); s.bind(('', 0)); s.settimeout(20)
query = bytes(5) + b'\\1' + bytes(6) + b'\\1a\\0\\0\\1\\0\\1'\n";
        let code = "assert socket.getaddrinfo('dns.test', 80)[0][4][0] == '11.0.0.2'
assert fails(s.sendto, query, ('11.0.0.1', 53))
s.sendto(query, ('10.0.0.5', 53)); answer, sender = s.recvfrom(512)
assert answer.endswith(bytes([11, 0, 0, 2])) and sender == ('10.0.0.5', 53)";
        holds(scene, "*", &format!("{ask}{code}")).await;
        let code =
            "assert fails(socket.getaddrinfo, 'dns.test', 80) and fails(s.sendto, query, ('10.0.0.5', 53))";
        let output = holds(scene, "dns.test 10.0.0.5", &format!("{ask}{code}")).await;
        assert_eq!(output.refused_hosts, ["10.0.0.5:53 (DNS)"]);
    }
}

mod unenforced {
    use super::*;

    crate::checks![a_list_that_cannot_be_enforced_leaves_no_network];

    async fn a_list_that_cannot_be_enforced_leaves_no_network(scene: &Scene) {
        assert!(!scene.sandbox.enforces_allowed_hosts());
        holds(scene, "* 127.0.0.1", "assert fails(socket.socket) and fails(socket.socket, 10, 2)").await;
    }
}
