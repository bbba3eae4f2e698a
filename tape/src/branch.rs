//! Dispatch without jump tables.

/// Runs `$body` with the constant `$name` set to `$base` plus those of the listed bits that `$value` has.
///
/// A `match` becomes one indirect jump, and some processors mispredict every such jump whose target varies:
/// 7 ns on a virtualised Zen 3, where this tree of conditional branches takes 1.5 ns.
macro_rules! branch {
    ($value:ident, [], $name:ident = $base:expr => $body:block) => {{
        const $name: u8 = $base;
        $body
    }};
    ($value:ident, [$bit:literal $($lower:literal)*], $name:ident = $base:expr => $body:block) => {
        if $value & $bit == 0 {
            branch!($value, [$($lower)*], $name = $base => $body)
        } else {
            branch!($value, [$($lower)*], $name = $base + $bit => $body)
        }
    };
}
pub(crate) use branch;
