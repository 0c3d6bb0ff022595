//! Tests of the binary that need no root and no cluster.
mod audit;
mod in_cluster;
mod newcomer;
mod playbooks;
mod probe;
mod saved_runs;
