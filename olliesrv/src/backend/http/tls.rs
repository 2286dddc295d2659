//! TLS. Certificates are read when HTTPS is first used, so plain HTTP never pays for them.

use std::io::{self, Read, Write};
use std::path::PathBuf;
use std::sync::{Arc, Mutex};

use base::lock;
use rustls::pki_types::pem::PemObject;
use rustls::pki_types::{CertificateDer, ServerName};
use rustls::{ClientConfig, ClientConnection, RootCertStore, StreamOwned};

use crate::backend::config::Url;
use crate::backend::failure::Failure;

/// The system's certificates, and those of a `ca_file`.
pub struct Trust {
    ca_file: Option<PathBuf>,
    config: Mutex<Option<Arc<ClientConfig>>>,
}

impl Trust {
    pub fn new(ca_file: Option<PathBuf>) -> Self {
        Self { ca_file, config: Mutex::new(None) }
    }

    pub fn forget(&self) {
        *lock(&self.config) = None;
    }

    pub fn secure<S: Read + Write>(
        &self,
        mut stream: S,
        url: &Url,
    ) -> Result<StreamOwned<ClientConnection, S>, Failure> {
        let misnamed =
            |_| Failure::config(format!("{} is not a name that TLS can check", url.host));
        let name = ServerName::try_from(url.bare_host().to_owned()).map_err(misnamed)?;
        let connection = ClientConnection::new(self.config()?, name);
        let mut connection = connection.map_err(|error| Failure::config(error.to_string()))?;
        connection.complete_io(&mut stream).map_err(|error| self.refusal(&error, url))?;
        Ok(StreamOwned::new(connection, stream))
    }

    fn refusal(&self, error: &io::Error, url: &Url) -> Failure {
        let origin = url.origin();
        match error.get_ref().and_then(|cause| cause.downcast_ref()) {
            Some(rustls::Error::InvalidCertificate(fault)) => {
                // So that a certificate that the user adds now is seen on the next try.
                self.forget();
                Failure::config(format!(
                    "bad certificate at {origin}: {fault}; if the server has a CA of its own, set ca_file"
                ))
            }
            Some(fault) => Failure::config(format!(
                "no TLS at {origin}: {fault}; should url start with http://?"
            )),
            None => super::transport::unreachable(url, error),
        }
    }

    fn config(&self) -> Result<Arc<ClientConfig>, Failure> {
        let mut slot = lock(&self.config);
        if let Some(config) = &*slot {
            return Ok(config.clone());
        }
        #[expect(
            deprecated,
            reason = "ring lacks post-quantum key exchange, but is 0.8 MB smaller"
        )]
        let provider = rustls::crypto::ring::default_provider();
        let config = ClientConfig::builder_with_provider(Arc::new(provider))
            .with_safe_default_protocol_versions()
            .map_err(|error| Failure::config(error.to_string()))?
            .with_root_certificates(self.roots()?)
            .with_no_client_auth();
        Ok(slot.insert(Arc::new(config)).clone())
    }

    fn roots(&self) -> Result<RootCertStore, Failure> {
        let mut roots = RootCertStore::empty();
        if let Some(path) = &self.ca_file {
            let wrong = |cause: &dyn std::fmt::Display| {
                Failure::config(format!("ca_file {}: {cause}", path.display()))
            };
            let bytes = std::fs::read(path).map_err(|error| wrong(&error))?;
            let text = base::text::decode(&bytes);
            let as_pem = CertificateDer::pem_slice_iter(text.as_bytes()).flatten();
            roots.add_parsable_certificates(as_pem.chain([CertificateDer::from(bytes)]));
            if roots.is_empty() {
                return Err(wrong(&"it holds no certificate"));
            }
        }
        roots.add_parsable_certificates(rustls_native_certs::load_native_certs().certs);
        if roots.is_empty() {
            return Err(Failure::config(
                "this system has no CA certificates; install ca-certificates, or set ca_file",
            ));
        }
        Ok(roots)
    }
}
