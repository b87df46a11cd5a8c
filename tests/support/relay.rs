//! A TCP relay in front of PostgreSQL, which fails as a network does.

use std::io;
use std::sync::Arc;
use std::time::Duration;

use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::TcpStream;

use super::network::Listener;
use super::wait::Watched;

/// The end of a query that commits, as a client sends it.
const COMMIT: &[u8] = b"COMMIT\0";

/// Where a connection is cut. The client cannot tell these apart.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Cut {
    /// The server never gets the `COMMIT`.
    BeforeCommit,
    /// The server commits, and its answer is lost.
    AfterCommit,
    /// The server gets the `COMMIT` only half a second after the client has lost the connection.
    WithCommitDelayed,
}

#[derive(Default)]
struct State {
    /// Raising it ends the connections that are open.
    generation: u64,
    is_refusing: bool,
    is_silent: bool,
    /// The cut, and how many commits pass before it.
    planned: Option<(Cut, usize)>,
    commits: usize,
}

pub(crate) struct Relay {
    pub(crate) port: u16,
    state: Arc<Watched<State>>,
    _listener: Listener,
}

impl Relay {
    pub(crate) fn to(server_port: u16) -> Self {
        let state = Arc::new(Watched::new(State::default()));
        let shared = Arc::clone(&state);
        let listener = Listener::start(move |client| serve(client, server_port, Arc::clone(&shared)));
        let port = listener.address.rsplit(':').next().unwrap().parse().unwrap();
        Self { port, state, _listener: listener }
    }

    /// Closes the connections that are open now.
    pub(crate) fn cut(&self) {
        self.state.update(|state| state.generation += 1);
    }

    /// While it refuses, every connection is closed at once.
    pub(crate) fn set_refusing(&self, is_refusing: bool) {
        self.state.update(|state| state.is_refusing = is_refusing);
    }

    /// While it is silent, connections stay open and their bytes are held back.
    pub(crate) fn set_silent(&self, is_silent: bool) {
        self.state.update(|state| state.is_silent = is_silent);
    }

    /// Lets `skipped` commits pass, and cuts the connection that carries the next. It cannot see through TLS.
    pub(crate) fn cut_at_commit(&self, cut: Cut, skipped: usize) {
        self.state.update(|state| state.planned = Some((cut, skipped)));
    }

    pub(crate) fn cancel_cut(&self) {
        self.state.update(|state| state.planned = None);
    }

    /// Whether the cut of [`Self::cut_at_commit`] is still to come.
    pub(crate) fn is_waiting_to_cut(&self) -> bool {
        self.state.lock().planned.is_some()
    }

    /// How often a client has sent `COMMIT`.
    pub(crate) fn commits(&self) -> usize {
        self.state.lock().commits
    }
}

impl State {
    /// Returns the cut that is due at this commit.
    fn count_commit(&mut self) -> Option<Cut> {
        self.commits += 1;
        let (cut, skipped) = self.planned.take()?;
        self.planned = skipped.checked_sub(1).map(|left| (cut, left));
        self.planned.is_none().then_some(cut)
    }
}

async fn serve(client: TcpStream, server_port: u16, state: Arc<Watched<State>>) -> io::Result<()> {
    let generation = state.lock().generation;
    tokio::select! {
        biased;
        () = state.when(|state| (state.is_refusing || state.generation != generation).then_some(())) => Ok(()),
        ended = forward(client, server_port, &state) => ended,
    }
}

async fn forward(mut client: TcpStream, server_port: u16, state: &Watched<State>) -> io::Result<()> {
    let mut server = TcpStream::connect(("127.0.0.1", server_port)).await?;
    client.set_nodelay(true)?;
    server.set_nodelay(true)?;
    let (mut request, mut answer) = (Vec::with_capacity(1 << 16), Vec::with_capacity(1 << 16));
    loop {
        let count = tokio::select! {
            count = client.read_buf(&mut request) => count?,
            count = server.read_buf(&mut answer) => count?,
        };
        state.when(|state| (!state.is_silent).then_some(())).await;
        if count == 0 {
            return Ok(());
        }
        if has_commit(&request)
            && let Some(cut) = state.update(State::count_commit)
        {
            return cut_off(cut, client, server, &request).await;
        }
        server.write_all(&request).await?;
        client.write_all(&answer).await?;
        request.clear();
        answer.clear();
    }
}

async fn cut_off(cut: Cut, mut client: TcpStream, mut server: TcpStream, request: &[u8]) -> io::Result<()> {
    match cut {
        Cut::BeforeCommit => return Ok(()),
        Cut::AfterCommit => {}
        Cut::WithCommitDelayed => {
            client.shutdown().await?;
            tokio::time::sleep(Duration::from_millis(500)).await;
        }
    }
    // The server answers all that it was sent before it finds the end of its input.
    server.write_all(request).await?;
    server.shutdown().await?;
    server.read_to_end(&mut Vec::new()).await.map(drop)
}

fn has_commit(bytes: &[u8]) -> bool {
    bytes.windows(COMMIT.len()).any(|window| window == COMMIT)
}
