//! Carries out a plan, and puts the cluster back.

pub mod notify;
