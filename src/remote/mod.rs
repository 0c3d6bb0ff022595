//! Drills that run inside the cluster, as a Job or on a schedule.
