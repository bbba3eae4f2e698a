// The user's own mistakes are reported where they are.
use tape::Real;

#[tape::branches]
fn floored<T: Real>(x: T) -> T {
    let mut y = x;
    if x < 0.0 {
        y = floor;
    }
    y
}

#[tape::branches]
fn bounded<T: Real>(x: T) -> T {
    if x > 1.0 { 1.0 } else { x }
}

fn main() {}
