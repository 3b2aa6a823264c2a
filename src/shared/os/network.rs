//! HTTP clients that trust the system's certificates and resolve names as the system does.
//!
//! reqwest does both by itself, except on Android. There its verifier needs a Java VM, and a binary
//! that is linked with musl finds neither the certificates nor a name server.

use std::sync::LazyLock;

use reqwest::{ClientBuilder, blocking};

pub(crate) fn http_client() -> ClientBuilder {
    let builder = ClientBuilder::new();
    #[cfg(unix)]
    if super::android::is_android() {
        return builder.tls_certs_only(android_certificates()).dns_resolver(super::netd::Resolver);
    }
    // reqwest would make no client at all there, though plain HTTP needs no certificate.
    if lacks_certificates() { builder.tls_certs_only([]) } else { builder }
}

/// Whether this is a Linux with no certificates installed, as a board's minimal image may be.
pub(crate) fn lacks_certificates() -> bool {
    #[cfg(target_os = "linux")]
    static LACKS: LazyLock<bool> = LazyLock::new(|| {
        !super::android::is_android() && rustls_native_certs::load_native_certs().certs.is_empty()
    });
    #[cfg(not(target_os = "linux"))]
    static LACKS: LazyLock<bool> = LazyLock::new(|| false);
    *LACKS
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
