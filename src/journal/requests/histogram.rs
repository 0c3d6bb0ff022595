//! A histogram of durations, small enough to keep one for every second of a long run.
//!
//! hdrhistogram works out the percentiles, but its own encoding has a 40-byte header, which is
//! more than most of these hold.

use std::time::Duration;

use base64::Engine;
use base64::prelude::BASE64_STANDARD_NO_PAD as BASE64;
use serde::{Deserialize, Deserializer, Serialize, Serializer};

/// Pairs of LEB128 numbers: microseconds above the previous value, and how many there were.
#[derive(Debug, Clone, Default, PartialEq)]
pub struct PackedHistogram(Box<[u8]>);

impl PackedHistogram {
    pub fn of(durations: impl Iterator<Item = Duration>) -> Self {
        Self::pack(durations.map(|duration| (bucket(duration), 1)).collect())
    }

    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    pub fn merge(&mut self, other: &Self) {
        *self = Self::pack(self.counts().chain(other.counts()).collect());
    }

    /// Microseconds and their counts, in rising order.
    pub fn counts(&self) -> impl Iterator<Item = (u32, u32)> {
        let mut bytes = self.0.iter().copied();
        let mut micros = 0_u32;
        std::iter::from_fn(move || {
            micros = micros.checked_add(read_number(&mut bytes)?)?;
            Some((micros, read_number(&mut bytes)?))
        })
    }

    fn pack(mut counts: Vec<(u32, u32)>) -> Self {
        // The stable sort merges two sorted halves in one pass.
        counts.sort_by_key(|(micros, _)| *micros);
        let (mut bytes, mut previous) = (Vec::new(), 0);
        for equal in counts.chunk_by(|a, b| a.0 == b.0) {
            write_number(&mut bytes, equal[0].0 - previous);
            write_number(&mut bytes, equal.iter().fold(0, |sum, (_, count)| count.saturating_add(sum)));
            previous = equal[0].0;
        }
        Self(bytes.into())
    }
}

/// Keeps eight significant bits, which is the bucket of an hdrhistogram with two digits.
fn bucket(duration: Duration) -> u32 {
    let micros = u32::try_from(duration.as_micros()).unwrap_or(u32::MAX);
    let dropped = 24_u32.saturating_sub(micros.leading_zeros());
    micros >> dropped << dropped
}

fn write_number(bytes: &mut Vec<u8>, mut number: u32) {
    while number >= 0x80 {
        bytes.push(number as u8 | 0x80);
        number >>= 7;
    }
    bytes.push(number as u8);
}

fn read_number(bytes: &mut impl Iterator<Item = u8>) -> Option<u32> {
    let mut number = 0;
    for shift in [0, 7, 14, 21, 28] {
        let byte = bytes.next()?;
        number |= u32::from(byte & 0x7f) << shift;
        if byte < 0x80 {
            return Some(number);
        }
    }
    None
}

impl Serialize for PackedHistogram {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.serialize_str(&BASE64.encode(&self.0))
    }
}

impl<'de> Deserialize<'de> for PackedHistogram {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let bytes = BASE64.decode(String::deserialize(deserializer)?).map_err(serde::de::Error::custom)?;
        Ok(Self(bytes.into()))
    }
}
