//! PostgreSQL on loopback, started by the tests themselves.
//!
//! A [`Database`] is cheap, since all of them share one server. A test that stops the server needs a [`Postgres`].

use std::fs::{self, Permissions};
use std::os::unix::fs::{PermissionsExt, chown};
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::{Child, Command, Stdio};
use std::sync::atomic::{AtomicU32, Ordering};
use std::sync::{Arc, LazyLock};

use tokio_postgres::{NoTls, SimpleQueryMessage};

use super::relay::Relay;
use super::server::Port;

/// It is random, because other users of this machine can reach the port.
pub(crate) static PASSWORD: LazyLock<String> = LazyLock::new(|| format!("pw{:032x}", fastrand::u128(..)));

/// PostgreSQL refuses to run as root, so root runs it as `nobody`.
const NOBODY: u32 = 65534;

/// Without `fsync`, a commit still survives a crash of the server, though not one of the machine.
const SETTINGS: &str = "
listen_addresses = '127.0.0.1'
unix_socket_directories = ''
dynamic_shared_memory_type = mmap
max_connections = 400
shared_buffers = 32MB
fsync = off
autovacuum = off
jit = off
log_lock_waits = on
";

/// Debian keeps the server's programs off `PATH`. Elsewhere they are expected on it.
static PROGRAMS: LazyLock<PathBuf> = LazyLock::new(|| {
    let versions = fs::read_dir("/usr/lib/postgresql").into_iter().flatten().flatten();
    let folders = versions.map(|version| version.path().join("bin"));
    folders.filter(|folder| folder.join("initdb").exists()).max().unwrap_or_default()
});

/// `initdb` takes a second, so it runs once and each server copies the result.
static TEMPLATE: LazyLock<Folder> = LazyLock::new(|| {
    let folder = Folder::new();
    folder.write("password", &PASSWORD);
    let options =
        "-D data -U postgres -A password --pwfile password -E UTF8 --no-locale --no-sync --wal-segsize 1";
    folder.run(PROGRAMS.join("initdb"), options.split(' '));
    folder
});

static SHARED: LazyLock<Arc<Postgres>> = LazyLock::new(Postgres::start);

/// A server, which ends with the last of its databases.
pub(crate) struct Postgres {
    folder: Folder,
    pub(crate) port: Port,
}

impl Postgres {
    pub(crate) fn start() -> Arc<Self> {
        let server = Self { folder: Folder::new(), port: Port::reserve() };
        server.folder.run("cp", ["-Rp", TEMPLATE.path.join("data").to_str().unwrap(), "data"]);
        server.write("postgresql.conf", &format!("{SETTINGS}port = {}\n", server.port.number));
        server.resume();
        server.query("postgres", &format!("CREATE ROLE bot LOGIN PASSWORD '{}'", *PASSWORD));
        Arc::new(server)
    }

    /// An empty database that belongs to `bot`, a role with no special rights.
    pub(crate) fn database(self: &Arc<Self>) -> Database {
        static NEXT: AtomicU32 = AtomicU32::new(0);
        let name = format!("test_{}", NEXT.fetch_add(1, Ordering::Relaxed));
        self.query("postgres", &format!("CREATE DATABASE {name} OWNER bot"));
        Database { server: Arc::clone(self), name }
    }

    /// Ends the server without a checkpoint, so that it has to recover.
    pub(crate) fn crash(&self) {
        self.control(&["stop", "-m", "immediate"]);
    }

    /// Starts the server after [`Self::crash`], and waits until it takes connections.
    pub(crate) fn resume(&self) {
        self.control(&["start"]);
    }

    /// Restarts in good order, which tells each client why its connection ends.
    pub(crate) fn restart(&self) {
        self.control(&["restart", "-m", "fast"]);
    }

    /// Writes a private file into the data folder, such as `server.key` or `postgresql.auto.conf`.
    pub(crate) fn write(&self, name: &str, content: &str) {
        self.folder.write(&format!("data/{name}"), content);
    }

    pub(crate) fn log(&self) -> String {
        self.folder.log()
    }

    fn control(&self, args: &[&str]) {
        self.folder.run(PROGRAMS.join("pg_ctl"), ["-D", "data", "-l", "log"].iter().chain(args).copied());
    }

    fn superusers_url(&self, database: &str) -> String {
        format!("postgres://postgres:{}@127.0.0.1:{}/{database}", *PASSWORD, self.port.number)
    }

    #[track_caller]
    fn query(&self, database: &str, sql: &str) -> Vec<Vec<String>> {
        self.try_query(database, sql).unwrap_or_else(|error| panic!("{sql:.200}: {error:?}"))
    }

    fn try_query(&self, database: &str, sql: &str) -> Result<Vec<Vec<String>>, tokio_postgres::Error> {
        let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build().unwrap();
        let (client, connection) =
            runtime.block_on(tokio_postgres::connect(&self.superusers_url(database), NoTls))?;
        runtime.spawn(connection);
        let values = |message| {
            let SimpleQueryMessage::Row(row) = message else { return None };
            Some((0..row.len()).map(|column| row.get(column).unwrap_or("NULL").to_owned()).collect())
        };
        Ok(runtime.block_on(client.simple_query(sql))?.into_iter().filter_map(values).collect())
    }
}

pub(crate) struct Database {
    pub(crate) server: Arc<Postgres>,
    pub(crate) name: String,
}

impl Database {
    /// An empty database on the server that all tests share. Never stop that server.
    pub(crate) fn new() -> Self {
        SHARED.database()
    }

    /// The value for `gateway.database_url`.
    pub(crate) fn url(&self) -> String {
        self.url_on(self.server.port.number)
    }

    /// A relay in front of the server, and the URL that leads through it.
    pub(crate) fn relay(&self) -> (Relay, String) {
        let relay = Relay::to(self.server.port.number);
        let url = self.url_on(relay.port);
        (relay, url)
    }

    /// Runs statements as the superuser, and returns their rows as text.
    #[track_caller]
    pub(crate) fn query(&self, sql: &str) -> Vec<Vec<String>> {
        self.server.query(&self.name, sql)
    }

    /// The schema and all rows.
    pub(crate) fn dump(&self) -> String {
        let dump =
            self.server.folder.run(PROGRAMS.join("pg_dump"), [&*self.server.superusers_url(&self.name)]);
        // The lines `\restrict KEY` and `\unrestrict KEY` differ each time.
        dump.split_inclusive('\n')
            .filter(|line| !(line.starts_with('\\') && line.contains("restrict ")))
            .collect()
    }

    fn url_on(&self, port: u16) -> String {
        format!("postgres://bot:{}@127.0.0.1:{port}/{}", *PASSWORD, self.name)
    }
}

impl Drop for Database {
    fn drop(&mut self) {
        // The test may have stopped its server.
        let _ = self.server.try_query("postgres", &format!("DROP DATABASE {} WITH (FORCE)", self.name));
    }
}

/// A folder of the server's user. Its server is stopped and it is removed when it is dropped, or else when the tests'
/// process ends, even by a signal.
struct Folder {
    path: PathBuf,
    /// Cleans up once its input closes.
    cleaner: Child,
}

impl Folder {
    fn new() -> Self {
        // `TMPDIR` may be closed to the server's user.
        let path = tempfile::Builder::new().prefix("e2e-postgres").tempdir_in("/tmp").unwrap().keep();
        restrict_to_servers_user(&path, 0o700);
        let script = r#"read -r _; "$1" -D data stop -m immediate; rm -rf "$2""#;
        let mut cleaner = command_in(&path, Path::new("sh"));
        cleaner.args(["-c", script, "sh"]).arg(PROGRAMS.join("pg_ctl")).arg(&path);
        // In a process group of its own, it outlives Ctrl-C.
        cleaner.process_group(0).stdin(Stdio::piped()).stdout(Stdio::null()).stderr(Stdio::null());
        Self { cleaner: cleaner.spawn().unwrap(), path }
    }

    fn write(&self, name: &str, content: &str) {
        fs::write(self.path.join(name), content).unwrap();
        restrict_to_servers_user(&self.path.join(name), 0o600);
    }

    /// Returns the program's output.
    fn run<'a>(&self, program: impl AsRef<Path>, args: impl IntoIterator<Item = &'a str>) -> String {
        let program = program.as_ref();
        let output = command_in(&self.path, program).args(args).output().unwrap_or_else(|error| {
            panic!("cannot run {}: {error}; tests/run installs PostgreSQL", program.display())
        });
        let complaint = String::from_utf8_lossy(&output.stderr);
        assert!(output.status.success(), "{} failed: {complaint}\n{}", program.display(), self.log());
        String::from_utf8_lossy(&output.stdout).into_owned()
    }

    fn log(&self) -> String {
        fs::read_to_string(self.path.join("log")).unwrap_or_default()
    }
}

impl Drop for Folder {
    fn drop(&mut self) {
        // Waiting closes its input first.
        let _ = self.cleaner.wait();
    }
}

fn command_in(folder: &Path, program: &Path) -> Command {
    let mut command = Command::new(program);
    command.current_dir(folder).env_clear().envs(std::env::var_os("PATH").map(|path| ("PATH", path)));
    if rustix::process::geteuid().is_root() {
        command.uid(NOBODY).gid(NOBODY);
    }
    command
}

fn restrict_to_servers_user(path: &Path, mode: u32) {
    fs::set_permissions(path, Permissions::from_mode(mode)).unwrap();
    if rustix::process::geteuid().is_root() {
        chown(path, Some(NOBODY), Some(NOBODY)).unwrap();
    }
}

/// Turns each `fn scenario(World)` into one test on SQLite and one on PostgreSQL.
macro_rules! on_both_databases {
    ($($scenario:ident),+ $(,)?) => {$(
        mod $scenario {
            #[test]
            fn sqlite() {
                super::$scenario(crate::support::World::new());
            }

            #[test]
            fn postgres() {
                super::$scenario(crate::support::World::new().with_postgres());
            }
        }
    )+};
}
pub(crate) use on_both_databases;

/// `on_every_platform`, and one more test for each scenario, on Telegram with PostgreSQL.
macro_rules! on_every_platform_and_postgres {
    ($($scenario:ident $(: $first:ident $(+ $more:ident)*)?),+ $(,)?) => {
        crate::support::on_every_platform!($($scenario $(: $first $(+ $more)*)?),+);

        mod on_postgres {$(
            #[test]
            fn $scenario() {
                super::$scenario(crate::support::World::new().with_postgres());
            }
        )+}
    };
}
pub(crate) use on_every_platform_and_postgres;
