//! Maps figures to pixels, and picks round ones to label.

/// So that one failed request shows, however long the run.
pub const LEAST_MARK: f64 = 3.0;

/// A linear map from `from..to` onto `start..end`, which clamps.
#[derive(Clone, Copy)]
pub struct Axis {
    pub from: f64,
    pub to: f64,
    pub start: f64,
    pub end: f64,
}

impl Axis {
    pub fn at(&self, value: f64) -> f64 {
        let fraction = (value - self.from) / (self.to - self.from);
        let fraction = if fraction.is_finite() { fraction.clamp(0.0, 1.0) } else { 0.0 };
        self.start + fraction * (self.end - self.start)
    }

    /// The edges of a stretch, wide enough to be seen.
    pub fn mark(&self, from: f64, to: f64) -> (f64, f64) {
        let left = self.at(from).min(self.end - LEAST_MARK);
        (left, self.at(to).max(left + LEAST_MARK))
    }

    /// At most nine times that are round once `offset` is added.
    pub fn time_ticks(&self, offset: f64) -> Vec<f64> {
        let least = (self.to - self.from) / 8.0;
        let steps = [1.0, 2.0, 5.0, 10.0, 15.0, 30.0, 60.0, 120.0, 300.0, 600.0, 900.0, 1800.0];
        let step = steps.into_iter().find(|step| *step >= least).unwrap_or((least / 3600.0).ceil() * 3600.0);
        let first = ((self.from + offset) / step).ceil() * step - offset;
        (0..9).map(|index| first + f64::from(index) * step).take_while(|tick| *tick <= self.to).collect()
    }
}

/// The least of 1, 2, 5, 10, 20 and so on, up or down, that `value` does not exceed.
pub fn ceiling(value: f64) -> f64 {
    if !(value.is_finite() && value > 0.0) {
        return 1.0;
    }
    let power = 10f64.powf(value.log10().floor());
    [1.0, 2.0, 5.0].into_iter().map(|factor| factor * power).find(|round| *round >= value).unwrap_or(10.0 * power)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn labels_fall_on_round_figures() {
        assert_eq!([0.0, 0.3, 2.0, 6.4, 101.0, f64::NAN].map(ceiling), [1.0, 0.5, 2.0, 10.0, 200.0, 1.0]);
        let axis = Axis { from: 0.0, to: 30.0, start: 0.0, end: 100.0 };
        assert_eq!(axis.time_ticks(3.5), [1.5, 6.5, 11.5, 16.5, 21.5, 26.5]);
        assert_eq!([-1.0, 15.0, 31.0, f64::NAN].map(|value| axis.at(value)), [0.0, 50.0, 100.0, 0.0]);
    }
}
