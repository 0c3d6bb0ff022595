//! Finds the weaknesses that a drill would expose, from a snapshot alone.
