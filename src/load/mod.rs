//! The open-loop HTTP load generator: the only code that talks to the targets.
