//! SVG charts. Each carries its own background, so it is legible on any page, and marks failure by
//! hatching or shape as well as by colour.

mod axis;
mod canvas;
mod frame;
mod lanes;
mod target;
mod trend;

pub use lanes::{LaneRow, lanes};
pub use target::{ChartScale, target};
pub use trend::{TrendPoint, trend};
