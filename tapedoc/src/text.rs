//! Numbers and labels as text.

use std::borrow::Cow;
use std::fmt;

use serde::{Serialize, Serializer};

/// A value on a tape; `None` if it is not known.
///
/// It prints with all its digits, or with as many significant ones as the precision says. In JSON, an unknown
/// value is `null`, and one that is not finite is the string `"NaN"`, `"inf"` or `"-inf"`.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Number(pub Option<f64>);

impl fmt::Display for Number {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Some(mut value) = self.0 else { return f.write_str("?") };
        if let Some(digits) = f.precision() {
            value = format!("{value:.*e}", digits.saturating_sub(1)).parse().unwrap_or(value);
        }
        if value == 0.0 || (1e-4..1e6).contains(&value.abs()) {
            write!(f, "{value}")
        } else {
            write!(f, "{value:e}")
        }
    }
}

impl Serialize for Number {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        match self.0 {
            Some(value) if !value.is_finite() => serializer.collect_str(&value),
            value => value.serialize(serializer),
        }
    }
}

/// The text on one line, with the characters that would steer a terminal written as escapes.
pub fn printable(text: &str) -> Cow<'_, str> {
    let steers = |c: char| c.is_control() || matches!(c, '\u{2028}'..='\u{202e}' | '\u{2066}'..='\u{2069}');
    if !text.contains(steers) {
        return text.into();
    }
    text.chars().map(|c| if steers(c) { c.escape_default().to_string() } else { c.to_string() }).collect()
}

/// "1 rank", "2 ranks".
pub(crate) fn plural(count: impl fmt::Display, noun: &str) -> String {
    let count = count.to_string();
    format!("{count} {noun}{}", if count == "1" { "" } else { "s" })
}
