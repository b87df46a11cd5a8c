//! A company's network on loopback: a private certificate authority, and a proxy that alone knows the host names.

use std::collections::HashMap;
use std::io;
use std::sync::{Arc, Mutex};

use base64::prelude::{BASE64_STANDARD, Engine};
use rcgen::{BasicConstraints, CertificateParams, CertifiedIssuer, DnType, IsCa, KeyPair};
use tokio::io::{AsyncBufReadExt, AsyncReadExt, AsyncWriteExt, BufReader, copy_bidirectional};
use tokio::net::{TcpListener, TcpStream};
use tokio::runtime::{Builder, Runtime};
use tokio_rustls::TlsAcceptor;
use tokio_rustls::rustls::ServerConfig;
use tokio_rustls::rustls::pki_types::PrivatePkcs8KeyDer;

/// The proxy's user name and password, as they stand in a URL and as the proxy must get them.
pub(crate) const LOGIN_IN_URL: &str = "sam:door%40key-51";
const LOGIN: &str = "sam:door@key-51";

/// Serves a port on loopback until it is dropped.
pub(crate) struct Listener {
    /// `127.0.0.1:PORT`
    pub(crate) address: String,
    _runtime: Runtime,
}

impl Listener {
    pub(super) fn start<F>(serve: impl Fn(TcpStream) -> F + Send + 'static) -> Self
    where
        F: Future<Output = io::Result<()>> + Send + 'static,
    {
        let runtime = Builder::new_multi_thread().worker_threads(1).enable_all().build().unwrap();
        let listener = runtime.block_on(TcpListener::bind("127.0.0.1:0")).unwrap();
        let address = listener.local_addr().unwrap().to_string();
        runtime.spawn(async move {
            while let Ok((stream, _)) = listener.accept().await {
                tokio::spawn(serve(stream));
            }
        });
        Self { address, _runtime: runtime }
    }
}

pub(crate) struct Authority(CertifiedIssuer<'static, KeyPair>);

impl Authority {
    pub(crate) fn new() -> Self {
        let mut params = CertificateParams::default();
        params.is_ca = IsCa::Ca(BasicConstraints::Unconstrained);
        params.distinguished_name.push(DnType::CommonName, "Test authority");
        Self(CertifiedIssuer::self_signed(params, KeyPair::generate().unwrap()).unwrap())
    }

    pub(crate) fn pem(&self) -> String {
        self.0.pem()
    }

    /// A certificate for `host` and its key, in PEM form.
    pub(crate) fn issue(&self, host: &str) -> (String, String) {
        let key = KeyPair::generate().unwrap();
        let certificate =
            CertificateParams::new([host.to_owned()]).unwrap().signed_by(&key, &self.0).unwrap();
        (certificate.pem(), key.serialize_pem())
    }

    /// Puts TLS, with a certificate for `host`, in front of the plain server at `url`.
    pub(crate) fn front(&self, host: &str, url: &str) -> Listener {
        let key = KeyPair::generate().unwrap();
        let certificate =
            CertificateParams::new([host.to_owned()]).unwrap().signed_by(&key, &self.0).unwrap();
        let key = PrivatePkcs8KeyDer::from(key.serialize_der()).into();
        #[expect(deprecated, reason = "ring is the only crypto provider that is built")]
        let config =
            ServerConfig::builder().with_no_client_auth().with_single_cert(vec![certificate.into()], key);
        let (acceptor, server) = (TlsAcceptor::from(Arc::new(config.unwrap())), url.replace("http://", ""));
        Listener::start(move |client| {
            let (handshake, server) = (acceptor.accept(client), server.clone());
            async move {
                copy_bidirectional(&mut handshake.await?, &mut TcpStream::connect(server).await?)
                    .await
                    .map(drop)
            }
        })
    }
}

/// Speaks HTTP and SOCKS5 on one port, demands a login, and reaches only the hosts that it was given.
pub(crate) struct Proxy {
    pub(crate) listener: Listener,
    hosts: Arc<Hosts>,
}

#[derive(Default)]
struct Hosts {
    addresses: Mutex<HashMap<String, String>>,
    asked_for: Mutex<Vec<String>>,
}

impl Proxy {
    pub(crate) fn start() -> Self {
        let hosts = Arc::new(Hosts::default());
        let shared = Arc::clone(&hosts);
        Self { listener: Listener::start(move |client| relay(client, Arc::clone(&shared))), hosts }
    }

    pub(crate) fn url(&self, scheme: &str) -> String {
        format!("{scheme}://{LOGIN_IN_URL}@{}", self.listener.address)
    }

    /// Leads every port of `host` to an address or a plain URL on loopback.
    pub(crate) fn add_host(&self, host: &str, address: &str) {
        self.hosts.addresses.lock().unwrap().insert(host.into(), address.replace("http://", ""));
    }

    /// The host of each connection so far.
    pub(crate) fn asked_for(&self) -> Vec<String> {
        self.hosts.asked_for.lock().unwrap().clone()
    }
}

impl Hosts {
    async fn connect(&self, host: &str) -> io::Result<TcpStream> {
        self.asked_for.lock().unwrap().push(host.into());
        let address = self.addresses.lock().unwrap().get(host).cloned();
        TcpStream::connect(address.ok_or(io::ErrorKind::NotFound)?).await
    }
}

type Client = BufReader<TcpStream>;

async fn relay(client: TcpStream, hosts: Arc<Hosts>) -> io::Result<()> {
    let mut client = BufReader::new(client);
    let mut server = match client.fill_buf().await? {
        [5, ..] => open_by_socks(&mut client, &hosts).await?,
        _ => open_by_http(&mut client, &hosts).await?,
    };
    copy_bidirectional(&mut client, &mut server).await.map(drop)
}

async fn open_by_http(client: &mut Client, hosts: &Hosts) -> io::Result<TcpStream> {
    let mut head = String::new();
    while client.read_line(&mut head).await? > 2 {}
    let target = head.split(' ').nth(1).unwrap_or_default().trim_start_matches("http://");
    if !head.contains(&format!("Basic {}\r\n", BASE64_STANDARD.encode(LOGIN))) {
        return refuse(client, b"HTTP/1.1 407 Proxy Authentication Required\r\n\r\n").await;
    }
    let Ok(mut server) = hosts.connect(target.split([':', '/']).next().unwrap()).await else {
        return refuse(client, b"HTTP/1.1 502 Bad Gateway\r\n\r\n").await;
    };
    if head.starts_with("CONNECT") {
        client.write_all(b"HTTP/1.1 200 OK\r\n\r\n").await?;
    } else {
        server.write_all(head.as_bytes()).await?;
    }
    Ok(server)
}

async fn open_by_socks(client: &mut Client, hosts: &Hosts) -> io::Result<TcpStream> {
    let (_version, _methods) = (client.read_u8().await?, read_field(client).await?);
    client.write_all(&[5, 2]).await?;
    let (_version, user, password) =
        (client.read_u8().await?, read_field(client).await?, read_field(client).await?);
    if format!("{user}:{password}") != LOGIN {
        return refuse(client, &[1, 1]).await;
    }
    client.write_all(&[1, 0]).await?;
    // Only a request to connect to a name is understood.
    if client.read_u32().await?.to_be_bytes() != [5, 1, 0, 3] {
        return refuse(client, &[5, 8, 0, 1, 0, 0, 0, 0, 0, 0]).await;
    }
    let (host, _port) = (read_field(client).await?, client.read_u16().await?);
    let Ok(server) = hosts.connect(&host).await else {
        return refuse(client, &[5, 4, 0, 1, 0, 0, 0, 0, 0, 0]).await;
    };
    client.write_all(&[5, 0, 0, 1, 0, 0, 0, 0, 0, 0]).await?;
    Ok(server)
}

/// A length in one byte, and that many bytes.
async fn read_field(client: &mut Client) -> io::Result<String> {
    let mut bytes = vec![0; client.read_u8().await?.into()];
    client.read_exact(&mut bytes).await?;
    Ok(String::from_utf8_lossy(&bytes).into_owned())
}

async fn refuse(client: &mut Client, answer: &[u8]) -> io::Result<TcpStream> {
    client.write_all(answer).await?;
    Err(io::ErrorKind::ConnectionRefused.into())
}
