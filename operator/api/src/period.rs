//! Lengths of time, as people write them.

use std::borrow::Cow;
use std::fmt;

use jiff::SignedDuration;
use schemars::{JsonSchema, Schema, SchemaGenerator, json_schema};
use serde::{Deserialize, Serialize};

const UNITS: [(char, i64); 4] = [('d', 86_400), ('h', 3600), ('m', 60), ('s', 1)];
/// With so few digits and parts, adding a period to a date cannot overflow.
const MAX_DIGITS: usize = 5;
/// A longer sum could not be written back in so few digits.
const MAX_SECONDS: i64 = 10_i64.pow(MAX_DIGITS as u32) * UNITS[0].1 - 1;

/// A length of time in days, hours, minutes and seconds, such as `30m`, `7d` or `1h30m`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(try_from = "String", into = "String")]
pub struct Period(SignedDuration);

impl Period {
    /// Never negative.
    pub fn duration(self) -> SignedDuration {
        self.0
    }

    /// The duration, for a setting that `0s` turns off.
    pub fn unless_zero(self) -> Option<SignedDuration> {
        Some(self.0).filter(|duration| !duration.is_zero())
    }
}

impl TryFrom<String> for Period {
    type Error = String;

    fn try_from(text: String) -> Result<Self, String> {
        let seconds = |part: &str| {
            let (digits, scale) = UNITS.iter().find_map(|&(unit, scale)| Some((part.strip_suffix(unit)?, scale)))?;
            let is_plain = digits.len() <= MAX_DIGITS && digits.bytes().all(|byte| byte.is_ascii_digit());
            Some(digits.parse::<i64>().ok().filter(|_| is_plain)? * scale)
        };
        let parts: Option<Vec<_>> = text.split_inclusive(char::is_alphabetic).map(seconds).collect();
        match parts.filter(|parts| (1..=UNITS.len()).contains(&parts.len())) {
            Some(parts) => Ok(Self(SignedDuration::from_secs(MAX_SECONDS.min(parts.iter().sum())))),
            None => Err(format!("{text:?} is not a length of time; write it like 90s, 30m, 12h or 7d")),
        }
    }
}

impl fmt::Display for Period {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let mut left = self.0.as_secs();
        for (unit, scale) in UNITS {
            if left >= scale || (unit == 's' && self.0.is_zero()) {
                write!(f, "{}{unit}", left / scale)?;
            }
            left %= scale;
        }
        Ok(())
    }
}

impl From<Period> for String {
    fn from(period: Period) -> Self {
        period.to_string()
    }
}

impl JsonSchema for Period {
    fn inline_schema() -> bool {
        true
    }

    fn schema_name() -> Cow<'static, str> {
        "Period".into()
    }

    fn json_schema(_: &mut SchemaGenerator) -> Schema {
        json_schema!({"type": "string", "pattern": format!("^([0-9]{{1,{MAX_DIGITS}}}[dhms]){{1,{}}}$", UNITS.len())})
    }
}
