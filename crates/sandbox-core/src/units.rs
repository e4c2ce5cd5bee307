//! Durations and sizes as people write them.

use std::time::Duration;

use crate::Error;
use crate::text::show;

/// Reads `500ms`, `10s`, `1.5m` or `1h 30m`. A bare number is seconds.
pub fn parse_duration(text: &str) -> Result<Duration, Error> {
    let clean = text.trim().to_lowercase();
    let parsed = match clean.parse::<f64>() {
        Ok(seconds) => Duration::try_from_secs_f64(seconds).ok(),
        Err(_) => humantime::parse_duration(&clean).ok(),
    };
    parsed.filter(|duration| !duration.is_zero()).ok_or_else(|| {
        Error::invalid(format!(
            "`{}` is not a duration above zero; write it like 500ms, 10s or 2m",
            show(text)
        ))
    })
}

/// Reads `4096`, `64K`, `1.5 GiB` or `64MB`. `M` and `MiB` are binary, `MB` is decimal.
pub fn parse_size(text: &str) -> Result<u64, Error> {
    size(&text.trim().to_lowercase()).ok_or_else(|| {
        Error::invalid(format!(
            "`{}` is not a size from 1 byte to 8 EiB; write it like 4096, 64K, 64MiB or 2GB",
            show(text)
        ))
    })
}

/// `bytes` in the largest unit that says it exactly.
pub(crate) fn format_size(bytes: u64) -> String {
    let units: [(u64, &str); 6] = [
        (1 << 30, "GiB"),
        (1_000_000_000, "GB"),
        (1 << 20, "MiB"),
        (1_000_000, "MB"),
        (1 << 10, "KiB"),
        (1000, "kB"),
    ];
    let (scale, unit) =
        units.into_iter().find(|(scale, _)| bytes.is_multiple_of(*scale)).unwrap_or((1, "B"));
    format!("{} {unit}", bytes / scale)
}

fn size(text: &str) -> Option<u64> {
    let (number, unit) =
        text.split_at(text.find(|c: char| c.is_alphabetic()).unwrap_or(text.len()));
    let scale = match unit {
        "" | "b" => 1,
        _ => {
            let (prefix, suffix) = unit.split_at_checked(1)?;
            let base: u128 = match suffix {
                "" | "i" | "ib" => 1024,
                "b" => 1000,
                _ => return None,
            };
            base.pow("kmgtp".find(prefix)? as u32 + 1)
        }
    };
    let (whole, fraction) = number.trim_end().split_once('.').unwrap_or((number.trim_end(), ""));
    if scale == 1 && !fraction.is_empty() {
        return None;
    }
    let digits: u128 = format!("{whole}{fraction}").parse().ok()?;
    let bytes = digits.checked_mul(scale)? / 10u128.checked_pow(fraction.len() as u32)?;
    i64::try_from(bytes).ok().filter(|&bytes| bytes > 0).map(i64::unsigned_abs)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn durations() {
        let cases = [("500ms", 500), ("2", 2000), ("0.25", 250), (" 2 M", 120_000), ("1.5s", 1500)];
        for (text, millis) in cases {
            assert_eq!(parse_duration(text), Ok(Duration::from_millis(millis)), "{text}");
        }
        for text in ["soon", "", "0", "0s", "-1", "-1s", "inf", "nan", "1e400"] {
            assert!(parse_duration(text).unwrap_err().to_string().contains(text), "{text}");
        }
    }

    #[test]
    fn sizes() {
        let cases = [
            ("7", 7),
            ("64K", 65_536),
            ("64MiB", 64 << 20),
            ("64MB", 64_000_000),
            ("2 gb", 2_000_000_000),
            ("1.5G", 3 << 29),
        ];
        for (text, bytes) in cases {
            assert_eq!(parse_size(text), Ok(bytes), "{text}");
            assert_eq!(parse_size(&format_size(bytes)), Ok(bytes));
        }
        for text in ["", "0", "-1", "1.5", "1,5G", "big", "5X", "1é", "99999999P"] {
            assert!(parse_size(text).is_err(), "{text}");
        }
    }
}
