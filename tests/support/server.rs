//! An HTTP server on loopback whose connections can be cut.

use std::net::{TcpListener, TcpStream, UdpSocket};
use std::sync::Mutex;

use axum::Router;
use axum::body::Body;
use axum::response::Response;
use axum::serve::ListenerExt;
use tokio::runtime::{Builder, Runtime};

pub(crate) struct Server {
    /// `http://127.0.0.1:PORT`
    pub(crate) url: String,
    listener: TcpListener,
    router: Router,
    runtime: Mutex<Option<Runtime>>,
}

impl Server {
    pub(crate) fn start(router: Router) -> Self {
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        // A burst opens more connections at once than the default backlog holds.
        rustix::net::listen(&listener, 4096).unwrap();
        listener.set_nonblocking(true).unwrap();
        let url = format!("http://{}", listener.local_addr().unwrap());
        let server = Self { url, listener, router, runtime: Mutex::new(None) };
        server.cut_connections(|| ());
        server
    }

    /// Every connection lives in the runtime, so replacing that ends them all without a goodbye.
    pub(crate) fn cut_connections(&self, before_accepting_again: impl FnOnce()) {
        let mut slot = self.runtime.lock().unwrap();
        drop(slot.take());
        before_accepting_again();
        let runtime = Builder::new_multi_thread().worker_threads(1).enable_all().build().unwrap();
        let (listener, router) = (self.listener.try_clone().unwrap(), self.router.clone());
        runtime.spawn(async move {
            let listener = tokio::net::TcpListener::from_std(listener).unwrap();
            axum::serve(listener.tap_io(|stream| drop(stream.set_nodelay(true))), router).await
        });
        *slot = Some(runtime);
    }
}

/// Closes the connection in place of an answer.
pub(crate) fn hang_up() -> Response {
    let failure = async { Err::<Vec<u8>, _>(std::io::Error::other("hanging up")) };
    Response::new(Body::from_stream(futures_util::stream::once(failure)))
}

/// A TCP port on which nothing listens, kept from other tests and test runs for as long as this lives.
pub(crate) struct Port {
    pub(crate) number: u16,
    /// The UDP port of the same number serves as the lock.
    _claim: UdpSocket,
}

impl Port {
    pub(crate) fn reserve() -> Self {
        loop {
            // Below the range from which the kernel picks ports of its own accord.
            let number = fastrand::u16(20_000..32_000);
            if let Ok(claim) = UdpSocket::bind(("127.0.0.1", number))
                && TcpListener::bind(("127.0.0.1", number)).is_ok()
            {
                return Self { number, _claim: claim };
            }
        }
    }

    pub(crate) fn url(&self) -> String {
        format!("http://127.0.0.1:{}", self.number)
    }

    pub(crate) fn is_open(&self) -> bool {
        TcpStream::connect(("127.0.0.1", self.number)).is_ok()
    }
}

pub(crate) struct Answer {
    pub(crate) status: u16,
    pub(crate) body: String,
}

/// Makes one request, as in `http(|client| client.get(url))`.
#[track_caller]
pub(crate) fn http(request: impl FnOnce(&reqwest::Client) -> reqwest::RequestBuilder) -> Answer {
    let client = reqwest::Client::builder().no_proxy().timeout(super::wait::patience()).build().unwrap();
    let exchange = async {
        let response = request(&client).send().await?;
        reqwest::Result::Ok(Answer { status: response.status().as_u16(), body: response.text().await? })
    };
    Builder::new_current_thread().enable_all().build().unwrap().block_on(exchange).unwrap()
}
