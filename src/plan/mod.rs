//! Decides what a playbook would do to a cluster, and whether it may.
