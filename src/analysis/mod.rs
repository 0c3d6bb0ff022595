//! Turns a journal into figures and a verdict. It makes no network call and reads no clock.

pub mod result;
pub mod traffic;
