//! Amounts of CPU, memory and other resources.

use std::collections::BTreeMap;

use serde::de::Error;
use serde::{Deserialize, Deserializer};

use super::Meta;

mirror! {
    /// A ResourceQuota.
    pub struct Quota {
        pub metadata: Meta,
        pub spec: QuotaSpec,
    }

    pub struct QuotaSpec {
        pub hard: Resources,
    }
}

/// Amounts by resource name, in thousandths: millicores, or thousandths of a byte. Arithmetic saturates.
#[derive(Debug, Clone, Default, PartialEq, Eq, Hash)]
pub struct Resources(Vec<(String, i64)>);

impl Resources {
    pub fn get(&self, name: &str) -> i64 {
        self.iter().find(|(known, _)| *known == name).map_or(0, |(_, amount)| amount)
    }

    pub fn has(&self, name: &str) -> bool {
        self.iter().any(|(known, _)| known == name)
    }

    pub fn iter(&self) -> impl Iterator<Item = (&str, i64)> {
        self.0.iter().map(|(name, amount)| (name.as_str(), *amount))
    }

    pub fn add(&mut self, other: &Self) {
        self.combine(other, i64::saturating_add);
    }

    pub(super) fn raise_to(&mut self, other: &Self) {
        self.combine(other, i64::max);
    }

    pub(super) fn replace_with(&mut self, other: &Self) {
        self.combine(other, |_, theirs| theirs);
    }

    fn combine(&mut self, other: &Self, with: fn(i64, i64) -> i64) {
        for (name, theirs) in other.iter() {
            match self.0.iter_mut().find(|(known, _)| known == name) {
                Some((_, ours)) => *ours = with(*ours, theirs),
                None => self.0.push((name.to_owned(), with(0, theirs))),
            }
        }
    }
}

impl<'de> Deserialize<'de> for Resources {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        #[derive(Deserialize)]
        #[serde(untagged, expecting = "a quantity such as 500m or 1Gi")]
        enum Written {
            Text(String),
            Number(f64),
        }

        let written = BTreeMap::<String, Written>::deserialize(deserializer)?;
        let mut amounts = Vec::with_capacity(written.len());
        for (name, amount) in written {
            let text = match amount {
                Written::Text(text) => text,
                Written::Number(number) => number.to_string(),
            };
            let invalid = || D::Error::custom(format!("{text:?} is not a quantity such as 500m or 1Gi"));
            amounts.push((name, thousandths(&text).ok_or_else(invalid)?));
        }
        Ok(Self(amounts))
    }
}

fn thousandths(quantity: &str) -> Option<i64> {
    let number = quantity.trim_end_matches(|c: char| c.is_ascii_alphabetic());
    let unit = match &quantity[number.len()..] {
        "n" => 1e-9,
        "u" => 1e-6,
        "m" => 1e-3,
        "" => 1.0,
        suffix => {
            let (prefix, base) = suffix.strip_suffix('i').map_or((suffix, 1000_f64), |prefix| (prefix, 1024.0));
            let power = ["k", "M", "G", "T", "P", "E"].iter().position(|known| known.eq_ignore_ascii_case(prefix))?;
            base.powi(power as i32 + 1)
        }
    };
    Some((number.parse::<f64>().ok()? * unit * 1e3).round() as i64)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn quantities_are_read_in_every_notation() {
        let read = ["500m", "0.1", "2", "1Ki", "1.5Gi", "1k", "129e6", "2000000n", "8Ei"].map(thousandths);
        let wanted = [500, 100, 2000, 1_024_000, 1_610_612_736_000, 1_000_000, 129_000_000_000, 2, i64::MAX];
        assert_eq!(read, wanted.map(Some));
        assert_eq!(["", "Gi", "1GB", "1 Gi", "NaN", "é"].map(thousandths), [None; 6]);
    }
}
