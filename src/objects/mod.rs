//! The parts of Kubernetes objects that gameday reads.
