//! Which certificate authorities are trusted.

use std::env;
use std::path::Path;
use std::sync::{Arc, LazyLock};

use rustls::client::danger::{HandshakeSignatureValid, ServerCertVerified, ServerCertVerifier};
use rustls::client::{verify_server_cert_signed_by_trust_anchor, verify_server_name};
use rustls::crypto::{WebPkiSupportedAlgorithms, ring, verify_tls12_signature, verify_tls13_signature};
use rustls::pki_types::pem::PemObject;
use rustls::pki_types::{CertificateDer, ServerName, UnixTime};
use rustls::server::ParsedCertificate;
use rustls::{
    CertificateError, ClientConfig, DigitallySignedStruct, Error, OtherError, RootCertStore, SignatureScheme,
};
use rustls_native_certs::{load_certs_from_paths, load_native_certs};

const FILE_VARIABLE: &str = "SSL_CERT_FILE";
const FOLDER_VARIABLE: &str = "SSL_CERT_DIR";
const SYSTEM_FOLDER: &str = "/etc/ssl/certs";

/// Loaded at the first handshake, so that a process that makes none spends no time or memory on them.
static ROOTS: LazyLock<Roots> = LazyLock::new(Roots::load);

pub(super) fn config() -> ClientConfig {
    config_for("http/1.1", None)
}

/// With `root_certificate`, only the authorities in that file are trusted.
pub(crate) fn postgres_tls(root_certificate: Option<&Path>) -> Result<ClientConfig, String> {
    let own = root_certificate.map(|file| {
        let mut roots = Roots { store: RootCertStore::empty(), problems: Vec::new() };
        roots.add("sslrootcert", file, read_file);
        match roots.problems.pop() {
            Some(problem) => Err(problem),
            None => Ok(Roots {
                problems: vec!["the authority that sslrootcert names did not sign it".into()],
                ..roots
            }),
        }
    });
    Ok(config_for("postgresql", own.transpose()?))
}

fn config_for(protocol: &str, own_roots: Option<Roots>) -> ClientConfig {
    #[expect(deprecated, reason = "ring is the only crypto provider that is built")]
    let provider = Arc::new(ring::default_provider());
    let verifier = Arc::new(Verifier { algorithms: provider.signature_verification_algorithms, own_roots });
    let mut config = ClientConfig::builder_with_provider(provider)
        .with_safe_default_protocol_versions()
        .expect("ring supports the default versions")
        .dangerous()
        .with_custom_certificate_verifier(verifier)
        .with_no_client_auth();
    config.alpn_protocols = vec![protocol.into()];
    config
}

#[derive(Debug)]
struct Roots {
    store: RootCertStore,
    /// What is wrong with the files that the variables name.
    problems: Vec<String>,
}

impl Roots {
    /// The variables add to the system's roots, so that naming a company's authority keeps the public ones.
    fn load() -> Self {
        let (file, folders) = (env::var_os(FILE_VARIABLE), env::var_os(FOLDER_VARIABLE));
        let system = match (&file, &folders) {
            (None, None) => load_native_certs(),
            // With either variable set, `load_native_certs` would read nothing else.
            _ => load_certs_from_paths(None, Some(Path::new(SYSTEM_FOLDER))),
        };
        let mut roots = Self { store: RootCertStore::empty(), problems: Vec::new() };
        roots.store.add_parsable_certificates(system.certs);
        if roots.store.is_empty() {
            roots.store.extend(webpki_roots::TLS_SERVER_ROOTS.iter().cloned());
        }
        if let Some(file) = file.filter(|file| !file.is_empty()) {
            roots.add(FILE_VARIABLE, file.as_ref(), read_file);
        }
        for folder in folders.iter().flat_map(env::split_paths).filter(|path| !path.as_os_str().is_empty()) {
            roots.add(FOLDER_VARIABLE, &folder, read_folder);
        }
        roots
    }

    fn add(&mut self, variable: &str, path: &Path, read: fn(&Path) -> anyhow::Result<Certificates>) {
        let why = match read(path).map(|certificates| self.store.add_parsable_certificates(certificates)) {
            Ok((1.., _)) => return,
            Ok(_) => "holds no certificate in PEM form".into(),
            Err(error) => format!("cannot be read: {error}"),
        };
        let problem = format!("{variable} names {}, which {why}", path.display());
        tracing::warn!("{problem}");
        self.problems.push(problem);
    }

    /// Adds what to do about a refused certificate.
    fn explain(&self, error: Error) -> Error {
        use CertificateError::{BadSignature, ExpiredContext, NotValidYetContext, UnknownIssuer};
        let remedy = match &error {
            Error::InvalidCertificate(UnknownIssuer | BadSignature) if !self.problems.is_empty() => {
                self.problems.join("; ")
            }
            Error::InvalidCertificate(UnknownIssuer | BadSignature) => format!(
                "no trusted authority signed it. If yours did, add that authority to the system's \
                 certificates or set {FILE_VARIABLE} to its PEM file, and restart"
            ),
            Error::InvalidCertificate(ExpiredContext { .. } | NotValidYetContext { .. }) => {
                "check this machine's clock, or renew the certificate".into()
            }
            _ => format!(
                "the server needs a certificate for the host in its URL, signed by a separate authority \
                 that the system or {FILE_VARIABLE} lists"
            ),
        };
        let explained: Box<dyn std::error::Error + Send + Sync> = format!("{error}; {remedy}").into();
        Error::Other(OtherError(explained.into()))
    }
}

type Certificates = Vec<CertificateDer<'static>>;

fn read_file(path: &Path) -> anyhow::Result<Certificates> {
    let bytes = std::fs::read(path)?;
    let (text, ..) = encoding_rs::UTF_8.decode(&bytes);
    Ok(CertificateDer::pem_slice_iter(text.as_bytes()).collect::<Result<_, _>>()?)
}

fn read_folder(path: &Path) -> anyhow::Result<Certificates> {
    let mut found = load_certs_from_paths(None, Some(path));
    match found.errors.pop() {
        Some(error) if found.certs.is_empty() => Err(error.into()),
        _ => Ok(found.certs),
    }
}

/// Makes the same checks as rustls's own verifier, which would need its roots before any connection is made.
#[derive(Debug)]
struct Verifier {
    algorithms: WebPkiSupportedAlgorithms,
    /// They take the place of the system's.
    own_roots: Option<Roots>,
}

impl ServerCertVerifier for Verifier {
    fn verify_server_cert(
        &self,
        certificate: &CertificateDer<'_>,
        intermediates: &[CertificateDer<'_>],
        name: &ServerName<'_>,
        _ocsp_response: &[u8],
        now: UnixTime,
    ) -> Result<ServerCertVerified, Error> {
        let certificate = ParsedCertificate::try_from(certificate)?;
        let roots = self.own_roots.as_ref().unwrap_or_else(|| &ROOTS);
        verify_server_cert_signed_by_trust_anchor(
            &certificate,
            &roots.store,
            intermediates,
            now,
            self.algorithms.all,
        )
        .and_then(|()| verify_server_name(&certificate, name))
        .map(|()| ServerCertVerified::assertion())
        .map_err(|error| roots.explain(error))
    }

    fn verify_tls12_signature(
        &self,
        message: &[u8],
        certificate: &CertificateDer<'_>,
        signature: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, Error> {
        verify_tls12_signature(message, certificate, signature, &self.algorithms)
    }

    fn verify_tls13_signature(
        &self,
        message: &[u8],
        certificate: &CertificateDer<'_>,
        signature: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, Error> {
        verify_tls13_signature(message, certificate, signature, &self.algorithms)
    }

    fn supported_verify_schemes(&self) -> Vec<SignatureScheme> {
        self.algorithms.supported_schemes()
    }
}
