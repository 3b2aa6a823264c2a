//! Reads the certificate and its key.

use std::{path::Path, sync::Arc};

use anyhow::{Context, Result, ensure};
use tokio_rustls::{
    TlsAcceptor,
    rustls::{
        ServerConfig,
        crypto::aws_lc_rs,
        pki_types::{CertificateDer, PrivateKeyDer, pem::PemObject},
    },
};

use crate::shared::text_file;

pub(super) fn acceptor(certfile: &Path, keyfile: &Path) -> Result<TlsAcceptor> {
    let chain =
        read_pem::<CertificateDer>(certfile).with_context(|| format!("`certfile` {}", certfile.display()))?;
    let key = read_pem::<PrivateKeyDer>(keyfile)
        .with_context(|| format!("`keyfile` {}", keyfile.display()))?
        .remove(0);
    let config = ServerConfig::builder_with_provider(aws_lc_rs::default_provider().into())
        .with_safe_default_protocol_versions()?
        .with_no_client_auth()
        .with_single_cert(chain, key)
        .with_context(|| {
            format!("{} and {} are not a certificate and its key", certfile.display(), keyfile.display())
        })?;
    Ok(Arc::new(config).into())
}

/// Never empty.
fn read_pem<T: PemObject>(path: &Path) -> Result<Vec<T>> {
    let sections = T::pem_slice_iter(text_file::read(path)?.as_bytes()).collect::<Result<Vec<_>, _>>()?;
    ensure!(!sections.is_empty(), "it has no unencrypted PEM section of that kind");
    Ok(sections)
}
