//! Drills by the real binary against the scripted API server, for what only a process has: signals, exit codes, files,
//! a terminal and an environment. They run in real time, so each waits for events and none judges a duration.

mod credentials;
mod doubts;
mod endings;
mod guards;
pub mod harness;
mod prompt;
mod refusals;
mod restore;
mod secrets;
mod unscripted;
mod webhooks;
