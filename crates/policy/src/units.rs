//! Sizes and times as people write them.

use std::fmt;
use std::num::NonZeroU32;
use std::str::FromStr;
use std::time::Duration;

use serde::de::Error as _;
use serde::{Deserialize, Deserializer};

const UNITS: [(&str, u32); 5] = [("t", 40), ("g", 30), ("m", 20), ("k", 10), ("", 0)];

/// A positive number of bytes, written like `512`, `64K`, `1.5G` or `2GiB`. Units are powers of 1024.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Size(pub u64);

impl FromStr for Size {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let lower = text.to_ascii_lowercase();
        let digits = lower.find(|c: char| !c.is_ascii_digit() && c != '.').unwrap_or(lower.len());
        let (number, unit) = lower.split_at(digits);
        let shift = UNITS.iter().find_map(|&(prefix, shift)| {
            let rest = unit.trim_start().strip_prefix(prefix)?;
            (matches!(rest, "" | "b") || (rest == "ib" && shift > 0)).then_some(shift)
        });
        match (number.parse::<f64>(), shift) {
            (Ok(number), Some(shift)) => Some(number * (1u64 << shift) as f64),
            _ => None,
        }
        // From there on, a float rounds whole numbers.
        .filter(|bytes| (1.0..(1u64 << 53) as f64).contains(bytes))
        .map(|bytes| Size(bytes as u64))
        .ok_or_else(|| format!("`{text}` is not a size; write a positive one such as 512K, 100M or 2G"))
    }
}

impl fmt::Display for Size {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let (unit, shift) = UNITS.iter().find(|unit| self.0.trailing_zeros() >= unit.1).unwrap_or(&("", 0));
        write!(f, "{}{}", self.0 >> shift, unit.to_ascii_uppercase())
    }
}

/// A positive time of at most a year, written in seconds like `30` or `0.5`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Seconds(pub Duration);

impl FromStr for Seconds {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        text.parse::<f64>()
            .ok()
            .filter(|seconds| *seconds > 0.0 && *seconds <= 366.0 * 86_400.0)
            .map(|seconds| Seconds(Duration::from_secs_f64(seconds).max(Duration::from_nanos(1))))
            .ok_or_else(|| format!("`{text}` is not a time; write seconds, such as 30 or 0.5, up to a year"))
    }
}

/// Reads a TOML number or string by the rules of the matching flag.
fn like_flag<'de, D, T>(deserializer: D) -> Result<T, D::Error>
where
    D: Deserializer<'de>,
    T: FromStr<Err: fmt::Display>,
{
    match toml::Value::deserialize(deserializer)? {
        toml::Value::String(text) => text,
        toml::Value::Integer(number) => number.to_string(),
        toml::Value::Float(number) => number.to_string(),
        other => {
            return Err(D::Error::custom(format!(
                "expected a number or a string, not this {}",
                other.type_str()
            )));
        }
    }
    .parse()
    .map_err(D::Error::custom)
}

pub(crate) fn count<'de, D: Deserializer<'de>>(deserializer: D) -> Result<Option<NonZeroU32>, D::Error> {
    like_flag(deserializer).map(Some)
}

impl<'de> Deserialize<'de> for Size {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        like_flag(deserializer)
    }
}

impl<'de> Deserialize<'de> for Seconds {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        like_flag(deserializer)
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use proptest::prelude::*;

    #[test]
    fn sizes_are_read_as_people_write_them() {
        for (text, bytes) in
            [("512", 512), ("64k", 65_536), ("1.5 MB", 3 << 19), ("2GiB", 2 << 30), ("9B", 9)]
        {
            assert_eq!(text.parse(), Ok(Size(bytes)), "{text}");
        }
        for text in
            ["", "0", "-1", "1X", "G", "1,5G", "1e3", "5ib", "99999999999T", "9007199254740993", "1.2.3"]
        {
            assert!(text.parse::<Size>().is_err(), "{text}");
        }
    }

    #[test]
    fn times_are_positive_and_finite() {
        assert_eq!("0.5".parse(), Ok(Seconds(Duration::from_millis(500))));
        assert_eq!("1e-30".parse(), Ok(Seconds(Duration::from_nanos(1))));
        for text in ["0", "-1", "inf", "nan", "1e30", "5s", ""] {
            assert!(text.parse::<Seconds>().is_err(), "{text}");
        }
    }

    proptest! {
        #![proptest_config(crate::seeded())]

        #[test]
        fn a_printed_size_reads_back(number in 1u64..1 << 13, shift in 0u32..40) {
            let size = Size(number << shift);
            prop_assert_eq!(size.to_string().parse(), Ok(size));
        }
    }
}
