//! The process's own ends: stdout and stderr, the prompt, signals and exit codes.

pub mod display;
pub mod exit;
pub mod log;
pub mod output;
pub mod prompt;
pub mod signals;
