//! The process's choice of cryptography, shared by the API client and the load.

/// Must precede any TLS. Calling it again does nothing.
#[allow(deprecated, reason = "ring lacks post-quantum key exchange, but builds quickly and links statically")]
pub fn install() {
    let _ = rustls::crypto::ring::default_provider().install_default();
}
