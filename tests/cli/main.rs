//! Tests of the binary that need no root and no cluster.
mod playbooks;
mod probe;
