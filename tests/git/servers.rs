//! Real git servers on loopback: `git http-backend` behind a token, and `sshd` with a key.

use std::fs;
use std::io::{Seek, Write};
use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::Arc;

use axum::Router;
use axum::body::Bytes;
use axum::http::{HeaderMap, Method, StatusCode, Uri};
use axum::response::{IntoResponse, Response};
use base64::prelude::{BASE64_STANDARD, Engine};
use tempfile::TempDir;

use crate::support::eventually;
use crate::support::process::{self, Process};
use crate::support::server::{Port, Server};
use crate::support::wait::Watched;

/// A folder with `app.git`, which has two commits on `main` and a branch `dev`.
pub(super) struct Origin(TempDir);

impl Origin {
    pub(super) fn new() -> Self {
        let origin = Self(tempfile::tempdir().unwrap());
        origin.shell("git init -q --bare -b main app.git && git init -q -b main work");
        origin.commit("one");
        origin.commit("two");
        origin.shell("git -C app.git branch dev main~");
        origin
    }

    /// Adds a commit to `main`, with a file of the same name.
    pub(super) fn commit(&self, name: &str) {
        self.shell(&format!(
            "cd work; git pull -q ../app.git main || :; echo {name} >{name}; git add .
             git -c user.name=Origin -c user.email=o@example.test commit -qm {name}; git push -q ../app.git main"
        ));
    }

    #[track_caller]
    pub(super) fn shell(&self, code: &str) -> String {
        let mut shell = Command::new("sh");
        shell.args(["-ec", code]).current_dir(self.path()).env_clear().env("PATH", "/usr/bin:/bin");
        let finished = process::run(shell, "");
        assert_eq!(finished.code, Some(0), "{finished:?}");
        finished.stdout
    }

    fn path(&self) -> &Path {
        self.0.path()
    }
}

#[derive(Default)]
pub(super) struct Traffic {
    /// The `USER:PASSWORD` of each request that had one.
    pub(super) logins: Vec<String>,
    /// Requests with the token get no answer while this is set.
    pub(super) held: bool,
    pub(super) redirect_to: Option<String>,
}

pub(super) struct HttpServer {
    /// Of `app.git`.
    pub(super) url: String,
    pub(super) token: String,
    pub(super) traffic: Arc<Watched<Traffic>>,
    pub(super) server: Server,
}

impl HttpServer {
    pub(super) fn start(origin: &Origin) -> Self {
        let token = format!("git-token-{}", fastrand::u64(..));
        let traffic = Arc::new(Watched::new(Traffic::default()));
        let (root, wanted, seen) = (origin.path().to_owned(), format!(":{token}"), Arc::clone(&traffic));
        let answer = move |method: Method, uri: Uri, headers: HeaderMap, body: Bytes| async move {
            let basic =
                headers.get("authorization").and_then(|value| value.to_str().ok()?.strip_prefix("Basic "));
            let login = basic.map(|basic| String::from_utf8(BASE64_STANDARD.decode(basic).unwrap()).unwrap());
            seen.update(|traffic| traffic.logins.extend(login.clone()));
            if !login.is_some_and(|login| login.ends_with(&wanted)) {
                return (StatusCode::UNAUTHORIZED, [("WWW-Authenticate", "Basic realm=\"git\"")])
                    .into_response();
            }
            match seen.when(|traffic| (!traffic.held).then(|| traffic.redirect_to.clone())).await {
                Some(other) => (StatusCode::FOUND, [("Location", format!("{other}{uri}"))]).into_response(),
                None => backend(&root, &method, &uri, &headers, &body),
            }
        };
        let server = Server::start(Router::new().fallback(answer));
        Self { url: format!("{}/app.git", server.url), token, traffic, server }
    }

    /// Stalls the next operation at the moment when it has its secret, and waits for that after `begin`.
    pub(super) fn hold<T>(&self, begin: impl FnOnce() -> T) -> T {
        self.traffic.update(|traffic| *traffic = Traffic { held: true, ..Traffic::default() });
        let begun = begin();
        self.traffic.until("the token to arrive", |traffic| traffic.logins.first().cloned());
        begun
    }
}

fn backend(root: &Path, method: &Method, uri: &Uri, headers: &HeaderMap, body: &[u8]) -> Response {
    let header = |name| headers.get(name).map_or("", |value| value.to_str().unwrap());
    let mut input = tempfile::tempfile().unwrap();
    input.write_all(body).and_then(|()| input.rewind()).unwrap();
    let mut cgi = Command::new("git");
    cgi.arg("http-backend").stdin(input).env("GIT_PROJECT_ROOT", root).envs([
        ("GIT_HTTP_EXPORT_ALL", "1"),
        ("REMOTE_USER", "tester"),
        ("REQUEST_METHOD", method.as_str()),
        ("PATH_INFO", uri.path()),
        ("QUERY_STRING", uri.query().unwrap_or_default()),
        ("CONTENT_TYPE", header("content-type")),
        ("HTTP_CONTENT_ENCODING", header("content-encoding")),
        ("GIT_PROTOCOL", header("git-protocol")),
    ]);
    let output = cgi.output().unwrap().stdout;
    let (head, body) = output.split_at(output.windows(4).position(|end| end == b"\r\n\r\n").unwrap());
    let fields = str::from_utf8(head).unwrap().lines().filter_map(|line| line.split_once(": "));
    let response = fields.fold(Response::builder(), |response, (name, value)| match name {
        "Status" => response.status(&value[..3]),
        _ => response.header(name, value),
    });
    response.body(body[4..].to_vec().into()).unwrap()
}

pub(super) struct SshServer {
    /// Of `app.git`.
    pub(super) url: String,
    pub(super) private_key: String,
    folder: PathBuf,
    port: Port,
    sshd: Option<Process>,
}

impl SshServer {
    pub(super) fn start(origin: &Origin) -> Self {
        let user = origin.shell("ssh-keygen -q -t ed25519 -N '' -f client; id -un");
        let (folder, port) = (origin.path().to_owned(), Port::reserve());
        let mut server = Self {
            url: format!("ssh://{}@127.0.0.1:{}{}/app.git", user.trim(), port.number, folder.display()),
            private_key: fs::read_to_string(folder.join("client")).unwrap(),
            folder,
            port,
            sshd: None,
        };
        server.restart_with_new_host_key(origin);
        server
    }

    pub(super) fn restart_with_new_host_key(&mut self, origin: &Origin) {
        self.sshd = None;
        origin.shell("rm -f host host.pub; ssh-keygen -q -t ed25519 -N '' -f host");
        // Only root needs this folder, and only root can make it.
        let _ = fs::create_dir_all("/run/sshd");
        let folder = self.folder.display();
        let mut sshd = Command::new("/usr/sbin/sshd");
        sshd.args(["-D", "-e", "-f", "/dev/null"]).args([
            format!("-oListenAddress=127.0.0.1:{}", self.port.number),
            format!("-oHostKey={folder}/host"),
            format!("-oAuthorizedKeysFile={folder}/client.pub"),
        ]);
        sshd.args(["-oStrictModes=no", "-oPidFile=none", "-oPasswordAuthentication=no", "-oPermitUserRC=no"]);
        let log = process::output();
        let sshd = self.sshd.insert(Process::spawn(sshd, &log, &log));
        eventually("sshd to listen", || {
            assert!(!sshd.has_ended(), "sshd ended: {}", process::text(&log));
            process::text(&log).contains("Server listening")
        });
    }
}
