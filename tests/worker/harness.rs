//! A running worker, and a client for it.

use std::io::Write;
use std::net::TcpStream;
use std::ops::{Deref, DerefMut};

use crate::support::server::{Answer, http};
use crate::support::{Value, World, eventually, json};

pub(crate) const TOKEN: &str = "worker-token-4f1a";

/// The world's `workspace` is the folder that holds all workspaces.
pub(crate) struct Worker(World);

impl Deref for Worker {
    type Target = World;

    fn deref(&self) -> &World {
        &self.0
    }
}

impl DerefMut for Worker {
    fn deref_mut(&mut self) -> &mut World {
        &mut self.0
    }
}

impl Worker {
    pub(crate) fn new(settings: Value) -> Self {
        let mut world = World::new();
        world.set_env("WORKER_INTERNAL_TOKEN", TOKEN);
        world.set_env("WORKER_HEALTH_PORT", world.port.number);
        world.set_env("WORKSPACE_VOLUME_PATH", world.workspace.display().to_string());
        world.configure(settings);
        Self(world)
    }

    pub(crate) fn started(settings: Value) -> Self {
        let mut worker = Self::new(settings);
        worker.serve(&[]);
        worker
    }

    pub(crate) fn serve(&mut self, options: &[&str]) {
        self.launch(&[&["worker"], options].concat());
        eventually("the worker to listen", || {
            assert!(!self.daemon().has_ended(), "the worker ended");
            self.port.is_open()
        });
    }

    /// The settings of a gateway that uses this worker, with `others` added.
    pub(crate) fn for_gateway(&self, mut others: Value) -> Value {
        others["worker.url"] = self.port.url().into();
        others["worker.token"] = TOKEN.into();
        others
    }

    pub(crate) fn url(&self, route: &str) -> String {
        format!("{}/workspaces/{route}", self.port.url())
    }

    pub(crate) fn get(&self, route: &str) -> (u16, Value) {
        parsed(http(|client| client.get(self.url(route)).header("X-Internal-Token", TOKEN)))
    }

    pub(crate) fn post(&self, route: &str, body: impl ToString) -> (u16, Value) {
        parsed(http(|client| {
            client.post(self.url(route)).header("X-Internal-Token", TOKEN).body(body.to_string())
        }))
    }

    #[track_caller]
    pub(crate) fn result(&self, route: &str, body: Value) -> Value {
        let (status, result) = self.post(route, body);
        assert_eq!(status, 200, "{result}");
        result
    }

    /// The output of a request that must succeed.
    #[track_caller]
    pub(crate) fn output(&self, route: &str, body: Value) -> String {
        let result = self.result(route, body);
        assert_eq!(result["exit_code"], 0, "{result}");
        result["stdout"].as_str().unwrap().into()
    }

    /// Runs shell code in workspace `a` from a file, so that only the sandbox can object.
    #[track_caller]
    pub(crate) fn shell(&self, code: &str) -> String {
        self.write("a/script.sh", code);
        self.output("a/exec", json!({"command": "bash -e script.sh"}))
    }

    /// Sends a request without waiting for the answer. Dropping the connection hangs up.
    pub(crate) fn send(&self, route: &str, body: Value) -> TcpStream {
        let mut connection = TcpStream::connect(("127.0.0.1", self.port.number)).unwrap();
        let body = body.to_string();
        let head = format!("Host: localhost\r\nX-Internal-Token: {TOKEN}\r\nContent-Length: {}", body.len());
        write!(connection, "POST /workspaces/{route} HTTP/1.1\r\n{head}\r\nConnection: close\r\n\r\n{body}")
            .unwrap();
        connection
    }

    /// The arguments and the outcome of each call in the audit trail.
    pub(crate) fn audit(&self) -> Vec<(String, String)> {
        let db = rusqlite::Connection::open(self.state.join("operator.db")).unwrap();
        let mut query = db.prepare("SELECT arguments, outcome FROM audit ORDER BY id").unwrap();
        query.query_map([], |row| row.try_into()).unwrap().map(Result::unwrap).collect()
    }
}

#[track_caller]
pub(crate) fn parsed(Answer { status, body }: Answer) -> (u16, Value) {
    let body: Value =
        serde_json::from_str(&body).unwrap_or_else(|_| panic!("{status} is not JSON: {body:.300}"));
    assert!(status == 200 || body["error"].is_string(), "{status} has no error: {body}");
    (status, body)
}
