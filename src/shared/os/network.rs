//! HTTP clients that trust the system's certificates and resolve names as the system does.
//!
//! reqwest does both by itself, except on Android. There its verifier needs a Java VM, and a binary
//! that is linked with musl finds neither the certificates nor a name server.

use reqwest::{ClientBuilder, blocking};

pub(crate) fn http_client() -> ClientBuilder {
    let builder = ClientBuilder::new();
    #[cfg(unix)]
    if super::android::is_android() {
        return builder.tls_certs_only(android_certificates()).dns_resolver(super::netd::Resolver);
    }
    builder
}

pub(crate) fn blocking_http_client() -> blocking::ClientBuilder {
    http_client().into()
}

/// Those of `SSL_CERT_FILE` and `SSL_CERT_DIR` if either is set, as on Linux, and otherwise Android's own.
#[cfg(unix)]
fn android_certificates() -> Vec<reqwest::Certificate> {
    use std::{env, path::Path};

    // From Android 14 on, the first folder is kept up to date, and the second is not.
    const FOLDERS: [&str; 2] = ["/apex/com.android.conscrypt/cacerts", "/system/etc/security/cacerts"];

    let found = if ["SSL_CERT_FILE", "SSL_CERT_DIR"].iter().any(|name| env::var_os(name).is_some()) {
        rustls_native_certs::load_native_certs()
    } else {
        rustls_native_certs::load_certs_from_paths(
            None,
            FOLDERS.map(Path::new).into_iter().find(|dir| dir.is_dir()),
        )
    };
    found.certs.iter().flat_map(|der| reqwest::Certificate::from_der(der)).collect()
}
