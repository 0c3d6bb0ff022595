//! What the faults share: their surroundings while they are planned and run, and the work that several do.

pub mod drainer;
pub mod evictor;
pub mod node_guards;
pub mod placeholders;
pub mod planning;
pub mod selection;
pub mod stage;
