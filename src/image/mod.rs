//! Packs a gameday binary as a container image, with no daemon.
//!
//! ```text
//! binary (and its libraries) -> pack -+-> push to a registry
//!                                     `-> save as an archive
//! ```

mod binary;
mod pack;
mod push;
mod save;

pub use binary::Binary;
pub use oci_client::Reference;
pub use pack::Packed;
pub use push::push;
pub use save::save;

/// Parses the name that an image is to have.
pub fn reference(text: &str) -> Result<Reference, String> {
    const FORM: &str = "expected a name with a tag, in lower case, such as registry.example.com/gameday:1";
    let reference: Reference = text.parse().map_err(|_| FORM)?;
    if reference.digest().is_some() {
        return Err(format!("a digest follows from the image, and cannot be chosen; {FORM}"));
    }
    Ok(reference)
}
