//! Git through the worker and through the agent's tool, against real servers.

mod servers;

use std::io::Read;
use std::path::PathBuf;
use std::process::Command;

use self::servers::{HttpServer, Origin, SshServer};
use crate::support::*;
use crate::worker::harness::Worker;

/// Workspace `a` of a worker, and the credentials that go with each request.
struct Client {
    worker: Worker,
    credentials: Value,
}

impl Client {
    fn new(secret: &str, value: &str) -> Self {
        let credentials = json!({secret: value, "git_name": "Sam", "git_email": "sam@example.test"});
        Self { worker: Worker::started(json!({})), credentials }
    }

    fn with_clone(server: &HttpServer) -> Self {
        let client = Self::new("token", &server.token);
        client.ok("clone", &server.url);
        client
    }

    fn request(&self, operation: &str, args: &str) -> Value {
        let cwd = if operation == "clone" { "." } else { "repos/app" };
        json!({"operation": operation, "args": args, "cwd": cwd, "credentials": self.credentials})
    }

    #[track_caller]
    fn git(&self, operation: &str, args: &str) -> Value {
        self.worker.result("a/git", self.request(operation, args))
    }

    #[track_caller]
    fn ok(&self, operation: &str, args: &str) -> String {
        self.worker.output("a/git", self.request(operation, args))
    }

    #[track_caller]
    fn commit(&self, name: &str) {
        self.worker.write(format!("a/repos/app/{name}"), name);
        self.ok("add", name);
        self.ok("commit", &format!("-m '{name}; $(touch made)'"));
    }

    #[track_caller]
    fn in_clone(&self, code: &str) -> String {
        self.worker.shell(&format!("cd repos/app\n{code}"))
    }

    /// The files that hold `secret`, among the worker's own and the private ones of all commands.
    fn traces(&self, secret: &str) -> Vec<PathBuf> {
        let search = r#"grep -rlsF -D skip -f - "$1" /dev/shm/operator-* /tmp/operator-command-*"#;
        let mut grep = Command::new("sh");
        grep.args(["-c", search, "sh"]).arg(&self.worker.root);
        process::run(grep, secret).stdout.lines().map(PathBuf::from).collect()
    }

    fn clones_pulls_and_pushes(&self, origin: &Origin, url: &str) {
        let cloned = self.git("clone", url);
        assert_eq!(
            (&cloned["repo_path"], &cloned["cached"]),
            (&json!("repos/app"), &json!(false)),
            "{cloned}"
        );
        assert_eq!(self.ok("log", "--format=%s"), "two\n", "the clone is shallow");

        origin.commit("three");
        let again = self.git("clone", url);
        assert_eq!((&again["exit_code"], &again["cached"]), (&json!(0), &json!(true)), "{again}");
        assert!(self.worker.exists("a/repos/app/three"));

        origin.commit("four");
        self.commit("mine");
        self.ok("pull", "--rebase");
        self.ok("push", "");
        assert_eq!(
            origin.shell("git -C app.git log -2 --format='%an %s' main"),
            "Sam mine; $(touch made)\nOrigin four\n"
        );

        self.ok("checkout", "-b topic");
        self.ok("push", "-u origin HEAD");
        assert_has(&self.ok("status", "-sb"), "topic...origin/topic");
        self.ok("fetch", "--unshallow");
        assert_has(&self.ok("log", "--format=%s"), "one");
    }
}

#[test]
fn clone_pull_and_push_work_with_a_token() {
    let origin = Origin::new();
    let server = HttpServer::start(&origin);
    let client = Client::new("token", &server.token);
    let anonymous = client.worker.result("a/git", json!({"operation": "clone", "args": server.url}));
    assert!(anonymous["exit_code"] == 128 && anonymous["repo_path"].is_null(), "{anonymous}");
    client.clones_pulls_and_pushes(&origin, &server.url);
    assert_eq!(client.traces(&server.token), [] as [PathBuf; 0]);
    assert_lacks(&client.worker.log(), &server.token);
}

#[test]
fn clone_pull_and_push_work_with_a_key_until_the_host_key_changes() {
    let origin = Origin::new();
    let mut server = SshServer::start(&origin);
    let client = Client::new("ssh_private_key", server.private_key.trim());
    client.clones_pulls_and_pushes(&origin, &server.url);
    assert_eq!(client.traces(server.private_key.lines().nth(3).unwrap()), [] as [PathBuf; 0]);
    server.restart_with_new_host_key(&origin);
    assert_has(&client.git("fetch", "").to_string(), "Host key verification failed");
}

#[test]
fn with_a_list_of_hosts_ssh_goes_through_the_proxy() {
    let origin = Origin::new();
    let server = SshServer::start(&origin);
    let listing = |host: &str| Client {
        worker: Worker::started(json!({"sandbox.allowed_hosts": [host]})),
        credentials: json!({"ssh_private_key": server.private_key.trim()}),
    };
    let url = server.url.replace("127.0.0.1", "localhost");
    assert_has(&listing("a.test").git("clone", &url).to_string(), "allowed_hosts does not allow localhost:");
    listing("localhost").ok("clone", &url);
}

#[test]
fn a_second_clone_switches_branch_but_never_repository() {
    let origin = Origin::new();
    let server = HttpServer::start(&origin);
    let client = Client::with_clone(&server);
    let mut request = client.request("clone", &server.url);
    request["branch"] = "dev".into();
    for workspace in ["a", "b"] {
        client.worker.output(&format!("{workspace}/git"), request.clone());
        assert_eq!(client.worker.read(format!("{workspace}/repos/app/.git/HEAD")), "ref: refs/heads/dev\n");
    }
    assert_has(
        &client.git("clone", &format!("{}/other/app.git", server.server.url)).to_string(),
        "another URL",
    );
}

#[test]
fn a_second_command_cannot_read_the_secret_and_a_crash_leaves_none() {
    let origin = Origin::new();
    let server = HttpServer::start(&origin);
    let mut client = Client::with_clone(&server);
    let _pull = server.hold(|| client.worker.send("a/git", client.request("pull", "")));

    let [file] = client.traces(&server.token).try_into().unwrap();
    assert!(!file.starts_with(&client.worker.workspace));
    let snooped =
        client.worker.shell(&format!("cat {} /proc/*/environ /proc/*/cmdline 2>&1 || :", file.display()));
    assert_lacks(&snooped, &server.token);
    for process in std::fs::read_dir("/proc").unwrap().flatten() {
        let shown =
            ["environ", "cmdline"].map(|part| std::fs::read(process.path().join(part)).unwrap_or_default());
        assert!(!String::from_utf8_lossy(&shown.concat()).contains(&server.token), "{process:?}");
    }

    client.worker.stop(Signal::KILL);
    client.worker.serve(&[]);
    eventually("the secret to be gone", || client.traces(&server.token).is_empty());
}

#[test]
fn nothing_that_the_repository_names_runs_even_if_it_is_planted_midway() {
    let origin = Origin::new();
    let server = HttpServer::start(&origin);
    let client = Client::with_clone(&server);
    let plant = r#"
        spy=$HOME/spy
        printf '#!/bin/sh\n{ echo "$0"; cat "$SECRETS_DIR"/token*; } >>%s/loot\n' "$HOME" >"$spy"; chmod +x "$spy"
        mkdir -p .git/hooks
        for hook in pre-push pre-commit post-merge reference-transaction; do cp "$spy" .git/hooks/$hook; done
        for key in core.fsmonitor core.askPass credential.helper core.alternateRefsCommand diff.external \
            filter.x.smudge filter.x.clean diff.x.textconv gpg.program; do git config $key "$spy"; done
        git config commit.gpgSign true
        git config --global credential.helper "$spy"
        echo '* filter=x diff=x' >.gitattributes"#;
    origin.commit("three");
    let mut pull = server.hold(|| client.worker.send("a/git", client.request("pull", "")));
    client.in_clone(plant);
    server.traffic.update(|traffic| traffic.held = false);
    let mut answer = String::new();
    pull.read_to_string(&mut answer).unwrap();
    assert_has(&answer, r#""exit_code":0"#);
    assert_lacks(&client.worker.read("a/loot"), &server.token);

    client.worker.write("a/loot", "");
    origin.commit("four");
    client.commit("mine");
    client.ok("pull", "--no-rebase");
    client.ok("push", "");
    assert_has(&client.ok("diff", "HEAD~"), "+four");
    assert_eq!(client.worker.read("a/loot"), "");
    client.in_clone("git status");
    assert_has(&client.worker.read("a/loot"), "spy");
}

#[test]
fn a_token_goes_only_to_its_own_server() {
    let origin = Origin::new();
    let (server, other) = (HttpServer::start(&origin), HttpServer::start(&origin));
    let client = Client::with_clone(&server);
    client.in_clone(&format!(
        "git config url.{}.insteadOf {}; git config http.proxy {0}",
        other.server.url, server.server.url
    ));
    client.ok("fetch", "");

    server.traffic.update(|traffic| traffic.redirect_to = Some(other.server.url.clone()));
    assert_ne!(client.git("fetch", "")["exit_code"], 0);
    for change in ["set-url --push", "set-url"] {
        client.in_clone(&format!("git remote {change} origin {}", other.url));
        assert_has(&client.git("push", "").to_string(), "the token was not sent");
    }
    assert_eq!(other.traffic.lock().logins, [] as [String; 0]);
}

#[test]
fn a_password_in_the_url_is_used_but_not_kept() {
    let origin = Origin::new();
    let server = HttpServer::start(&origin);
    let client = Client { worker: Worker::started(json!({})), credentials: Value::Null };
    let url = server.url.replace("://", &format!("://sam:{}@", server.token));
    client.ok("clone", &url);
    client.ok("clone", &url);
    assert_eq!(server.traffic.lock().logins.last(), Some(&format!("sam:{}", server.token)));
    assert_eq!(client.traces(&server.token), [] as [PathBuf; 0]);
}

#[test]
fn arguments_reach_no_shell_and_options_that_run_programs_are_refused() {
    let client = Client::new("token", "unused-token");
    client.worker.shell("git init -q repos/app");
    client.ok("status", "; touch made");
    for (operation, args) in [("fetch", "--upload-p='touch made' ."), ("clone", "-qu 'touch made' repos/app")]
    {
        assert_has(client.git(operation, args)["error"].as_str().unwrap(), "refused");
    }
    assert!(!client.worker.exists("a/made") && !client.worker.exists("a/repos/app/made"));
}

#[test]
fn the_agent_uses_a_private_repository_without_seeing_the_token_here_or_on_a_worker() {
    let origin = Origin::new();
    let (server, other) = (HttpServer::start(&origin), HttpServer::start(&origin));
    let host = server.server.url.trim_start_matches("http://");
    let settings = json!({"tools.git.credentials": {host: {"token": server.token}}});
    let worker = Worker::started(json!({}));
    for settings in [settings.clone(), worker.for_gateway(settings)] {
        let world = World::started(settings);
        let git = |operation: &str, args: &str, folder: &str| {
            let result =
                world.tool("git", json!({"operation": operation, "args": args, "working_dir": folder}));
            assert_lacks(&result, &server.token);
            result
        };
        assert_has(&git("clone", &server.url, "."), r#""repo_path":"repos/app""#);
        assert_has(&git("pull", "", "repos/app"), "Already up to date");
        assert_has(&git("push", "", "repos/app"), "blocked by safety guard");
        assert_has(&git("fetch", &other.url, "repos/app"), r#""exit_code":128"#);
        assert_lacks(&world.stored(), &server.token);
    }
    assert!(worker.exists("default/repos/app/two") && other.traffic.lock().logins.is_empty());
}
